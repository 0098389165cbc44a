"""Puts a table's changes in the row outbox, in the transaction that makes them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from tidegate.db.connections import Connection
from tidegate.db.faults import bookkeeping
from tidegate.lineages.rules.versions import Changes
from tidegate.reviews.store import Review
from tidegate.row_events import row_outbox
from tidegate.row_events import store as row_topics
from tidegate.row_events.encoding import RowEncoder
from tidegate.row_events.rules import evolve, schema_text
from tidegate.row_events.store import RowTopic
from tidegate.schemas.row_events import RowEventBatch

_BATCH_BYTES = 1_000_000


class RowPublisher:
    """Publishes one table's row events. Make it with `publisher_for`."""

    def __init__(self, connection: Connection, topic: RowTopic, encoder: RowEncoder) -> None:
        self._connection, self._topic, self._encoder = connection, topic, encoder

    def is_behind(self, limit: int) -> bool:
        """Return whether the table's events that wait for Kafka have reached `limit` bytes."""
        with bookkeeping():
            return row_outbox.is_full(self._connection, self._topic.name, limit)

    def publish(self, changes: Iterable[Changes]) -> None:
        batch, size = RowEventBatch(1, self._topic.schema_id), 0
        for each in changes:
            size += self._encoder.add_to(batch, each)
            if size >= _BATCH_BYTES:
                self._post(batch)
                batch, size = RowEventBatch(1, self._topic.schema_id), 0
        if batch.keys:
            self._post(batch)

    def _post(self, batch: RowEventBatch) -> None:
        with bookkeeping():
            row_outbox.post(self._connection, self._topic.name, batch)


def publisher_for(
    connection: Connection, approved: Sequence[Review], now: datetime
) -> RowPublisher:
    """Return the publisher of a table, given all its approved reviews, of which there is one."""
    topic = ensure_row_topic(connection, approved)
    mappings = {review.id: review.mapping for review in approved if review.mapping}
    return RowPublisher(connection, topic, RowEncoder(topic.fields, mappings, now))


def ensure_row_topic(connection: Connection, approved: Sequence[Review]) -> RowTopic:
    """Give a table a topic, and a schema with a field for each column of these reviews."""
    source, table = approved[0].source, approved[0].source_table
    mappings = [each.mapping for each in sorted(approved, key=lambda r: r.id) if each.mapping]
    telemetry = any(review.schema.kind == "telemetry" for review in approved)
    with bookkeeping():
        topic = row_topics.find(connection, source, table)
        if topic and evolve(topic.fields, mappings, telemetry=telemetry) == topic.fields:
            return topic
        topic = row_topics.lock_or_create(connection, source, table)
        if (fields := evolve(topic.fields, mappings, telemetry=telemetry)) != topic.fields:
            text = schema_text(topic.name, fields)
            topic = row_topics.add_schema(connection, topic.name, fields, text)
            # An empty batch has the relay create the topic, and register the schema.
            row_outbox.post(connection, topic.name, RowEventBatch(1, topic.schema_id))
        return topic
