"""Puts events, and messages for devices, on their Kafka topics."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tidegate.errors import Unavailable
from tidegate.schemas.downlink import Downlink, DownlinkRecord
from tidegate.schemas.event_codec import EventEncoder
from tidegate.schemas.events import Event
from tidegate.settings import Settings
from tidegate.topics.clients import max_record_bytes, producer_config
from tidegate.topics.kafka import DOWNLINK

log = logging.getLogger(__name__)

_RECORD_BYTES = 200_000
_TIMEOUT_SECONDS = 5


class OutboxProducer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: Producer | None = None
        self._encoder: EventEncoder | None = None
        self._errors: list[KafkaError] = []

    def deliver(self, events: Sequence[Event], downlinks: Sequence[Downlink]) -> None:
        """Produce the records and wait until Kafka has them all, or raise `Unavailable`."""
        encoder = self._encoder = self._encoder or _encoder(self._settings)
        producer = self._producer = self._producer or self._connect()
        self._errors.clear()
        try:
            for source, record in self._records(downlinks):
                producer.produce(DOWNLINK.name, record, source.encode())
            for topic, key, value, headers in map(encoder.encode, events):
                producer.produce(topic, value, key, headers=headers)
            if producer.flush(_TIMEOUT_SECONDS):
                self._errors.append(KafkaError(KafkaError._TIMED_OUT))
        except KafkaException as error:
            self._errors.append(error.args[0])
        if self._errors:
            # What it still holds must not arrive behind what is sent next.
            producer.purge()
            self._producer = None
            raise Unavailable(f"Kafka: {self._errors[0].str()}")

    def _connect(self) -> Producer:
        own = {"delivery.report.only.error": True, "on_delivery": self._failed, "log_level": 2}
        # `flush` ends the lingering, so one delivery's records share a few large requests.
        own |= {"linger.ms": 100, "queue.buffering.max.messages": 0}
        return Producer(producer_config(self._settings) | own)

    def _failed(self, error: KafkaError, message: Message) -> None:
        self._errors.append(error)

    def _records(self, downlinks: Sequence[Downlink]) -> Iterator[tuple[str, bytes]]:
        for source, group in groupby(downlinks, attrgetter("source")):
            messages: list[Downlink] = []
            size = 0
            for message in group:
                if len(message.payload) > max_record_bytes(self._settings) - 1000:
                    where = {"source": source, "device": message.device}
                    log.warning("a message to a device is too large for Kafka", extra=where)
                    continue
                if messages and size + len(message.payload) > _RECORD_BYTES:
                    yield source, msgspec.msgpack.encode(DownlinkRecord(1, messages))
                    messages, size = [], 0
                messages.append(message)
                size += len(message.payload)
            yield source, msgspec.msgpack.encode(DownlinkRecord(1, messages))


def _encoder(settings: Settings) -> EventEncoder:
    if settings.schema_registry_url is None:
        return EventEncoder()
    from tidegate.topics.outside_registry import register_schemas  # Few workers need httpx.

    return EventEncoder(register_schemas(settings.schema_registry_url.get_secret_value()))
