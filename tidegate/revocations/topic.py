"""Kafka's copy of the record: a JSON entry for each id. A failed call raises `Unavailable`."""

import logging
from collections.abc import Mapping
from contextlib import closing
from uuid import UUID

import msgspec
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from tidegate.errors import Unavailable
from tidegate.revocations.rules import FORMAT_VERSION, Entry
from tidegate.settings import Settings
from tidegate.topics.clients import client_config, producer_config
from tidegate.topics.kafka import REVOCATIONS, WORKER_GROUP

log = logging.getLogger(__name__)

_READ_SECONDS = 10
_WRITE_SECONDS = 3


class _Versioned(msgspec.Struct):
    format_version: int


def read_entries(settings: Settings) -> dict[UUID, Entry]:
    """Read the whole topic, with a new client: an old one refuses a cluster that was replaced."""
    # It joins no group and commits nothing. The client only insists on a name.
    own = {"group.id": WORKER_GROUP, "enable.auto.commit": False, "enable.partition.eof": True}
    own |= {"fetch.wait.max.ms": 10, "log_level": 0}
    try:
        with closing(Consumer(client_config(settings) | own)) as consumer:
            values = _read_to_end(consumer)
    except KafkaException as error:
        raise Unavailable(f"cannot read {REVOCATIONS.name}: {error.args[0].str()}") from None
    entries = (_decode(value) for value in values.values() if value is not None)
    return {entry.id: entry for entry in entries if entry}


def _read_to_end(consumer: Consumer) -> dict[bytes | None, bytes | None]:
    name = REVOCATIONS.name
    topic = consumer.list_topics(name, timeout=_READ_SECONDS).topics[name]
    if topic.error or not topic.partitions:
        raise KafkaException(topic.error or KafkaError(KafkaError._UNKNOWN_PARTITION))
    unread, values = set(topic.partitions), {}
    consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in unread])
    while unread:
        if (message := consumer.poll(_READ_SECONDS)) is None:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        if (error := message.error()) is None:
            values[message.key()] = message.value()
        elif error.code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise KafkaException(error)
    return values


def _decode(value: bytes) -> Entry | None:
    try:
        if msgspec.json.decode(value, type=_Versioned).format_version > FORMAT_VERSION:
            raise Unavailable(f"a later release has written {REVOCATIONS.name}: upgrade Tidegate")
        return msgspec.json.decode(value, type=Entry)
    except (ValueError, RecursionError):
        log.warning("ignoring a record of %s that is not Tidegate's", REVOCATIONS.name)
        return None


class Writer:
    """Writes to the topic. It is not safe for two threads at once."""

    def __init__(self, settings: Settings) -> None:
        # A repeated entry does no harm, and idempotence would delay the first by half a second.
        own = {"enable.idempotence": False, "acks": "all", "log_level": 0}
        self._config = producer_config(settings) | own
        self._producer: Producer | None = None

    def write(self, entries: Mapping[UUID, Entry | None]) -> None:
        """Return once Kafka has all the entries. None deletes one."""
        outcomes: list[KafkaError | None] = []
        try:
            if self._producer is None:
                self._producer = Producer(self._config)
            for key, entry in entries.items():
                self._producer.produce(
                    REVOCATIONS.name,
                    None if entry is None else msgspec.json.encode(entry),
                    str(key).encode(),
                    on_delivery=lambda error, _: outcomes.append(error),
                )
            if self._producer.flush(_WRITE_SECONDS):
                outcomes.append(KafkaError(KafkaError._TIMED_OUT))
        except KafkaException as error:
            outcomes.append(error.args[0])
        if failure := next(filter(None, outcomes), None):
            if self._producer is not None:
                self._producer.purge()
            self._producer = None
            raise Unavailable(f"cannot write {REVOCATIONS.name}: {failure.str()}")
