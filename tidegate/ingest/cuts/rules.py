"""Which of one device's batches may be shown now, so that no transaction is seen in part.

A batch names the changes that it needs, of its own table and of others. Those name more, and the
set is complete at the end of a cut. A table that cannot be waited for is *excused*. The others then
go on without it, and its lineage has a `split` until it has caught up.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from tidegate.holds.rules.holds import below_threshold
from tidegate.lineages.rules.changes import Need, Segment
from tidegate.lineages.rules.state import Hold, Lineage, Split, SplitBy
from tidegate.schemas.batch import Batch
from tidegate.sources.rules import Policy

# How long other tables wait for one whose mirror is locked or failing. The breaker takes as long.
PATIENCE = timedelta(seconds=5)
_SOONEST, _LATEST = timedelta(seconds=0.5), timedelta(seconds=5)


class Entry(NamedTuple):
    """A batch that is not yet mirrored."""

    id: int
    epoch_rank: int
    last_seq: int
    size: int
    accepted_at: datetime
    needs: Sequence[Need]


class Choice(NamedTuple):
    counts: dict[str, int]
    """By table, how many of its entries to write."""
    waits: dict[str, list[str]]
    """For each table that cannot go on, the tables that it waits for."""


def needs_of(batch: Batch, lineage_of: Callable[[str], Lineage | None]) -> list[Need]:
    """Tie what an accepted batch needs to the epochs that the device's tables are now in."""
    found = []
    for named, is_beside in ((batch.needs, False), (batch.beside, True)):
        for table, seq in (named or {}).items():
            if (lineage := lineage_of(table)) and not seq:
                lineage.in_first_sync, lineage.proof = True, None
            epoch = lineage.journal_epoch if lineage and seq else None
            found.append(Need(table, epoch, seq, is_beside))
    return found


