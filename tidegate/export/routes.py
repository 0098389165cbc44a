"""The route that streams an export."""

import asyncio
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import anyio
import msgspec
from anyio.to_thread import run_sync
from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import Field
from starlette.types import Receive, Scope, Send

from tidegate.api.auth import Reader
from tidegate.api.context import App, Context, Db
from tidegate.api.fields import Body, Text
from tidegate.api.problems import explain_error
from tidegate.db.connections import Connection, DatabaseError
from tidegate.errors import Unavailable
from tidegate.export import service
from tidegate.export.models import End, Failure, Line, Waiting
from tidegate.export.rules import PARTS_PATTERN, Held
from tidegate.sources.store import Source
from tidegate.sources.views import ReadableSource

router = APIRouter(tags=["sources"])

MAX_EXPORTS = 3
"""In one process. Each holds one of its connections to Postgres throughout."""
_KEEPALIVE_SECONDS = 10
_STALLED_SECONDS = 60

_slots = anyio.Semaphore(MAX_EXPORTS)


class HeldRelation(Body):
    name: Text
    layout: Text
    parts: Annotated[str, Field(pattern=PARTS_PATTERN)]


class ExportRequest(Body):
    table: Text | None = None
    held: list[HeldRelation] = Field(
        default=[], description="What the caller has from earlier exports"
    )


class ExportStream(Response):
    """Sends an export's lines. Its transaction ends if the caller leaves, or stops reading."""

    media_type = "application/x-ndjson"

    def __init__(
        self, context: Context, source: Source, wanted: ExportRequest, status_code: int = 200
    ) -> None:
        super().__init__(
            None, status_code, {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        )
        del self.headers["Content-Length"]
        self._context, self._source, self._table = context, source, wanted.table
        self._held = {each.name: Held.parse(each.layout, each.parts) for each in wanted.held}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with _slot(), self._context.connection() as connection:
            lines = _Lines(service.export(connection, self._source, self._table, self._held))
            try:
                first = await lines.next()  # An error up to here is an ordinary answer.
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_cancel_on_disconnect, receive, tasks.cancel_scope)
                    await self._send_all(first, lines, Request(scope), send)
                    tasks.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True):
                    await lines.close(connection)

    async def _send_all(self, line: Line, lines: "_Lines", request: Request, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while True:
            body, more = msgspec.json.encode(line) + b"\n", not isinstance(line, End | Failure)
            with anyio.move_on_after(_STALLED_SECONDS) as sending:
                await send({"type": "http.response.body", "body": body, "more_body": more})
            if sending.cancelled_caught or not more:
                return
            try:
                line = await lines.next()
            except Exception as error:
                line = Failure(*explain_error(request, error))


class _Lines:
    """Takes an export's lines in a thread, and can stop it in the middle of a query."""

    def __init__(self, lines: Generator[Line, None, None]) -> None:
        self._lines = lines
        self._coming: asyncio.Task[Line] | None = None

    async def next(self) -> Line:
        self._coming = self._coming or asyncio.create_task(run_sync(self._lines.__next__))
        done, _ = await asyncio.wait([self._coming], timeout=_KEEPALIVE_SECONDS)
        if not done:
            return Waiting()
        self._coming = None
        return done.pop().result()

    async def close(self, connection: Connection) -> None:
        if coming := self._coming:
            while not coming.done():  # A cancel that comes between two queries stops neither.
                with suppress(DatabaseError):
                    await run_sync(connection.cancel_safe)
                await asyncio.wait([coming], timeout=0.2)
            coming.exception()  # Nobody is left to be told of it.
        with suppress(DatabaseError):
            await run_sync(self._lines.close)
        if coming:  # A late cancel must not reach the connection's next user.
            connection.close()


@asynccontextmanager
async def _slot() -> AsyncIterator[None]:
    if not _slots.value:
        raise Unavailable(f"{MAX_EXPORTS} other exports are running: try again when one has ended")
    async with _slots:
        yield


async def _cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


@router.post("/sources/{source}/export", response_class=ExportStream)
def export_source(
    found: ReadableSource,
    caller: Reader,
    connection: Db,
    context: App,
    wanted: ExportRequest | None = None,
) -> ExportStream:
    """The rows that the caller's files lack, from one snapshot, as lines of JSON."""
    wanted = wanted or ExportRequest()
    caller.reads(connection, found.name, wanted.table or "every table", "export")
    return ExportStream(context, found, wanted)
