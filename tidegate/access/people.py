"""People whom an OpenID provider vouches for. Each sign-in gets a token whose secret nobody has."""

from collections.abc import Mapping
from datetime import timedelta

from msgspec import to_builtins

from tidegate.access import console_sessions
from tidegate.access.audit import record_note
from tidegate.access.models import Grant, Token
from tidegate.access.rules import Person, grants_of
from tidegate.access.store import authenticate, create_token
from tidegate.db.connections import Connection, as_json, load_queries, transaction
from tidegate.errors import Denied
from tidegate.sources.store import all_sources
from tidegate.terminal import some_of

_SQL = load_queries(__name__)
LIFETIME = timedelta(hours=12)
"""Also the longest that a session keeps a right after its person has left the group."""


def sign_in(connection: Connection, person: Person, rights: Mapping[str, list[Grant]]) -> str:
    """Begin a session with the person's widest grant, and return its secret.

    Their sessions with other grants end, also if this one is refused.
    """
    grants = grants_of(person.groups, rights, {each.name for each in all_sources(connection)})
    detail: dict[str, object] = {"subject": person.subject, "grants": to_builtins(grants)}
    connection.execute(_SQL["expire_outdated"], [person.subject, as_json(detail["grants"])])
    if not grants:
        detail["groups"] = person.groups[:100]
        record_note(connection, person.name, "person.refused", None, person.name, detail)
        raise Denied(
            f"{person.name} is in no group that may use Tidegate."
            f" The provider names {some_of(person.groups) or 'no group'}"
        )
    with transaction(connection) as now:
        scope, source = grants[0].scope, grants[0].source
        secret = create_token(connection, person.name, scope, source, now + LIFETIME)
        token = authenticate(connection, secret)
        assert token
        connection.execute(_SQL["grant"], [as_json(detail["grants"]), person.subject, token.id])
        record_note(connection, token.actor, "person.sign_in", source, person.name, detail)
        return console_sessions.begin(connection, token)


def switch(connection: Connection, token: Token, wanted: str) -> None:
    """Have a person's token use another of their grants."""
    grant = next((each for each in token.grants or () if str(each) == wanted), None)
    if not (grant and connection.execute(_SQL["switch"], vars(grant) | {"id": token.id}).rowcount):
        raise Denied(f"your groups do not allow {wanted}, or its source has been deleted")


def sign_out(connection: Connection, token: Token) -> None:
    """End a person's token. The tokens that they made with it stay."""
    connection.execute(_SQL["expire"], [token.id])