@dataclass
class Cuts:
    """One device's tables, with the entries that one transaction could write."""

    lineages: Mapping[str, Lineage]
    queues: Mapping[str, Sequence[Entry]]
    """Each is in order, and begins with its table's first change that is not mirrored."""
    policy: Policy
    now: datetime
    obstacles: dict[str, SplitBy] = field(default_factory=dict)
    """The tables that a job stops, and those that the device says it cannot send."""
    listed: Collection[str] | None = None
    """The tables that the device has, if that is known."""

    def choose(self, size: float) -> Choice:
        """Choose whole cuts, the oldest first, until they have `size` bytes. One may be larger."""
        choice = self._choose(size)
        if stuck := self._deadlocked(choice):
            self.obstacles |= dict.fromkeys(stuck, "oversize")
            return self._choose(size)
        return choice

    def note_splits(self, written: Iterable[tuple[str, Sequence[Need]]]) -> None:
        """Record what the tables' written batches lack. Call it once `mirrored_seq` has moved."""
        for table, need, lineage in list(self._unmet(written)):
            by = self._excuse(lineage, table) or self.obstacles.get(need.table, "oversize")
            earlier = lineage.split
            lineage.split = Split(by, max(need.seq, earlier.seq if earlier else 0))

    def is_torn(
        self, written: Iterable[tuple[str, Sequence[Need]]], failed: Collection[str]
    ) -> bool:
        """Return whether the batches need a table whose write failed, and which has no excuse."""
        unmet = (
            (table, each) for table, need, each in self._unmet(written) if need.table in failed
        )
        # A job that the write has just begun would be rolled back with it.
        return any(
            not self._excuse(lineage, table) and self.obstacles.get(lineage.source_table) != "job"
            for table, lineage in unmet
        )

    def _choose(self, size: float) -> Choice:
        counts: dict[str, int] = {}
        waits: dict[str, list[str]] = {}
        entries = sorted(
            (e.id, t, n) for t, queue in self.queues.items() for n, e in enumerate(queue)
        )
        for _, table, place in entries:
            if table in waits or counts.get(table, 0) > place:
                continue
            if counts and size <= 0:
                break
            more, missing = self._closure(table, place + 1, counts)
            if missing:
                waits[table] = sorted(missing)
                continue
            size -= sum(
                e.size for t, n in more.items() for e in self.queues[t][counts.get(t, 0) : n]
            )
            counts |= more
        return Choice(counts, waits)

    def _closure(
        self, root: str, count: int, chosen: Mapping[str, int]
    ) -> tuple[dict[str, int], set[str]]:
        """Return how far the tables must be written with an entry, and those that cannot be."""
        counts: dict[str, int] = {}
        missing: set[str] = set()
        wanted = [(root, count)]
        while wanted:
            table, count = wanted.pop()
            if (done := counts.get(table, chosen.get(table, 0))) >= count:
                continue
            counts[table], entries = count, self.queues[table][done:count]
            needs = [*self._first_sync_needs(table), *(n for e in entries for n in e.needs)]
            missing.update(self._frozen_by(table, needs))
            for _, need, lineage in self._unmet([(table, needs)]):
                if self._excuse(lineage, table):
                    continue
                if (reach := self._reach(lineage, need.seq)) is None:
                    missing.add(need.table)
                else:
                    wanted.append((need.table, reach))
        return counts, missing

    def _unmet(
        self, batches: Iterable[tuple[str, Sequence[Need]]]
    ) -> Iterator[tuple[str, Need, Lineage]]:
        """Yield the needs that count and are not mirrored. An epoch that is over has none."""
        for table, needs in batches:
            for need in needs:
                lineage = self.lineages.get(need.table)
                if not lineage or need.epoch != lineage.journal_epoch or self._is_gone(need.table):
                    continue
                counts = not need.is_beside or need.table in self.policy.group_of(table)
                if counts and need.seq > lineage.mirrored_seq:
                    yield table, need, lineage

    def _reach(self, lineage: Lineage, seq: int) -> int | None:
        """Return how many entries take a table up to a change, or None if it is not among them."""
        queue, wanted = self.queues.get(lineage.source_table, ()), (lineage.epoch_rank, seq)
        place = bisect_left(queue, wanted, key=lambda each: (each.epoch_rank, each.last_seq))
        return place + 1 if place < len(queue) else None

    def _excuse(self, lineage: Lineage, by_table: str) -> SplitBy | None:
        """Return why `by_table` need not wait for a lineage, if it need not."""
        table = lineage.source_table
        splits = (self.obstacles.get(table), lineage.split and lineage.split.by)
        if "oversize" in splits:
            return "oversize"
        if by_table in (group := self.policy.group_of(table)) or (group and by_table == table):
            return None
        mates = [self.lineages[n] for n in group if n in self.lineages and not self._is_gone(n)]
        return next(filter(None, (self._obstacle(e, by_table) for e in (lineage, *mates))), None)

    def _obstacle(self, lineage: Lineage, by_table: str) -> SplitBy | None:
        if lineage.holds.keys() - {Hold.VOLUME}:
            return "hold"
        if lineage.in_first_sync or lineage.snapshot_requested:
            return "first_sync"
        if obstacle := self.obstacles.get(lineage.source_table):
            return obstacle
        if lineage.split:
            return lineage.split.by
        return "fault" if self._has_failed_for_long(lineage, by_table) else None

    def _has_failed_for_long(self, lineage: Lineage, by_table: str) -> bool:
        is_failing = lineage.mirror_wait_reason or lineage.materialization_last_error
        waiting = self.queues.get(by_table)
        return bool(is_failing and waiting and is_overdue(waiting[0].accepted_at, self.now))

    def _frozen_by(self, table: str, needs: Sequence[Need]) -> Iterator[str]:
        """Yield the tables that stay together with this one, and are held or not there yet."""
        for name in self.policy.group_of(table):
            if self._is_gone(name) or self.obstacles.get(name) == "oversize":
                continue
            if not (mate := self.lineages.get(name)):
                is_new = self.listed is not None or self.lineages[table].in_first_sync
                if is_new or any(each.table == name for each in needs):
                    yield name
            elif mate.holds.keys() - {Hold.VOLUME} or self.obstacles.get(name) == "job":
                yield name

    def _first_sync_needs(self, table: str) -> Iterator[Need]:
        """While a group has a table in its first sync, each needs all up to the device's proof."""
        names = [name for name in self.policy.group_of(table) if not self._is_gone(name)]
        group = [self.lineages[name] for name in (table, *names) if name in self.lineages]
        if len(group) > 1 and any(each.in_first_sync for each in group):
            for each in group:
                is_open = each.in_first_sync and self.obstacles.get(each.source_table) != "fault"
                seq = each.proof.seq if each.proof else (each.server_watermark + 1) * is_open
                yield Need(each.source_table, each.journal_epoch, seq)

    def _is_gone(self, table: str) -> bool:
        return self.listed is not None and table not in self.listed

    def _deadlocked(self, choice: Choice) -> set[str]:
        """Return the tables to excuse because a full table waits for what cannot come.

        A device sends no more of a full table. And nobody knows when a first sync will end.
        """

        def is_full(name: str) -> bool:
            return name not in choice.counts and self._is_full(self.lineages[name])

        def cannot_come(name: str) -> bool:
            if not (lineage := self.lineages.get(name)):
                return True
            is_left_to_operator = lineage.holds.keys() - {Hold.VOLUME}
            return not is_left_to_operator and (lineage.in_first_sync or is_full(name))

        stuck = (e for t, e in choice.waits.items() if is_full(t) and all(map(cannot_come, e)))
        return {name for awaited in stuck for name in awaited}

    def _is_full(self, lineage: Lineage) -> bool:
        caps = self.policy.caps(lineage.source_table)
        has_room = below_threshold(lineage.staged_rows, lineage.staged_bytes, caps)
        waits_for_source = lineage.held_for_source and lineage.staged_batches > 0
        return Hold.VOLUME in lineage.holds and (waits_for_source or not has_room)


def is_overdue(since: datetime, now: datetime) -> bool:
    """Return whether other tables have waited long enough for one that cannot be written."""
    return now - since > PATIENCE


def retry_at(entry: Entry, now: datetime) -> datetime:
    """Return when to look again at a batch that waits, if no batch comes that ends a cut."""
    return now + min(max((now - entry.accepted_at) / 4, _SOONEST), _LATEST)


def may_end_wait(segment: Segment) -> bool:
    """Return whether a newly staged segment may let its lineage's earlier ones go."""
    lineage = segment.lineage
    has_more = any(each.table == lineage.source_table and each.seq for each in segment.needs)
    return bool(lineage.awaited_tables) and (not has_more or Hold.VOLUME in lineage.holds)
