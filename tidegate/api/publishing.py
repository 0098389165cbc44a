"""Puts a request's change in Kafka's record before the answer goes, or says that it could not."""

from anyio.to_thread import run_sync
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.api.context import Context
from tidegate.api.models import WARNING_HEADER
from tidegate.db.connections import DatabaseError
from tidegate.errors import Unavailable

_AT_RISK = (
    "this is in force now, but Kafka does not have the latest revocations, deletions or erasures"
    " yet. A restore of Postgres would undo them until `tidegate status` stops saying so"
)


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
