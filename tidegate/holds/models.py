"""The pauses and resumes sent to devices."""

from datetime import datetime
from typing import Literal

from tidegate.answers import Model
from tidegate.schemas.events import ControlKind


class SentControl(Model):
    id: int
    control_id: str
    source: str
    device: str
    device_id: int
    source_table: str
    lineage_id: int
    control_kind: ControlKind
    server_watermark: int
    reason: str | None
    journal_epoch: str | None
    state_version: int
    attempts: int
    created_at: datetime
    closed_at: datetime | None
    open: bool
    outcome: Literal["acknowledged", "superseded"] | None
