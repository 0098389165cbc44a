"""Routes that show lineages, and act on them."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict, Field

from tidegate.api.auth import Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name, Text
from tidegate.api.paging import Page, Paging
from tidegate.lineage.model import Hold, Lineage
from tidegate.lineage.policy import Policy
from tidegate.operations import lineage_actions
from tidegate.schemas.batch import Kind
from tidegate.store import lineages
from tidegate.store.database import Connection
from tidegate.store.lineages import LineageFilter
from tidegate.store.sources import all_sources

router = APIRouter(prefix="/lineages", tags=["lineages"])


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


class Pause(Body):
    reason: Text | None = None


class Acknowledgement(Body):
    reason: Text | None = Field(default=None, description="Kept in the audit log")


class Reset(Body):
    resume: bool = Field(default=True, description="False leaves an operator's hold")


class ResetMany(Reset):
    """Which lineages to reset, among those that have a materialization error."""

    source: Name | None = None
    source_table: Text | None = None
    error: Text | None = Field(default=None, description="Text that the error must contain")


class Discard(Body):
    force: bool = Field(
        default=False, description="Also where the device cannot send the rows again"
    )


class Affected(BaseModel):
    lineages: list[int]


def _readable(id: Id, caller: Reader, connection: Db) -> Lineage:
    lineage = lineages.get_lineage(connection, id)
    caller.require(lineage.source)
    return lineage


def _managed(id: Id, caller: Manager, connection: Db) -> Lineage:
    return _readable(id, caller, connection)


ReadableLineage = Annotated[Lineage, Depends(_readable)]
ManagedLineage = Annotated[Lineage, Depends(_managed)]


def view_lineages(connection: Connection, found: list[Lineage]) -> list[LineageView]:
    policies = {source.id: source.policy for source in all_sources(connection)}
    return [_view(each, policies.get(each.source_id) or Policy()) for each in found]


def _view(lineage: Lineage, policy: Policy) -> LineageView:
    caps = policy.caps(lineage.source_table)
    notes = [(hold, lineage.holds[hold]) for hold in Hold if hold in lineage.holds]
    derived = {
        "status": "paused" if notes else "active",
        "holds": [hold for hold, _ in notes],
        "hold_details": [HoldView(hold=hold, since=n.since, reason=n.reason) for hold, n in notes],
        "max_pending_rows": caps.rows,
        "max_pending_bytes": caps.bytes,
        "resume_threshold_percent": caps.resume_percent,
    }
    copied = {name: getattr(lineage, name) for name in LineageView.model_fields.keys() - derived}
    return LineageView.model_validate(copied | derived)


def _fresh_view(connection: Connection, lineage: Lineage) -> LineageView:
    return view_lineages(connection, [lineages.get_lineage(connection, lineage.id)])[0]


@router.get("")
def list_lineages(
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    device: Name | None = None,
    source_table: Text | None = None,
    status: Literal["active", "paused"] | None = None,
    hold: Hold | None = None,
    error: Annotated[Text | None, Query(description="In the materialization error")] = None,
    search: Annotated[Text | None, Query(description="In source/device/table, any case")] = None,
    open_gaps: Annotated[bool | None, Query(description="With a gap to acknowledge")] = None,
) -> Page[LineageView]:
    wanted = LineageFilter(
        caller.narrow(source), device, source_table, status, hold, error, search, open_gaps
    )
    found = lineages.list_lineages(connection, wanted, paging.after, paging.fetch)
    return paging.page(view_lineages(connection, found), lambda lineage: lineage.id)


@router.post("/reset-materialization")
def reset_many_lineages(caller: Manager, connection: Db, body: ResetMany | None = None) -> Affected:
    """Reset all the lineages that one cause tripped."""
    body = body or ResetMany()
    wanted = LineageFilter(
        caller.narrow(body.source), source_table=body.source_table, error=body.error or ""
    )
    failing = lineages.all_lineages(connection, wanted)
    return Affected(
        lineages=lineage_actions.reset_many(connection, failing, caller.name, resume=body.resume)
    )


@router.get("/{id}")
def get_lineage(lineage: ReadableLineage, connection: Db) -> LineageView:
    return view_lineages(connection, [lineage])[0]


@router.delete("/{id}", status_code=204)
def delete_lineage(lineage: ManagedLineage, caller: Manager, connection: Db) -> None:
    """Remove its staged and mirror rows, and resume the device, which starts again."""
    lineage_actions.delete(connection, lineage, caller.name)


@router.post("/{id}/pause")
def pause_lineage(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Pause | None = None
) -> LineageView:
    """Set an operator's hold: the device buffers the table."""
    lineage_actions.pause(connection, lineage, caller.name, (body or Pause()).reason)
    return _fresh_view(connection, lineage)


@router.post("/{id}/resume")
def resume_lineage(lineage: ManagedLineage, caller: Manager, connection: Db) -> LineageView:
    """Release the operator's hold, and no other."""
    lineage_actions.resume(connection, lineage, caller.name)
    return _fresh_view(connection, lineage)


@router.post("/{id}/reset-materialization")
def reset_materialization(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Reset | None = None
) -> LineageView:
    """Clear the mirror's error and try the staged rows again. A volume hold stays."""
    lineage_actions.reset(connection, lineage, caller.name, resume=(body or Reset()).resume)
    return _fresh_view(connection, lineage)


@router.post("/{id}/discard-staged")
def discard_staged(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Discard | None = None
) -> LineageView:
    """Empty the lineage's staging, and ask the device for a snapshot."""
    lineage_actions.discard_staged(
        connection, lineage, caller.name, force=(body or Discard()).force
    )
    return _fresh_view(connection, lineage)


@router.post("/{id}/snapshot")
def request_snapshot(lineage: ManagedLineage, caller: Manager, connection: Db) -> LineageView:
    """Ask the device to send every row again."""
    lineage_actions.snapshot(connection, lineage, caller.name)
    return _fresh_view(connection, lineage)


@router.post("/{id}/acknowledge-gaps")
def acknowledge_gaps(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Acknowledgement | None = None
) -> LineageView:
    """Accept that changes may be missing, so that `why` and verify stop calling it a problem."""
    lineage_actions.acknowledge_gaps(
        connection, lineage, caller.name, body.reason if body else None
    )
    return _fresh_view(connection, lineage)
