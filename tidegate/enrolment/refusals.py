"""The units that are kept out, by name, so that `why` can tell them from those that are offline."""

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.enrolment.rules import RefusalKind, RefusedUnit
from tidegate.fleet.access_changes import announce
from tidegate.sources.store import Source

_SQL = load_queries(__name__)
_CHANGES = {"enrolment": "enrolment_refused", "password": "locked_out", "issued": "locked_out"}


def standing(connection: Connection, source: Source, name: str) -> RefusedUnit | None:
    """Return the refusal that still holds under this name, if any."""
    return next(iter(fetch_as(connection, RefusedUnit, _SQL["standing"], [source.id, name])), None)


def without_device(connection: Connection, source: Source) -> list[RefusedUnit]:
    """Return the units that keep asking to enrol under a name that no device has."""
    return fetch_as(connection, RefusedUnit, _SQL["nameless"], [source.id])


def note(
    connection: Connection, source: Source, name: str, kind: RefusalKind, reason: str | None = None
) -> bool:
    """Note that a unit is kept out. If that is news, announce it and return True.

    Call it under the source's lock.
    """
    known = standing(connection, source, name)
    if known and _CHANGES[known.kind] == _CHANGES[kind]:
        connection.execute(_SQL["renew"], [reason, source.id, name])
        return False
    values = {"source_id": source.id, "name": name, "kind": kind, "reason": reason}
    connection.execute(_SQL["begin"], values)
    announce(connection, source.name, name, _CHANGES[kind], reason)
    return True


def forget(connection: Connection, source: Source, name: str) -> None:
    connection.execute(_SQL["forget"], [source.id, name])
