"""Moves staged batches to the mirror, a bounded amount at a time, taking lineages in turn.

A cut goes in one transaction, however large it is, but only a bounded amount is in memory.
"""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import psycopg
from psycopg.errors import LockNotAvailable

from tidegate.db.connections import Connection, is_transient, storable
from tidegate.db.faults import is_database_fault, retry_without_timeout
from tidegate.errors import NotFound
from tidegate.holds.decide import update_breakers
from tidegate.holds.rules import breaker, holds
from tidegate.holds.rules.breaker import Span
from tidegate.ingest.cuts.planning import Planner, Torn
from tidegate.ingest.materialize import Run, WriteResult, materialize
from tidegate.ingest.store import staging
from tidegate.ingest.store.staging import Place, StagedBatch
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import Outcome, UnitOfWork, unit_of_work
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import Share
from tidegate.mirror.write.swaps import is_collision

log = logging.getLogger(__name__)

ROUND_BYTES = 1_000_000
_LEAST_BYTES = 100
# How much is written in one step, when rows may be swapping unique values across batches.
SWAP_BYTES = 24_000_000
# While one lane waits for Postgres, the other decodes.
REPLAY_LANES = 2


class Stalled(NamedTuple):
    """A source whose replay met a fault of the database. Nothing of it was changed."""

    source: str
    error: Exception


def replay(
    connection: Connection, share: Share, lane: int, skip: Collection[str] = ()
) -> Outcome | Stalled | float | None:
    """Replay one transaction's worth for the source that has waited longest, outside `skip`.

    Each lane has lineages of its own. With nothing to do, it returns the seconds until the next
    retry, or None if none is waiting.
    """
    waiting = staging.replay_queue(connection, share, lane, REPLAY_LANES, skip)
    if not waiting:
        return None
    source = waiting[0].source
    if waiting[0].due_in > 0:
        return waiting[0].due_in
    chosen, size = [], 0
    for each in waiting:
        if each.source == source and each.due_in <= 0 and size < ROUND_BYTES:
            chosen.append(each.lineage_id)
            size += each.next_batch_bytes
    try:
        return retry_without_timeout(
            connection, lambda: _replay_isolating_faults(connection, source, chosen)
        )
    except NotFound:  # The source was deleted meanwhile.
        return 0
    except Exception as error:
        return Stalled(source, error)


