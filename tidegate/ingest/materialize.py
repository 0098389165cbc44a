"""Writes accepted batches to the mirror, so that one lineage's failure harms no other.

Everything goes in together. If that fails, the write is halved until the failure is isolated.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple, TypeAlias

import psycopg
from psycopg.errors import LockNotAvailable, QueryCanceled

from tidegate.db.connections import is_transient
from tidegate.db.faults import blame_database, is_blamed_on_database
from tidegate.erasure.rows.tables import erase_pasts
from tidegate.ingest.cuts.planning import Planner
from tidegate.ingest.locking import Locked
from tidegate.ingest.record import Plan, RecordKeeper
from tidegate.ingest.store import dedup_log
from tidegate.ingest.sweep import LargeSnapshots
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.ingest.versions import Pending, VersionRecorder, version_recorders, waiting_lineages
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import covers, stops_writes
from tidegate.lineages.rules.changes import (
    NetChange,
    Segment,
    Version,
    net_change,
)
from tidegate.lineages.rules.generations import drop_passed_boundaries, split_by_era
from tidegate.lineages.rules.state import Lineage
from tidegate.metrics.store import Metric
from tidegate.mirror.rules.cells import Cells
from tidegate.mirror.tables import existing, short_lock_timeout
from tidegate.mirror.write import swaps, writes
from tidegate.mirror.write.writes import Target
from tidegate.retention.expired_rows import follow_new_keys, without_expired
from tidegate.reviews.adaptation import Adaptation, adaptations
from tidegate.reviews.amendment import begin_adapting
from tidegate.reviews.store import Review

_MAX_TIMEOUTS = 3

Run: TypeAlias = Sequence[Segment]
"""One lineage's segments, in the order in which they were accepted."""


class WaitsForJob(psycopg.OperationalError):
    """A job is at work on the lineage's rows, so its new ones are staged until that ends."""


class _BeganSweep(WaitsForJob):
    """The write itself has begun the job, which a rollback would undo."""


class _Outgrown(Exception):
    """A write has met values for which its mapping should change first."""

    def __init__(self, review: Review, wanted: list[Adaptation]) -> None:
        self.review, self.wanted = review, wanted


class NeedsAdapting(WaitsForJob):
    """Whoever records this begins the job, since a torn cut first rolls the write back."""

    def __init__(self, outgrown: _Outgrown) -> None:
        super().__init__()
        self._review, self._wanted = outgrown.review, outgrown.wanted

    def begin_job(self, work: UnitOfWork) -> None:
        with blame_database():
            begin_adapting(work, self._review, self._wanted)


class WriteResult(NamedTuple):
    """How the mirror write went for one lineage. `error` is why the rest was not written."""

    lineage: Lineage
    written: Run
    unwritten: Run
    error: psycopg.Error | None


class Placement(NamedTuple):
    """Where an ingest transaction's segments went."""

    writes: list[WriteResult]
    staged: list[Segment]


def mirror_or_stage(
    work: UnitOfWork, locked: Locked, segments: Sequence[Segment], *, defer_cuts: bool
) -> Placement:
    """Write to the mirror the segments that may go there now, and stage all the others.

    A segment waits behind anything staged, so that the mirror sees a lineage's changes in order.
    It also waits for the rest of its cut. Raises `Torn` if only some of a cut could be written.
    """
    targets, planner = locked.targets, Planner(work, locked.lineages.values())
    ready, waiting = [], set()
    for segment in segments:
        lineage = segment.lineage
        if (
            lineage.staged_batches
            or lineage.mirror_stopped
            or lineage.id in waiting
            or not targets.get(lineage.source_table, segment.review_id)
        ):
            waiting.add(lineage.id)
        else:
            ready.append(segment)
    results = materialize(work, targets, planner, planner.whole_among(ready, defer=defer_cuts))
    planner.finish(each.lineage for each in results if each.error)
    written = {segment for result in results for segment in result.written}
    staged = [segment for segment in segments if segment not in written]
    for lineage in {id(each.lineage): each.lineage for each in staged}.values():
        lineage.has_staged_deletes &= bool(lineage.staged_batches)
    for segment in (each for each in staged if each.rows.apart and "delete" in each.rows.ops):
        segment.lineage.has_staged_deletes = True
    work.stage(staged)
    return Placement(results, staged)


