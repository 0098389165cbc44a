"""The rules of the record: which row each change is to, and when each row's life begins and ends.

Rows are the same by evidence, never because their values are equal. The evidence is a row's stamp
(see `tidegate.wire.stamps`), or that the device has had the key without a break. `Walk` follows one
lineage's changes through the rows that the cloud has under their keys.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from tidegate.lineages.rules.changes import Segment, Version
from tidegate.lineages.rules.generations import TIMELINE_SHIFT, Era, breaks_before, era_of
from tidegate.lineages.rules.state import EndedBy, Origin, RecordCount
from tidegate.wire.stamps import KEY_WAS_FREE, has_nonce, seq_of

OPEN = 2**63 - 1
"""The end of a stretch that has not ended."""
_SEQ_MASK = (1 << TIMELINE_SHIFT) - 1


class Life(Struct, eq=False, kw_only=True):
    """One row of the record, without its values."""

    key: str
    row: int
    birth: int | None
    stretches: list[tuple[int, int]]
    created_at: datetime | None
    deleted_at: datetime | None = None
    ended_by: str | None = None
    copied_from: str | None = None
    version: Version = (0, 0)
    generation: int = 1
    mirror_key: str | None = None
    """Its `_key`, if the mirror has it. A kept row whose key was used again has another."""
    history_id: int | None = None
    """Its entry, if the history table has it."""
    sent: tuple[Segment, int] | None = None
    """Where its latest values are, if a walk has met newer ones than are stored."""
    is_displaced: bool = False
    """Whether another row took its key without a delete."""

    def end(self, tick: int, ended_by: str, at: datetime) -> None:
        start = self.stretches[-1][0]
        self.stretches[-1] = (start, max(tick, start + 1))
        self.ended_by, self.deleted_at = ended_by, at

    def go_on(self, tick: int) -> None:
        """Begin another stretch, or go on with the last if that reaches this tick."""
        start, end = self.stretches[-1]
        self.stretches[-1:] = [(start, OPEN)] if tick <= end else [(start, end), (tick, OPEN)]
        self.ended_by = self.deleted_at = None


def is_settled(segment: Segment) -> bool:
    """Return whether a segment comes after the end of its lineage's latest snapshot."""
    lineage, end = segment.lineage, segment.lineage.snapshot_end_seq
    is_after = end is not None and segment.batch.first_commit_seq > end
    return is_after and segment.epoch_rank == lineage.epoch_rank


def may_return(run: Sequence[Segment], era: Era) -> bool:
    """Return whether these changes may be to rows that have ended.

    That can be after a snapshot too: a later backup looks to the device like new writes.
    """
    if not (era.origin.database and run[0].epoch_rank > 1):
        return False
    known_to = era.origin.known_to
    stamps = (min(each.batch.stamps.values()) for each in run if known_to and each.batch.stamps)
    return not is_settled(run[0]) or any(seq_of(each) <= known_to for each in stamps)


def needs_walk(run: Sequence[Segment], era: Era) -> bool:
    """Return False if each change is to the mirror's row of its key, or else to a new row."""
    keeps_rows = any(each.batch.keep_history and each.keys for each in run)
    if era.protected_below or may_return(run, era) or keeps_rows:
        return True
    return any(each.rows.apart and "delete" in each.rows.ops for each in run)


def seen_at(segment: Segment, seq: int, now: datetime) -> datetime:
    """Return when the agent read a change, by the cloud's clock."""
    arrived = segment.arrived_at or now
    return arrived - timedelta(seconds=age) if (age := segment.batch.ages.get(seq)) else arrived


def same_row(stamp: int, lives: Iterable[Life], origin: Origin, kin: Container[int]) -> Life | None:
    """Find a row of a restored or copied database among those that the cloud has under its key.

    `kin` are the timelines on which the cloud had that database.
    """
    lives = list(lives)
    if found := _born_with(stamp, lives):
        return found
    if stamp & KEY_WAS_FREE:
        return None
    older = [each for each in lives if _is_older(each, stamp, origin, kin)]
    return max(older, key=lambda each: each.stretches[-1][::-1], default=None)


