"""Tells which changes and stored versions are of the same row, by the record's evidence.

A row is erased if any version of it has had the value. So each row that is found gets a `Mark`, by
which its other versions are known. A mark covers one row, not its key: a key can be used again.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, convert
from msgspec.json import Decoder
from msgspec.structs import replace

from tidegate.lineages.rules.changes import Segment, Version
from tidegate.lineages.rules.generations import TIMELINE_SHIFT, era_of
from tidegate.lineages.rules.state import EndedBy
from tidegate.schemas.rows import row_key
from tidegate.schemas.values import Value
from tidegate.wire.stamps import KEY_WAS_FREE, has_nonce, seq_of

_decode_pk = Decoder(dict[str, Value]).decode


class Change(NamedTuple):
    """What tells which row a change is to."""

    op: str
    version: Version
    stamp: int
    in_snapshot: bool
    database: str | None
    protected_below: int
    keeps_history: bool = False
    oldest: int = 1
    """The first entry that the device's journal had when the epoch began."""
    began: int = 0
    """The entry at which the epoch began, or 0 if that is unknown."""

    @property
    def may_be_upsert(self) -> bool:
        """Whether an insert with no stamp continues the row that has its key, as in the record.

        Older agents send no deletes for a table with `keep_history`, so there it may be a new row.
        """
        return not (self.database or self.keeps_history)

    @property
    def may_have_past(self) -> bool:
        """Whether the cloud may have an earlier version of the row."""
        if self.op != "insert" or self.may_be_upsert:
            return True
        is_first = self.version[0] == 1 and self.in_snapshot
        is_new = self.stamp & KEY_WAS_FREE and self.version[0] == 1
        return bool(self.database) and not (is_first or is_new)


def change_of(segment: Segment, place: int) -> Change:
    era, seq = era_of(segment), segment.rows.seqs[place]
    return Change(
        op=segment.rows.ops[place],
        version=(segment.epoch_rank, seq),
        stamp=segment.batch.stamps.get(seq, 0),
        in_snapshot=segment.may_be_of_snapshot(place),
        database=era.origin.database,
        protected_below=era.protected_below,
        keeps_history=segment.batch.keep_history,
        oldest=max(era.origin.oldest, 1),
        began=era.origin.at if era.origin.epoch_rank == segment.epoch_rank else 0,
    )


class Trace(Struct, eq=False, kw_only=True):
    """What a row is known by, from one of its versions on."""

    epoch_rank: int
    commit_seq: int
    birth: int | None
    database: str | None
    is_present: bool = True
    """Whether the device has the row, as far as the cloud has heard."""
    held_until: int | None = None
    """The journal entry by which it had given up its key in that database, if it has."""

    @property
    def version(self) -> Version:
        return self.epoch_rank, self.commit_seq

    def holds_key_at(self, version: Version) -> bool:
        return self.is_present and self.version <= version

    def note(self, change: Change, *, is_own: bool) -> None:
        """Take account of a change under the row's key, which `is_own` if it is to this row.

        A row that goes on in another epoch, or comes back, gets a new trace in place of this one.
        """
        if change.version < self.version:
            return
        if is_own and change.op != "delete":
            if not (self.is_present and self.epoch_rank == change.version[0]):
                self.is_present, self.held_until = False, 0
            return
        self.is_present = False
        if change.op != "update" and change.database == self.database:
            seq = seq_of(change.stamp) or change.oldest - 1
            self.held_until = seq if self.held_until is None else min(seq, self.held_until)


class Mark(Trace, eq=False, kw_only=True):
    """One erased row of a lineage, from the version at which it was found."""

    device: str
    lineage_id: int
    key_digest: str
    value_id: int
    stale_key: str | None = None
    """Its key, while the cloud may have versions from before it had the value."""
    stale_change: Change | None = None
    """The change by which it took the value, for as long."""
    in_force: bool = True
    """False until its job has followed it through the lineage's staged rows."""

    def __post_init__(self) -> None:
        if self.stale_change:  # Postgres gives a list.
            self.stale_change = convert(self.stale_change, Change)

    def passed_to(self, lineage_id: int) -> "Mark":
        """Return the mark for the lineage that follows a deleted one.

        It ranks below any epoch and any boundary, so only evidence shows a row to be this one.
        """
        fresh = replace(self, stale_key=None, stale_change=None, in_force=True)
        return replace(fresh, lineage_id=lineage_id, epoch_rank=-1)


