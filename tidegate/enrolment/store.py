"""Enrolment tokens. Only a digest of each secret is kept."""

import secrets

from psycopg.abc import Params

from tidegate.access.models import Token
from tidegate.access.store import digest_of, hold_parent
from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.enrolment.models import EnrolmentToken
from tidegate.errors import NotFound
from tidegate.sources.store import Source

_SQL = load_queries(__name__)


def _select(connection: Connection, condition: str, values: Params) -> list[EnrolmentToken]:
    return fetch_as(connection, EnrolmentToken, _SQL["select"] + b"\n" + _SQL[condition], values)


def create(
    connection: Connection,
    source: Source,
    name: str,
    *,
    imported_only: bool,
    max_uses: int,
    seconds: int,
    parent: Token,
) -> tuple[EnrolmentToken, str]:
    """Return the new token and its secret, which is not stored. It expires with `parent`."""
    # It names the source, so that a unit knows its topics, and can capture, before it has enrolled.
    secret = f"tge.{source.name}.{secrets.token_hex(32)}"
    values = [source.id, name, digest_of(secret), imported_only, max_uses, seconds]
    values += [parent.descendants_expire_at, hold_parent(connection, parent)]
    ((token_id,),) = connection.execute(_SQL["create"], values)
    return get(connection, token_id), secret


def authenticate(connection: Connection, secret: str) -> EnrolmentToken | None:
    """Return the token with this secret, even if it can no longer be used."""
    return next(iter(_select(connection, "by_secret", [digest_of(secret)])), None)


def get(connection: Connection, token_id: int) -> EnrolmentToken:
    if not (found := _select(connection, "by_id", [token_id])):
        raise NotFound(f"there is no enrolment token {token_id}")
    return found[0]


def list_page(
    connection: Connection, source: str | None, after: int, limit: int
) -> list[EnrolmentToken]:
    return _select(connection, "page", {"source": source, "after": after, "limit": limit})


def count_use(connection: Connection, token: EnrolmentToken) -> None:
    connection.execute(_SQL["count_use"], [token.id])


def revoke(connection: Connection, token: EnrolmentToken) -> bool:
    """Revoke a token. Returns False if it was revoked already."""
    return bool(connection.execute(_SQL["revoke"], [token.id]).rowcount)
