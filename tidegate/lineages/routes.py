"""Routes that show lineages and their rows, and act on them."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Caller, Manager, Operator, Reader
from tidegate.api.context import Db
from tidegate.api.paging import Limit, Paging
from tidegate.db.connections import Connection
from tidegate.fleet.rules import parse_selector
from tidegate.jobs.views import ACCEPTED, Waiting
from tidegate.lineages import service as lineage_actions
from tidegate.lineages import store as lineages
from tidegate.lineages.models import (
    Affected,
    AffectedSelection,
    LineageView,
    MirroredRow,
    StagedRow,
)
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.lineages.views import (
    Acknowledgement,
    Discard,
    FoundLineages,
    KeyCursor,
    ManagedLineage,
    OperatedLineage,
    Pause,
    PauseMany,
    ReadableLineage,
    Reset,
    ResetMany,
    Selection,
    WatchedLineage,
    audit_reading,
    fresh_view,
    mirror_page,
    staged_page,
    view_lineages,
)

router = APIRouter(prefix="/lineages", tags=["lineages"])

rows_router = APIRouter(prefix="/lineages/{id}", tags=["lineages"])


@router.get("")
def list_lineages(page: FoundLineages) -> Page[LineageView]:
    return page


@router.post("/reset-materialization")
def reset_many_lineages(
    caller: Operator, connection: Db, body: ResetMany | None = None
) -> Affected:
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
def pause_many_lineages(body: PauseMany, caller: Operator, connection: Db) -> AffectedSelection:
    """Set an operator's hold on each selected lineage that has none."""
    found = _selected(connection, caller, body)
    done = lineage_actions.pause_many(connection, found, caller.name, body.reason)
    return AffectedSelection(lineages=done, selected=len(found))


@router.post("/resume")
def resume_many_lineages(body: Selection, caller: Operator, connection: Db) -> AffectedSelection:
    """Release the operator's hold of each selected lineage that has one."""
    found = _selected(connection, caller, body)
    done = lineage_actions.resume_many(connection, found, caller.name)
    return AffectedSelection(lineages=done, selected=len(found))


@router.post("/snapshot")
def request_many_snapshots(body: Selection, caller: Operator, connection: Db) -> AffectedSelection:
    """Ask for a snapshot of each selected lineage whose device can send one."""
    found = _selected(connection, caller, body)
    done = lineage_actions.snapshot_many(connection, found, caller.name)
    return AffectedSelection(lineages=done, selected=len(found))


@router.get("/{id}")
def get_lineage(lineage: WatchedLineage, connection: Db) -> LineageView:
    return view_lineages(connection, [lineage])[0]


@router.delete("/{id}", status_code=204, responses=ACCEPTED)
def delete_lineage(lineage: ManagedLineage, caller: Manager, connection: Db, wait: Waiting) -> None:
    """Remove its staged and mirror rows, and resume the device, which starts again."""
    lineage_actions.delete(connection, lineage, caller.name, wait)


@router.post("/{id}/pause")
def pause_lineage(
    lineage: OperatedLineage, caller: Operator, connection: Db, body: Pause | None = None
) -> LineageView:
    """Set an operator's hold: the device buffers the table."""
    lineage_actions.pause(connection, lineage, caller.name, (body or Pause()).reason)
    return fresh_view(connection, lineage)


@router.post("/{id}/resume")
def resume_lineage(lineage: OperatedLineage, caller: Operator, connection: Db) -> LineageView:
    """Release the operator's hold, and no other."""
    lineage_actions.resume(connection, lineage, caller.name)
    return fresh_view(connection, lineage)


@router.post("/{id}/reset-materialization")
def reset_materialization(
    lineage: OperatedLineage, caller: Operator, connection: Db, body: Reset | None = None
) -> LineageView:
    """Clear the mirror's error and try the staged rows again. A volume hold stays."""
    lineage_actions.reset(connection, lineage, caller.name, resume=(body or Reset()).resume)
    return fresh_view(connection, lineage)


@router.post("/{id}/discard-staged")
def discard_staged(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Discard | None = None
) -> LineageView:
    """Empty the lineage's staging, and ask the device for a snapshot."""
    lineage_actions.discard_staged(
        connection, lineage, caller.name, force=(body or Discard()).force
    )
    return fresh_view(connection, lineage)


@router.post("/{id}/snapshot")
def request_snapshot(lineage: OperatedLineage, caller: Operator, connection: Db) -> LineageView:
    """Ask the device to send every row again."""
    lineage_actions.snapshot(connection, lineage, caller.name)
    return fresh_view(connection, lineage)


@router.post("/{id}/acknowledge-gaps")
def acknowledge_gaps(
    lineage: ManagedLineage, caller: Manager, connection: Db, body: Acknowledgement | None = None
) -> LineageView:
    """Accept that changes may be missing, so that `why` and verify stop calling it a problem."""
    lineage_actions.acknowledge_gaps(
        connection, lineage, caller.name, body.reason if body else None
    )
    return fresh_view(connection, lineage)


@rows_router.get("/staged-rows")
def list_staged_rows(
    lineage: ReadableLineage, caller: Reader, connection: Db, paging: Paging
) -> Page[StagedRow]:
    audit_reading(connection, caller, lineage, "staged rows")
    return staged_page(connection, lineage, paging)


@rows_router.get("/mirror-rows")
def list_mirror_rows(
    lineage: ReadableLineage,
    caller: Reader,
    connection: Db,
    limit: Limit = 100,
    cursor: KeyCursor = None,
) -> Page[MirroredRow]:
    audit_reading(connection, caller, lineage, "mirror rows")
    return mirror_page(connection, lineage, limit, cursor)
