"""The list of lineages, and one lineage with its timeline, its rows and its actions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Response

from tidegate.answers import Page
from tidegate.api.auth import Caller, Operator, Watcher
from tidegate.api.context import App, Context, Db
from tidegate.api.paging import Cursor, PageRequest
from tidegate.db.connections import Connection, DatabaseError, describe
from tidegate.diagnosis.models import Finding
from tidegate.diagnosis.service import diagnose_device
from tidegate.errors import Conflict
from tidegate.events import store as events
from tidegate.events.models import PublishedEvent
from tidegate.events.store import EventFilter
from tidegate.holds import store as controls
from tidegate.holds.models import SentControl
from tidegate.lineages import service
from tidegate.lineages.models import Action, LineageView, MirroredRow, StagedRow
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.store import count_lineages
from tidegate.lineages.views import (
    Acknowledgement,
    FoundLineages,
    KeyCursor,
    OperatedLineage,
    Pause,
    WantedLineages,
    WatchedLineage,
    audit_reading,
    browsed_page,
    fresh_view,
    staged_page,
    view_lineages,
)
from tidegate.mirror.tables import short_lock_timeout
from tidegate.reviews.store import staged_under
from tidegate.schemas.events import (
    ControlRequested,
    GapRecorded,
    GenerationBegan,
    IngestionPaused,
    IngestionResumed,
)
from tidegate.sources.store import get_source, view_sources
from tidegate.ui import rights, wording
from tidegate.ui.web.forms import Form
from tidegate.ui.web.visit import SignedIn
from tidegate.verify.mirror import why_not_repair
from tidegate.verify.service import verify

router = APIRouter(prefix="/lineages")

_ROWS_SHOWN, _EVENTS_SHOWN = 20, 12
_NOTABLE = (ControlRequested, IngestionPaused, IngestionResumed, GapRecorded, GenerationBegan)


@dataclass
class _Entry:
    """An event, or else the release of one hold among several."""

    at: datetime
    event: PublishedEvent | None = None
    control: SentControl | None = None
    released: Hold | None = None


@router.get("")
def list_lineages(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    wanted: WantedLineages,
    page: FoundLineages,
) -> Response:
    sources = view_sources(connection, caller.narrow(None))
    total = count_lineages(connection, wanted)
    return visit.render("lineages", page=page, total=total, sources=sources, holds=Hold)


@router.get("/{id}")
def show_lineage(
    visit: SignedIn,
    lineage: WatchedLineage,
    caller: Watcher,
    connection: Db,
    context: App,
    rows: Literal["staged", "mirrored"] | None = None,
    cursor: Cursor = None,
    after: KeyCursor = None,
) -> Response:
    view, findings, offers = _assess(caller, lineage, connection, context)
    shown = rows or ("staged" if lineage.staged_batches else "mirrored")
    page: Page[StagedRow] | Page[MirroredRow]
    page, unreadable = Page(items=[], next=None), None
    total: int | None = lineage.staged_rows
    try:
        if not caller.may("read"):
            unreadable = rights.NO_ROWS
        elif shown == "staged":
            paging = PageRequest(int(cursor or 0), _ROWS_SHOWN)
            page = staged_page(connection, lineage, paging)
        else:
            with connection.transaction(), short_lock_timeout(connection):
                page, total = browsed_page(connection, lineage, _ROWS_SHOWN, after)
    except Conflict as error:
        unreadable = str(error)
    except DatabaseError as error:  # Just when the mirror is broken or locked, this page is needed.
        unreadable = describe(error)
    if page.items:
        through = "staged rows" if shown == "staged" else "mirror rows"
        audit_reading(connection, caller, lineage, through)
    return visit.render(
        "lineage",
        lineage=view,
        findings=findings,
        offers=offers,
        staged=staged_under(connection, lineage.id) if lineage.awaited_reviews else [],
        total=total,
        timeline=_timeline(connection, lineage),
        shown=shown,
        page=page,
        # A staged delete has only its key.
        rows=[item.row or getattr(item, "pk", {}) for item in page.items],
        unreadable=unreadable,
    )


@router.get("/{id}/{action}")
def ask_to_confirm(
    visit: SignedIn,
    lineage: OperatedLineage,
    caller: Operator,
    connection: Db,
    context: App,
    action: Action,
) -> Response:
    caller.require_scope(rights.needed_for(action))
    view, _, offers = _assess(caller, lineage, connection, context)
    if action not in offers.actions:
        inapplicable = f"{action} does not apply to this lineage as it is now"
        raise Conflict(offers.withheld if action in view.actions else inapplicable)
    return visit.render(
        "lineage_action",
        lineage=view,
        action=action,
        is_lossy=lineage.loses_discarded,
        seen=_at_stake(action, lineage),
        no_repair=why_not_repair(lineage),
    )


@router.post("/{id}/{action}")
def act(
    visit: SignedIn,
    lineage: OperatedLineage,
    caller: Operator,
    connection: Db,
    action: Action,
    form: Form,
) -> Response:
    caller.require_scope(rights.needed_for(action))
    if action == "verify":
        result = verify(connection, lineage, caller.name, repair="repair" in form)
        if result.differences:
            audit_reading(connection, caller, lineage, "verify")
        return visit.result("verification", result=result, back=visit.back(_address(lineage)))
    with service.unchanging(connection, lineage) as lineage:
        form.expect(_at_stake(action, lineage))
        on, (before,) = (connection, lineage, caller.name), view_lineages(connection, [lineage])
        match action:
            case "pause":
                service.pause(*on, form.body(Pause).reason)
            case "resume":
                service.resume(*on)
            case "reset-materialization":
                service.reset(*on, resume=True)
            case "snapshot":
                service.snapshot(*on)
            case "discard-staged":
                service.discard_staged(*on, force="force" in form)
            case "acknowledge-gaps":
                service.acknowledge_gaps(*on, form.body(Acknowledgement).reason)
        after = fresh_view(connection, lineage)
    to = visit.back(_address(lineage))
    return visit.done(wording.did(action, before), to=to, state=after.holds)


def _address(lineage: Lineage) -> str:
    return f"/lineages/{lineage.id}"


def _at_stake(action: Action, lineage: Lineage) -> object:
    """What the operator agrees to, by confirming an action."""
    return {
        "resume": lineage.holds.get(Hold.OPERATOR),
        "reset-materialization": lineage.materialization_last_error,
        "acknowledge-gaps": lineage.open_gaps,
        "discard-staged": [lineage.awaited_reviews, lineage.chained, lineage.loses_discarded],
    }.get(action)


def _assess(
    caller: Caller, lineage: Lineage, connection: Connection, context: Context
) -> tuple[LineageView, list[Finding], wording.Offers]:
    source = get_source(connection, lineage.source)
    diagnosis = diagnose_device(
        connection, source, lineage.device, context.broker, lineage.source_table
    )
    (view,), findings = view_lineages(connection, [lineage]), wording.all_findings(diagnosis)
    return view, findings, rights.lineage_offers(view, findings, caller.token.scope)


def _timeline(connection: Connection, lineage: Lineage) -> list[_Entry]:
    """List the newest holds, controls, gaps and generations. A control comes with its outcome."""
    types = [kind.TYPE for kind in _NOTABLE]
    wanted = EventFilter(types, lineage.source, lineage.device, lineage.source_table)
    found = events.list_events(connection, wanted, 0, _EVENTS_SHOWN, newest_first=True)
    ids = [each.data.get("control_id", "") for each in found]
    sent = controls.find(connection, list(filter(None, ids)))
    entries = [
        _Entry(each.occurred_at, each, sent.get(id)) for each, id in zip(found, ids, strict=True)
    ]
    entries += [_Entry(at, released=hold) for hold, at in lineage.released_holds]
    return sorted(entries, key=lambda entry: entry.at, reverse=True)[:_EVENTS_SHOWN]
