"""The row relay: moves row events from the row outbox to Kafka, one topic at a time."""

import logging
from functools import partial

from tidegate.background import without_numbers
from tidegate.db import locks
from tidegate.db.connections import Connection, transaction
from tidegate.errors import Unavailable
from tidegate.row_events import row_outbox
from tidegate.row_events import store as row_topics
from tidegate.schemas.registry import RegisteredSchema
from tidegate.topics.row_producer import RowProducer

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


def relay_rows(connection: Connection, producer: RowProducer) -> bool:
    """Deliver the oldest batches of one topic, and return whether any topic had some.

    One relay runs at a time, so that a key's events keep their order. A topic that fails keeps its
    batches and is skipped for a while, and the others go on.
    """
    if (waiting := row_outbox.next_topic(connection)) is None:
        return False
    topic = waiting.topic
    try:
        producer.prepare(topic)
        with transaction(connection):
            locks.lock_row_relay(connection)
            if not (batches := row_outbox.take(connection, topic)):  # Another worker was first.
                return True
            oversized = producer.deliver(topic, batches, partial(_schema, connection))
            row_topics.record_delivery(connection, topic, oversized)
    except Unavailable as error:
        if without_numbers(str(error)) != without_numbers(waiting.error or ""):
            log.warning("the row events of %s have to wait: %s", topic, error)
        row_topics.record_failure(connection, topic, str(error), _RETRY_SECONDS)
        return True
    if oversized:
        log.warning("%d events were too large for %s, and went without rows", oversized, topic)
    return True


def _schema(connection: Connection, schema_id: int) -> RegisteredSchema:
    if (schema := row_topics.schema_by_id(connection, schema_id)) is None:
        raise Unavailable(f"tidegate.row_schemas has lost the schema {schema_id}")
    return schema
