"""Puts events, row events and messages for devices on Kafka, one topic at a time."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from tidegate.errors import Unavailable
from tidegate.schemas.downlink import Downlink, DownlinkRecord
from tidegate.schemas.event_codec import EventEncoder
from tidegate.schemas.events import Event
from tidegate.schemas.registry import RegisteredSchema, latest_schemas
from tidegate.schemas.row_events import RowEventBatch
from tidegate.settings import Settings
from tidegate.topics.admin import TopicShape, ensure_late_topic
from tidegate.topics.clients import admin_client, max_record_bytes, producer_config
from tidegate.topics.kafka import topic_named

log = logging.getLogger(__name__)
# librdkafka calls each refused write fatal. The relay logs the failure once, and tries again.
_unheard = logging.Logger(__name__, logging.CRITICAL + 1)

_TIMEOUT_SECONDS = 5
_REFRESH_SECONDS = 300
_BATCH_BYTES = 1_000_000
_DOWNLINK_RECORD_BYTES = 200_000
# More than a record's key, and its own and its batch's headers.
_OVERHEAD_BYTES = 1200

Record = tuple[bytes, bytes | None, Any]
"""A key, a value or None in a tombstone, and headers or None."""


class _Known(NamedTuple):
    shape: TopicShape
    until: float


class OutboxProducer:
    """`prepare` a topic, and then send to it. A method returns once Kafka has all its records.

    Each raises `Unavailable` if it cannot.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics: dict[str, _Known] = {}
        self._producers: dict[int, Producer] = {}
        """By the size of their batches, which a topic's limit applies to."""
        self._outside_ids: dict[int, int] = {}

    def prepare(self, topic: str) -> None:
        """Create the topic if it is missing, and learn its partitions and its size limit."""
        if topic not in self._topics or self._topics[topic].until < time.monotonic():
            with admin_client(self._settings) as admin:
                shape = ensure_late_topic(admin, self._settings, topic_named(topic))
            self._topics[topic] = _Known(shape, time.monotonic() + _REFRESH_SECONDS)

    def send_events(self, topic: str, events: Sequence[Event]) -> None:
        if self._settings.schema_registry_url and not self._outside_ids:
            # Consumers then find every schema. One that is refused holds back only its own topic.
            with suppress(Unavailable):
                for each in latest_schemas():
                    self._event_schema_id(each)
        encode = EventEncoder({topic: self._event_schema_id(topic)}).encode
        self._send(topic, [record[1:] for record in map(encode, events)])

    def send_downlinks(self, topic: str, downlinks: Sequence[Downlink]) -> None:
        records = _pack(downlinks, max_record_bytes(self._settings) - _OVERHEAD_BYTES)
        self._send(topic, [(source.encode(), value, None) for source, value in records])

    def send_rows(
        self,
        topic: str,
        batches: Sequence[RowEventBatch],
        encode: Callable[[RowEventBatch, TopicShape], Iterable[tuple[bytes, bytes | None]]],
    ) -> None:
        """Send row events. `encode` gives a batch's keys and values, within the shape's limit."""
        shape = self._topics[topic].shape
        shape = shape._replace(max_record_bytes=shape.max_record_bytes - _OVERHEAD_BYTES)
        self._send(topic, [(k, v, None) for batch in batches for k, v in encode(batch, shape)])

    def _send(self, topic: str, records: Iterable[Record]) -> None:
        partitions, limit, _ = self._topics[topic].shape
        by_partition: list[list[Record]] = [[] for _ in range(partitions)]
        for record in records:
            by_partition[murmur2(record[0], partitions)].append(record)
        batch_bytes = min(limit, _BATCH_BYTES)
        if batch_bytes not in self._producers:
            self._producers[batch_bytes] = self._connect(batch_bytes)
        try:
            _produce(self._producers[batch_bytes], topic, by_partition)
        except (KafkaException, SystemError) as error:
            del self._topics[topic]
            # What it still holds must not arrive behind what is sent next.
            self._producers.pop(batch_bytes).purge()
            # confluent-kafka wraps a fatal error in a SystemError if a delivery report follows it.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if not isinstance(cause, KafkaException):
                raise
            raise Unavailable(f"Kafka: {cause.args[0].str()}") from None

    def _connect(self, batch_bytes: int) -> Producer:
        own = {
            "batch.size": batch_bytes,
            "queue.buffering.max.messages": 0,
            # Each turn ends with a flush. Until then librdkafka's thread would only be in the way.
            "linger.ms": 100,
            # Without it, a batch could arrive although the one before it has failed.
            "enable.gapless.guarantee": True,
            "logger": _unheard,
        }
        return Producer(producer_config(self._settings) | own)

    def _event_schema_id(self, topic: str) -> int:
        return self.registry_id(latest_schemas()[topic])

    def registry_id(self, schema: RegisteredSchema) -> int:
        """Return the id that records carry for a schema. An outside registry gives its own."""
        if (url := self._settings.schema_registry_url) is None:
            return schema.id
        if schema.id not in self._outside_ids:
            from tidegate.topics.outside_registry import register_schema  # Few workers need httpx.

            self._outside_ids[schema.id] = register_schema(url.get_secret_value(), schema)
        return self._outside_ids[schema.id]


def _pack(downlinks: Sequence[Downlink], limit: int) -> Iterator[tuple[str, bytes]]:
    """Put many messages in each record, and yield the records with their source."""
    for source, group in groupby(downlinks, attrgetter("source")):
        messages: list[Downlink] = []
        size = 0
        for message in group:
            if len(message.payload) > limit:
                where = {"source": source, "device": message.device}
                log.warning("a message to a device is too large for Kafka", extra=where)
                continue
            if messages and size + len(message.payload) > _DOWNLINK_RECORD_BYTES:
                yield source, msgspec.msgpack.encode(DownlinkRecord(1, messages))
                messages, size = [], 0
            messages.append(message)
            size += len(message.payload)
        yield source, msgspec.msgpack.encode(DownlinkRecord(1, messages))


def _produce(producer: Producer, topic: str, records: Sequence[list[Record]]) -> None:
    """Produce each partition's records, and raise `KafkaException` unless Kafka has them all.

    Only a partition's first and last record ask for a report, and their offsets vouch for those
    between. Each report takes the interpreter's lock, which is slow while other threads are busy.
    """
    errors: list[KafkaError] = []
    offsets: list[list[int]] = [[] for _ in records]

    def report(error: KafkaError | None, message: Message) -> None:
        if error:
            errors.append(error)
        else:
            offsets[message.partition() or 0].append(message.offset() or 0)

    produce = producer.produce
    for partition, own in enumerate(records):
        for key, value, headers in own[:1]:
            produce(topic, value, key, partition, report, headers=headers)
        for key, value, headers in own[1:-1]:
            if headers:
                produce(topic, value, key, partition, headers=headers)
            else:  # Any keyword nearly doubles the cost of the call.
                produce(topic, value, key, partition)
        for key, value, headers in own[1:][-1:]:
            produce(topic, value, key, partition, report, headers=headers)
    if producer.flush(_TIMEOUT_SECONDS) or errors:
        raise KafkaException(errors[0] if errors else KafkaError(KafkaError._TIMED_OUT))
    for own, ends in zip(records, offsets, strict=True):
        if own and (len(ends) < min(len(own), 2) or max(ends) - min(ends) + 1 < len(own)):
            raise KafkaException(KafkaError(KafkaError._FAIL, "some records were not confirmed"))