def _born_with(stamp: int, lives: Iterable[Life]) -> Life | None:
    found = (e for e in lives if e.birth and e.birth | KEY_WAS_FREE == stamp | KEY_WAS_FREE)
    return next(found, None) if stamp else None


def _is_older(life: Life, stamp: int, origin: Origin, kin: Container[int]) -> bool:
    """Return whether a row was there before the first entry of the device's journal."""
    (start, end), birth = life.stretches[-1], life.birth or 0
    if start >> TIMELINE_SHIFT not in kin:
        return False
    # Such a journal lacks the birth of a row that came while its table had no triggers.
    if seq_of(birth) >= origin.oldest and (stamp or has_nonce(birth)):
        return False
    if life.ended_by == EndedBy.DELETE:
        is_on_clock = end >> TIMELINE_SHIFT > 0
        return is_on_clock and not 0 < end & _SEQ_MASK < origin.oldest
    # A row that an earlier restore took away has left its key free for this insert.
    return not (life.ended_by and stamp and birth)


class Walk:
    """Follows one lineage's segments, of one epoch and one schema, through the record."""

    def __init__(
        self,
        run: Sequence[Segment],
        known: Iterable[Life],
        new_rows: Iterator[int],
        now: datetime,
    ) -> None:
        self.era, self._rank = era_of(run[0]), run[0].epoch_rank
        self._run, self._new_rows, self._now = run, new_rows, now
        self._breaks = breaks_before(run[0], now)
        self._by_key: dict[str, list[Life]] = {}
        self._alive: dict[str, Life] = {}
        for life in known:
            self._by_key.setdefault(life.key, []).append(life)
            if life.ended_by is None:
                self._alive[life.key] = life
        self.touched: dict[Life, None] = {}
        """The rows that changed, in order."""
        self.rows: dict[tuple[Segment, int], Life] = {}
        """The row that each upsert is to."""
        self.continued: list[Life] = []
        """The protected rows that were written again, and may have been set back."""
        self.counts: Counter[RecordCount] = Counter()
        self.missed_rows = 0
        """How many deletes were of rows that the cloud never got."""
        self.has_set_back = False
        """Whether a row that has ended may have lost its last version to an earlier one."""

    def follow(self, tombstones: Mapping[str, Version]) -> None:
        newest = {key: (rank, seq + 1) for key, (rank, seq) in tombstones.items()}
        for key, life in self._alive.items():
            newest[key] = max(life.version, newest.get(key, life.version))
        for segment in self._run:
            rows, stamps = segment.rows, segment.batch.stamps
            for n, (key, op, seq) in enumerate(zip(rows.keys, rows.ops, rows.seqs, strict=True)):
                if (self._rank, seq) < newest.get(key, (0, 0)):
                    continue
                newest[key], at = (self._rank, seq), seen_at(segment, seq, self._now)
                if op == "delete":
                    self._delete(segment, key, stamps.get(seq, 0), at)
                else:
                    life = self._write(segment, key, op, stamps.get(seq, 0), at)
                    life.version, life.generation = (self._rank, seq), self.era.generation
                    life.sent, self.rows[segment, n], self.touched[life] = (segment, n), life, None

    def _tick(self, stamp: int, at: datetime) -> int:
        return self.era.tick(seq_of(stamp) or self.era.origin.at, at)

    def _cause(self, life: Life) -> tuple[int, EndedBy] | None:
        """Return when and why a row of an earlier epoch ends, if the device does not have it."""
        found = (each for each in self._breaks if life.version[0] < each.below_rank)
        return next(((each.tick, each.ended_by) for each in found), None)

    def _is_forked(self, life: Life) -> bool:
        """Return whether a row may be from another history of the database."""
        cause = self._cause(life)
        return cause is not None and cause[1] != EndedBy.DELETE

    def _end(self, life: Life, tick: int, at: datetime, *, is_own: bool) -> None:
        """End a row. Unless it `is_own`, one from an earlier timeline ends with that."""
        cause, ended_by = self._cause(life), EndedBy.DELETE
        if cause and not is_own and (self._is_forked(life) or cause[0] <= self._tick(0, at)):
            tick, ended_by = min(cause[0], tick), cause[1]
        life.end(tick, ended_by, at)
        self.touched[life] = None
        del self._alive[life.key]

    def _delete(self, segment: Segment, key: str, stamp: int, at: datetime) -> None:
        origin, lives = self.era.origin, self._by_key.get(key, [])
        if life := self._alive.get(key):
            is_own = not self._is_forked(life) or same_row(0, [life], origin, origin.kin) is life
            # A restored state file sends deletes again, of rows that had the key before this one.
            is_own &= not 0 < seq_of(stamp) < seq_of(life.birth or 0)
            self._end(life, self._tick(stamp, at), at, is_own=is_own)
            # It has sent this delete before, and a restore has brought the row back since.
            ends = (end & _SEQ_MASK for _, end in life.stretches[:-2])
            self.has_set_back |= bool(stamp) and seq_of(stamp) in ends
        if origin.database and not is_settled(segment):
            timelines = (each.stretches[-1][0] >> TIMELINE_SHIFT for each in lives)
            self.missed_rows += not any(number in origin.kin for number in timelines)

    def _write(self, segment: Segment, key: str, op: str, stamp: int, at: datetime) -> Life:
        alive, tick = self._alive.get(key), self._tick(stamp, at)
        life = self._find(segment, key, op, stamp)
        if alive and life is not alive:
            is_doubtful = self._is_forked(alive) and not self.era.origin.database
            self.counts[RecordCount.UNPROVEN] += is_doubtful
            self._end(alive, tick, at, is_own=False)
            alive.is_displaced = True
        if life is None:
            row, stretches = next(self._new_rows), [(tick, OPEN)]
            life = Life(key=key, row=row, birth=stamp or None, stretches=stretches, created_at=at)
            self._by_key.setdefault(key, []).append(life)
        elif life is not alive:
            if life.mirror_key and life.version[0] < self.era.protected_below:
                self.continued.append(life)  # It was kept in the mirror, and is overwritten there.
            life.go_on(tick)
        else:
            if life.version[0] < self.era.protected_below and not life.sent:
                self.continued.append(life)
            cause = self._cause(life)
            is_skipped = cause and self._is_forked(life) and self._skips_timeline(cause[0])
            if cause and (is_skipped or self._is_born_again(life, stamp)):
                life.end(*cause, at)
                life.go_on(tick)
        self._alive[key] = life
        return life

    def _is_born_again(self, life: Life, stamp: int) -> bool:
        """Return whether a new timeline has a row's insert, and so may have its key's last row."""
        is_earlier = life.stretches[-1][0] >> TIMELINE_SHIFT < self.era.origin.timeline
        return is_earlier and has_nonce(stamp) and _born_with(stamp, [life]) is life

    def _skips_timeline(self, ended: int) -> bool:
        return ended >> TIMELINE_SHIFT < self.era.origin.timeline

    def _find(self, segment: Segment, key: str, op: str, stamp: int) -> Life | None:
        """Return the row that an upsert is to, or None for a new one."""
        origin, alive, lives = self.era.origin, self._alive.get(key), self._by_key.get(key, [])
        if not origin.database:
            if alive is None or op != "insert":
                return alive
            # An agent with bookmarks sends no deletes for kept rows, and inserts only free keys.
            batch = segment.batch
            is_reused = batch.keep_history and batch.bookmark and alive.version[0] == self._rank
            is_other = alive.generation < self.era.generation or self._is_forked(alive)
            return None if is_reused or is_other else alive
        if found := _born_with(stamp, lives):
            return found
        if alive and not self._is_forked(alive):
            return None if stamp & KEY_WAS_FREE and op == "insert" else alive
        has_forked = any(each.ended_by != EndedBy.DELETE for each in self._breaks)
        if not has_forked or is_settled(segment):
            return None
        # A row that this epoch has ended stays so.
        earlier = (each for each in lives if each is alive or each not in self.touched)
        return same_row(stamp, earlier, origin, origin.kin)
