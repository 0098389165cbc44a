"""Controls, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model


class Control(Model):
    id: int
    source: str
    device: str
    source_table: str
    control_kind: str
    server_watermark: int
    reason: str | None
    attempts: int
    created_at: datetime
    open: bool
    outcome: str | None
