"""Lineages and their rows, as the client reads them."""

from datetime import datetime

from msgspec import field

from tidegate.api.models import Json, Model


class HoldDetail(Model):
    hold: str
    since: datetime
    reason: str


class Gap(Model):
    cause: str
    detail: str
    recorded_at: datetime
    occurrences: int
    acknowledged_at: datetime | None
    acknowledged_by: str | None


class Lineage(Model):
    id: int
    source: str
    device: str
    source_table: str
    kind: str
    status: str
    holds: list[str]
    hold_details: list[HoldDetail]
    device_paused: bool
    staged_batches: int
    staged_rows: int
    staged_bytes: int
    max_pending_rows: int
    max_pending_bytes: int
    resume_threshold_percent: int
    server_watermark: int
    journal_epoch: str | None
    chained: bool
    snapshot_requested: bool
    awaited_reviews: list[int]
    mirror_tables: list[str]
    materialization_failure_count: int
    materialization_last_error: str | None
    mirror_wait_reason: str | None
    last_batch_at: datetime | None
    device_offline: bool = False
    actions: list[str] = field(default_factory=list)
    generation: int = 1
    gaps: list[Gap] = field(default_factory=list)

    @property
    def states(self) -> list[str]:
        """Its holds, and `offline` if its device is. It is empty for an active lineage."""
        return self.holds + ["offline"] * self.device_offline

    @property
    def share_of_cap(self) -> float:
        """How full the backlog is, by rows or by bytes, whichever is fuller."""
        by_rows = self.staged_rows / self.max_pending_rows
        return max(by_rows, self.staged_bytes / self.max_pending_bytes)


class Affected(Model):
    """The ids of the lineages that an action reached."""

    lineages: list[int]


class AffectedSelection(Affected):
    selected: int


class StagedRow(Model):
    position: int
    commit_seq: int
    op: str
    pk: Json
    row: Json | None
    ts: str | None  # Text, since it is shown as the API wrote it.


class MirroredRow(Model):
    key: str
    commit_seq: int
    row: Json
    ts: str | None
    generation: int = 1
