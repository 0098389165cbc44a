"""Who is calling, and what the token allows."""

import base64
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tidegate.access.models import Token
from tidegate.access.store import authenticate
from tidegate.api.context import Db
from tidegate.api.fields import Name

_bearer = HTTPBearer(auto_error=False, description="An API token")


@dataclass(frozen=True)
class Caller:
    """The holder of a request's token."""

    token: Token

    @property
    def name(self) -> str:
        """The actor for the audit log: the token's name, and its id, which nobody can choose."""
        return f"{self.token.name}#{self.token.id}"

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
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)], connection: Db
) -> Caller:
    token = authenticate(connection, credentials.credentials) if credentials else None
    if token is None:
        detail = (
            "the token is unknown, expired or revoked"
            if credentials
            else "a bearer token is needed"
        )
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    return Caller(token)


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


Reader = Annotated[Caller, Depends(authenticated_caller)]


async def _manager(caller: Reader) -> Caller:
    if caller.token.scope != "manage":
        raise HTTPException(403, "this token is read-only")
    return caller


Manager = Annotated[Caller, Depends(_manager)]


async def _source_manager(source: Name, caller: Manager) -> Caller:
    caller.require(source)
    return caller


SourceManager = Annotated[Caller, Depends(_source_manager)]
"""A caller who may change the source in the path. This is checked before the body is."""