def _is_born_with(trace: Trace, stamp: int) -> bool:
    return bool(trace.birth and stamp and trace.birth | KEY_WAS_FREE == stamp | KEY_WAS_FREE)


def is_to_row(trace: Trace, change: Change) -> bool:
    """Return whether a change under a row's key is to that row. In doubt it is not."""
    if change.op != "delete" and _is_born_with(trace, change.stamp):
        return True
    if change.op != "insert":
        return trace.holds_key_at(change.version)
    if change.stamp & KEY_WAS_FREE or change.version < trace.version:
        return False
    if change.version[0] == trace.epoch_rank:  # A REPLACE keeps the row.
        return trace.is_present and (bool(change.stamp) or change.may_be_upsert)
    if trace.epoch_rank >= change.protected_below:
        return trace.is_present and (change.in_snapshot or bool(change.database))
    return _held_key_before_journal(trace, change)


def _held_key_before_journal(trace: Trace, change: Change) -> bool:
    """Return whether a row had its key at the first entry of a restored database's journal."""
    if not change.database or change.database != trace.database:
        return False
    birth = trace.birth or 0
    # A journal lacks the birth of a row that came while its table had no triggers.
    if seq_of(birth) >= change.oldest and (change.stamp or has_nonce(birth)):
        return False
    return trace.held_until is None or trace.held_until >= change.oldest


class Stored(Struct, eq=False):
    """A version of a row in a mirror, or with a `history_id` in a history table."""

    table: str
    key: str
    history_id: int | None
    op: str | None
    reason: str | None
    epoch_rank: int
    commit_seq: int
    row: int | None
    birth: int | None
    ended_by: str | None
    end: int | None
    """The tick at which its life ends."""
    is_new: bool
    """Whether the present transaction wrote it."""

    @property
    def is_on_device(self) -> bool:
        return not (self.history_id or self.ended_by)

    @property
    def number(self) -> int | None:
        return number_in(self.key) if self.row is None else self.row % 2**63

    @property
    def version(self) -> Version:
        return self.epoch_rank, self.commit_seq


class Databases(NamedTuple):
    """Which of a device's databases each epoch of a lineage, and each timeline, was of."""

    from_epoch: Sequence[tuple[int, str | None]]
    of_timeline: Mapping[int, str | None]

    def trace_of(self, row: Sequence[Stored]) -> Trace:
        rank, seq = max(each.version for each in row)
        earlier = [name for since, name in self.from_epoch if since <= rank]
        trace = Trace(
            epoch_rank=rank,
            commit_seq=seq,
            birth=next((each.birth for each in row if each.birth), None),
            database=earlier[-1] if earlier else None,
            is_present=any(each.is_on_device for each in row),
        )
        ends = [(each.end, each.ended_by) for each in row if each.end and each.ended_by]
        if not trace.is_present:
            end, ended_by = max(ends, default=(0, EndedBy.DELETE))
            trace.database = self.of_timeline.get((end - 1) >> TIMELINE_SHIFT, trace.database)
            trace.held_until = end % (1 << TIMELINE_SHIFT) if ended_by == EndedBy.DELETE else None
        return trace


class Past(Struct, eq=False):
    """One row's stored versions, and its staged changes by the places that they were given."""

    trace: Trace
    stored: Sequence[Stored] = ()
    staged: list[tuple[int, int]] = []


