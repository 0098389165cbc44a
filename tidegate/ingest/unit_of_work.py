"""One transaction on one source: its lineages, controls, events and metrics commit together."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from tidegate.db import locks
from tidegate.db.connections import Connection, transaction
from tidegate.db.faults import blame_database
from tidegate.erasure.rows import store as erased_rows
from tidegate.erasure.rows.rules import ErasedValue
from tidegate.holds import store as controls
from tidegate.holds.rules.backlog import Backlog
from tidegate.ingest.store import staging
from tidegate.ingest.store.dedup_log import DedupLog
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.metrics.store import Metric, record_metrics
from tidegate.outbox import store as outbox
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import Event
from tidegate.sources.store import Source, get_source


@dataclass
class Outcome:
    """What a committed transaction means to the worker that ran it."""

    source: str
    backlogs: list[Backlog] = field(default_factory=list)
    metrics: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    events: list[Event] = field(default_factory=list)
    wants_replay: bool = False


class UnitOfWork:
    """Collects one transaction's changes in memory, until `flush` writes them."""

    def __init__(self, connection: Connection, source: Source, out: Decisions) -> None:
        self.connection, self.source, self.policy, self.out = connection, source, source.policy, out
        self.outcome = Outcome(source.name, events=out.events)
        self.metrics = self.outcome.metrics
        self.downlinks: list[Downlink] = []
        self._to_stage: list[Segment] = []
        self.dedup_log = DedupLog(connection)
        self._locked: dict[int, Lineage] = {}
        self._fingerprints: dict[int, bytes] = {}
        self._new: list[Lineage] = []
        self._were_behind: set[int] = set()
        self._stored_bytes: int | None = None
        self._added_bytes = 0

    def lock(self, ids: Collection[int]) -> list[Lineage]:
        """Lock and load lineages. Call this or `lock_tables` only once, to keep locks in order."""
        return self._track(lineages.lock_by_id(self.connection, ids))

    def lock_tables(self, tables: Collection[tuple[int, str]]) -> list[Lineage]:
        """Lock and load lineages by their device's id and their table's name."""
        return self._track(lineages.lock_by_table(self.connection, tables) if tables else [])

    def create(self, lineage: Lineage) -> None:
        self._new.append(lineage)

    @cached_property
    def erased_values(self) -> list[ErasedValue]:
        """Those by which the source's rows are erased. Read it once the tables are pinned."""
        with blame_database():
            return erased_rows.values_of(self.connection, self.source.name)

    @property
    def source_bytes(self) -> int:
        """The bytes that the whole source has staged."""
        if self._stored_bytes is None:
            totals = lineages.staged_bytes_of(self.connection, [self.source.id])
            self._stored_bytes = totals[self.source.id]
        return self._stored_bytes + self._added_bytes

    def add_source_bytes(self, size: int) -> int:
        """Count newly staged bytes toward the source's total, and return that total."""
        self._added_bytes += size
        return self.source_bytes

    def stage(self, segments: Sequence[Segment]) -> None:
        """Put segments in staging, in the order in which they will be replayed."""
        self._to_stage += segments
        self.metrics[Metric.ROWS_STAGED] += sum(len(each.rows) for each in segments)

    def flush(self) -> None:
        """Write the lineages, staged batches, controls, outbox entry and metrics."""
        connection = self.connection
        changed: list[Lineage] = []
        advanced: list[Lineage] = []
        for each in self._locked.values():
            is_same = lineages.fingerprint(each) == self._fingerprints[each.id]
            (advanced if is_same else changed).append(each)
        lineages.save(connection, changed, self._new, advanced)
        self.dedup_log.save()
        staging.insert(connection, self._to_stage)
        controls.record(connection, self.source.id, self.out.events)
        outbox.post(connection, events=self.out.events, downlinks=self.downlinks)
        record_metrics(connection, self.source.id, self.metrics)
        for lineage in (*self._locked.values(), *self._new):
            if lineage.staged_batches or lineage.holds or lineage.id in self._were_behind:
                self.outcome.backlogs.append(Backlog.of(lineage, self.policy))
                self.outcome.wants_replay |= bool(lineage.replay_at and not lineage.mirror_stopped)

    def _track(self, found: list[Lineage]) -> list[Lineage]:
        self._locked |= {lineage.id: lineage for lineage in found}
        self._fingerprints |= {each.id: lineages.fingerprint(each) for each in found}
        self._were_behind |= {each.id for each in found if each.staged_batches or each.holds}
        return found


@contextmanager
def unit_of_work(
    connection: Connection, source_name: str, *, wait: bool = True
) -> Iterator[UnitOfWork]:
    """Run a transaction on a source, and flush it at the end. Raises `NotFound` if it is gone.

    A caller that serves other sources too does not `wait` for a removal, and gets `Fenced`.
    """
    with transaction(connection) as now:
        # The lock comes first, since the removal that it waits for may delete the source.
        locked_id = locks.enter_source_named(connection, source_name, wait=wait)
        source = get_source(connection, source_name)
        if source.id != locked_id:  # The source was deleted and created again meanwhile.
            raise locks.Fenced(f"the source {source_name} has just been replaced")
        work = UnitOfWork(connection, source, Decisions(now))
        yield work
        with blame_database():
            work.flush()
