"""Limits the size of request bodies, since one is read before its token is checked."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.schemas.envelope import brackets_of

MAX_BODY_BYTES = 4_000_000
# Parsed, an empty one takes some thirty times its two bytes.
MAX_CONTAINERS = 50_000
# What `curl -d` says unless it is told otherwise.
_UNLABELLED = (None, "application/x-www-form-urlencoded")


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
