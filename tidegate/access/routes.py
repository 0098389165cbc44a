"""Routes for API tokens and the audit log."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tidegate.access import console_sessions
from tidegate.access import store as tokens
from tidegate.access.audit import record_action
from tidegate.access.models import AuditEntry, IssuedToken, Scope, Token
from tidegate.access.views import FoundAuditEntries
from tidegate.answers import Page
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Lifetime, Name, TokenName
from tidegate.api.paging import Paging

router = APIRouter(prefix="/tokens", tags=["tokens"])

audit_router = APIRouter(tags=["audit"])


class NewToken(Body):
    name: TokenName
    scope: Scope = "read"
    source: Name | None = None
    expires_in_seconds: Lifetime | None = None
    console_link: bool = Field(default=False, description="Signing out of the console revokes it")


@router.post("", status_code=201)
def create_token(body: NewToken, caller: Manager, connection: Db) -> IssuedToken:
    """Make a token. Only this answer has its secret.

    It covers no more than the caller's own, expires no later, and is revoked with it.
    """
    source = caller.narrow(body.source)
    with connection.transaction():
        ((now,),) = connection.execute("SELECT now()")
        asked = (
            now + timedelta(seconds=body.expires_in_seconds) if body.expires_in_seconds else None
        )
        expires_at = min(filter(None, [asked, caller.token.descendants_expire_at]), default=None)
        secret = tokens.create_token(
            connection, body.name, body.scope, source, expires_at, caller.token
        )
        token = tokens.authenticate(connection, secret)
        assert token
        if body.console_link:
            console_sessions.mark_link(connection, token)
        detail = {"id": token.id, "scope": token.scope}
        record_action(connection, caller.name, "token.create", source, token.name, detail)
    return IssuedToken(**vars(token), token=secret)


@router.get("")
def list_tokens(
    caller: Watcher, connection: Db, paging: Paging, source: Name | None = None
) -> Page[Token]:
    found = tokens.list_tokens(connection, caller.narrow(source), paging.after, paging.fetch)
    return paging.page(found, lambda token: token.id)


@router.get("/current")
def get_current_token(caller: Watcher) -> Token:
    """The token that made this request."""
    return caller.token


@router.delete("/{token_id}", status_code=204)
def revoke_token(
    token_id: Id,
    caller: Manager,
    connection: Db,
    keep_descendants: Annotated[bool, Query(description="Spare the tokens that it made")] = False,
) -> None:
    """Revoke a token, and the API and enrolment tokens that descend from it. They stay listed."""
    token = tokens.get_token(connection, token_id)
    caller.require(token.source)
    tokens.revoke_token(connection, token, caller.name, keep_descendants=keep_descendants)


@audit_router.get("/audit")
def list_audit_entries(page: FoundAuditEntries) -> Page[AuditEntry]:
    """Who changed what, newest first. An actor is a token's name and number."""
    return page
