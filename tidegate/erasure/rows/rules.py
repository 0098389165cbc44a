"""Tells which rows are erased, without knowing the value by which they were chosen.

A row is erased if any version of it has had the value. So each row that is found gets a `Mark`, by
which its other versions are known. A mark covers one row, not its key: a key can be used again.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Raw, Struct
from msgspec.structs import replace

from tidegate.schemas.envelope import without_bom
from tidegate.schemas.rows import SampleRow
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Tagged, Value, canonical
from tidegate.wire.compact import Marker
from tidegate.wire.keys import key_text, mirror_key, parse_key
from tidegate.wire.stamps import KEY_WAS_FREE

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_objects = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_value = msgspec.json.Decoder(Value | bool).decode
_SCALAR = rb'\s*:\s*("(?:[^"\\]|\\.)*+"|[-+.0-9a-zE]+|\{[^{}]*\})'
_BLANK = {"pk": Raw(b'{"":0}'), "row": Raw(b"{}"), "fields": Raw(b"{}"), "row_id": Raw(b'""')}


class ErasedValue(Struct, frozen=True):
    """The rows of `device`, or of all if that is empty, with a value under one of these names."""

    source_table: str
    device: str
    names: tuple[str, ...]
    salt: str
    digest: str
    id: int = 0
    """0 for one that is not stored. The rows that it finds get no marks."""


def digest_of(text: str, salt: str) -> str:
    return blake2b(text.encode(), digest_size=16, key=salt.encode()).hexdigest()


def as_typed(value: Value) -> str | None:
    """Return what an operator types for a value. The number 42 and the text `42` are alike."""
    value = canonical(value)
    if isinstance(value, Tagged):
        return None if value.blob is UNSET else f"\\x{value.blob.hex()}"
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return None if value is None else str(value)


class Sieve:
    """Finds erased values in rows. A row costs a digest for each column, however many there are."""

    def __init__(self, erased: Iterable[ErasedValue]) -> None:
        self._salts: defaultdict[str, set[str]] = defaultdict(set)
        self._erased: defaultdict[str, list[ErasedValue]] = defaultdict(list)
        self.salt_of: dict[int, str] = {}
        for each in erased:
            self._erased[each.digest].append(each)
            self.salt_of[each.id] = each.salt
            for name in each.names:
                self._salts[name].add(each.salt)
        self._key_salts = set().union(*self._salts.values())

    @property
    def names(self) -> Collection[str]:
        return self._salts.keys()

    def find(self, device: str | None, values: Mapping[str, Value]) -> ErasedValue | None:
        """Return what erases a row with these values. None stands for any device."""
        for name, salts in self._salts.items():
            if (text := as_typed(values.get(name))) is not None:
                for salt in salts:
                    for each in self._erased.get(digest_of(text, salt), ()):
                        if name in each.names and (device is None or each.device in ("", device)):
                            return each
        return None

    def find_in_row(self, device: str, row: Row) -> ErasedValue | None:
        return self.find(device, row.pk) or self.find(device, row.row or {})

    def key_digests(self, key: str) -> set[str]:
        return {digest_of(key, salt) for salt in self._key_salts}


class Mark(Struct, eq=False):
    """One erased row of a lineage, from the version at which it was found."""

    device: str
    lineage_id: int
    key_digest: str
    value_id: int
    epoch_rank: int
    commit_seq: int
    birth: int | None
    database: str | None
    is_present: bool = True
    """Whether the device has the row, as far as the cloud has heard."""
    stale_key: str | None = None
    """Its key, while versions from before it had the value may still reach the mirror."""
    stale_from: int | None = None
    """If it took the value by an insert with no stamp: the least rank that those can have."""
    in_force: bool = True
    """False until its job has followed it through the lineage's staged rows."""

    def holds_key_at(self, version: tuple[int, int]) -> bool:
        return self.is_present and (self.epoch_rank, self.commit_seq) <= version

    def passed_to(self, lineage_id: int) -> "Mark":
        """Return the mark for the lineage that follows a deleted one.

        It ranks below any epoch and any boundary, so only evidence shows a row to be this one.
        """
        return replace(self, lineage_id=lineage_id, epoch_rank=-1, stale_key=None, in_force=True)


class Change(NamedTuple):
    """What tells which row a change is to."""

    op: str
    version: tuple[int, int]
    stamp: int
    in_snapshot: bool
    database: str | None
    protected_below: int
    keeps_history: bool = False

    @property
    def may_be_upsert(self) -> bool:
        """Whether an insert with no stamp continues the row that has its key, as in the record.

        Older agents send no deletes for a table with `keep_history`, so there it may be a new row.
        """
        return not (self.database or self.keeps_history)

    @property
    def may_have_past(self) -> bool:
        """Whether the mirror may have an earlier version of the row."""
        if self.op != "insert":
            return True
        return self.may_be_upsert or bool(
            self.database and self.in_snapshot and self.version[0] > 1
        )


def is_same_birth(one: int | None, other: int | None) -> bool:
    return bool(one and other and one | KEY_WAS_FREE == other | KEY_WAS_FREE)


