"""Asks Kafka what is still to be processed. Each call blocks, and raises `KafkaException`."""

import time
from collections.abc import Collection
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from tidegate.connectors.flow_control import RecordMetadata
from tidegate.schemas.compact import expanded_size
from tidegate.settings import Settings
from tidegate.topics.admin import ensure_topics, topic_id
from tidegate.topics.clients import client_config
from tidegate.topics.kafka import INGRESS, WORKER_GROUP

_TIMEOUT = 5


class UnreadOffsets(NamedTuple):
    """The part of the ingress topic that workers have yet to read, by partition."""

    topic_id: str | None
    floors: dict[int, int]
    ends: dict[int, int]
    is_replicated: bool
    """Whether another node can take over from one that is lost."""


def read_unread_offsets(settings: Settings) -> UnreadOffsets:
    """Return each partition's first unread offset and its end offset.

    Also creates the topics again if Kafka has lost them.
    """
    # A new client each time: an old one would trust what it knew of a cluster that is gone.
    admin = AdminClient(client_config(settings) | {"log_level": 0})
    partitions = [TopicPartition(INGRESS.name, p) for p in range(ensure_topics(admin, settings))]

    def offsets(spec: OffsetSpec) -> dict[int, int]:
        asked = admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=_TIMEOUT)
        return {where.partition: answer.result().offset for where, answer in asked.items()}

    identity = topic_id(admin, INGRESS)
    # Not the admin client's own call, which crashes the process if the coordinator has moved.
    with closing(_read_only_consumer(settings)) as consumer:
        commits = consumer.committed(partitions, _TIMEOUT)
    floors = offsets(OffsetSpec.earliest())  # type: ignore[no-untyped-call]
    ends = offsets(OffsetSpec.latest())  # type: ignore[no-untyped-call]
    for commit in commits:
        # One past the end was made before the topic began again.
        if floors[commit.partition] < commit.offset <= ends[commit.partition]:
            floors[commit.partition] = commit.offset
    described = admin.list_topics(INGRESS.name, timeout=_TIMEOUT).topics[INGRESS.name]
    is_replicated = any(len(each.replicas) > 1 for each in described.partitions.values())
    return UnreadOffsets(identity, floors, ends, is_replicated)


def read_records(
    settings: Settings, unread: UnreadOffsets, sources: Collection[str]
) -> dict[str, list[RecordMetadata]]:
    """Return the unread records of these sources: how a connector learns what another sent."""
    found: dict[str, list[RecordMetadata]] = {source: [] for source in sources}
    remaining = {p for p, end in unread.ends.items() if unread.floors[p] < end}
    if not remaining:
        return found
    with closing(_read_only_consumer(settings)) as consumer:
        consumer.assign([TopicPartition(INGRESS.name, p, unread.floors[p]) for p in remaining])
        deadline = time.monotonic() + _TIMEOUT
        while remaining:
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            if (message := consumer.poll(1)) is None:
                continue
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            deadline = time.monotonic() + _TIMEOUT
            partition, offset = message.partition() or 0, message.offset() or 0
            if error or offset + 1 >= unread.ends[partition]:
                remaining.discard(partition)
            source = (message.key() or b"").partition(b"/")[0].decode(errors="replace")
            if not error and source in found:
                size = expanded_size(message.value() or b"", settings.max_payload_bytes)
                found[source].append(
                    RecordMetadata(partition, offset, message.timestamp()[1], size)
                )
    return found


def _read_only_consumer(settings: Settings) -> Consumer:
    """Make a consumer that names the workers' group, but never joins it and commits nothing."""
    return Consumer(
        client_config(settings)
        | {
            "group.id": WORKER_GROUP,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 5,
            "queued.max.messages.kbytes": 16_384,
            "log_level": 0,
        }
    )
