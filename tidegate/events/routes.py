"""Routes for events that are on Kafka: in pages, and as a stream."""

import time
from collections.abc import AsyncIterator
from typing import Annotated, Literal

import anyio
import msgspec
from anyio.to_thread import run_sync
from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse

from tidegate.access.rules import allows, without_values
from tidegate.access.store import authenticate
from tidegate.answers import Page
from tidegate.api.context import App, Context, Db
from tidegate.api.paging import Cursor, Paging
from tidegate.db.connections import Connection, DatabaseError
from tidegate.events import store as events
from tidegate.events.models import PublishedEvent
from tidegate.events.store import EventFilter
from tidegate.events.views import Wanted, event_page

router = APIRouter(prefix="/events", tags=["events"])

_POLL_SECONDS = 0.2
_KEEPALIVE_SECONDS = 10
_PAGE = 500


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("")
def list_events(
    wanted: Wanted, connection: Db, paging: Paging, order: Literal["oldest", "newest"] = "oldest"
) -> Page[PublishedEvent]:
    return event_page(connection, wanted, paging, newest_first=order == "newest")


@router.get("/stream", response_class=EventStream)
def stream_events(
    wanted: Wanted,
    request: Request,
    connection: Db,
    context: App,
    cursor: Cursor = None,
    last_event_id: Annotated[str | None, Header(pattern=r"^[0-9]{1,18}$")] = None,
) -> EventStream:
    """Server-sent events, from after `Last-Event-ID` or `cursor`, or else from now.

    Each has a position as its id, and an item of the list as its data. Messages with an id alone
    keep the connection alive, and give even a client that has had no event a place to resume from.
    """
    start = last_event_id or cursor
    position = events.last_position(connection) if start is None else int(start)
    secret = request.headers["authorization"].partition(" ")[2].strip()
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return EventStream(_stream_messages(context, secret, wanted, position), headers=headers)


async def _stream_messages(
    context: Context, secret: str, wanted: EventFilter, position: int
) -> AsyncIterator[bytes]:
    def read(connection: Connection) -> tuple[list[PublishedEvent], int] | None:
        if (token := authenticate(connection, secret)) is None:
            return None
        end = events.last_position(connection)
        found = events.list_events(connection, wanted, position, _PAGE) if end > position else []
        found = found if allows(token.scope, "read") else without_values(found)
        last = found[-1].position if found else position
        return found, last if len(found) == _PAGE else max(last, end)

    keepalive_at = -float("inf")
    while True:
        if time.monotonic() - keepalive_at > _KEEPALIVE_SECONDS:
            keepalive_at = time.monotonic()
            yield b"id: %d\n\n" % position
        try:
            async with context.connection() as connection:
                page = await run_sync(read, connection)
        except DatabaseError:
            await anyio.sleep(1)
            continue
        if page is None:  # The token was revoked.
            return
        found, position = page
        if found:
            yield b"".join(map(_message, found))
        if len(found) < _PAGE:
            await anyio.sleep(_POLL_SECONDS)


def _message(event: PublishedEvent) -> bytes:
    data = msgspec.json.encode(event)
    return b"id: %d\nevent: %s\ndata: %s\n\n" % (event.position, event.type.encode(), data)
