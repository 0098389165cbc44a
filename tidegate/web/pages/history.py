"""What has happened: the feed of events, and the audit log."""

from dataclasses import replace
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Response

from tidegate.api.auth import Reader
from tidegate.api.context import Db
from tidegate.api.paging import Page, Paging
from tidegate.api.routes import audit, events
from tidegate.models.base import parse
from tidegate.models.events import Event
from tidegate.schemas.events import EVENT_TYPES, SegmentMaterialized
from tidegate.store.audit import AuditEntry
from tidegate.store.events import PublishedEvent
from tidegate.store.sources import view_sources
from tidegate.web.visit import SignedIn

router = APIRouter()

_TYPES = [kind.TYPE.split(".")[-2] for kind in EVENT_TYPES]
# Nearly all events are mirror writes, which would hide the others.
_NOTABLE = [kind.TYPE for kind in EVENT_TYPES if kind is not SegmentMaterialized]


@router.get("/events")
def list_events(
    visit: SignedIn, caller: Reader, wanted: events.Wanted, connection: Db, paging: Paging
) -> Response:
    wanted = replace(wanted, types=wanted.types or _NOTABLE)
    page = events.list_events(wanted, connection, paging, "newest")
    return visit.render(
        "events",
        page=page,
        events=[typed_event(each) for each in page.items],
        types=_TYPES,
        sources=view_sources(connection, caller.narrow(None)),
    )


@router.get("/audit")
def list_audit_entries(
    visit: SignedIn,
    caller: Reader,
    connection: Db,
    page: Annotated[Page[AuditEntry], Depends(audit.list_audit_entries)],
) -> Response:
    return visit.render("audit", page=page, sources=view_sources(connection, caller.narrow(None)))


def typed_event(event: PublishedEvent) -> Event:
    return parse(Event, msgspec.to_builtins(event))
