"""Routes that show lineages and their rows, and act on them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field

from tidegate.api.auth import Caller, Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name, Selector, Text
from tidegate.api.paging import Limit, Page, Paging
from tidegate.db.connections import Connection
from tidegate.fleet.rules import MAX_LABELS, parse_selector
from tidegate.ingest.store import staging
from tidegate.lineages import service as lineage_actions
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.lineages.views import LineageView, view_lineages
from tidegate.mirror.read import reads
from tidegate.schemas.uplink import MAX_ROWS

router = APIRouter(prefix="/lineages", tags=["lineages"])

rows_router = APIRouter(prefix="/lineages/{id}", tags=["lineages"])

KeyCursor = Annotated[
    str | None, Query(pattern=r"^([0-9a-f]{2}){1,820}$", description="`next` of the page before")
]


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


class StagedRow(BaseModel):
    position: int = Field(description="Rises in the order of replay")
    commit_seq: int
    op: Literal["insert", "update", "delete"]
    pk: dict[str, Any]
    row: dict[str, Any] | None
    ts: datetime | None = Field(description="Of a telemetry sample")
    review_id: int
    staged_at: datetime


class MirroredRow(BaseModel):
    key: str = Field(description="Ends in `@` and a number if a later generation used it again")
    generation: int
    commit_seq: int
    row: dict[str, Any]
    ts: datetime | None = Field(description="Of a telemetry sample")
    review_id: int


@rows_router.get("/staged-rows")
def list_staged_rows(lineage: ReadableLineage, connection: Db, paging: Paging) -> Page[StagedRow]:
    rows = islice(_staged_rows(connection, lineage, paging.after), paging.fetch)
    return paging.page(list(rows), lambda row: row.position)


@rows_router.get("/mirror-rows")
def list_mirror_rows(
    lineage: ReadableLineage, connection: Db, limit: Limit = 100, cursor: KeyCursor = None
) -> Page[MirroredRow]:
    after = bytes.fromhex(cursor or "").decode(errors="replace").replace("\0", "")
    found = reads.mirror_rows(connection, lineage, after=after, limit=limit + 1)
    items = [
        MirroredRow(
            key=row.key,
            generation=row.generation,
            commit_seq=row.commit_seq,
            row=msgspec.to_builtins(row.values),
            ts=row.ts,
            review_id=row.review_id,
        )
        for row in found[:limit]
    ]
    return Page(items=items, next=items[-1].key.encode().hex() if len(found) > limit else None)


def _staged_rows(connection: Connection, lineage: Lineage, after: int) -> Iterator[StagedRow]:
    mappings = reads.mappings_of(connection, lineage)
    for batch in staging.read_from(connection, lineage.id, after // MAX_ROWS):
        ignored = mappings[batch.review_id].ignored if batch.review_id in mappings else ()
        for position, row in enumerate(batch.segment(lineage).rows, batch.id * MAX_ROWS):
            if position > after:
                values = row.row and {n: v for n, v in row.row.items() if n not in ignored}
                yield StagedRow(
                    position=position,
                    commit_seq=row.commit_seq,
                    op=row.op,
                    pk=msgspec.to_builtins(row.pk),
                    row=msgspec.to_builtins(values),
                    ts=getattr(row, "ts", None),
                    review_id=batch.review_id,
                    staged_at=batch.staged_at,
                )
