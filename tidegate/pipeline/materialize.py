"""Writes accepted batches to the mirror, so that one lineage's failure harms no other.

Everything goes in together. Only if that fails is it halved, until what fails stands alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import TypeAlias

import psycopg
from psycopg.errors import LockNotAvailable

from tidegate.lineage import breaker
from tidegate.lineage.changes import NetChange, Segment, net_change, span_of
from tidegate.mirror import writes
from tidegate.mirror.writes import Target
from tidegate.pipeline.targets import Targets
from tidegate.pipeline.unit_of_work import UnitOfWork
from tidegate.store import ledger
from tidegate.store.database import describe, is_transient
from tidegate.store.metrics import Metric

Run: TypeAlias = Sequence[Segment]
"""One lineage's segments, in the order in which they were accepted."""


def materialize(work: UnitOfWork, targets: Targets, segments: Sequence[Segment]) -> set[Segment]:
    """Returns those that were written. Of each lineage's, they are the first so many."""
    if not segments:
        return set()
    runs: defaultdict[int, list[Segment]] = defaultdict(list)
    for segment in segments:
        runs[segment.lineage.id].append(segment)
    writer = _Writer(work, targets)
    with writes.impatiently(work.connection):
        writer.write(sorted(runs.values(), key=lambda run: run[0].lineage.source_table))
    for run in runs.values():
        lineage, written = run[0].lineage, [each for each in run if each in writer.written]
        if written:
            breaker.write_succeeded(lineage, span := span_of(written), work.out)
            work.metrics[Metric.ROWS_MIRRORED] += span.row_count
        if error := writer.errors.get(lineage.id):
            if is_transient(error):
                breaker.write_delayed(lineage, describe(error), work.out)
            else:
                span = span_of([run[len(written)]])
                breaker.write_failed(lineage, span, describe(error), work.policy, work.out)
    return writer.written


class _Writer:
    def __init__(self, work: UnitOfWork, targets: Targets) -> None:
        self._connection, self._source, self._targets = work.connection, work.source.name, targets
        self.written: set[Segment] = set()
        self.errors: dict[int, psycopg.Error] = {}

    def target(self, segment: Segment) -> Target:
        target = self._targets.get(segment.lineage.source_table, segment.review_id)
        assert target
        return target

    def write(self, runs: Sequence[Run]) -> None:
        try:
            with self._connection.transaction():
                self._apply(runs)
        except psycopg.Error as error:
            if self._connection.broken:
                raise
            self._narrow(runs, error)
        else:
            for segment in chain.from_iterable(runs):
                self.written.add(segment)
                segment.lineage.wrote_to(self.target(segment).mapping.table)

    def _narrow(self, runs: Sequence[Run], error: psycopg.Error) -> None:
        lineage = runs[0][0].lineage
        if isinstance(error, LockNotAvailable):
            # It has waited once. Waiting again for each half would hold up the whole source.
            self._connection.execute("SET LOCAL lock_timeout = '1ms'")
        if len(runs) > 1 and not self._all_locked_out(runs, error):
            self.write(runs[: len(runs) // 2])
            self.write(runs[len(runs) // 2 :])
        elif len(runs) == 1 and len(run := runs[0]) > 1 and not is_transient(error):
            self.write([run[: len(run) // 2]])
            if lineage.id not in self.errors:
                self.write([run[len(run) // 2 :]])
        else:
            self.errors |= {run[0].lineage.id: error for run in runs}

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

    def _apply(self, runs: Sequence[Run]) -> None:
        connection, source = self._connection, self._source
        changes = [(run, self._net_change(run)) for run in runs]
        removing = [
            (run, change) for run, change in changes if change.deletes or change.complete_rank
        ]
        reach = self._reach([run for run, _ in removing])
        deletes: defaultdict[str, list[tuple[str, str, int, int]]] = defaultdict(list)
        for (run, change), tables in zip(removing, reach, strict=True):
            device = run[0].lineage.device
            for table in tables:
                deletes[table] += [(device, key, *at) for key, at in change.deletes.items()]
        for table, gone in deletes.items():
            if gone:
                writes.delete(connection, source, table, gone)
        self._upsert([change for _, change in changes])
        for (run, change), tables in zip(removing, reach, strict=True):
            for table in tables if change.complete_rank else ():
                writes.delete_older(
                    connection, source, table, run[0].lineage.device, change.complete_rank
                )
        unchained = [(run[0].lineage, change) for run, change in removing]
        ledger.bury(connection, {each.id: c.deletes for each, c in unchained if not each.chained})

    def _upsert(self, changes: Sequence[NetChange]) -> None:
        merged: dict[int, tuple[Target, writes.Rows]] = {}
        for upserts in (each for change in changes for each in change.upserts if each.rows):
            segment = upserts.segment
            if segment.review_id not in merged:
                merged[segment.review_id] = (self.target(segment), writes.Rows())
            rows = merged[segment.review_id][1]
            rows.add(segment.lineage.device, segment.epoch_rank, upserts.keys, upserts.rows)
        for target, rows in merged.values():
            writes.upsert(self._connection, target, rows)

    def _net_change(self, run: Run) -> NetChange:
        late = [key for segment in run if segment.admission.late for key in segment.keys]
        buried = ledger.tombstones(self._connection, run[0].lineage.id, late) if late else {}
        return net_change(run, buried)

    def _reach(self, runs: Sequence[Run]) -> list[set[str]]:
        """For each, the tables that it writes, and those that its lineage wrote and still exist."""
        now = [{self.target(segment).mapping.table for segment in run} for run in runs]
        earlier = [
            set(run[0].lineage.mirror_tables) - tables
            for run, tables in zip(runs, now, strict=True)
        ]
        existing = writes.existing(self._connection, self._source, set().union(*earlier))
        return [tables | (old & existing) for tables, old in zip(now, earlier, strict=True)]
