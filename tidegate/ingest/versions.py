"""Records each version of a row in a mirror write, for the tables whose policy asks for that.

The mirror gets only the net effect of a transaction. So the rows are read before the write, and
`tidegate.lineages.rules.versions` works out each step from there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import psycopg

from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import Segment, Version, completed_rank
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import (
    Changes,
    Image,
    Reason,
    Rekeyed,
    changes_of,
    origin_of,
    rekey,
    removals,
)
from tidegate.mirror.history import full_history
from tidegate.mirror.read.images import Images, Wanted
from tidegate.row_events.publisher import RowPublisher, publisher_for


class RowEventsWait(psycopg.OperationalError):
    """A mirror write must wait for earlier row events. Its rows are staged, as for a lock."""


class Pending(NamedTuple):
    """One lineage's segments, about to be written."""

    run: Sequence[Segment]
    tables: Sequence[str]
    """The mirror tables that may have its rows, the one written last at the end."""
    tombstones: Mapping[str, Version]
    only_upserts: bool
    """Whether its rows are read only in `before_overwrite`, which spares those that prove new."""

    @property
    def lineage(self) -> Lineage:
        return self.run[0].lineage

    def keys(self) -> set[str]:
        return {key for segment in self.run for key in segment.keys}


class VersionRecorder:
    """Records the versions of one source table's rows in one transaction."""

    def __init__(
        self, work: UnitOfWork, targets: Targets, lineage: Lineage, publisher: RowPublisher | None
    ) -> None:
        self.publisher = publisher
        self._connection, self._source = work.connection, work.source.name
        self._keeps_history = _keeps_history(work, lineage)
        approved = targets.approved(lineage.source_table)
        mappings = {review.id: review.mapping for review in approved if review.mapping}
        self._images = Images(work.connection, self._source, mappings)
        self._layout_of = targets.layout
        self._pending: Sequence[Pending] = ()
        self._held: dict[str, dict[str, Image]] = {}

    def before_write(self, pending: Sequence[Pending]) -> None:
        """Read the rows that the write will change, and record those that a snapshot removes."""
        self._pending, self._held = pending, {}
        self._read([(each, each.keys()) for each in pending if not each.only_upserts])
        for each in pending:
            last = max(each.run, key=completed_rank)
            if (rank := completed_rank(last)) > each.lineage.swept_rank:
                device, tables, sent = each.lineage.device, each.tables, each.keys()
                for page in self._images.pages(device, tables, below_rank=rank):
                    self._record_sweep(last, tables, (r for r in page if r[0] not in sent))

    def before_overwrite(self, keys: Mapping[str, Sequence[str]]) -> None:
        """Read the rows that an upsert may replace, unless `before_write` has. It is by device."""
        unread = (each for each in self._pending if each.only_upserts)
        self._read([(e, keys[e.lineage.device]) for e in unread if e.lineage.device in keys])

    def _read(self, keys: Sequence[tuple[Pending, Collection[str]]]) -> None:
        wanted = [Wanted(each.lineage.device, each.tables, own) for each, own in keys]
        found = self._images.with_keys(wanted)
        self._record_baseline([each._replace(keys=found[each.device]) for each in wanted])
        for device, rows in found.items():
            self._held.setdefault(device, {}).update(rows)

    def before_sweep(self, last: Segment, tables: Sequence[str], keys: Sequence[str]) -> None:
        """Record that a snapshot removes the rows with these keys, unless it has sent them."""
        device = last.lineage.device
        held = self._images.with_keys([Wanted(device, tables, keys)])[device]
        rows = ((key, held[key]) for key in sorted(held) if held[key].epoch_rank < last.epoch_rank)
        self._record_sweep(last, tables, rows)

    def _record_sweep(
        self, last: Segment, tables: Sequence[str], rows: Iterable[tuple[str, Image]]
    ) -> None:
        swept = removals(origin_of(last, Reason.SWEEP), rows)
        self._record_baseline([Wanted(last.lineage.device, tables, swept.keys)])
        self._record([swept])

    def after_write(self, rekeyed: Sequence[Rekeyed]) -> None:
        """Record each change. `rekeyed` has the kept rows that the write moved."""
        changes: list[Changes] = []
        for run, _, tombstones, _ in self._pending:
            lineage = run[0].lineage
            held = self._held.get(lineage.device, {})
            if moved := [each for each in rekeyed if each.lineage_id == lineage.id]:
                changes += rekey(origin_of(run[-1], Reason.REKEYED), held, moved)
            changes += changes_of(run, held, tombstones, self._is_same)
        self._record(changes)

    def _is_same(self, one: Image, other: Image) -> bool:
        if not self._images.is_same(one, other):
            return False
        # The next event's `before` is the new row, so consumers must have had it in that form.
        return not self.publisher or self.publisher.encoder.fills_alike(one, other)

    def _record(self, changes: Sequence[Changes]) -> None:
        if self.publisher:
            self.publisher.publish(changes)
        if self._keeps_history:
            mappings = self._images.mappings
            full_history.record_versions(self._connection, self._source, mappings, changes)

    def _record_baseline(self, rows: Sequence[Wanted]) -> None:
        if not self._keeps_history:
            return
        by_table: defaultdict[str, list[Wanted]] = defaultdict(list)
        for each in rows:
            for table in each.tables if each.keys else ():
                by_table[table].append(each)
        for table, wanted in by_table.items():
            mirrored_at = self._layout_of(table).mirrored_at
            full_history.record_baseline(self._connection, self._source, table, mirrored_at, wanted)


def version_recorders(
    work: UnitOfWork, targets: Targets, lineages: Iterable[Lineage]
) -> dict[str, VersionRecorder]:
    """Return a recorder for each source table whose policy wants versions."""
    recorders, by_table = {}, {each.source_table: each for each in lineages}
    for table in sorted(by_table):
        publisher = None
        if work.policy.recording(table).row_events:
            publisher = publisher_for(work.connection, targets.approved(table), work.out.now)
        if publisher or _keeps_history(work, by_table[table]):
            recorders[table] = VersionRecorder(work, targets, by_table[table], publisher)
    return recorders


def waiting_lineages(
    work: UnitOfWork, recorders: Mapping[str, VersionRecorder], lineages: Iterable[Lineage]
) -> dict[int, RowEventsWait]:
    """Return, by id, why lineages may not be written yet. This bounds a lane of row events."""
    publishers = {table: each.publisher for table, each in recorders.items() if each.publisher}
    if not publishers:
        return {}
    tables = {each.id: each.source_table for each in lineages if each.source_table in publishers}
    limit = work.policy.row_outbox_bytes
    behind = {table for table, publisher in publishers.items() if publisher.is_behind(limit)}
    full = RowEventsWait("the table's row events that wait for Kafka have reached row_outbox_bytes")
    return {number: full for number, table in tables.items() if table in behind}


def _keeps_history(work: UnitOfWork, lineage: Lineage) -> bool:
    # A telemetry sample never changes, so the mirror is its history.
    return lineage.kind == "rows" and work.policy.recording(lineage.source_table).history == "all"
