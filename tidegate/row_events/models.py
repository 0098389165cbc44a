"""The topics of row events."""

from datetime import datetime

from tidegate.answers import Model


class RowTopicState(Model):
    """A table's topic, and how publishing to it goes."""

    source_table: str
    topic: str
    schema_id: int
    pending_events: int
    pending_bytes: int
    oldest_pending_at: datetime | None
    error: str | None
    backfilling_lineages: int
    oversized_events: int
    last_oversized_at: datetime | None
    retyped_fields: list[str]
    """For each column that has changed its type, the names of its fields, the oldest first."""


class Backfill(Model):
    lineages: list[int]
