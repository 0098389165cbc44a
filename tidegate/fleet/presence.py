"""Announces the devices that have gone offline or come back."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from tidegate.db.connections import (
    Connection,
    DatabaseError,
    as_json,
    fetch_as,
    is_transient,
    load_queries,
)
from tidegate.db.locks import Fenced
from tidegate.errors import NotFound
from tidegate.fleet.rules import Presence, announce
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.sources.store import all_sources

_SQL = load_queries(__name__)


def check_presence(connection: Connection) -> dict[str, Exception]:
    """Check each source in a transaction of its own, and return the errors by source."""
    errors: dict[str, Exception] = {}
    for source in all_sources(connection):
        try:
            with suppress(NotFound, Fenced):
                _check_source(connection, source.name)
        except DatabaseError as error:
            if is_transient(error):
                raise
            errors[source.name] = error
    return errors


def _check_source(connection: Connection, source: str) -> None:
    with unit_of_work(connection, source, wait=False) as work:
        listening_since, changed = _note_check(connection, work.source.id), []
        for device in _load_unsettled(connection, work.source.id):
            before = replace(device)
            if event := announce(device, work.out.now, listening_since):
                work.out.emit(event)
            if device != before:
                changed.append(device)
        _save(connection, changed)


def _note_check(connection: Connection, source_id: int) -> datetime | None:
    """Return since when the source's messages can reach Postgres, or None if they cannot now.

    It locks the source's check until the transaction ends.
    """
    since: datetime | None = connection.execute(_SQL["note_check"], [source_id]).fetchall()[0][0]
    return since


def _load_unsettled(connection: Connection, source_id: int) -> list[Presence]:
    """Load the devices whose last contact may disagree with what was announced."""
    return fetch_as(connection, Presence, _SQL["unsettled"], [source_id])


def _save(connection: Connection, changed: Sequence[Presence]) -> None:
    if changed:
        connection.execute(_SQL["save"], [as_json(changed)])
