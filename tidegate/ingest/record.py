"""Keeps the record in a mirror write: each row's identity, and the rows that the write ends.

Most writes only add or update rows, and read nothing. For any other, `plan` reads what the cloud
has under the keys and walks the changes through that, and `write` then stores what has ended.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache, partial

from msgspec.structs import replace

from tidegate.ingest.copies import Copies, Holders, mark_copies
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules import record as rules
from tidegate.lineages.rules.changes import Segment, Upserts, Version, ended_rank
from tidegate.lineages.rules.generations import (
    Break,
    Era,
    Values,
    breaks_before,
    era_of,
    is_unchanged,
)
from tidegate.lineages.rules.record import Life, Walk
from tidegate.lineages.rules.state import EndedBy, Lineage, RecordCount
from tidegate.lineages.rules.versions import Image, Rekeyed
from tidegate.mirror.history import full_history
from tidegate.mirror.history.record import RecordTable, reason_for, record_values
from tidegate.mirror.history.table import record_displaced
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.rules.cells import Cells
from tidegate.mirror.rules.mapping import Mapping as ColumnMapping
from tidegate.mirror.write.writes import Target
from tidegate.schemas.rows import row_key
from tidegate.schemas.uplink import Row
from tidegate.wire.stamps import seq_of


@dataclass
class Plan:
    """What one lineage's segments, of one epoch and one schema, do to the record."""

    run: Sequence[Segment]
    """As the mirror takes them. With `keep_history` they have no deletes."""
    target: Target
    era: Era
    walk: Walk | None = None
    final: dict[str, Life] = field(default_factory=dict)
    """The rows that the mirror will have, by `_key`."""
    unchanged: set[str] = field(default_factory=set)
    """The `_key`s of the protected rows that are sent again with the same values."""
    counts: Counter[RecordCount] = field(default_factory=Counter)

    @property
    def lineage(self) -> Lineage:
        return self.run[0].lineage

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for segment in self.run for key in segment.keys))

    @property
    def snapshot_end(self) -> Segment | None:
        """The segment that completes a snapshot, if there is one and earlier rows may be left."""
        return next((each for each in self.run if ended_rank(each) > 1), None)

    @property
    def only_upserts(self) -> bool:
        """Whether nothing but the upsert of its rows changes the mirror."""
        has_deletes = any("delete" in each.rows.ops for each in self.run)
        return not (self.walk or self.snapshot_end or has_deletes)

    @property
    def swept_keys(self) -> list[str] | None:
        """The keys under which that may find earlier rows, if a job has ended all others."""
        last = self.snapshot_end
        return last.keys if last and last.epoch_rank <= self.lineage.swept_rank else None


