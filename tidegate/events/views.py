"""The filter and the pages of events, which routes and pages share."""

from typing import Annotated

from fastapi import Depends, Query

from tidegate.answers import Page
from tidegate.api.auth import Watcher
from tidegate.api.fields import Name, Text
from tidegate.api.paging import PageRequest
from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.events import store as events
from tidegate.events.models import PublishedEvent
from tidegate.events.store import EventFilter
from tidegate.schemas.events import EVENT_TYPES

Types = Annotated[
    list[Text] | None,
    Query(description="An event's name, or some of its words: `ingestion_paused`. May repeat"),
]


async def _filter(
    caller: Watcher,
    type: Types = None,
    source: Name | None = None,
    device: Name | None = None,
    source_table: Text | None = None,
) -> EventFilter:
    names = [name for words in type or () for name in _matching_types(words)]
    return EventFilter(names or None, caller.narrow(source), device, source_table)


def _matching_types(words: str) -> list[str]:
    names = [kind.TYPE for kind in EVENT_TYPES]
    if not (found := [name for name in names if f".{words}." in f".{name}."]):
        raise Invalid(f"{words!r} names no event; there are {', '.join(names)}", field="type")
    return found


Wanted = Annotated[EventFilter, Depends(_filter)]


def event_page(
    connection: Connection, wanted: EventFilter, paging: PageRequest, *, newest_first: bool
) -> Page[PublishedEvent]:
    found = events.list_events(
        connection, wanted, paging.after, paging.fetch, newest_first=newest_first
    )
    return paging.page(found, lambda event: event.position)
