"""The topics of row events, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model


class RowTopic(Model):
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
