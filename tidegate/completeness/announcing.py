"""Announces each source's `complete_through`."""

from collections.abc import Container
from contextlib import suppress

from tidegate.completeness import store
from tidegate.completeness.store import Selection
from tidegate.db.connections import Connection
from tidegate.db.locks import Fenced
from tidegate.errors import NotFound
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.lineages.rules.state import stable_id
from tidegate.schemas.events import CompletenessChanged


def announce_completeness(connection: Connection, skip: Container[str] = ()) -> None:
    """Emit an event for each source whose `complete_through` has changed, at most one a minute."""
    for name in (each for each in store.sources_to_announce(connection) if each not in skip):
        with suppress(NotFound, Fenced), unit_of_work(connection, name, wait=False) as work:
            tally, now = store.tally(connection, Selection(work.source.id, {})), work.out.now
            if store.note_announced(connection, work.source.id, tally.complete_through):
                work.out.emit(
                    CompletenessChanged(
                        event_id=stable_id("completeness", name, now.isoformat()),
                        occurred_at=now,
                        source=name,
                        source_table="",
                        complete_through=tally.complete_through,
                        devices=tally.devices,
                        never_seen=tally.never_seen,
                        unproven=tally.unproven,
                    )
                )
