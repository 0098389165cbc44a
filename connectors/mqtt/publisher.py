"""Publishes to devices, best effort: an unanswered control is resent, and a device asks again."""

import logging
import math
import secrets
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from tidegate.connectors.mqtt.client import broker_address, new_client
from tidegate.schemas.downlink import Downlink
from tidegate.settings import Settings
from tidegate.topics.mqtt import Down, device_topic, is_name
from tidegate.wire.messages import PACKET_OVERHEAD, RECIPIENT

log = logging.getLogger(__name__)

_MAX_QUEUED_MESSAGES = 20_000


class Publisher:
    """An MQTT client for the downlink, which connects and reconnects on its own thread."""

    def __init__(self, settings: Settings) -> None:
        self._client = client = new_client(settings, f"tidegate-downlink-{secrets.token_hex(12)}")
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

    def publish(self, message: Downlink) -> None:
        """Queue a message for a device, without blocking.

        Raises `ValueError` for an address that is no device's downlink, and for a message that is
        too large: the broker would end the connection, which all devices share.
        """
        if not (is_name(message.source) and is_name(message.device)):
            raise ValueError(f"{message.source!r}/{message.device!r} is no device's name")
        channel = Down(message.channel)
        topic = device_topic(message.source, message.device, channel)
        if (size := len(message.payload)) + PACKET_OVERHEAD > self._max_packet:
            raise ValueError(f"{size} bytes for {topic} are more than the broker takes")
        # A device's queue can forward this to any topic, and it keeps its properties on the way.
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.UserProperty = (RECIPIENT, f"{message.source}/{message.device}")
        # The next receipt replaces a lost one, so it is not worth a write to the broker's disk.
        qos = 0 if channel is Down.RECEIPT else 1
        self._client.publish(topic, message.payload, qos, properties=properties)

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
