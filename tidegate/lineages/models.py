"""Lineages and their rows. Values are as the device sent them."""

from datetime import datetime
from typing import Any, Literal

from tidegate.answers import Model, about
from tidegate.lineages.rules.state import Hold
from tidegate.schemas.batch import Kind

Action = Literal[
    "pause",
    "resume",
    "reset-materialization",
    "acknowledge-gaps",
    "snapshot",
    "verify",
    "discard-staged",
]


class HoldView(Model):
    hold: Hold
    since: datetime
    reason: str


class GapView(Model):
    """A stretch in which changes may have been missed. It is open until it is acknowledged."""

    cause: str
    detail: str
    recorded_at: datetime
    last_recorded_at: datetime
    occurrences: int
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    rows: int = 0
    """How many rows are known to be lost."""


class LineageView(Model):
    id: int
    source: str
    device: str
    source_table: str
    kind: Kind
    status: Literal["active", "paused"]
    holds: list[Hold]
    hold_details: list[HoldView]
    device_paused: bool = about("Whether a hold tells the device to stop sending")
    device_offline: bool
    actions: list[Action] = about("Those that apply now, each the end of its route")
    staged_batches: int
    staged_rows: int
    staged_bytes: int
    max_pending_rows: int
    max_pending_bytes: int
    resume_threshold_percent: int
    server_watermark: int
    journal_epoch: str | None
    complete_through: datetime | None = about("The mirror has all that was committed before")
    generation: int = about("Rises when the device's database is replaced or restored")
    generation_began_at: datetime | None = about("Null in the first generation")
    chained: bool = about("False for a device that speaks only the base protocol")
    snapshot_requested: bool
    awaited_reviews: list[int]
    mirror_tables: list[str] = about("The one written last comes last")
    materialization_failure_count: int
    materialization_last_error: str | None
    mirror_wait_reason: str | None = about("A passing obstacle, such as a lock")
    gaps: list[GapView] = about("The latest ones, oldest first")
    state_version: int
    last_batch_at: datetime | None

    @property
    def share_of_cap(self) -> float:
        """How full the backlog is, by rows or by bytes, whichever is fuller."""
        by_rows = self.staged_rows / self.max_pending_rows
        return max(by_rows, self.staged_bytes / self.max_pending_bytes)


class Affected(Model):
    lineages: list[int]


class AffectedSelection(Affected):
    selected: int = about("With those to which the action does not apply")


class StagedRow(Model):
    position: int = about("Rises in the order of replay")
    commit_seq: int
    op: Literal["insert", "update", "delete"]
    pk: dict[str, Any]
    row: dict[str, Any] | None
    ts: datetime | None = about("Of a telemetry sample")
    review_id: int
    staged_at: datetime


class MirroredRow(Model):
    key: str = about("Ends in `@` and a number if a later generation used it again")
    generation: int
    commit_seq: int
    row: dict[str, Any]
    ts: datetime | None = about("Of a telemetry sample")
    review_id: int
