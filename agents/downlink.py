"""The downlink agents: controls and receipts, from Kafka to the devices."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from faust import StreamT
from faust.types import Message

from tidegate.agents.runtime.driver import App
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.schemas.downlink import Downlink, DownlinkRecord, control_payload
from tidegate.schemas.event_codec import decode_event
from tidegate.schemas.events import ControlRequested
from tidegate.topics.kafka import DOWNLINK
from tidegate.topics.mqtt import Down

log = logging.getLogger(__name__)

# An older message has been resent since, or is out of date.
_STALE_SECONDS = 300


def add_downlink_agents(app: App, publisher: Publisher) -> None:
    """Register an agent for the control topic, and one for the downlink topic."""

    def forward(topic: str, read: Callable[[Any], Sequence[Downlink]]) -> None:
        @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"), name=topic)
        async def publish(stream: StreamT[bytes]) -> None:
            async for event in stream.events():
                record: Message = event.message
                if time.time() - record.timestamp > _STALE_SECONDS:
                    continue
                try:
                    messages = read(record)
                except Exception as error:
                    log.warning("passed over offset %d of %s: %s", record.offset, topic, error)
                    continue
                for message in messages:
                    try:
                        publisher.publish(message)
                    except Exception as error:
                        log.warning("passed over a message of %s: %s", topic, error)

    forward(ControlRequested.TYPE, _read_control)
    forward(DOWNLINK.name, _read_downlinks)


def _read_control(record: Any) -> Sequence[Downlink]:
    event = decode_event(ControlRequested, record.value, record.headers)
    return [Downlink(event.source, event.device, Down.CONTROL, control_payload(event))]


def _read_downlinks(record: Any) -> Sequence[Downlink]:
    return msgspec.msgpack.decode(record.value, type=DownlinkRecord).messages
