"""Makes partitions, and expires mirror rows and history, in transactions that stay short."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import chain
from typing import TypeAlias

from psycopg.errors import LockNotAvailable

from tidegate.corrections.corrector import Corrector
from tidegate.db import locks
from tidegate.db.connections import Connection, DatabaseError, describe
from tidegate.db.periodic_tasks import run_retention_step
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import CHANGE_THE_MIRROR, covers
from tidegate.lineages.rules.versions import Reason
from tidegate.mirror import store as mirror_tables
from tidegate.mirror.history.table import history_table
from tidegate.mirror.layout import Layout, layouts
from tidegate.mirror.schema.partitions import PartitionedTable
from tidegate.mirror.store import MirrorTable
from tidegate.mirror.tables import quoted
from tidegate.retention.store import (
    ExpiredEnds,
    ExpiredRows,
    ExpiredVersions,
    replication_of,
    retention_columns,
)
from tidegate.schemas.readings import Reading
from tidegate.sources.store import Source, all_sources, get_source

# A pass reads a whole table, so the pause after it grows with the time that it took.
_REST_FACTOR = 20

Walk: TypeAlias = Callable[[int], int | None]
"""Deletes from a relation's pages, from this one on, and returns the next page if there is one."""


@dataclass
class _Pass:
    """How far one table's maintenance has come."""

    due_at: float = 0
    busy_seconds: float = 0
    failure: str | None = None
    has_partitions: bool = False
    unreadable_rows: int = 0
    next_pages: dict[str, int | None] = field(default_factory=dict)
    """By relation. None for one that is done."""


class MirrorMaintenance:
    """Maintains the tables that need it, taking one step for each in turn.

    Each step reads the policy again, so a retention that is removed stops at once.
    """

    def __init__(self, min_rest_seconds: float) -> None:
        self._min_rest = min_rest_seconds
        self._passes: dict[tuple[int, str], _Pass] = {}

    def step(self, connection: Connection) -> bool:
        """Do one step for each table that is due, and return whether any has more to do."""
        sources = {each.id: each for each in all_sources(connection) if not each.deleted_at}
        earlier, self._passes, more_left = self._passes, {}, False
        for table in mirror_tables.maintained(connection):
            if source := sources.get(table.source_id):
                key = (table.source_id, table.name)
                state = earlier.get(key) or _Pass()
                if time.monotonic() >= state.due_at:
                    if self._advance(connection, source, table, state):
                        more_left = True
                    else:
                        rest = max(self._min_rest, _REST_FACTOR * state.busy_seconds)
                        state = _Pass(due_at=time.monotonic() + rest)
                self._passes[key] = state
        return more_left

    def _advance(
        self, connection: Connection, source: Source, table: MirrorTable, state: _Pass
    ) -> bool:
        began, work = time.monotonic(), _Step(connection, source, table, state)
        more_left, error = run_retention_step(connection, "mirrors", work.run)
        if error and not isinstance(error, LockNotAvailable):
            state.failure = describe(error) if isinstance(error, DatabaseError) else repr(error)
        if not error:
            state.busy_seconds += time.monotonic() - began
        elif not state.has_partitions:  # Rows can expire without them.
            state.has_partitions = more_left = True
        if not more_left:
            is_whole = not error and work.is_at_end
            unreadable = state.unreadable_rows if is_whole else table.unreadable_rows
            mirror_tables.record_pass(connection, table, state.failure, unreadable)
        return more_left