def materialize(
    work: UnitOfWork, targets: Targets, planner: Planner, segments: Sequence[Segment]
) -> list[WriteResult]:
    """Write segments to the mirror. Each lineage's are written in order, up to one that fails."""
    if not segments:
        return []
    runs: defaultdict[int, list[Segment]] = defaultdict(list)
    for segment in segments:
        runs[segment.lineage.id].append(segment)
    lineages = [run[0].lineage for run in runs.values()]
    recorders = version_recorders(work, targets, lineages)
    writer = _Writer(work, targets, recorders)
    writer.errors |= waiting_lineages(work, recorders, lineages)
    writer.errors |= _waiting_for_jobs(work, lineages)
    if ready := [run for number, run in runs.items() if number not in writer.errors]:
        with short_lock_timeout(work.connection):
            writer.write_until_sweeps(sorted(ready, key=lambda run: run[0].lineage.source_table))
    results = []
    for lineage_id, run in runs.items():
        written = [each for each in run if each in writer.written]
        if error := writer.errors.get(lineage_id):  # Its frames and the batches are in a cycle.
            error.__traceback__ = error.__context__ = None
        planner.note_written(written)
        if isinstance(error, _BeganSweep):
            planner.excuse_for_job(run[0].lineage)
        results.append(WriteResult(run[0].lineage, written, run[len(written) :], error))
    work.metrics[Metric.ROWS_MIRRORED] += sum(len(each.rows) for each in writer.written)
    return results


def _waiting_for_jobs(work: UnitOfWork, lineages: Sequence[Lineage]) -> dict[int, WaitsForJob]:
    with blame_database():
        found = jobs.running(work.connection, work.source.id, {each.device for each in lineages})
    return {
        each.id: WaitsForJob()
        for job in filter(stops_writes, found)
        for each in lineages
        if covers(job, each.source_table, each.device)
    }


def _check_odd(work: UnitOfWork, targets: Targets, table: str, to: Target, cells: Cells) -> None:
    (review,) = (each for each in targets.approved(table) if each.id == to.review_id)
    if wanted := adaptations(review.schema, cells.odd, work.out.now):
        raise _Outgrown(review, wanted)


