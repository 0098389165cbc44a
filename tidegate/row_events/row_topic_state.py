"""How publishing a table's row events goes."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class RowTopicState:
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
