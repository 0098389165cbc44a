"""Routes that show lineages, and act on them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field

from tidegate.api.auth import Caller, Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name, Selector, Text
from tidegate.api.paging import Page, Paging
from tidegate.db.connections import Connection
from tidegate.fleet.rules import MAX_LABELS, parse_selector
from tidegate.lineages import service as lineage_actions
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.lineages.views import LineageView, view_lineages

router = APIRouter(prefix="/lineages", tags=["lineages"])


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


class Selection(Body):
    """The lineages of the devices that have all of these labels."""

    labels: Annotated[list[Text], Field(min_length=1, max_length=MAX_LABELS)] = Field(
        description="Each is KEY=VALUE"
    )
    source: Name | None = None
    source_table: Text | None = None


class PauseMany(Selection, Pause):
    pass


class Affected(BaseModel):
    lineages: list[int]


class AffectedSelection(Affected):
    selected: int = Field(description="With those to which the action does not apply")


def _readable(id: Id, caller: Reader, connection: Db) -> Lineage:
    lineage = lineages.get_lineage(connection, id)
    caller.require(lineage.source)
    return lineage


def _managed(id: Id, caller: Manager, connection: Db) -> Lineage:
    return _readable(id, caller, connection)


ReadableLineage = Annotated[Lineage, Depends(_readable)]
ManagedLineage = Annotated[Lineage, Depends(_managed)]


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
    label: Selector = None,
) -> Page[LineageView]:
    source, labels = caller.narrow(source), parse_selector(label or ())
    wanted = LineageFilter(
        source, device, source_table, status, hold, error, search, open_gaps, labels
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


def _selected(connection: Connection, caller: Caller, body: Selection) -> list[Lineage]:
    source, labels = caller.narrow(body.source), parse_selector(body.labels)
    wanted = LineageFilter(source, source_table=body.source_table, labels=labels)
    return list(lineages.all_lineages(connection, wanted))


@router.post("/pause")
def pause_many_lineages(body: PauseMany, caller: Manager, connection: Db) -> AffectedSelection:
    """Set an operator's hold on each selected lineage that has none."""
    found = _selected(connection, caller, body)
    done = lineage_actions.pause_many(connection, found, caller.name, body.reason)
    return AffectedSelection(lineages=done, selected=len(found))


@router.post("/resume")
def resume_many_lineages(body: Selection, caller: Manager, connection: Db) -> AffectedSelection:
    """Release the operator's hold of each selected lineage that has one."""
    found = _selected(connection, caller, body)
    done = lineage_actions.resume_many(connection, found, caller.name)
    return AffectedSelection(lineages=done, selected=len(found))


@router.post("/snapshot")
def request_many_snapshots(body: Selection, caller: Manager, connection: Db) -> AffectedSelection:
    """Ask for a snapshot of each selected lineage whose device can send one."""
    found = _selected(connection, caller, body)
    done = lineage_actions.snapshot_many(connection, found, caller.name)
    return AffectedSelection(lineages=done, selected=len(found))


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
