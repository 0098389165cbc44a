"""Limits the size of request bodies, since one is read before its token is checked."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 4_000_000
# What `curl -d` says unless it is told otherwise.
_UNLABELLED = (None, "application/x-www-form-urlencoded")


class JsonBodies:
    """Middleware that refuses a body over the limit, and reads an unlabelled one as JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(
                    413, f"a request's body may have {MAX_BODY_BYTES} bytes at most"
                )
            return message

        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            if headers.get("Content-Type") in _UNLABELLED:
                headers["Content-Type"] = "application/json"
        await self._app(scope, receive_within_limit, send)
