"""Every error leaves as RFC 9457 problem details, and the OpenAPI document says so."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from tidegate.api.fields import WITHOUT_NUL
from tidegate.db.connections import ReadOnly, describe, is_transient
from tidegate.errors import Conflict, Denied, Invalid, NotFound, Unavailable

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_FAULTS_NAMED = 50
_STATUSES = {Denied: 403, NotFound: 404, Conflict: 409, Invalid: 422, Unavailable: 503}
HANDLED_ERRORS = (
    *(HTTPException, RequestValidationError, psycopg.Error, UnicodeEncodeError, Exception),
    *_STATUSES,
)
_COMMON_ERRORS = {
    401: "The token is missing, unknown, expired or revoked",
    403: "The token does not allow this",
    404: "There is no such thing",
    409: "The request does not apply to the thing as it is now",
    422: "A parameter or the body is wrong",
    503: "A server that Tidegate needs does not answer; try again",
}
_BODY_ERRORS = {400: "The body cannot be read", 413: "The body is too large"}


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """Build a problem details response."""
    body = Problem(
        type="about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail[:2000].encode(errors="replace").decode(),
    )
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def _describe(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"the body is not JSON at character {fault['loc'][-1]}: {fault['ctx']['error']}"
    has_nul = fault.get("ctx", {}).get("pattern") == WITHOUT_NUL
    cause = "it must not have a NUL character" if has_nul else fault["msg"]
    return f"{'.'.join(map(str, fault['loc']))}: {cause}"


def _other_methods(request: Request) -> list[str]:
    """The path's methods, if the request's is not among them.

    The router knows only those of the first route that fits, and takes `current` for an `{id}`.
    """
    paths, path = request.app.openapi()["paths"], request.scope["path"]
    fitting = (each for template, each in paths.items() if compile_path(template)[0].match(path))
    methods = sorted(method.upper() for method in paths.get(path) or next(fitting, ()))
    return [] if request.method in methods else methods


def explain_error(request: Request, error: Exception) -> tuple[int, str]:
    """Return the status and the sentence for an error, and log one that is not the caller's."""
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            # Not the input, which may hold a secret.
            return 422, "; ".join(map(_describe, error.errors()[:_FAULTS_NAMED]))
        case psycopg.DataError() | UnicodeEncodeError():
            return 422, f"a value cannot be stored: {str(error).splitlines()[0]}"
        case ReadOnly():
            return 503, f"Postgres: {error}"
        case psycopg.Error() if is_transient(error):
            log.warning("Postgres failed a request: %s", error)
            return 503, "Postgres is busy or out of reach; try again"
        case psycopg.Error() if error.sqlstate:
            log.error("%s %s failed", request.method, request.url.path, exc_info=error)
            return 500, f"Postgres: {describe(error)}"
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    log.error("%s %s failed", request.method, request.url.path, exc_info=error)
    return 500, "an unexpected error; the API's log has the cause"


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=405) | RequestValidationError() if allowed := ", ".join(
            _other_methods(request)
        ):
            return problem(405, f"this path takes {allowed}", {"Allow": allowed})
    headers = error.headers if isinstance(error, HTTPException) else None
    return problem(*explain_error(request, error), headers)


def answer_with_problems(app: FastAPI) -> None:
    """Install the handler that turns every error into problem details."""
    for kind in HANDLED_ERRORS:
        app.add_exception_handler(kind, _handle_error)


def document_problems(document: dict[str, Any]) -> None:
    """Put the errors that routes really give in place of FastAPI's own."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            responses = operation["responses"]
            errors = _COMMON_ERRORS
            if "security" not in operation:
                errors = {422: errors[422]} if "422" in responses else {}
            errors = errors | ({} if method == "get" else _BODY_ERRORS)
            if path == "/enrol":
                errors |= {429: "There were too many attempts; Retry-After says how long to wait"}
            for status, meaning in sorted(errors.items()):
                responses[str(status)] = {"description": meaning, "content": content}
