"""Publishes to devices, best effort: an unanswered control is resent, and a device asks again."""

import logging
import math
import secrets
from itertools import groupby
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from tidegate.connectors.mqtt.client import broker_address, new_sender
from tidegate.schemas.downlink import Downlink
from tidegate.settings import Settings
from tidegate.topics.mqtt import Down, device_topic, is_name
from tidegate.wire.messages import PACKET_OVERHEAD, RECIPIENT

log = logging.getLogger(__name__)

_MAX_QUEUED_MESSAGES = 20_000
_CHANNELS = {each.value for each in Down}


class Publisher:
    """An MQTT client for the downlink, which connects and reconnects on its own thread."""

    def __init__(self, settings: Settings) -> None:
        self._client = client = new_sender(settings, f"tidegate-downlink-{secrets.token_hex(12)}")
        self._last_problem: str | None = None
        self._max_packet = math.inf
        client.max_queued_messages_set(_MAX_QUEUED_MESSAGES)
        client.max_inflight_messages_set(500)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._log_problem(
            "it does not answer, or its TLS is refused"
        )
        client.on_disconnect = self._on_disconnect
        client.connect_async(*broker_address(settings), keepalive=10)
        client.loop_start()

    @property
    def connected(self) -> bool:
        return self._client.is_connected()

    def publish(self, *messages: Downlink) -> None:
        """Queue messages for devices in order, without blocking. One that cannot go is logged."""
        sendable = filter(self._is_sendable, messages)
        for are_receipts, group in groupby(sendable, lambda each: each.channel == Down.RECEIPT):
            # The next receipt replaces a lost one, so it is not worth a write to the broker's disk.
            if are_receipts:
                self._client.publish_all(map(_addressed, group))
                continue
            for topic, recipient, payload in map(_addressed, group):
                properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
                properties.UserProperty = recipient
                self._client.publish(topic, payload, 1, properties=properties)

    def _is_sendable(self, message: Downlink) -> bool:
        source, device, size = message.source, message.device, len(message.payload)
        if not (is_name(source) and is_name(device) and message.channel in _CHANNELS):
            problem = f"{source!r}/{device!r}/{message.channel!r} is no device's downlink"
        elif size + PACKET_OVERHEAD > self._max_packet:
            # The broker would end the connection, which all devices share.
            problem = f"{size} bytes for {source}/{device} are more than the broker takes"
        else:
            return True
        log.warning("passed over a message for a device: %s", problem)
        return False

    def close(self) -> None:
        self._client.disconnect()

    def _on_connect(
        self, client: Client, data: Any, flags: Any, reason: ReasonCode, granted: Any
    ) -> None:
        self._max_packet = getattr(granted, "MaximumPacketSize", math.inf)
        self._log_problem(str(reason) if reason.is_failure else None)

    def _on_disconnect(
        self, client: Client, data: Any, flags: Any, reason: ReasonCode, _: Any
    ) -> None:
        # With TLS 1.3, this is the only sign of a refused certificate.
        if reason.is_failure and not self._last_problem:
            self._log_problem("it closed the connection")

    def _log_problem(self, problem: str | None) -> None:
        if problem and problem != self._last_problem:
            log.warning("waiting for the MQTT broker (TIDEGATE_MQTT_URL): %s", problem)
        self._last_problem = problem


def _addressed(message: Downlink) -> tuple[str, tuple[str, str], bytes]:
    """Return a message's topic, the user property that names its recipient, and its payload."""
    # A device's queue can forward this to any topic, and it keeps its properties on the way.
    recipient = (RECIPIENT, f"{message.source}/{message.device}")
    topic = device_topic(message.source, message.device, Down(message.channel))
    return topic, recipient, message.payload
