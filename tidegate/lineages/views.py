"""Answers, request bodies and access checks for lineages, which routes and pages share.

Rows are shown with their values as the device sent them.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

import msgspec
from fastapi import Depends, Query
from pydantic import Field

from tidegate.answers import Page
from tidegate.api.auth import Caller, Manager, Operator, Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name, Selector, Text
from tidegate.api.paging import PageRequest, Paging
from tidegate.db.connections import Connection
from tidegate.fleet.rules import MAX_LABELS, parse_selector
from tidegate.fleet.store import offline_among
from tidegate.ingest.store import staging
from tidegate.jobs.steps import refuse_during_job
from tidegate.lineages import store as lineages
from tidegate.lineages.models import (
    HoldView,
    LineageView,
    MirroredRow,
    StagedRow,
)
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.service import applicable
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.read import reads
from tidegate.mirror.read.browsing import browse_rows
from tidegate.schemas.uplink import MAX_ROWS
from tidegate.sources.rules import Policy
from tidegate.sources.store import all_sources

KeyCursor = Annotated[
    str | None, Query(pattern=r"^([0-9a-f]{2}){1,820}$", description="`next` of the page before")
]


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
    copied = {name: getattr(lineage, name) for name in LineageView.__annotations__.keys() - derived}
    return LineageView.of(copied | derived)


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


def _watched(id: Id, caller: Watcher, connection: Db) -> Lineage:
    lineage = lineages.get_lineage(connection, id)
    caller.require(lineage.source)
    return lineage


def _readable(id: Id, caller: Reader, connection: Db) -> Lineage:
    return _watched(id, caller, connection)


def _operated(id: Id, caller: Operator, connection: Db) -> Lineage:
    return _watched(id, caller, connection)


def _managed(id: Id, caller: Manager, connection: Db) -> Lineage:
    return _watched(id, caller, connection)


WatchedLineage = Annotated[Lineage, Depends(_watched)]
ReadableLineage = Annotated[Lineage, Depends(_readable)]
OperatedLineage = Annotated[Lineage, Depends(_operated)]
ManagedLineage = Annotated[Lineage, Depends(_managed)]


def audit_reading(connection: Connection, caller: Caller, lineage: Lineage, through: str) -> None:
    caller.reads(connection, lineage.source, f"{lineage.device}/{lineage.source_table}", through)


def fresh_view(connection: Connection, lineage: Lineage) -> LineageView:
    return view_lineages(connection, [lineages.get_lineage(connection, lineage.id)])[0]


async def _filter(
    caller: Watcher,
    source: Name | None = None,
    device: Name | None = None,
    source_table: Text | None = None,
    status: Literal["active", "paused"] | None = None,
    hold: Hold | None = None,
    error: Annotated[Text | None, Query(description="In the materialization error")] = None,
    search: Annotated[Text | None, Query(description="In source/device/table, or a label")] = None,
    open_gaps: Annotated[bool | None, Query(description="With a gap to acknowledge")] = None,
    label: Selector = None,
) -> LineageFilter:
    source, labels = caller.narrow(source), parse_selector(label or ())
    return LineageFilter(
        source, device, source_table, status, hold, error, search, open_gaps, labels
    )


WantedLineages = Annotated[LineageFilter, Depends(_filter)]


def _search(wanted: WantedLineages, connection: Db, paging: Paging) -> Page[LineageView]:
    found = lineages.list_lineages(connection, wanted, paging.after, paging.fetch)
    return paging.page(view_lineages(connection, found), lambda lineage: lineage.id)


def staged_page(connection: Connection, lineage: Lineage, paging: PageRequest) -> Page[StagedRow]:
    rows = islice(_staged_rows(connection, lineage, paging.after), paging.fetch)
    return paging.page(list(rows), lambda row: row.position)


def mirror_page(
    connection: Connection, lineage: Lineage, limit: int, cursor: str | None
) -> Page[MirroredRow]:
    refuse_during_job(connection, lineage.source_id, lineage.source_table)
    found = reads.mirror_rows(connection, lineage, after=_key_at(cursor), limit=limit + 1)
    return _row_page(found, limit)


def browsed_page(
    connection: Connection, lineage: Lineage, limit: int, cursor: str | None
) -> tuple[Page[MirroredRow], int | None]:
    """Like `mirror_page`, in the order of `browse_rows` and with its count."""
    refuse_during_job(connection, lineage.source_id, lineage.source_table)
    found, total = browse_rows(connection, lineage, after=_key_at(cursor), limit=limit + 1)
    return _row_page(found, limit), total


def _key_at(cursor: str | None) -> str:
    return bytes.fromhex(cursor or "").decode(errors="replace").replace("\0", "")


def _row_page(found: list[reads.MirrorRow], limit: int) -> Page[MirroredRow]:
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


FoundLineages = Annotated[Page[LineageView], Depends(_search)]
"""The page that the query asks for, of what the caller may read."""
