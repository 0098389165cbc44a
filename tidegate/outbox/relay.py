"""The relay: moves each lane of the outbox to its Kafka topic, in a transaction of its own."""

import logging
from collections.abc import Sequence
from functools import cache, partial

from tidegate.background import describe_problem, is_foreseen, without_numbers
from tidegate.db import locks
from tidegate.db.connections import Connection, is_transient, transaction
from tidegate.db.faults import retry_without_timeout
from tidegate.errors import Unavailable
from tidegate.events import store as history
from tidegate.outbox import store as outbox
from tidegate.outbox.rules import UNSORTED, Lane, Traffic
from tidegate.row_events import store as row_topics
from tidegate.row_events.records import records_of
from tidegate.row_events.rules.fields import Field
from tidegate.schemas.row_events import RowEventBatch
from tidegate.topics.admin import TopicShape
from tidegate.topics.kafka import is_row_topic
from tidegate.topics.producer import OutboxProducer

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1


def relay(connection: Connection, producer: OutboxProducer, traffic: Traffic) -> bool:
    """Give each of these lanes one turn, and return whether any may have more.

    A lane that fails keeps its entries, and becomes `FAILING` traffic until it works again.
    """
    more = False
    for lane in outbox.lanes(connection):
        if not (lane.oldest_at and lane.traffic is traffic and lane.is_due):
            continue
        try:
            more |= retry_without_timeout(connection, partial(_turn, connection, producer, lane))
        except Exception as error:
            if is_transient(error):  # Postgres's own trouble is not the lane's.
                raise
            problem = describe_problem(error)
            if without_numbers(problem) != without_numbers(lane.error or ""):
                traceback = None if is_foreseen(error) else error
                log.warning("%s has to wait: %s", lane.name, problem, exc_info=traceback)
            outbox.record_failure(connection, lane.topic, problem, _RETRY_SECONDS)
    return more


def _turn(connection: Connection, producer: OutboxProducer, lane: Lane) -> bool:
    """Publish a lane's oldest entries, and return whether it may have more.

    One relay at a time has a lane, so that its entries keep their order.
    """
    topic = lane.topic
    if topic != UNSORTED:
        producer.prepare(topic)
    with transaction(connection):
        locks.lock_lane(connection, topic)
        # If only some partitions fail, each attempt repeats the others' records. So try few.
        take = partial(outbox.take, most=1) if lane.error else outbox.take
        entries, more = take(connection, topic)
        if is_row_topic(topic):
            _publish_rows(connection, producer, topic, entries)
        else:
            _publish_messages(connection, producer, topic, entries)
        if lane.error:
            outbox.record_recovery(connection, topic)
    return more


def _publish_messages(
    connection: Connection, producer: OutboxProducer, topic: str, entries: list[bytes]
) -> None:
    decoded = [outbox.decode_messages(entry) for entry in entries]
    events = [event for entry in decoded for event in entry.events]
    downlinks = [message for entry in decoded for message in entry.downlinks]
    if topic == UNSORTED:  # Entries from before there were lanes have downlinks too.
        history.append(connection, events)
        outbox.post(connection, events=events, downlinks=downlinks, in_history=True)
    elif events:
        producer.send_events(topic, events)
    else:
        producer.send_downlinks(topic, downlinks)


def _publish_rows(
    connection: Connection, producer: OutboxProducer, topic: str, entries: list[bytes]
) -> None:
    oversized = 0

    @cache
    def form_of(schema_id: int) -> tuple[Sequence[Field], int]:
        if (schema := row_topics.schema_by_id(connection, schema_id)) is None:
            raise Unavailable(f"tidegate.row_schemas has lost the schema {schema_id}")
        return row_topics.fields_of(connection, schema), producer.registry_id(schema)

    def encode(batch: RowEventBatch, shape: TopicShape) -> list[tuple[bytes, bytes | None]]:
        nonlocal oversized
        form, limit = form_of(batch.schema_id), shape.max_record_bytes
        made = records_of(batch, *form, limit, tombstones=shape.is_compacted)
        oversized += made.oversized
        return made.pairs

    producer.send_rows(topic, [*map(outbox.decode_rows, entries)], encode)
    if oversized:
        row_topics.count_oversized(connection, topic, oversized)
        log.warning("%d rows were too large for %s, and went without some values", oversized, topic)
