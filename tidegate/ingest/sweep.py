"""The job that ends a large snapshot: it ends the device's rows that were not sent again.

The snapshot's last batch stays staged until then, with all that follows it. So nothing calls the
lineage up to date too early, and its changes reach the mirror and row events in order.
"""

from collections.abc import Sequence

from tidegate.ingest.record import RecordKeeper
from tidegate.ingest.store import staging
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.ingest.versions import version_recorders
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task
from tidegate.lineages.rules.changes import Segment, ended_rank
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import get_lineage
from tidegate.mirror import pages
from tidegate.mirror.tables import existing
from tidegate.mirror.write import writes

INLINE_ROWS = 10_000
"""How many rows the ends of snapshots may cover in one ingest or replay transaction."""


class Sweep(Task, tag="sweep"):
    """Removes the rows of epochs below `rank`, but not those that the last batch writes again."""

    rank: int
    after: str = ""

    def count(self, step: Step) -> int:
        assert step.scope.lineage_id
        lineage = get_lineage(step.connection, step.scope.lineage_id)
        tables = existing(step.connection, lineage.source, lineage.mirror_tables)
        return pages.count_rows(step.connection, lineage.source, list(tables), lineage.device)

    def advance(self, step: Step) -> bool:
        lineage, connection = step.lineage, step.connection
        oldest = staging.oldest(connection, [lineage.id], 0)
        last = oldest[0].segment(lineage) if oldest else None
        if not last or ended_rank(last) != self.rank:
            return False  # An operator has discarded it, and another snapshot follows.
        work, tables = step.work, _tables_of(step.work, lineage)
        (targets := Targets(work)).load([lineage.source_table])
        recorder = version_recorders(work, targets, [lineage]).get(lineage.source_table)
        publisher = recorder.publisher if recorder else None
        if publisher:
            step.wait_for_lane(publisher.topic, work.policy.row_outbox_bytes)
        with pages.by_index(connection):
            page = pages.device_page(connection, lineage.source, tables, lineage.device, self.after)
            where = f"{page.where} AND _epoch < {self.rank}" if page else "false"
            stale = pages.keys_where(connection, lineage.source, tables, where)
            if keys := sorted(stale.difference(last.keys)):
                if recorder and not last.batch.keep_history:
                    recorder.before_sweep(last, tables, keys)
                _end(RecordKeeper(work, targets), work, last, tables, keys)
        if page:
            self.after = page.last_key
            step.rows += page.rows
            return True
        lineage.swept_rank = self.rank
        return False


class LargeSnapshots:
    """Finds the ends of snapshots that are too large for one transaction, and begins their jobs."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work, self._rows_left = work, INLINE_ROWS

    def writable(self, segments: Sequence[Segment]) -> int:
        """Return how many of a lineage's segments come before the first that needs a job."""
        lineage, connection = segments[0].lineage, self._work.connection
        ends = (n for n, each in enumerate(segments) if ended_rank(each) > lineage.swept_rank)
        if (first := next(ends, None)) is None:
            return len(segments)
        where = (lineage.source, _tables_of(self._work, lineage), lineage.device)
        with connection.transaction(), pages.by_index(connection):
            rows = pages.count_rows(connection, *where, at_most=self._rows_left + 1)
        if rows > self._rows_left:
            return first
        self._rows_left -= rows
        return len(segments)

    def begin_job(self, last: Segment) -> None:
        """Begin the sweep for a snapshot's last segment, once all before it are mirrored."""
        each = last.lineage
        scope = Scope(each.source_id, each.source, each.source_table, each.device, each.id)
        jobs.create(self._work.connection, scope, Sweep(last.epoch_rank), jobs.OWN_ACTOR)


def _tables_of(work: UnitOfWork, lineage: Lineage) -> list[str]:
    present = existing(work.connection, lineage.source, lineage.mirror_tables)
    return [name for name in lineage.mirror_tables if name in present]


def _end(
    record: RecordKeeper, work: UnitOfWork, last: Segment, tables: Sequence[str], keys: list[str]
) -> None:
    lineage = last.lineage
    for table in tables:
        record.end_swept(last, table, keys)
        if not last.batch.keep_history:
            where = (work.connection, lineage.source, table, lineage.device)
            writes.delete_older(*where, last.epoch_rank, keys)
            record.fold(lineage, table, keys)
