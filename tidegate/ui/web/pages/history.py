"""What has happened: the feed of events, and the audit log."""

from dataclasses import replace

from fastapi import APIRouter, Response

from tidegate.access.views import FoundAuditEntries
from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.events.views import Wanted, event_page
from tidegate.schemas.events import EVENT_TYPES, SegmentMaterialized
from tidegate.sources.store import view_sources
from tidegate.ui.web.visit import SignedIn

router = APIRouter()

_TYPES = [kind.TYPE.split(".")[-2] for kind in EVENT_TYPES]
# Nearly all events are mirror writes, which would hide the others.
_NOTABLE = [kind.TYPE for kind in EVENT_TYPES if kind is not SegmentMaterialized]


@router.get("/events")
def list_events(
    visit: SignedIn, caller: Watcher, wanted: Wanted, connection: Db, paging: Paging
) -> Response:
    wanted = replace(wanted, types=wanted.types or _NOTABLE)
    page = event_page(connection, wanted, paging, newest_first=True)
    return visit.render(
        "events",
        page=page,
        events=page.items,
        types=_TYPES,
        sources=view_sources(connection, caller.narrow(None)),
    )


@router.get("/audit")
def list_audit_entries(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    page: FoundAuditEntries,
) -> Response:
    return visit.render("audit", page=page, sources=view_sources(connection, caller.narrow(None)))
