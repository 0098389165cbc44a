"""Sessions of the web console. Each stands for an API token, and has a secret of its own."""

import secrets
from datetime import timedelta

from tidegate.access.models import Token
from tidegate.access.store import digest_of, get_token
from tidegate.db.connections import Connection, load_queries
from tidegate.ingest.store.checkpoints import read_incarnation

_SQL = load_queries(__name__)
_LIFETIME = timedelta(days=30)


def mark_link(connection: Connection, token: Token) -> None:
    """Record that a token was made for a sign-in link, and is needed for nothing else."""
    connection.execute(_SQL["mark_link"], [token.id])


def begin(connection: Connection, token: Token) -> str:
    """Begin a session, and return its secret."""
    secret = secrets.token_urlsafe(32)
    connection.execute(_SQL["begin"], _values(connection, secret) | {"token_id": token.id})
    return secret


def token_of(connection: Connection, secret: str) -> Token | None:
    """Return a session's token, unless the session or the token has ended."""
    found = connection.execute(_SQL["token"], _values(connection, secret)).fetchone()
    return get_token(connection, found[0]) if found else None


def end(connection: Connection, secret: str) -> bool:
    """End a session. Returns whether its token is a link's."""
    return connection.execute(_SQL["end"], [digest_of(secret)]).fetchone() == (True,)


def _values(connection: Connection, secret: str) -> dict[str, object]:
    incarnation = read_incarnation(connection)
    return {"secret_hash": digest_of(secret), "incarnation": incarnation, "lifetime": _LIFETIME}
