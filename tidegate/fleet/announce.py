"""Announces the devices that have gone offline or come back."""

from contextlib import suppress

from msgspec.structs import replace

from tidegate.db.connections import Connection, DatabaseError, is_transient
from tidegate.db.locks import Fenced
from tidegate.errors import NotFound
from tidegate.fleet import presence_store as presence
from tidegate.fleet.presence_rules import announce
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.sources.store import all_sources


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
        listening_since, changed = presence.note_check(connection, work.source.id), []
        for device in presence.load_unsettled(connection, work.source.id):
            before = replace(device)
            if event := announce(device, work.out.now, listening_since):
                work.out.emit(event)
            if device != before:
                changed.append(device)
        presence.save(connection, changed)