class _Step:
    """One transaction on one table."""

    def __init__(
        self, connection: Connection, source: Source, table: MirrorTable, state: _Pass
    ) -> None:
        self._connection, self._source, self._table, self._state = connection, source, table, state
        self.is_at_end = False

    def run(self) -> bool:
        """Do the next thing that the pass has left, and return whether there was any."""
        connection, table, state = self._connection, self._table, self._state
        # Queries and ingest queue up behind a wait for the whole table.
        connection.execute("SET LOCAL lock_timeout = '500ms'")
        if not locks.pin_mappings(connection, table.source_id, [table.source_table]):
            return False
        # Row events that are turned on with a backfill have waited for that lock.
        self._source = get_source(connection, self._source.name, deleted=True)
        ((now,),) = connection.execute("SELECT now()")
        layout = layouts(connection, table.source_id, [table.source_table])[table.name]
        expired, partitioned = self._expired_rows(now), None
        if layout.partitioning:
            partitioned = PartitionedTable(self._source.name, table.name, layout.partitioning)
        if partitioned and not state.has_partitions:
            if self._add_partition(partitioned, now):
                return True
            if expired and expired.drop_partition(
                connection, self._corrector, partitioned, self._is_followed(partitioned)
            ):
                return True
        state.has_partitions = True
        if expired and self._has_to_wait():
            return False
        for relation, walk in chain(
            self._row_walks(expired, partitioned, now), self._history_walks(layout, now)
        ):
            if (page := state.next_pages.get(relation, 0)) is not None:
                state.next_pages[relation] = walk(page)
                return True
        self.is_at_end = True
        return False

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self._connection, self._source, self._table.source_table, Reason.EXPIRY)

    def _add_partition(self, table: PartitionedTable, now: datetime) -> bool:
        """Make one that is missing, unless it would stall a subscriber of logical replication."""
        if names := replication_of(self._connection, table).stalled_by_partitions:
            self._state.failure = (
                f"a new partition would stall a subscriber of the publication {names[0]}, so none "
                f"is made until you run ALTER PUBLICATION {names[0]} SET "
                "(publish_via_partition_root = true), and refresh its subscriptions with "
                "copy_data = false"
            )
            return False
        return table.add_next(self._connection, now.astimezone(UTC).replace(tzinfo=None))

    def _is_followed(self, table: PartitionedTable) -> bool:
        """Return whether somebody has to be told of each row that leaves a partition."""
        return self._corrector.publishes or replication_of(self._connection, table).is_published

    def _has_to_wait(self) -> bool:
        """Return whether deletes would overtake a job's row events, or overfill their lane."""
        if not self._corrector.publishes:
            return False
        return self._corrector.is_behind() or any(
            covers(job, self._table.source_table) and job.kind in ("backfill", *CHANGE_THE_MIRROR)
            for job in jobs.running(self._connection, self._source.id)
        )

    def _row_walks(
        self, expired: ExpiredRows | None, partitioned: PartitionedTable | None, now: datetime
    ) -> Iterator[tuple[str, Walk]]:
        if expired:
            relations = [quoted(self._source.name, self._table.name)]
            if partitioned:
                relations = expired.undroppable(
                    self._connection, partitioned, self._is_followed(partitioned)
                )
            for relation in relations:
                yield relation, partial(self._expire, expired, relation, now)
            where = (self._connection, self._source.name, self._table.name)
            if ended := ExpiredEnds.of(*where, expired):
                yield (
                    f"ended in {ended.relation}",
                    partial(ended.delete, self._connection, self._corrector),
                )

    def _expire(self, expired: ExpiredRows, relation: str, now: datetime, page: int) -> int | None:
        values, numbers = expired.count_unreadable(self._connection, relation, page, now)
        next_page = expired.delete(
            self._connection, self._corrector, self._table.name, relation, page
        )
        self._state.unreadable_rows += values
        retention = self._source.policy.retention(self._table.source_table)
        if numbers and retention and expired.reading is Reading.ISO_8601:
            self._state.failure = self._state.failure or retention.lacks_reading
        return next_page

    def _history_walks(self, layout: Layout, now: datetime) -> Iterator[tuple[str, Walk]]:
        source, table = self._source, self._table
        history = table.has_versions and history_table(self._connection, source.name, table.name)
        if history:
            recording = source.policy.recording(table.source_table)
            cutoff = now - timedelta(days=recording.history_retention_days)
            keeps_deleted = layout.has_record and recording.history != "displaced"
            where = (source.name, table, history, layout.mirrored_at)
            expired = ExpiredVersions(*where, cutoff, table.record_from if keeps_deleted else None)
            yield expired.relation, partial(expired.delete, self._connection, self._corrector)

    def _expired_rows(self, now: datetime) -> ExpiredRows | None:
        connection, table = self._connection, self._table
        if not (retention := self._source.policy.retention(table.source_table)):
            return None
        where = (table.source_id, table.source_table)
        if not (column := retention_columns(connection, *where, retention.column).get(table.name)):
            return None
        reading = retention.reading or column.reading or Reading.ISO_8601
        return ExpiredRows(*where, column, reading, retention.cutoff(now))
