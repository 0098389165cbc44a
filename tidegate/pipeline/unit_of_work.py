"""One transaction on one source: its lineages, controls, events and metrics commit together."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tidegate.lineage import holds
from tidegate.lineage.backlog import Backlog
from tidegate.lineage.changes import Segment
from tidegate.lineage.model import Decisions, Lineage
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import Event
from tidegate.store import controls, lineages, locks, outbox, staging
from tidegate.store.database import Connection, transaction
from tidegate.store.ledger import Ledger
from tidegate.store.metrics import Metric, record_metrics
from tidegate.store.sources import Source, get_source


@dataclass
class Outcome:
    """What a committed transaction means to the worker that ran it."""

    source: str
    backlogs: list[Backlog] = field(default_factory=list)
    metrics: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    events: list[Event] = field(default_factory=list)
    wants_replay: bool = False


class UnitOfWork:
    """Collects changes in memory. Nothing of it is written before `finish`."""

    def __init__(self, connection: Connection, source: Source, out: Decisions) -> None:
        self.connection, self.source, self.policy, self.out = connection, source, source.policy, out
        self.outcome = Outcome(source.name, events=out.events)
        self.metrics = self.outcome.metrics
        self.downlinks: list[Downlink] = []
        self.to_stage: list[Segment] = []
        """In the order in which they were accepted, which is the order of replay."""
        self.ledger = Ledger(connection)
        self._locked: dict[int, Lineage] = {}
        self._new: list[Lineage] = []
        self._were_behind: set[int] = set()
        self._stored_bytes: int | None = None
        self._added_bytes = 0

    def lock(self, ids: Collection[int]) -> list[Lineage]:
        """Call this or `lock_tables` once only, so that locks are taken in order."""
        return self._keep(lineages.lock_by_id(self.connection, ids))

    def lock_tables(self, tables: Collection[tuple[int, str]]) -> list[Lineage]:
        return self._keep(lineages.lock_by_table(self.connection, tables) if tables else [])

    def create(self, lineage: Lineage) -> None:
        self._new.append(lineage)

    @property
    def source_bytes(self) -> int:
        """All that the source has staged."""
        if self._stored_bytes is None:
            totals = lineages.staged_bytes_of(self.connection, [self.source.id])
            self._stored_bytes = totals[self.source.id]
        return self._stored_bytes + self._added_bytes

    def count_staged(self, segment: Segment) -> None:
        rows, size = len(segment.rows), len(segment.payload)
        self._added_bytes += size
        self.metrics[Metric.ROWS_STAGED] += rows
        holds.stage(segment.lineage, rows, size, self.policy, self.source_bytes, self.out)

    def finish(self) -> None:
        connection, changed = self.connection, list(self._locked.values())
        lineages.save(connection, changed, self._new)
        self.ledger.save()
        staging.insert(connection, self.to_stage)
        controls.record(connection, self.source.id, self.out.events)
        outbox.post(connection, events=self.out.events, downlinks=self.downlinks)
        record_metrics(connection, self.source.id, self.metrics)
        for lineage in (*changed, *self._new):
            if lineage.staged_batches or lineage.holds or lineage.id in self._were_behind:
                self.outcome.backlogs.append(Backlog.of(lineage, self.policy))
                self.outcome.wants_replay |= bool(lineage.replay_at and not lineage.mirror_stopped)

    def _keep(self, found: list[Lineage]) -> list[Lineage]:
        self._locked |= {lineage.id: lineage for lineage in found}
        self._were_behind |= {each.id for each in found if each.staged_batches or each.holds}
        return found


@contextmanager
def unit_of_work(connection: Connection, source_name: str) -> Iterator[UnitOfWork]:
    """Raises `NotFound` if the source is gone."""
    with transaction(connection) as now:
        source = get_source(connection, source_name)
        locks.enter_source(connection, source.id)
        work = UnitOfWork(connection, source, Decisions(now))
        yield work
        work.finish()
