"""Puts the console together, and serves it beside the API."""

from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import MutableHeaders
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.api.auth import STATED_ONLY, authenticated_caller
from tidegate.api.middleware import JsonBodies
from tidegate.api.problems import HANDLED_ERRORS, explain_error
from tidegate.ui.web import lists, openid, session, submissions
from tidegate.ui.web.forms import faults_of
from tidegate.ui.web.pages import (
    accounts,
    agents,
    bulk,
    completeness,
    dead_letters,
    devices,
    history,
    imports,
    jobs,
    lineages,
    notifications,
    overview,
    publications,
    reviews,
    sources,
    tables,
    tokens,
)
from tidegate.ui.web.visit import Visit

ENTRANCES = (session, openid)
PARTS = (
    submissions,
    overview,
    devices,
    accounts,
    bulk,
    imports,
    tokens,
    agents,
    lineages,
    reviews,
    dead_letters,
    history,
    sources,
    completeness,
    tables,
    jobs,
    publications,
    notifications,
)
"""The pages behind the sign-in."""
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
    console = FastAPI(openapi_url=None, dependencies=[STATED_ONLY])
    console.state = api.state
    console.dependency_overrides[authenticated_caller] = session.signed_in_caller
    console.add_middleware(JsonBodies)
    for kind in (*HANDLED_ERRORS, ValidationError):
        console.add_exception_handler(kind, _show_error)
    console.add_exception_handler(submissions.Answered, _show_error)
    for part in ENTRANCES:
        console.include_router(part.router)
    once = Depends(submissions.once, scope="function")
    for part in PARTS:
        console.include_router(part.router, dependencies=[once])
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

        query = lists.tidy(scope["query_string"])
        await self._console({**scope, "query_string": query}, receive, send_with_headers)


class _WithoutFilters(Response):
    """Serves a page again without the parameters that are wrong. It then marks those."""

    def __init__(self, request: Request, faults: dict[str, str]) -> None:
        visit = Visit(request)
        request.state.query, request.state.wrong_filters = visit.query, visit.wrong_filters | faults
        kept = [pair for pair in request.query_params.multi_items() if pair[0] not in faults]
        self._scope = {**request.scope, "query_string": urlencode(kept).encode()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._scope["app"](self._scope, receive, send)


async def _show_error(request: Request, error: Exception) -> Response:
    if isinstance(error, submissions.Answered):
        return error.response
    faults = faults_of(error)
    if request.method == "GET" and faults and faults.keys() <= request.query_params.keys():
        return _WithoutFilters(request, faults)
    if isinstance(error, ValidationError):  # A page has made an API's body from a form.
        error = RequestValidationError(error.errors())
    status, detail = explain_error(request, error)
    if status == 401:
        return session.to_sign_in(request)
    return Visit(request).render("error", status=status, code=status, detail=detail)
