"""API tokens. Only a digest of each secret is kept."""

import hashlib
import secrets
from datetime import datetime

from psycopg.abc import Params

from tidegate.access.audit import record_action
from tidegate.access.models import Scope, Token
from tidegate.db.connections import Connection, fetch_named, load_queries
from tidegate.errors import Denied, NotFound

_SQL = load_queries(__name__)


def digest_of(secret: str) -> bytes:
    # A secret has 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def _select(connection: Connection, condition: str, values: Params) -> list[Token]:
    found = fetch_named(connection, _SQL["select"] + b"\n" + _SQL[condition], values)
    return [Token.of(row._asdict()) for row in found]


def create_token(
    connection: Connection,
    name: str,
    scope: Scope = "manage",
    source: str | None = None,
    expires_at: datetime | None = None,
    parent: Token | None = None,
) -> str:
    """Create a token and return its secret, which is not stored."""
    secret = f"tg_{secrets.token_urlsafe(32)}"
    values = {"name": name, "secret_hash": digest_of(secret), "scope": scope, "source": source}
    limits = {"expires_at": expires_at, "parent_id": parent and hold_parent(connection, parent)}
    if not connection.execute(_SQL["create"], values | limits).rowcount:
        raise NotFound(f"there is no source {source}")
    return secret


def authenticate(connection: Connection, secret: str) -> Token | None:
    """Return the token with this secret, unless it is revoked or has expired."""
    return next(iter(_select(connection, "by_secret", [digest_of(secret)])), None)


def get_token(connection: Connection, token_id: int) -> Token:
    if not (found := _select(connection, "by_id", [token_id])):
        raise NotFound(f"there is no token {token_id}")
    return found[0]


def list_tokens(connection: Connection, source: str | None, after: int, limit: int) -> list[Token]:
    return _select(connection, "page", {"source": source, "after": after, "limit": limit})


def hold_parent(connection: Connection, parent: Token) -> int:
    """Keep a token from being revoked until its new child commits, and return its id."""
    connection.execute(_SQL["lock"])
    if get_token(connection, parent.id).revoked_at:
        raise Denied("this token has just been revoked")
    return parent.id


def descendants(connection: Connection, token: Token) -> list[str]:
    """Name the tokens that would be revoked with this one."""
    query = _SQL["family"] + b"\n" + _SQL["descendants"]
    found = connection.execute(query, {"id": token.id, "keep_descendants": False})
    return [name for (name,) in found]


def revoke_token(
    connection: Connection, token: Token, actor: str, *, keep_descendants: bool = False
) -> None:
    """Revoke a token with the API and enrolment tokens that descend from it, and audit that.

    For a person, that is each of their sign-ins.
    """
    with connection.transaction():
        connection.execute(_SQL["lock"])
        wanted = {"id": token.id, "keep_descendants": keep_descendants}
        ((api, enrolment),) = connection.execute(_SQL["family"] + _SQL["revoke"], wanted)
        if api or enrolment:
            detail = {"id": token.id, "tokens": api, "enrolment_tokens": enrolment}
            record_action(connection, actor, "token.revoke", token.source, token.name, detail)
