"""Making and revoking a token, and the search of the audit log, which routes and pages share."""

from datetime import timedelta
from typing import Annotated

from fastapi import Depends
from pydantic import Field

from tidegate.access import console_sessions
from tidegate.access import store as tokens
from tidegate.access.audit import list_actions, record_action
from tidegate.access.models import AuditEntry, IssuedToken, Scope, Token
from tidegate.answers import Page
from tidegate.api.auth import Caller, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Body, Lifetime, Name, Text, TokenName
from tidegate.api.paging import Paging
from tidegate.db.connections import Connection


class NewToken(Body):
    name: TokenName
    scope: Scope = "read"
    source: Name | None = None
    expires_in_seconds: Lifetime | None = None
    console_link: bool = Field(default=False, description="Signing out of the console revokes it")


def issue_token(connection: Connection, caller: Caller, body: NewToken) -> IssuedToken:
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


def revocable_token(connection: Connection, caller: Caller, token_id: int) -> Token:
    """Return a token that the caller may revoke. A person's may have made some for any source."""
    token = tokens.get_token(connection, token_id)
    caller.require(None if token.grants else token.source)
    return token


def _search(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    action: Text | None = None,
) -> Page[AuditEntry]:
    found = list_actions(connection, caller.narrow(source), action, paging.after, paging.fetch)
    return paging.page(found, lambda entry: entry.id)


FoundAuditEntries = Annotated[Page[AuditEntry], Depends(_search)]
"""The page that the query asks for, of what the caller may read."""
