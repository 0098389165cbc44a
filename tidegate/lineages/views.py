"""How the API shows a lineage."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tidegate.db.connections import Connection
from tidegate.fleet.store import offline_among
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.service import Action, applicable
from tidegate.schemas.batch import Kind
from tidegate.sources.rules import Policy
from tidegate.sources.store import all_sources


class HoldView(BaseModel):
    hold: Hold
    since: datetime
    reason: str


class GapView(BaseModel):
    """A stretch in which changes may have been missed. It is open until it is acknowledged."""

    model_config = ConfigDict(from_attributes=True)

    cause: str
    detail: str
    recorded_at: datetime
    last_recorded_at: datetime
    occurrences: int
    acknowledged_at: datetime | None
    acknowledged_by: str | None


class LineageView(BaseModel):
    id: int
    source: str
    device: str
    source_table: str
    kind: Kind
    status: Literal["active", "paused"]
    holds: list[Hold]
    hold_details: list[HoldView]
    device_paused: bool = Field(description="Whether a hold tells the device to stop sending")
    device_offline: bool
    actions: list[Action] = Field(description="Those that apply now, each the end of its route")
    staged_batches: int
    staged_rows: int
    staged_bytes: int
    max_pending_rows: int
    max_pending_bytes: int
    resume_threshold_percent: int
    server_watermark: int
    journal_epoch: str | None
    generation: int = Field(description="Rises when the device's database is replaced or restored")
    generation_began_at: datetime | None = Field(description="Null in the first generation")
    chained: bool = Field(description="False for a device that speaks only the base protocol")
    snapshot_requested: bool
    awaited_reviews: list[int]
    mirror_tables: list[str] = Field(description="The one written last comes last")
    materialization_failure_count: int
    materialization_last_error: str | None
    mirror_wait_reason: str | None = Field(description="A passing obstacle, such as a lock")
    gaps: list[GapView] = Field(description="The latest ones, oldest first")
    state_version: int
    last_batch_at: datetime | None


def view_lineages(connection: Connection, found: list[Lineage]) -> list[LineageView]:
    policies = {source.id: source.policy for source in all_sources(connection)}
    offline = offline_among(connection, {lineage.device_id for lineage in found})
    return [
        _view(each, policies.get(each.source_id) or Policy(), each.device_id in offline)
        for each in found
    ]


def _view(lineage: Lineage, policy: Policy, device_offline: bool) -> LineageView:
    caps = policy.caps(lineage.source_table)
    notes = [(hold, lineage.holds[hold]) for hold in Hold if hold in lineage.holds]
    derived = {
        "status": "paused" if notes else "active",
        "holds": [hold for hold, _ in notes],
        "hold_details": [HoldView(hold=hold, since=n.since, reason=n.reason) for hold, n in notes],
        "actions": applicable(lineage),
        "device_offline": device_offline,
        "max_pending_rows": caps.rows,
        "max_pending_bytes": caps.bytes,
        "resume_threshold_percent": caps.resume_percent,
    }
    copied = {name: getattr(lineage, name) for name in LineageView.model_fields.keys() - derived}
    return LineageView.model_validate(copied | derived)
