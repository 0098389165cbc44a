"""Who is calling, and what the token allows."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tidegate.access.audit import record_reading
from tidegate.access.models import Scope, Token
from tidegate.access.rules import allows, rank
from tidegate.access.store import authenticate
from tidegate.api.context import Db
from tidegate.api.fields import Name
from tidegate.db.connections import Connection

_bearer = HTTPBearer(auto_error=False, description="An API token")


@dataclass(frozen=True)
class Caller:
    """The holder of a request's token."""

    token: Token

    @property
    def name(self) -> str:
        return self.token.actor

    def may(self, scope: Scope) -> bool:
        return allows(self.token.scope, scope)

    def require_scope(self, scope: Scope) -> None:
        if self.may(scope):
            return
        if self.token.scope == "read":
            raise HTTPException(403, "this token is read-only")
        raise HTTPException(
            403, f"this needs the scope {scope}, and the token has {self.token.scope}"
        )

    def reads(self, connection: Connection, source: str, subject: str, through: str) -> None:
        """Check that the caller may see a source's row values, and audit that it does."""
        self.require_scope("read")
        self.require(source)
        record_reading(connection, self.name, source, subject, through)

    def require(self, source: str | None) -> None:
        """Answer 403 unless the token covers this source, or all of them for None."""
        if self.token.source not in (None, source):
            raise HTTPException(403, f"this token is for the source {self.token.source} only")

    def narrow(self, source: str | None) -> str | None:
        """The source to filter a list by, given the one asked for. None means all."""
        if source is not None:
            self.require(source)
        return self.token.source or source


def authenticated_caller(
    request: Request,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    connection: Db,
) -> Caller:
    token = authenticate(connection, credentials.credentials) if credentials else None
    if token is None:
        detail = (
            "the token is unknown, expired or revoked"
            if credentials
            else "a bearer token is needed"
        )
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    request.state.caller = caller = Caller(token)
    return caller


def presented_secret(request: Request) -> str | None:
    """Return the token of a stock client, which may know only basic authentication.

    There it is the password with any user name, or the user name with no password.
    """
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return given.strip() if scheme.lower() == "bearer" else None
    try:
        user, _, password = base64.b64decode(given).decode().partition(":")
    except ValueError:
        return None
    return password or user


Known = Annotated[Caller, Depends(authenticated_caller)]
"""Anybody with a token. It states no permission, so it is for what many routes share."""


class _Needs:
    """The dependency by which a route states the scope that it needs."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    async def __call__(self, caller: Known) -> Caller:
        caller.require_scope(self.scope)
        return caller


Watcher = Annotated[Caller, Depends(_Needs("monitor"))]
"""For a route that changes nothing and shows no row. `monitor` gets its answer `without_values`."""
Reader = Annotated[Caller, Depends(_Needs("read"))]
"""For a route that may show a row's values. It calls `Caller.reads` before it does."""
Operator = Annotated[Caller, Depends(_Needs("operate"))]
"""For a change that destroys no data, and gives or takes no access."""
Manager = Annotated[Caller, Depends(_Needs("manage"))]


async def _source_manager(source: Name, caller: Manager) -> Caller:
    caller.require(source)
    return caller


SourceManager = Annotated[Caller, Depends(_source_manager)]
"""A caller who may change the source in the path. This is checked before the body is."""


async def _open() -> None:
    pass


OPEN = Depends(_open)
"""States that a route is for anybody, or checks a credential itself."""

Permission = Scope | Literal["open"]


def stated_permission(route: APIRoute) -> Permission | None:
    """Return the highest scope that a route's dependencies need."""
    calls = list(_calls(route.dependant))
    if scopes := [call.scope for call in calls if isinstance(call, _Needs)]:
        return max(scopes, key=rank)
    return "open" if _open in calls else None


def _calls(dependant: Dependant) -> Iterator[object]:
    for each in dependant.dependencies:
        yield each.call
        yield from _calls(each)


async def _refuse_unstated(request: Request) -> None:
    if stated_permission(request.scope["route"]) is None:
        raise HTTPException(403, "this route states no permission, so it is for nobody")


STATED_ONLY = Depends(_refuse_unstated)
"""For a whole app, so that a route whose author forgot the permission is closed."""