def is_to_row(mark: Mark, change: Change) -> bool:
    """Return whether a change under a mark's key is to the marked row. In doubt it is not."""
    if change.op != "delete" and is_same_birth(mark.birth, change.stamp):
        return True
    if not mark.holds_key_at(change.version):
        return False
    if change.op != "insert":
        return True
    if change.stamp & KEY_WAS_FREE:
        return False
    if change.version[0] == mark.epoch_rank:
        return bool(change.stamp) or change.may_be_upsert  # A REPLACE keeps the row.
    is_older_than_journal = not change.stamp and bool(change.database)
    return change.in_snapshot and (
        mark.epoch_rank >= change.protected_below
        or (is_older_than_journal and change.database == mark.database)
    )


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
    is_new: bool
    """Whether the present transaction wrote it."""

    @property
    def is_on_device(self) -> bool:
        return not (self.history_id or self.ended_by)

    @property
    def version(self) -> tuple[int, int]:
        return self.epoch_rank, self.commit_seq


def device_key(key: str) -> str:
    """Return a `_key` without the suffix that a kept row gets when its key is used again."""
    return re.sub(r"@[0-9]+$", "", key)


def spellings(key: str, renames: Sequence[Mapping[str, str]]) -> set[str]:
    """Return a key under each of the names that devices have had for its columns."""
    if not renames:
        return {key}
    try:
        pk = parse_key(key)
    except ValueError:  # A long key is a digest.
        return {key}
    others = ({new[n]: v for n, v in pk.items()} for new in renames if new.keys() == pk.keys())
    return {key, *(mirror_key(key_text(each)) for each in others)}


def by_row(versions: Sequence[Stored]) -> list[list[Stored]]:
    """Group all that is stored under one device's key by the row that it is a version of.

    In order of version, they are of one row up to an end. A row's number links its stretches.
    """
    last = (each for each in versions if each.op == "delete" or each.ended_by)
    ends = sorted(each.version for each in last if not _is_respelt(each, versions))
    links: dict[Stored, set[Hashable]] = {}
    for each in versions:
        links[each] = {each.version} if each.row is None else {each.version, each.row}
        if each.row is None or each.op in (None, "delete"):
            links[each].add(("until", next((end for end in ends if end >= each.version), None)))
    groups: list[tuple[set[Hashable], list[Stored]]] = []
    for each, own in links.items():
        members = [each]
        for shared, others in (group for group in groups if not group[0].isdisjoint(links[each])):
            own, members = own | shared, members + others
        groups = [*(group for group in groups if group[0].isdisjoint(own)), (own, members)]
    return [members for _, members in groups]


def _is_respelt(entry: Stored, versions: Sequence[Stored]) -> bool:
    """Return whether a delete only says that its row has gone on under a renamed key."""
    if entry.reason != "sweep" or entry.ended_by:
        return False
    later = (each for each in versions if each.version > entry.version)
    following = min(later, key=lambda each: each.version, default=entry)
    return device_key(following.key) != device_key(entry.key)


def with_blanks(payload: bytes, positions: Collection[int]) -> bytes:
    """Blank the rows at these places of a decoded batch, and pad it to its old size.

    They stay in it, since its range and its stamps count them.
    """
    fields = _object(without_bom(payload))
    rows = _objects(fields["rows"])
    in_order = sorted(rows, key=lambda row: int(bytes(row.get("commit_seq", b"0"))))
    return _blanked(fields, rows, [in_order[n] for n in positions]).ljust(len(payload))


def is_blank(row: Row) -> bool:
    return row.pk == {"": 0} or (isinstance(row, SampleRow) and not row.row)


def without_any_match(payload: bytes, sieve: Sieve, device: str) -> bytes | None:
    """Blank the rows that have an erased value, in a message of any shape.

    None means that it must be dropped. One that has no such value is returned as it is.
    """
    # It is no UTF-8 text, so nobody can tell what it holds.
    if b"\0" in payload or Marker.BATCHES.begins(payload):
        return None
    if not _has_value(payload, sieve, device):
        return payload
    try:
        fields = _object(without_bom(payload))
        rows = _objects(fields["rows"])
    except (ValueError, KeyError, RecursionError):
        return None
    found = [row for row in rows if _has_value(msgspec.json.encode(row), sieve, device)]
    cleaned = _blanked(fields, rows, found)
    return None if _has_value(cleaned, sieve, device) else cleaned.ljust(len(payload))


def _blanked(
    fields: dict[str, Raw], rows: list[dict[str, Raw]], erased: Iterable[dict[str, Raw]]
) -> bytes:
    for row in erased:
        row.update({name: blank for name, blank in _BLANK.items() if name in row})
    return msgspec.json.encode(fields | {"rows": rows})


def _has_value(text: bytes, sieve: Sieve, device: str) -> bool:
    """Search text that may be broken JSON for a column's name, followed by an erased value."""
    for name in sieve.names:
        for spelling in {json.dumps(name, ensure_ascii=only) for only in (True, False)}:
            for found in re.findall(re.escape(spelling.encode()) + _SCALAR, text):
                try:
                    if sieve.find(device, {name: _value(found)}):
                        return True
                except ValueError:
                    continue
    return False