def _replay_isolating_faults(
    connection: Connection, source: str, ids: list[int], size: int = ROUND_BYTES
) -> Outcome:
    """Replay the lineages. A fault in a staged batch counts only against its own lineage."""
    failures: dict[int, _Failure] = {}
    try:
        with unit_of_work(connection, source, wait=False) as work:
            _Round(work, ids, failures).replay(size)
    except Torn as torn:
        own = [each for each in failures.values() if each.lineage.device_id == torn.device_id]
        # The failing batch may be in a later cut than the first.
        if size > _LEAST_BYTES and not all(each.is_transient for each in own):
            return _replay_isolating_faults(connection, source, [own[0].lineage.id], size // 32)
        with unit_of_work(connection, source, wait=False) as work:
            for lineage in work.lock([each.lineage.id for each in own]):
                failures[lineage.id].record(work, lineage)
    except Exception as error:
        if is_database_fault(error) or isinstance(error, NotFound):
            raise
        if len(ids) > 1:
            return _replay_isolating_faults(connection, source, ids[: len(ids) // 2], size)
        return _blame(connection, source, ids[0], error)
    return work.outcome


def _blame(connection: Connection, source: str, lineage_id: int, error: Exception) -> Outcome:
    """Count a fault of Tidegate's against a lineage, unless it lies in another of its cut."""
    is_innocent = False
    with (
        suppress(Exception),
        connection.transaction(force_rollback=True),
        unit_of_work(connection, source, wait=False) as work,
    ):
        is_innocent = _Round(work, [lineage_id], {}).try_alone()
    with unit_of_work(connection, source, wait=False) as work:
        for lineage in (each for each in work.lock([lineage_id]) if each.staged_batches):
            if is_innocent:
                lineage.replay_at = work.out.now + breaker.RETRY_AFTER
                continue
            log.error(
                "replay of lineage %d failed", lineage.id, exc_info=error, extra={"source": source}
            )
            span = Span(lineage.journal_epoch, lineage.staged_rows, 0, lineage.server_watermark)
            said = storable(f"{type(error).__name__}: {error}")
            breaker.write_failed(lineage, span, said, work.policy, work.out)
    return work.outcome


class _Failure(NamedTuple):
    """Why a lineage's staged batches were not written, and when the first of them was staged."""

    lineage: Lineage
    unwritten: Run
    error: psycopg.Error
    stuck_since: datetime

    @property
    def is_transient(self) -> bool:
        return is_transient(self.error)

    def record(self, work: UnitOfWork, lineage: Lineage) -> None:
        if lineage.staged_batches:
            result = WriteResult(lineage, [], self.unwritten, self.error)
            update_breakers(work, [result], self.stuck_since)


class _Round:
    """One replay transaction. It locks all tables of a device whose batches need each other."""

    def __init__(self, work: UnitOfWork, ids: list[int], failures: dict[int, _Failure]) -> None:
        bound = lineages.ids_bound_by_cuts(work.connection, ids, all_of=bool(work.policy.together))
        locked = work.lock({*ids, *bound})
        self._work, self._ids, self._failures = work, ids, failures
        self._due = {e.id: e for e in locked if e.staged_batches and not e.mirror_stopped}
        self._devices = {each.device_id for each in locked if each.id in bound}
        self._planner, self._targets = Planner(work, locked), Targets(work)
        self._targets.load({each.source_table for each in self._due.values()})
        self._ends: dict[int, int] = {}
        """The last batch to write of each lineage whose cuts are not written yet."""

    def replay(self, size: int) -> None:
        free = [e.id for e in self._due.values() if e.device_id not in self._devices]
        share = size // max(len(free) + len(self._devices), 1)
        if free:
            self._write_oldest(free, share)
        if self._devices:
            self._ends = self._planner.whole_in_staging(self._devices, share)
            self._write_cuts()
        self._planner.finish(each.lineage for each in self._failures.values())
        for failure in self._failures.values():
            failure.record(self._work, failure.lineage)

    def try_alone(self) -> bool:
        """Write the first lineage's part of its next cuts, and return whether it is in any."""
        ends = self._planner.whole_in_staging(self._devices, ROUND_BYTES) if self._devices else {}
        self._ends = {number: end for number, end in ends.items() if number in self._ids}
        self._write_cuts()
        return bool(ends)

    def _write_cuts(self) -> None:
        """Write up to the ends. A write that fails is tried again if others have since gone in."""
        has_moved = False
        while self._ends:
            if ready := [number for number in self._ends if number not in self._failures]:
                has_moved |= self._write_oldest(ready, ROUND_BYTES // len(ready))
                continue
            # A foreign key between two mirrors needs one table's rows before the other's.
            again = [n for n in self._ends if has_moved and not self._failures[n].is_transient]
            if not again:
                return
            has_moved = False
            for number in again:
                del self._failures[number]

    def _write_oldest(self, ids: list[int], size: int) -> bool:
        """Write up to `size` bytes of each lineage, or more if that may resolve a duplicate.

        Returns whether anything was written.
        """
        work, batches = self._work, self._read(ids, size)
        results = materialize(work, self._targets, self._planner, list(batches))
        written = [batches[each] for result in results for each in result.written]
        staging.remove(work.connection, [Place(each.lineage_id, each.id) for each in written])
        for each in written:
            if self._ends.get(each.lineage_id) == each.id:
                del self._ends[each.lineage_id]
        has_moved = bool(written)
        for lineage, run, unwritten, error in results:
            has_more = lineage.staged_batches > len(run) + len(unwritten)
            if run:
                update_breakers(work, [WriteResult(lineage, run, [], None)])
                rows = sum(len(each.rows) for each in run)
                holds.unstage(lineage, len(run), rows, sum(len(e.payload) for e in run), work.out)
            if is_collision(error) and has_more and size < SWAP_BYTES:
                has_moved |= self._write_oldest([lineage.id], SWAP_BYTES)
            elif error:
                stuck_since = batches[unwritten[0]].staged_at
                self._failures[lineage.id] = _Failure(lineage, unwritten, error, stuck_since)
        return has_moved

    def _read(self, ids: list[int], size: int) -> dict[Segment, StagedBatch]:
        batches: dict[Segment, StagedBatch] = {}
        stopped = set()
        for staged in staging.oldest(self._work.connection, ids, size):
            lineage = self._due[staged.lineage_id]
            if lineage.id in stopped or not self._may_write(lineage, staged, size):
                stopped.add(lineage.id)
            elif self._targets.get(lineage.source_table, staged.review_id):
                batches[staged.segment(lineage)] = staged
            else:
                stopped.add(lineage.id)
                error = LockNotAvailable("an approval is changing the mirror table")
                self._failures[lineage.id] = _Failure(lineage, [], error, staged.staged_at)
        return batches

    def _may_write(self, lineage: Lineage, staged: StagedBatch, size: int) -> bool:
        if lineage.device_id not in self._devices:
            return not staged.needs  # It was staged just before the lock, and waits a round.
        is_split = not staged.needs or lineage.split is not None
        return staged.id <= self._ends.get(lineage.id, 0) or (size == SWAP_BYTES and is_split)
