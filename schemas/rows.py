"""A batch's rows in the one form that the cloud uses, from the decoder to COPY: as columns.

Making, reading and freeing two dictionaries for each row would be a worker's largest cost.
"""

import re
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import repeat
from typing import Any, Self, TypeAlias, overload

import msgspec
from msgspec.structs import astuple

from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value, canonical
from tidegate.wire.keys import MAX_KEY_LENGTH, mirror_key

Values: TypeAlias = dict[str, Value]

# How many fields every row has: `commit_seq`, `op`, `pk` and `row`. The later ones are its extras.
BASE_FIELDS = 4

_encoder = msgspec.json.Encoder(order="sorted")
_decode_pk = msgspec.json.Decoder(Values).decode
_TAG_OR_REAL = re.compile(r":(?:\{|-?[0-9]++[.e])")


class SampleRow(Row, kw_only=True, gc=False):
    """A telemetry sample: an insert whose key is its place in its batch."""

    ts: datetime
    row_id: str | None


@dataclass(eq=False, slots=True)
class ColumnarRows(Sequence[Row]):
    """Rows, held a column at a time. It is never changed, so its parts may be shared.

    Iterating builds a new `Row` for each, so code that every row passes reads the fields instead.
    """

    seqs: Sequence[int]
    ops: Sequence[str]
    pks: list[str]
    """Each `pk` as it was sent, in compact JSON with sorted names."""
    keys: list[str]
    """Each row's `row_key`."""
    columns: dict[str, Sequence[Value]]
    """The values of all rows but those in `apart`."""
    apart: dict[int, Values | None]
    """By rising position, None for a delete, and the values of a row with other columns.

    Leaving them out of `columns` keeps a batch's memory in proportion to its payload.
    """
    extras: dict[str, Sequence[Any]]
    """A column for each further field of the row's type, such as a sample's `ts`."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "ColumnarRows":
        """Turn rows of one type into columns, unless they are already."""
        if type(rows) is ColumnarRows:
            return rows
        if not rows:
            return cls((), (), [], [], {}, {}, {})
        # Lengths are equal here, and any keyword to `zip` slows a batch of one row by a twentieth.
        seqs, ops, pks, values, *more = zip(*map(astuple, rows))  # noqa: B905
        names: list[str] | None = None
        regular, apart = [], {}
        for n, each in enumerate(values):
            if each is not None and names is None:
                names = [*each]
            elif each is None or [*each] != names:
                apart[n] = each
                continue
            regular.append(each.values())
        columns: dict[str, Any] = dict(zip(names or (), zip(*regular)))  # noqa: B905
        texts, extras = json_lines(pks), extras_of(rows[0], more) if more else {}
        return cls(seqs, ops, texts, row_keys(texts), columns, apart, extras)

    def take(self, positions: Sequence[int]) -> Self:
        """Return the rows at these positions, which must rise."""
        if len(positions) == len(self.seqs):
            return self
        places, apart = list(positions), {}
        if self.apart:
            places, skipped = [], list(self.apart)
            for new, n in enumerate(positions):
                if n in self.apart:
                    apart[new] = self.apart[n]
                else:
                    places.append(n - bisect_left(skipped, n))
        columns = self.columns
        if len(places) < len(self.seqs) - len(self.apart):
            columns = {name: _pick(column, places) for name, column in columns.items() if places}
        return type(self)(
            _pick(self.seqs, positions),
            _pick(self.ops, positions),
            _pick(self.pks, positions),
            _pick(self.keys, positions),
            columns,
            apart,
            {name: _pick(column, positions) for name, column in self.extras.items()},
        )

    def without(self, names: Container[str]) -> Self:
        """Return the rows without the values of these columns. Their keys stay."""

        def kept(by_name: dict[str, Any]) -> dict[str, Any]:
            return {name: each for name, each in by_name.items() if name not in names}

        apart = {n: values and kept(values) for n, values in self.apart.items()}
        return replace(self, columns=kept(self.columns), apart=apart)

    def names(self) -> list[str]:
        """Return every name that a row uses, in order of appearance."""
        others = (name for values in self.apart.values() for name in values or ())
        return list(dict.fromkeys((*self.columns, *others)))

    def column(self, name: str) -> Sequence[Value]:
        """Return each row's value, or else its key's, or else None. A delete has None."""
        if name in self.columns and not self.apart:
            return self.columns[name]
        return [None if r.row is None else r.row.get(name, r.pk.get(name)) for r in self]

    def __len__(self) -> int:
        return len(self.seqs)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return list(self)[index]
        return next(iter(self.take([range(len(self))[index]])))

    def __iter__(self) -> Iterator[Row]:
        by_row = zip(*self.columns.values(), strict=True) if self.columns else repeat(())
        regular: Iterator[Values] = map(dict, map(zip, repeat(self.columns), by_row))
        apart = self.apart
        values = (apart[n] if n in apart else next(regular) for n in range(len(self)))
        kind: Any = SampleRow if "ts" in self.extras else Row
        base = (self.seqs, self.ops, map(_decode_pk, self.pks), values)
        if not self.extras:
            return map(kind, *base)
        return (
            kind(*fields, **{name: column[n] for name, column in self.extras.items()})
            for n, fields in enumerate(zip(*base, strict=True))
        )


def extras_of(row: msgspec.Struct, columns: Sequence[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """Name the columns of the fields that rows of this one's type have beyond the base fields."""
    return dict(zip(row.__struct_fields__[BASE_FIELDS:], columns, strict=False))


def json_lines(items: Sequence[object]) -> list[str]:
    """Return each item as compact JSON with sorted names."""
    if len(items) == 1:
        return [_encoder.encode(items[0]).decode()]
    return _encoder.encode_lines(items).decode().split("\n")[:-1]


def row_key(pk: Values) -> str:
    """Return the key as compact JSON with sorted names, or as `#` and its SHA-256 if long."""
    text = _encoder.encode({name: _key_value(value) for name, value in pk.items()}).decode()
    return mirror_key(text)


def row_keys(pks: list[str]) -> list[str]:
    """Return `row_key` of each of `ColumnarRows.pks`. A plain one is its own key."""
    text = "".join(pks)
    is_short = len(text) <= MAX_KEY_LENGTH or max(map(len, pks)) <= MAX_KEY_LENGTH
    # The first three searches spare most batches the slower one.
    has_other = ("." in text or "e" in text or "$" in text) and _TAG_OR_REAL.search(text)
    if is_short and not has_other and "\\u0000" not in text:
        return pks
    return [row_key(_decode_pk(pk)) for pk in pks]


def _key_value(value: Value) -> Value:
    # To SQLite, 1.0 and 1 are one key, and some agents write either as the other.
    if isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**63:
        return int(value)
    return canonical(value)


def _pick(column: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    return [column[n] for n in positions]
