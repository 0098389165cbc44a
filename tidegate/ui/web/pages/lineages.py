"""The list of lineages, and one lineage with its timeline, its rows and its actions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from tidegate.api.auth import Manager, Reader
from tidegate.api.context import App, Db
from tidegate.api.paging import Cursor, Page, PageRequest
from tidegate.db.connections import Connection, DatabaseError, describe
from tidegate.diagnosis import routes as why
from tidegate.errors import Conflict
from tidegate.events import store as events
from tidegate.events.models import Event
from tidegate.events.store import EventFilter
from tidegate.holds import store as controls
from tidegate.holds.store import SentControl
from tidegate.lineages import routes as lineage_rows
from tidegate.lineages import routes as lineages
from tidegate.lineages.routes import ManagedLineage, ReadableLineage
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.service import Action
from tidegate.lineages.views import LineageView, view_lineages
from tidegate.mirror.tables import short_lock_timeout
from tidegate.schemas.events import (
    ControlRequested,
    GapRecorded,
    GenerationBegan,
    IngestionPaused,
    IngestionResumed,
)
from tidegate.sources.store import get_source, view_sources
from tidegate.terminal import counted
from tidegate.ui.web.pages.history import typed_event
from tidegate.ui.web.visit import Form, SignedIn
from tidegate.verify import routes as verify

router = APIRouter(prefix="/lineages")

_ROWS_SHOWN, _EVENTS_SHOWN = 20, 12
_NOTABLE = (ControlRequested, IngestionPaused, IngestionResumed, GapRecorded, GenerationBegan)


@router.get("")
def list_lineages(
    visit: SignedIn,
    caller: Reader,
    connection: Db,
    page: Annotated[Page[LineageView], Depends(lineages.list_lineages)],
) -> Response:
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("lineages", page=page, sources=sources, holds=Hold)


@router.get("/{id}")
def show_lineage(
    visit: SignedIn,
    lineage: ReadableLineage,
    connection: Db,
    context: App,
    rows: Literal["staged", "mirrored"] | None = None,
    cursor: Cursor = None,
    after: lineage_rows.KeyCursor = None,
) -> Response:
    source = get_source(connection, lineage.source)
    diagnosis = why.diagnose_device(
        source, lineage.device, connection, context, lineage.source_table
    )
    shown = rows or ("staged" if lineage.staged_batches else "mirrored")
    page: Page[lineage_rows.StagedRow] | Page[lineage_rows.MirroredRow]
    page, unreadable = Page(items=[], next=None), None
    try:
        if shown == "staged":
            paging = PageRequest(int(cursor or 0), _ROWS_SHOWN)
            page = lineage_rows.list_staged_rows(lineage, connection, paging)
        else:
            with connection.transaction(), short_lock_timeout(connection):
                page = lineage_rows.list_mirror_rows(lineage, connection, _ROWS_SHOWN, after)
    except Conflict as error:
        unreadable = str(error)
    except DatabaseError as error:  # Just when the mirror is broken or locked, this page is needed.
        unreadable = describe(error)
    return visit.render(
        "lineage",
        lineage=view_lineages(connection, [lineage])[0],
        findings=[*diagnosis.findings, *(f for table in diagnosis.tables for f in table.findings)],
        timeline=_timeline(connection, lineage),
        shown=shown,
        page=page,
        # A staged delete has only its key.
        rows=[item.row or getattr(item, "pk", {}) for item in page.items],
        unreadable=unreadable,
    )


@router.get("/{id}/{action}")
def ask_to_confirm(
    visit: SignedIn, lineage: ManagedLineage, connection: Db, action: Action
) -> Response:
    (view,) = view_lineages(connection, [lineage])
    if action not in view.actions:
        raise Conflict(f"{action} does not apply to this lineage as it is now")
    return visit.render(
        "lineage_action", lineage=view, action=action, is_lossy=lineage.loses_discarded
    )


@router.post("/{id}/{action}")
def act(
    visit: SignedIn,
    lineage: ManagedLineage,
    caller: Manager,
    connection: Db,
    action: Action,
    form: Form,
) -> Response:
    on, reason = (lineage, caller, connection), form.get("reason")
    match action:
        case "pause":
            lineages.pause_lineage(*on, lineages.Pause(reason=reason))
            done = "Paused. The device buffers this table until you resume it."
        case "resume":
            left = lineages.resume_lineage(*on).holds
            done = f"Released. It is still held for {', '.join(left)}." if left else "Resumed."
        case "reset-materialization":
            lineages.reset_materialization(*on)
            done = "Reset. The staged rows are being tried again."
        case "snapshot":
            lineages.request_snapshot(*on)
            done = "The device has been asked for a snapshot."
        case "discard-staged":
            lineages.discard_staged(*on, lineages.Discard(force="force" in form))
            done = f"Discarded {counted(lineage.staged_rows, 'staged row')}."
        case "acknowledge-gaps":
            lineages.acknowledge_gaps(*on, lineages.Acknowledgement(reason=reason))
            done = "The gaps are acknowledged."
        case "verify":
            options = verify.VerifyOptions(repair="repair" in form)
            result = verify.verify_lineage(lineage.id, caller, connection, options)
            return visit.render("verification", result=result)
    return visit.redirect(f"/lineages/{lineage.id}", done)


def _timeline(connection: Connection, lineage: Lineage) -> list[tuple[Event, SentControl | None]]:
    """List the newest holds, controls, gaps and generations. A control comes with its outcome."""
    types = [kind.TYPE for kind in _NOTABLE]
    wanted = EventFilter(types, lineage.source, lineage.device, lineage.source_table)
    found = events.list_events(connection, wanted, 0, _EVENTS_SHOWN, newest_first=True)
    ids = [each.data.get("control_id", "") for each in found]
    sent = controls.find(connection, list(filter(None, ids)))
    return [(typed_event(each), sent.get(id)) for each, id in zip(found, ids, strict=True)]