class _Writer:
    def __init__(
        self, work: UnitOfWork, targets: Targets, recorders: dict[str, VersionRecorder]
    ) -> None:
        self._work, self._recorders = work, recorders
        self._connection, self._source, self._targets = work.connection, work.source.name, targets
        self._without_expired = partial(without_expired, work, targets)
        self._follow_new_keys = partial(follow_new_keys, work)
        self._erase_pasts = partial(erase_pasts, work)
        # No method: a cycle would keep every batch in memory until Python's collector next runs.
        self._check_odd = partial(_check_odd, work, targets)
        self._record = RecordKeeper(work, targets, self._check_odd)
        self._snapshots = LargeSnapshots(work)
        self.written: set[Segment] = set()
        self.errors: dict[int, psycopg.Error] = {}
        self._timeouts = 0

    def target(self, segment: Segment) -> Target:
        target = self._targets.get(segment.lineage.source_table, segment.review_id)
        assert target
        return target

    def write_until_sweeps(self, runs: Sequence[Run]) -> None:
        """Write each run up to the end of a large snapshot, and begin the job for that."""
        cut = [(run, self._writable(run)) for run in runs]
        if ready := [run[:count] for run, count in cut if count]:
            self.write(ready)
        for run, count in cut:
            if count < len(run) and (lineage_id := run[0].lineage.id) not in self.errors:
                with blame_database():
                    self._snapshots.begin_job(run[count])
                self.errors[lineage_id] = _BeganSweep()

    def _writable(self, run: Run) -> int:
        try:
            return self._snapshots.writable(run)
        except psycopg.Error as error:
            if self._connection.broken:
                raise
            if isinstance(error, LockNotAvailable):
                self._connection.execute("SET LOCAL lock_timeout = '1ms'")
            self.errors[run[0].lineage.id] = error
            return 0

    def write(self, runs: Sequence[Run], collision: psycopg.Error | None = None) -> None:
        """Write runs, or as much as can be. After a `collision`, rows may be swapping values."""
        plans: list[Plan] = []
        try:
            with self._connection.transaction():
                for pieces in zip_longest(*map(split_by_era, runs)):
                    wanted = [self._without_expired(piece) for piece in pieces if piece]
                    plans += self._apply(wanted, parking=bool(collision))
                self._erase_pasts([run[-1] for run in runs])
        except _Outgrown as outgrown:
            self._wait_for_adapting(runs, outgrown)
        except psycopg.Error as error:
            own_fault = is_blamed_on_database(error) and not isinstance(error, LockNotAvailable)
            if self._connection.broken or own_fault:
                raise
            if len(runs) == 1 and swaps.is_collision(error) and not collision:
                self.write(runs, collision=error)
            else:  # Report the original collision. An error that only parking caused would mislead.
                self._isolate_failure(runs, error if is_transient(error) else collision or error)
        else:
            for plan in plans:
                self._record.report(plan)
            for segment in chain.from_iterable(runs):
                self.written.add(segment)
                segment.lineage.wrote_to(self.target(segment).mapping.table)
                drop_passed_boundaries(segment)
                if segment.batch.extends and not self._continues_earlier_rows(segment):
                    segment.lineage.snapshot_requested = True

    def _wait_for_adapting(self, runs: Sequence[Run], outgrown: _Outgrown) -> None:
        """Leave one table's runs to be staged for a job, and write the others."""
        for lineage in (run[0].lineage for run in runs):
            if lineage.source_table == outgrown.review.source_table:
                self.errors[lineage.id] = NeedsAdapting(outgrown)
        if others := [run for run in runs if run[0].lineage.id not in self.errors]:
            self.write(others)

    def _continues_earlier_rows(self, segment: Segment) -> bool:
        """Return whether the rows that the device does not send again are in the right place."""
        lineage = segment.lineage
        review_id = dict(lineage.known_schemas).get(segment.batch.extends or "", 0)
        earlier = self._targets.get(lineage.source_table, review_id)
        return bool(earlier and self.target(segment).mapping.continues(earlier.mapping))

    def _isolate_failure(self, runs: Sequence[Run], error: psycopg.Error) -> None:
        lineage = runs[0][0].lineage
        if isinstance(error, LockNotAvailable):
            # It has waited once. Waiting again for each half would hold up the whole source.
            self._connection.execute("SET LOCAL lock_timeout = '1ms'")
        if isinstance(error, QueryCanceled) and sum(map(len, runs)) > 1:
            self._write_singly(runs)
        elif len(runs) > 1 and not self._all_locked_out(runs, error):
            self.write(runs[: len(runs) // 2])
            self.write(runs[len(runs) // 2 :])
        elif len(runs) == 1 and len(run := runs[0]) > 1 and not is_transient(error):
            self.write([run[: len(run) // 2]])
            if lineage.id not in self.errors:
                self.write([run[len(run) // 2 :]])
        else:
            self.errors |= {run[0].lineage.id: error for run in runs}

    def _write_singly(self, runs: Sequence[Run]) -> None:
        """Write a segment at a time, since halving would wait out the timeout at every step."""
        for segment in chain.from_iterable(runs):
            if segment.lineage.id in self.errors:
                continue
            if self._timeouts >= _MAX_TIMEOUTS:
                self.errors[segment.lineage.id] = LockNotAvailable("other mirror writes time out")
                continue
            self.write([[segment]])
            self._timeouts += isinstance(self.errors.get(segment.lineage.id), QueryCanceled)

    def _all_locked_out(self, runs: Sequence[Run], error: psycopg.Error) -> bool:
        tables = {self.target(run[0]).mapping.table for run in runs}
        if len(tables) > 1 or not isinstance(error, LockNotAvailable):
            return False
        try:
            with self._connection.transaction():
                writes.claim(self._connection, self._source, tables.pop())
        except psycopg.Error as refusal:
            return is_transient(refusal)
        return False

    def _apply(self, runs: Sequence[Run], *, parking: bool) -> list[Plan]:
        """Write runs of one epoch and one schema each, and record what they do to each row."""
        late = [self._tombstones(run) for run in runs]
        targets = [self.target(run[0]) for run in runs]
        plans = self._record.plan(list(zip(runs, targets, late, strict=True)))
        recorded = [e for e in zip(plans, late, strict=True) if self._is_recorded(e[0].lineage)]
        reach = self._tables_to_delete_from([plan.run for plan, _ in recorded])
        pending: defaultdict[str, list[Pending]] = defaultdict(list)
        for (plan, tombstones), tables in zip(recorded, reach, strict=True):
            last = plan.target.mapping.table
            in_order = [*sorted(tables - {last}), last]
            only_upserts = len(tables) == 1 and not (parking or tombstones) and plan.only_upserts
            own = Pending(plan.run, in_order, tombstones, only_upserts)
            pending[plan.lineage.source_table].append(own)
        for table in pending:
            self._recorders[table].before_write(pending[table])
        rekeyed = [moved for plan in plans for moved in self._record.write(plan)]
        changes = [
            (plan, net_change(plan.run, gone)) for plan, gone in zip(plans, late, strict=True)
        ]
        self._write_net(changes, parking=parking)
        self._follow_new_keys(rekeyed)
        for table in pending:
            self._recorders[table].after_write(rekeyed)
        for (plan, _), tables in zip(recorded, reach, strict=True):
            keys = None if plan.snapshot_end and plan.swept_keys is None else plan.keys
            for table in tables if plan.walk or plan.snapshot_end else ():
                self._record.fold(plan.lineage, table, keys)
        return plans

    def _is_recorded(self, lineage: Lineage) -> bool:
        return lineage.source_table in self._recorders

    def _write_net(self, changes: Sequence[tuple[Plan, NetChange]], *, parking: bool) -> None:
        """Write deletes, upserts, and then the ends of snapshots."""
        connection, source = self._connection, self._source
        removing = [
            (plan, change) for plan, change in changes if change.deletes or plan.snapshot_end
        ]
        reach = self._tables_to_delete_from([plan.run for plan, _ in removing])
        deletes: defaultdict[str, list[tuple[str, str, int, int]]] = defaultdict(list)
        for (plan, change), tables in zip(removing, reach, strict=True):
            device, rank, last = plan.lineage.device, change.complete_rank, plan.snapshot_end
            for table in tables:
                gone = change.deletes
                if gone and table != plan.target.mapping.table:
                    self._record.end_elsewhere(plan, table, list(gone))
                if parking and last and rank > plan.lineage.swept_rank:
                    where = (connection, source, table, device)
                    left = swaps.left_by_snapshot(*where, rank, change.upserts)
                    self._record.end_swept(last, table, [key for key in left if key not in gone])
                    gone = dict.fromkeys(left, (rank, 0)) | gone
                deletes[table] += [(device, key, *at) for key, at in gone.items()]
        for table, listed in deletes.items():
            if listed:
                writes.delete(connection, source, table, listed)
        self._upsert(changes, parking=parking)
        for (plan, change), tables in zip(removing, reach, strict=True):
            for table in tables if (last := plan.snapshot_end) else ():
                assert last
                self._record.end_swept(last, table, plan.swept_keys)
                if rank := change.complete_rank:
                    device = plan.lineage.device
                    writes.delete_older(connection, source, table, device, rank, plan.swept_keys)
        unchained = {p.lineage.id: c.deletes for p, c in removing if not p.lineage.chained}
        with blame_database():
            dedup_log.record_tombstones(connection, unchained)

    def _upsert(self, changes: Sequence[tuple[Plan, NetChange]], *, parking: bool) -> None:
        merged: dict[tuple[int, int], tuple[Target, writes.Rows]] = {}
        pending = [(plan, e) for plan, change in changes for e in change.upserts if e.rows.keys]
        for plan, upserts in pending:
            segment, record = upserts.segment, self._record.columns(plan, upserts)
            if (segment.review_id, len(record)) not in merged:
                merged[segment.review_id, len(record)] = (plan.target, writes.Rows(len(record)))
            place = (segment.lineage.device, segment.epoch_rank)
            rows = merged[segment.review_id, len(record)][1]
            rows.add(*place, upserts.keys, upserts.rows, plan.era.generation, record)
        if parking:
            swaps.park(self._connection, [(plan.target, each) for plan, each in pending])
        tables = {plan.target.review_id: plan.lineage.source_table for plan, _ in pending}
        for target, rows in merged.values():
            check = partial(self._check_odd, tables[target.review_id])
            recorder = self._recorders.get(tables[target.review_id])
            read = recorder.before_overwrite if recorder else None
            writes.upsert(self._connection, target, rows, check, read)

    def _tombstones(self, run: Run) -> dict[str, Version]:
        late = [key for segment in run if segment.admission.late for key in segment.keys]
        if not late:
            return {}
        with blame_database():
            return dedup_log.tombstones(self._connection, run[0].lineage.id, late)

    def _tables_to_delete_from(self, runs: Sequence[Run]) -> list[set[str]]:
        """Return, for each run, the tables that it writes and those that its lineage once wrote."""
        now = [{self.target(segment).mapping.table for segment in run} for run in runs]
        earlier = [
            set(run[0].lineage.mirror_tables) - tables
            for run, tables in zip(runs, now, strict=True)
        ]
        present = existing(self._connection, self._source, set().union(*earlier))
        return [tables | (old & present) for tables, old in zip(now, earlier, strict=True)]
