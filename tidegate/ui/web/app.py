"""Puts the console together, and serves it beside the API."""

from urllib.parse import parse_qsl, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import MutableHeaders
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.api.auth import authenticated_caller
from tidegate.api.middleware import JsonBodies
from tidegate.api.problems import HANDLED_ERRORS, explain_error
from tidegate.ui.web import session
from tidegate.ui.web.pages import (
    dead_letters,
    devices,
    history,
    lineages,
    overview,
    reviews,
    sources,
)
from tidegate.ui.web.visit import Visit

PARTS = (session, overview, devices, lineages, reviews, dead_letters, history, sources)
API_PATHS = ("api", "registry", "enrol", "healthz", "readyz", "metrics", "openapi.json", "docs")
"""The first parts of the paths that are the API's. All others are the console's."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def add_console(api: FastAPI) -> FastAPI:
    """Have the API's app serve the console too, with the same pool and broker."""
    console = FastAPI(openapi_url=None)
    console.state = api.state
    console.dependency_overrides[authenticated_caller] = session.signed_in_caller
    console.add_middleware(JsonBodies)
    for kind in (*HANDLED_ERRORS, ValidationError):
        console.add_exception_handler(kind, _show_error)
    for part in PARTS:
        console.include_router(part.router)
    console.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    api.add_middleware(_Dispatcher, console=console)
    return api


class _Dispatcher:
    def __init__(self, app: ASGIApp, console: ASGIApp) -> None:
        self._api, self._console = app, console

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].lstrip("/").partition("/")[0] in API_PATHS:
            await self._api(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        # A form sends its empty fields too, which stand for no filter.
        query = urlencode(parse_qsl(scope["query_string"].decode("latin-1"))).encode()
        await self._console({**scope, "query_string": query}, receive, send_with_headers)


async def _show_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):  # A page has made an API's body from a form.
        error = RequestValidationError(error.errors())
    status, detail = explain_error(request, error)
    if status == 401:
        return session.to_sign_in(request)
    return Visit(request).render("error", status=status, code=status, detail=detail)