class RecordKeeper:
    """Plans and writes the record's part of one transaction's mirror writes."""

    def __init__(
        self,
        work: UnitOfWork,
        targets: Targets,
        check_odd: Callable[[str, Target, Cells], None] | None = None,
    ) -> None:
        """`check_odd` sees, with their source table, the cells that go straight to a history."""
        self._work, self._targets, self._connection = work, targets, work.connection
        self._check_odd = check_odd
        self._copies = Copies(work, targets)

    def plan(
        self, runs: Sequence[tuple[Sequence[Segment], Target, Mapping[str, Version]]]
    ) -> list[Plan]:
        """Plan runs, each given with its target and its tombstones. It changes nothing."""
        plans, walked = [], defaultdict(list)
        writing = {(run[0].lineage.device, run[0].lineage.source_table) for run, _, _ in runs}
        for run, target, tombstones in runs:
            plans.append(plan := Plan(run, target, era_of(run[0])))
            if not target.layout.has_record:
                if run[0].batch.keep_history:
                    plan.run = [_with_keys(each, None) for each in run]
            elif rules.needs_walk(run, plan.era) or _is_renamed(plan) or self._holders_of(plan):
                if holders := self._holders_of(plan):
                    self._copies.await_original(plan.lineage, holders, writing)
                with_ended = rules.may_return(run, plan.era)
                walked[target.mapping.table, with_ended].append((plan, tombstones))
        for (name, with_ended), own in walked.items():
            keys = {plan.lineage.device: _with_earlier_names(plan) for plan, _ in own}
            known = self._table(name).lives(keys, with_ended=with_ended)
            for plan, tombstones in own:
                lives, present = known[plan.lineage.device], keys[plan.lineage.device]
                lives.sort(key=lambda each: present[each.key] == each.key)
                for life in lives:
                    life.key = present[life.key]
                self._walk(plan, lives, tombstones)
        return plans

    def write(self, plan: Plan) -> list[Rekeyed]:
        """Store the ended rows, before the mirror's own write. Returns those that move."""
        target, device, era = plan.target, plan.lineage.device, plan.era
        where = (self._connection, target.source, target.mapping.table, device, era)
        if not (walk := plan.walk):
            if era.protected_below and target.kind == "rows":
                record_displaced(*where, "update", plan.keys)
            return []
        overwritten = (each.mirror_key or each.key for each in walk.continued)
        if set_back := [key for key in overwritten if key not in plan.unchanged]:
            record_displaced(*where, "update", set_back)
            plan.counts[RecordCount.SET_BACK] += len(set_back) * (
                era.origin.ended_by != EndedBy.DELETE
            )
        table, staying = self._table(target.mapping.table), set(plan.final.values())
        table.revive([each for each in walk.touched if each.history_id])
        leaving = [each for each in walk.touched if each.ended_by and each not in staying]
        kept = [e for e in leaving if self._keeps_deleted(plan) or reason_for(e, era) != "deleted"]
        table.keep(device, [each for each in kept if not each.sent], era)
        self._keep_sent(plan, [each for each in kept if each.sent])
        if not plan.run[0].batch.keep_history:
            # The snapshot's end removes a row that is left under another `_key`.
            table.set_aside(device, [e for e in walk.touched if e.mirror_key not in (None, e.key)])
            return []
        stored = {key: life for key, life in plan.final.items() if life.mirror_key}
        rekeyed = self._rekeyed(plan, stored)
        table.remove(device, [each for each in leaving if each.mirror_key])
        for is_return in (False, True):  # A key has to be free before a row can return to it.
            own = {k: e for k, e in stored.items() if (k == e.key != e.mirror_key) == is_return}
            own = {k: e for k, e in own.items() if k != e.mirror_key or not e.sent}
            table.mark(device, list(own.values()), list(own))
        return rekeyed

    def columns(self, plan: Plan, upserts: Upserts) -> list[Sequence[object]]:
        """Return the record's columns for these rows: all, or only those of a new row."""
        if plan.walk:
            return record_values([plan.final[key] for key in upserts.keys])
        if not plan.target.layout.has_record:
            return []
        segment, era, count = upserts.segment, plan.era, len(upserts.keys)
        batch, now, seqs = segment.batch, self._work.out.now, upserts.rows.seqs
        first, at = _new_rows(count, now), segment.arrived_at or now
        born: list[int] = [era.tick(era.origin.at, at)] * count
        births: list[int | None] = [None] * count
        times = [_time_text(at)] * count
        if batch.stamps and era.origin.database:
            births, start = list(map(batch.stamps.get, seqs)), era.tick(0, at)
            born = [start | seq_of(each) if each else born[0] for each in births]
        if batch.ages:
            ages = list(map(batch.ages.get, seqs))
            one_of_each = dict(zip(ages, seqs, strict=True)).items()
            texts = {age: _time_text(rules.seen_at(segment, seq, now)) for age, seq in one_of_each}
            times = list(map(texts.__getitem__, ages))
        for n, key in enumerate(upserts.keys if upserts.earlier else ()):
            if key in upserts.earlier:  # Only its insert says when the row was born.
                other, seq = upserts.earlier[key]
                times[n] = _time_text(seen := rules.seen_at(other, seq, now))
                births[n] = other.batch.stamps.get(seq) if era.origin.database else None
                born[n] = era.tick(seq_of(births[n] or 0) or era.origin.at, seen)
        return [range(first, first + count), born, births, times]

    def end_swept(self, last: Segment, table: str, keys: Sequence[str] | None) -> None:
        """End the rows that a snapshot has not sent again, before they leave the mirror."""
        era, device, now = era_of(last), last.lineage.device, self._work.out.now
        keeps_deleted = self._history_of(last.lineage) != "displaced"
        if not self._targets.layout(table).has_record:
            if era.protected_below and not last.batch.keep_history:
                where = (self._connection, last.lineage.source, table, device)
                record_displaced(*where, era, "delete", keys)
        elif last.batch.keep_history or keeps_deleted or era.protected_below:
            kept = None if last.batch.keep_history else (era, keeps_deleted)
            self._table(table).end_swept(device, breaks_before(last, now), keys, now, kept)

    def end_elsewhere(self, plan: Plan, table: str, keys: Sequence[str]) -> None:
        """End deleted rows in a mirror table that the lineage wrote before this one."""
        era, now = plan.era, self._work.out.now
        if self._targets.layout(table).has_record:
            ends = [Break(plan.run[0].epoch_rank + 1, era.tick(0, now), EndedBy.DELETE)]
            kept = (era, self._keeps_deleted(plan))
            self._table(table).end_swept(plan.lineage.device, ends, keys, now, kept)

    def fold(self, lineage: Lineage, table: str, keys: Sequence[str] | None) -> None:
        """Merge the entries of rows that have just ended with their versions, if those are kept."""
        if self._history_of(lineage) == "all" and self._targets.layout(table).has_record:
            self._table(table).fold(lineage.device, keys)

    def report(self, plan: Plan) -> None:
        """Add what a plan has counted to its lineage, once it is written."""
        lineage, walk = plan.lineage, plan.walk
        if walk and (counts := +(plan.counts + walk.counts)):
            lineage.record_counts = dict(Counter(lineage.record_counts) + counts)
        expires = self._work.policy.retention(lineage.source_table)
        if walk and walk.missed_rows and self._keeps_deleted(plan) and not expires:
            gaps.record_missed_rows(lineage, walk.missed_rows, self._work.out)
        if walk and walk.has_set_back:
            gaps.record_set_back(lineage, self._work.out)

    def _table(self, name: str) -> RecordTable:
        source = self._work.source.name
        return RecordTable(self._connection, source, name, self._targets.layout(name))

    def _history_of(self, lineage: Lineage) -> str:
        return self._work.policy.recording(lineage.source_table).history

    def _keeps_deleted(self, plan: Plan) -> bool:
        return self._history_of(plan.lineage) != "displaced" or plan.run[0].batch.keep_history

    def _walk(self, plan: Plan, known: list[Life], tombstones: Mapping[str, Version]) -> None:
        era, sent = plan.era, plan.run
        plan.unchanged = self._unchanged(plan, known)
        rows = itertools.count(_new_rows(sum(len(each.rows) for each in sent), self._work.out.now))
        walk = plan.walk = Walk(sent, known, rows, self._work.out.now)
        walk.follow(tombstones)
        self._mark_copies(plan, [e for e in walk.touched if not (e.mirror_key or e.history_id)])
        if not sent[0].batch.keep_history:
            for life in (each for each in known if each.ended_by and each.mirror_key == each.key):
                walk.touched.setdefault(life)  # It was kept while the table had `keep_history`.
            plan.final = {each.key: each for each in walk.touched if not each.ended_by}
            # An upsert that the mirror has in a newer version changes nothing.
            plan.final = {each.key: each for each in known if not each.ended_by} | plan.final
            return
        owners = {each.key: each for each in known if each.mirror_key == each.key}
        for life in walk.rows.values():  # A key belongs to its latest row.
            if (owner := owners.get(life.key)) and owner is not life:
                walk.touched.setdefault(owner)
            owners[life.key] = life
        for life in walk.touched:
            is_owner = owners.get(life.key) is life
            # Without evidence it may be the same row, which the mirror should not have twice.
            is_doubtful = life.generation == era.generation or life.key in plan.unchanged
            is_doubtful &= not era.origin.database and life.version[0] < sent[0].epoch_rank
            if is_owner or not is_doubtful:
                plan.final[life.key if is_owner else f"{life.key}@{life.row % 2**63}"] = life
        keys = {life: key for key, life in plan.final.items()}
        written = {place: keys.get(life, life.key) for place, life in walk.rows.items()}
        plan.run = [_with_keys(each, written) for each in sent]

    def _unchanged(self, plan: Plan, known: list[Life]) -> set[str]:
        """Return the `_key`s of the protected rows whose values their key's first upsert has."""
        below, mapping = plan.era.protected_below, plan.target.mapping
        keys = {e.mirror_key: e.key for e in known if e.mirror_key and e.version[0] < below}
        if not keys:
            return set()
        first: dict[str, Row] = {}
        for segment in plan.run:
            for key, row in zip(segment.keys, segment.rows, strict=True):
                if row.row is not None:
                    first.setdefault(key, row)
        mappings = reads.mappings_of(self._connection, plan.lineage)
        rows = reads.rows_with_keys(
            self._connection, plan.lineage, mapping.table, mappings, [*keys]
        )
        return {
            held.key
            for held in rows
            if (sent := first.get(keys[held.key]))
            and is_unchanged(
                _by_column(held.values, mappings.get(held.review_id)), _as_written(sent, mapping)
            )
        }

    def _holders_of(self, plan: Plan) -> Holders:
        return self._copies.holders(plan.run[0], plan.era.origin)

    def _mark_copies(self, plan: Plan, new: list[Life]) -> None:
        if new and (holders := self._holders_of(plan)):
            table = self._table(plan.target.mapping.table)
            plan.counts[RecordCount.COPIED] += mark_copies(table, new, holders, plan.era.origin)

    def _keep_sent(self, plan: Plan, lives: list[Life]) -> None:
        """Write rows that came and went in this write straight to the history table."""
        if not lives:
            return
        rows = {each: list(each.rows) for each in {life.sent[0] for life in lives if life.sent}}
        entries = []
        for life in lives:
            assert life.sent
            segment, place = life.sent
            image = Image(
                segment.review_id, segment.epoch_rank, life.generation, rows[segment][place]
            )
            reason = reason_for(life, plan.era)
            entries.append(
                full_history.Entry(plan.lineage.device, life.key, "delete", reason, image)
            )
        target = plan.target
        where = (self._connection, target.source, target.review_id, target.mapping)
        table = plan.lineage.source_table
        check = partial(self._check_odd, table, target) if self._check_odd else None
        full_history.insert_entries(*where, entries, record_values(lives), check)

    def _rekeyed(self, plan: Plan, stored: Mapping[str, Life]) -> list[Rekeyed]:
        moves = {}
        for key, life in sorted(stored.items(), key=lambda pair: pair[0] == pair[1].key):
            if life.mirror_key and key != life.mirror_key:
                moves[life.mirror_key] = key
        if not moves:
            return []
        lineage, table = plan.lineage, plan.target.mapping.table
        mappings = reads.mappings_of(self._connection, lineage)
        rows = reads.rows_with_keys(self._connection, lineage, table, mappings, list(moves))
        images = {row.key: image_of(row) for row in rows}
        return [Rekeyed(lineage.id, k, images[k], to) for k, to in moves.items() if k in images]


