"""Finds erased values in rows and messages, without knowing the values."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import TypeAlias

import msgspec
from msgspec import UNSET, Raw, Struct

from tidegate.schemas.envelope import without_bom
from tidegate.schemas.rows import SampleRow, row_key
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Tagged, Value, canonical
from tidegate.wire.compact import Marker

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_objects = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_value = msgspec.json.Decoder(Value | bool).decode
_values = msgspec.json.Decoder(dict[str, Value]).decode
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


Found: TypeAlias = dict[tuple[str, int, int], ErasedValue]
"""The erased values that a device's rows have had, by key, epoch rank and `commit_seq`."""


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


def without_keys(payload: bytes, erased_among: Callable[[str, set[str]], set[str]]) -> bytes:
    """Blank the changes of a refused batch that are under the keys of erased rows.

    `erased_among` finds those among some keys of a table. A delete stays, and so does
    what follows it under its key, since that is another row.
    """
    try:
        fields = _object(without_bom(payload))
        table, rows = str(_value(fields["source_table"])), _objects(fields["rows"])
    except (ValueError, KeyError, RecursionError):
        return payload
    by_key, deleted = defaultdict(list), set()
    for row in rows:
        with suppress(ValueError, KeyError):
            key = row_key(_values(row["pk"]))
            if bytes(row.get("op", b"")) == b'"delete"':
                deleted.add(key)
            elif key not in deleted:
                by_key[key].append(row)
    found = [row for key in erased_among(table, set(by_key)) for row in by_key[key]]
    return _blanked(fields, rows, found).ljust(len(payload)) if found else payload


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
