"""Routes for API tokens and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query

from tidegate.access import store as tokens
from tidegate.access.models import AuditEntry, IssuedToken, Token
from tidegate.access.views import FoundAuditEntries, NewToken, issue_token, revocable_token
from tidegate.answers import Page
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Id, Name
from tidegate.api.paging import Paging

router = APIRouter(prefix="/tokens", tags=["tokens"])

audit_router = APIRouter(tags=["audit"])


@router.post("", status_code=201)
def create_token(body: NewToken, caller: Manager, connection: Db) -> IssuedToken:
    """Make a token. Only this answer has its secret.

    It covers no more than the caller's own, expires no later, and is revoked with it.
    """
    return issue_token(connection, caller, body)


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
    token = revocable_token(connection, caller, token_id)
    tokens.revoke_token(connection, token, caller.name, keep_descendants=keep_descendants)


@audit_router.get("/audit")
def list_audit_entries(page: FoundAuditEntries) -> Page[AuditEntry]:
    """Who changed what, newest first. An actor is a token's name and number."""
    return page