def past_of(
    taken: Change,
    stored: Iterable[Sequence[Stored]],
    staged: Mapping[tuple[int, int], Change],
    databases: Databases,
) -> Past | None:
    """Return the row that a change was to, among the stored rows and staged changes of its key."""
    before = (row for row in stored if min(each.version for each in row) < taken.version)
    rows = sorted(
        (Past(databases.trace_of(row), row) for row in before), key=lambda e: e.trace.version
    )
    if rows and not rows[-1].trace.is_present:
        rows[-1].trace.is_present = _has_ended_since(rows[-1], taken)
    found = None
    for place, change in sorted([(None, taken), *staged.items()], key=lambda e: e[1].version):
        same = [each for each in rows if is_to_row(each.trace, change)]
        own = max(reversed(same), key=lambda e: _is_born_with(e.trace, change.stamp), default=None)
        for each in rows:
            each.trace.note(change, is_own=each is own)
        if change.op != "delete":
            rank, seq = change.version
            birth = own.trace.birth if own else change.stamp or None
            trace = Trace(epoch_rank=rank, commit_seq=seq, birth=birth, database=change.database)
            if own is None:
                rows.append(own := Past(trace))
            own.trace = trace
        if place is None:
            found = own
        elif own:
            own.staged.append(place)
    return found


def _has_ended_since(row: Past, change: Change) -> bool:
    """Return whether the last row before a change may have ended only after it.

    The change itself is never written. So a delete that follows it ends the row in the mirror, and
    so does the end of its snapshot.
    """
    if change.op == "insert" and not change.database:
        return False  # Nothing tells that from a delete before the insert.
    is_swept = row.trace.epoch_rank < change.version[0] and change.op == "insert"
    is_swept &= 0 < change.began <= (row.trace.held_until or 0)
    return is_swept or any(each.is_new for each in row.stored)


def device_key(key: str) -> str:
    """Return a `_key` without the suffix that a kept row gets when its key is used again."""
    return re.sub(r"@[0-9]+$", "", key)


def number_in(key: str) -> int | None:
    """Return that suffix, which is the row's number."""
    return int(suffix) if (suffix := key[len(device_key(key)) + 1 :]) else None


def spellings(
    key: str, renames: Sequence[Mapping[str, str]], pk: Mapping[str, Value] | None = None
) -> set[str]:
    """Return a key under each of the names that devices have had for its columns.

    A long key is a digest, so it has other spellings only if its `pk` is given.
    """
    try:
        pk = pk or (_decode_pk(key) if renames else {})
    except ValueError:
        return {key}
    known = (new for new in renames if new.keys() == pk.keys())
    return {key, *(row_key({new[name]: value for name, value in pk.items()}) for new in known)}


def by_row(versions: Sequence[Stored]) -> list[list[Stored]]:
    """Group all that is stored under one device's key by the row that it is a version of.

    In order of version, they are of one row up to one that ends it or has its number. That number
    links a row's stretches.
    """
    last = (each for each in versions if each.number is not None or _is_end(each, versions))
    ends = sorted(each.version for each in last)
    links: dict[Stored, set[Hashable]] = {}
    for each in versions:
        until = ("until", next((end for end in ends if end >= each.version), None))
        links[each] = {until} if each.number is None else {until, each.number}
    groups: list[tuple[set[Hashable], list[Stored]]] = []
    for each, own in links.items():
        members = [each]
        for shared, others in (group for group in groups if not group[0].isdisjoint(links[each])):
            own, members = own | shared, members + others
        groups = [*(group for group in groups if group[0].isdisjoint(own)), (own, members)]
    return [members for _, members in groups]


def _is_end(entry: Stored, versions: Sequence[Stored]) -> bool:
    """Return whether an entry ends its row. A delete may only say that it has another key now."""
    if entry.ended_by or entry.op != "delete" or entry.reason != "sweep":
        return bool(entry.ended_by) or (entry.op == "delete" and entry.reason != "rekeyed")
    later = (each for each in versions if each.version > entry.version)
    following = min(later, key=lambda each: each.version, default=entry)
    return device_key(following.key) == device_key(entry.key)
