"""Fills each copy of the record from the other. The API and every worker run a keeper."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from uuid import UUID

from msgspec.structs import replace

from tidegate.background import BackgroundLoop
from tidegate.db.connections import Connection, Pool, transaction
from tidegate.errors import Unavailable
from tidegate.revocations import reapply
from tidegate.revocations import store as record
from tidegate.revocations.rules import Entry, cause_of_setback, is_overtaken
from tidegate.revocations.topic import Writer, read_entries
from tidegate.settings import Settings

log = logging.getLogger(__name__)

ROUND_SECONDS = 0.5
_TURN_SECONDS = 3
# Only a safety net: a lost topic restarts the workers, and a keeper compares when it starts.
_COMPARE_SECONDS = 600


class Keeper:
    """Any number may run at once. Each method raises `Unavailable` while Kafka is out of reach."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._writer = settings, Writer(settings)
        self._writing = threading.Lock()
        self._is_failing = False
        self._compare_at = 0.0

    def keep(self, connection: Connection) -> None:
        """Run one round: apply what Postgres has lost, and publish what Kafka lacks."""
        runs = record.read_runs(connection)
        if not runs.is_checked or time.monotonic() >= self._compare_at:
            self._compare(connection, runs)
            self._publish(connection)
            self._delete_expired(connection)
            self._compare_at = time.monotonic() + _COMPARE_SECONDS
        self._publish(connection)
        self._is_failing = False

    def secure(self, connection: Connection) -> int:
        """Publish now, unless Kafka is known to be down. Count what a restore could still undo."""
        with suppress(Unavailable):
            if not self._is_failing:
                self._publish(connection)
        return record.count_at_risk(connection)

    def _compare(self, connection: Connection, runs: record.Runs) -> None:
        in_kafka, in_postgres = read_entries(self._settings), record.ids(connection)
        dropped = [key for key, was_in in in_postgres.items() if was_in and key not in in_kafka]
        if not runs.is_checked:
            lost = [entry for key, entry in in_kafka.items() if key not in in_postgres]
            run = replace(runs.now, timeline=record.read_timeline(connection))
            if cause := cause_of_setback(runs.checked, run, lacks_entries=bool(lost)):
                log.warning("Postgres lacks %d changes after a %s", len(lost), cause)
                record.note_setback(connection, cause, record_lost=bool(dropped) and not in_kafka)
            recover(connection, sorted(lost, key=attrgetter("position")))
            record.mark_checked(connection, run, record.last_position(connection))
        record.set_in_kafka(connection, dropped, False)

    def _publish(self, connection: Connection) -> None:
        while entries := record.unpublished(connection):
            self._write({entry.id: entry for entry in entries})
            record.set_in_kafka(connection, [entry.id for entry in entries], True)

    def _delete_expired(self, connection: Connection) -> None:
        # Delete from Kafka first: an entry that only Kafka has would look like a lost one.
        if expired := record.expired(connection, self._settings.audit_retention_hours):
            self._write(dict.fromkeys(expired))
            record.delete(connection, expired)

    def _write(self, entries: Mapping[UUID, Entry | None]) -> None:
        if not self._writing.acquire(timeout=_TURN_SECONDS):
            raise Unavailable("Kafka is slow to take the record of revocations")
        try:
            self._writer.write(entries)
        except Unavailable:
            self._is_failing, self._compare_at = True, 0  # It may come back empty.
            raise
        finally:
            self._writing.release()


def recover(connection: Connection, lost: Sequence[Entry]) -> None:
    """Make the lost changes again, in their order. Each commits with its entry."""
    newest = record.last_position(connection)
    for entry in (each for each in lost if each.facts is not None):
        with transaction(connection):
            if record.recover(connection, [entry]):
                later = record.later_than(connection, entry) if entry.position < newest else ()
                if not is_overtaken(entry, later):
                    reapply.apply_again(connection, entry)
    record.recover(connection, [each for each in lost if each.facts is None])


@contextmanager
def keep_record(settings: Settings, pool: Pool) -> Iterator[Keeper]:
    """Run a keeper in a thread for the length of the block."""
    keeper, loop = Keeper(settings), BackgroundLoop("the record of revocations has to wait")

    async def step() -> float:
        with pool.connection() as connection:
            keeper.keep(connection)
        return ROUND_SECONDS

    threading.Thread(target=asyncio.run, args=[loop.run(step)], name="record", daemon=True).start()
    try:
        yield keeper
    finally:
        loop.stopping.set()