_last_row = 0


def _new_rows(count: int, now: datetime) -> int:
    """Return the first of some numbers that no row has. Rows are slower to write than 1 ns each."""
    global _last_row
    first = max(int(now.timestamp() * 1e6) * 1000, _last_row + 1)
    _last_row = first + count
    return first


@lru_cache(maxsize=64)
def _time_text(time: datetime) -> str:
    """Spell a time in the way that Postgres reads fastest. It would look up the zone `Z`."""
    return time.astimezone(UTC).isoformat(" ").removesuffix(":00")


def _is_renamed(plan: Plan) -> bool:
    """Return whether the mirror may hold a snapshot's rows under other names of the key."""
    first = plan.run[0]
    is_snapshot = first.epoch_rank > 1 and not (first.batch.chained and rules.is_settled(first))
    return bool(plan.target.other_key_names) and is_snapshot


def _with_earlier_names(plan: Plan) -> dict[str, str]:
    """Return each key of the run by itself, and by what it was before a key column was renamed."""
    keys = {}
    for names in map(dict, plan.target.other_key_names) if _is_renamed(plan) else ():
        for segment in plan.run:
            for key, row in zip(segment.keys, segment.rows, strict=True):
                keys[row_key({names.get(n, n): v for n, v in row.pk.items()})] = key
    return keys | {key: key for key in plan.keys}


def _with_keys(segment: Segment, keys: Mapping[tuple[Segment, int], str] | None) -> Segment:
    """Return a segment's upserts: all, or those that have one of these keys."""
    rows = segment.rows
    if keys is None:
        rows = rows.take([n for n, op in enumerate(rows.ops) if op != "delete"])
    else:
        kept = [n for n in range(len(rows)) if (segment, n) in keys]
        rows = dataclasses.replace(rows.take(kept), keys=[keys[segment, n] for n in kept])
    return replace(segment, rows=rows)


def _as_written(row: Row, mapping: ColumnMapping) -> Values:
    from_key = {column.source: row.pk.get(column.source) for column in mapping.columns}
    return _by_column(from_key | (row.row or {}), mapping)


def _by_column(values: Values, mapping: ColumnMapping | None) -> Values:
    """Name values as the mirror does, so that a column is the same after a rename on the device."""
    if mapping is None:
        return {}
    names = {column.source: column.name for column in mapping.columns}
    return {
        names.get(name, f"_exact.{name}"): value
        for name, value in values.items()
        if name not in mapping.ignored
    }
