"""Puts row events on their Kafka topics, which it creates when they are first needed."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from tidegate.errors import Unavailable
from tidegate.schemas.registry import RegisteredSchema
from tidegate.schemas.row_events import RowEventBatch
from tidegate.settings import Settings
from tidegate.topics.admin import TopicShape, ensure_late_topic
from tidegate.topics.clients import admin_client, producer_config
from tidegate.topics.row_topics import row_topic

_TIMEOUT_SECONDS = 5
_REFRESH_SECONDS = 300
_BATCH_BYTES = 1_000_000
# More than a record's key, and its own and its batch's headers.
_OVERHEAD_BYTES = 1200


class _Known(NamedTuple):
    shape: TopicShape
    until: float


class RowProducer:
    """Delivers one topic's events at a time. Each method raises `Unavailable` if it cannot."""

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
                shape = ensure_late_topic(admin, self._settings, row_topic(topic))
            self._topics[topic] = _Known(shape, time.monotonic() + _REFRESH_SECONDS)

    def deliver(
        self,
        topic: str,
        batches: Sequence[RowEventBatch],
        schema_of: Callable[[int], RegisteredSchema],
    ) -> int:
        """Produce a prepared topic's events, and wait until Kafka has them all.

        Returns how many were too large, and so went without their rows.
        """
        (partitions, limit), oversized = self._topics[topic].shape, 0
        records: list[list[tuple[bytes, bytes]]] = [[] for _ in range(partitions)]
        for batch in batches:
            schema_id = self._registry_id(batch.schema_id, schema_of)
            values, cut = batch.values(schema_id, limit - _OVERHEAD_BYTES)
            oversized += cut
            for record in zip(batch.keys, values, strict=True):
                records[murmur2(record[0], partitions)].append(record)
        batch_bytes = min(limit, _BATCH_BYTES)
        if batch_bytes not in self._producers:
            self._producers[batch_bytes] = self._connect(batch_bytes)
        try:
            _produce(self._producers[batch_bytes], topic, records)
        except KafkaException as error:
            del self._topics[topic]
            # What it still holds must not arrive behind what is sent next.
            self._producers.pop(batch_bytes).purge()
            raise Unavailable(f"Kafka: {error.args[0].str()}") from None
        return oversized

    def _connect(self, batch_bytes: int) -> Producer:
        own = {
            "batch.size": batch_bytes,
            "queue.buffering.max.messages": 0,
            # Without it, a batch could arrive although the one before it has failed.
            "enable.gapless.guarantee": True,
            "log_level": 2,
        }
        return Producer(producer_config(self._settings) | own)

    def _registry_id(self, own_id: int, schema_of: Callable[[int], RegisteredSchema]) -> int:
        if (url := self._settings.schema_registry_url) is None:
            return own_id
        if own_id not in self._outside_ids:
            from tidegate.topics.outside_registry import register_schemas  # Few workers need httpx.

            ids = register_schemas(url.get_secret_value(), [schema_of(own_id)])
            (self._outside_ids[own_id],) = ids.values()
        return self._outside_ids[own_id]


def _produce(producer: Producer, topic: str, records: Sequence[list[tuple[bytes, bytes]]]) -> None:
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
        for key, value in own[:1]:
            produce(topic, value, key, partition, report)
        for key, value in own[1:-1]:
            produce(topic, value, key, partition)
        for key, value in own[1:][-1:]:
            produce(topic, value, key, partition, report)
    if producer.flush(_TIMEOUT_SECONDS) or errors:
        raise KafkaException(errors[0] if errors else KafkaError(KafkaError._TIMED_OUT))
    for own, ends in zip(records, offsets, strict=True):
        if own and (len(ends) < min(len(own), 2) or max(ends) - min(ends) + 1 < len(own)):
            raise KafkaException(KafkaError(KafkaError._FAIL, "some records were not confirmed"))
