"""What has happened: the feed of events, and the audit log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response

from tidegate.access.models import AuditEntry
from tidegate.access.views import FoundAuditEntries
from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.events.views import Wanted, event_page
from tidegate.schemas.events import EVENT_TYPES, SegmentMaterialized
from tidegate.sources.policy_text import format_value
from tidegate.sources.store import view_sources
from tidegate.ui.web.tables import check_table_filter
from tidegate.ui.web.visit import SignedIn

router = APIRouter()

_TYPES = [kind.TYPE.split(".")[-2] for kind in EVENT_TYPES]
# Nearly all events are mirror writes, which would hide the others.
_NOTABLE = [kind.TYPE for kind in EVENT_TYPES if kind is not SegmentMaterialized]


@router.get("/events")
def list_events(
    visit: SignedIn, caller: Watcher, wanted: Wanted, connection: Db, paging: Paging
) -> Response:
    check_table_filter(connection, wanted.source, wanted.source_table)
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
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("audit", page=page, sources=sources, changes=_changes)


def _changes(entry: AuditEntry) -> list[tuple[str, str, str]]:
    """List each field that an entry changed, with its old and new value. Most have none."""
    if not all(isinstance(v, dict) and v.keys() == {"from", "to"} for v in entry.detail.values()):
        return []
    return [
        change
        for name, values in entry.detail.items()
        for change in _differences([name], values["from"], values["to"])
    ]


def _differences(path: list[str], old: Any, new: Any) -> Iterator[tuple[str, str, str]]:
    if isinstance(old, dict) or isinstance(new, dict):
        old, new = old or {}, new or {}
        for name in old | new:
            yield from _differences([*path, name], old.get(name), new.get(name))
    elif old != new:
        was, now = (format_value(path[-1], each) or "not set" for each in (old, new))
        yield " · ".join(path), was, now
