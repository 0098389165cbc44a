"""What happens around every request: the limit on its body, publishing its change, and what
the scope `monitor` is not shown.

A body's size is limited because it is read before its token is checked. A change is put in Kafka's
record of revocations before the answer is sent, or the answer says that it is not there.
"""

import msgspec
from anyio.to_thread import run_sync
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.access.rules import without_values
from tidegate.answers import WARNING_HEADER
from tidegate.api.context import Context
from tidegate.db.connections import DatabaseError
from tidegate.errors import Unavailable
from tidegate.schemas.envelope import brackets_of

MAX_BODY_BYTES = 4_000_000
# Parsed, an empty one takes some thirty times its two bytes.
MAX_CONTAINERS = 50_000
# What `curl -d` says unless it is told otherwise.
_UNLABELLED = (None, "application/x-www-form-urlencoded")

_AT_RISK = (
    "this is in force now, but Kafka does not have the latest revocations, deletions or erasures"
    " yet. A restore of Postgres would undo them until `tidegate status` stops saying so"
)


class JsonBodies:
    """Middleware that refuses a body over a limit, and reads an unlabelled one as JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()

        async def receive_within_limit() -> Message:
            message = await receive()
            body.extend(message.get("body", b""))
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(
                    413, f"a request's body may have {MAX_BODY_BYTES} bytes at most"
                )
            if not message.get("more_body"):
                _check_containers(bytes(body))
                body.clear()
            return message

        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            if headers.get("Content-Type") in _UNLABELLED:
                headers["Content-Type"] = "application/json"
        await self._app(scope, receive_within_limit, send)


def _check_containers(body: bytes) -> None:
    if len(body) <= MAX_CONTAINERS:
        return
    if b"\0" in body:  # As in UTF-16, whose brackets would be miscounted.
        raise HTTPException(413, f"a request's body over {MAX_CONTAINERS} bytes must be UTF-8")
    if brackets_of(body).count(b"1") > MAX_CONTAINERS:
        detail = f"a request's body may have {MAX_CONTAINERS} arrays and objects at most"
        raise HTTPException(413, detail)


class WithholdValues:
    """Middleware that takes what may quote a row out of each JSON answer to `monitor`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start: Message | None = None
        body = bytearray()

        async def send_without_values(message: Message) -> None:
            nonlocal start
            if message["type"] == "http.response.start":
                caller = scope.get("state", {}).get("caller")
                is_json = MutableHeaders(scope=message).get("Content-Type") == "application/json"
                start = message if is_json and caller and not caller.may("read") else None
            if start is None:
                await send(message)
            elif message is not start:
                body.extend(message.get("body", b""))
                if not message.get("more_body"):
                    shown = body and msgspec.json.encode(without_values(msgspec.json.decode(body)))
                    MutableHeaders(scope=start)["Content-Length"] = str(len(shown))
                    await send(start)
                    await send({"type": "http.response.body", "body": bytes(shown)})

        await self._app(scope, receive, send_without_values)


class PublishChanges:
    """Middleware for every request that may have changed something, the console's too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_once_published(message: Message) -> None:
            succeeded = message["type"] == "http.response.start" and message["status"] < 400
            if succeeded and not await _is_safe(scope["app"].state.context):
                MutableHeaders(scope=message)[WARNING_HEADER] = _AT_RISK
            await send(message)

        changes = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD")
        changes = changes and not scope["path"].startswith("/registry/")  # Those only look up.
        await self._app(scope, receive, send_once_published if changes else send)


async def _is_safe(context: Context) -> bool:
    try:
        async with context.connection() as connection:
            return not await run_sync(context.keeper.secure, connection)
    except (DatabaseError, Unavailable):
        return False
