"""Many upserts with the same columns, held a column at a time.

Making, reading and freeing two dictionaries for each row would be a worker's largest cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, overload

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from tidegate.schemas.uplink import Row, Seq
from tidegate.schemas.values import Value

Upsert = Literal["insert", "update"]

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_pk = msgspec.json.Decoder(dict[str, Value]).decode
_strict = partial(msgspec.defstruct, "Strict", forbid_unknown_fields=True, gc=False)


@dataclass(eq=False)
class UniformRows(Sequence[Row]):
    """A sequence of upserts, stored as columns.

    Indexing it builds a new `Row` each time, so fast paths read the fields instead.
    """

    seqs: Sequence[int]
    ops: Sequence[Upsert]
    pks: list[str]
    """Compact JSON, with its names sorted, of integers and text."""
    columns: dict[str, Sequence[Value]]

    @classmethod
    def of(cls, rows: list[Any], names: Sequence[str]) -> "UniformRows":
        """Turn rows into columns. It needs at least one, of a `row_type` with these `names`."""
        seqs, ops, pks, values = zip(*map(astuple, rows), strict=True)
        columns = zip(*map(astuple, values), strict=True)
        texts = _encode_lines(pks).decode()[:-1].split("\n")
        return cls(seqs, ops, texts, dict(zip(names, columns, strict=True)))

    def __len__(self) -> int:
        return len(self.seqs)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return list(self)[index]
        values = {name: column[index] for name, column in self.columns.items()}
        return Row(self.seqs[index], self.ops[index], _decode_pk(self.pks[index]), values)

    def __iter__(self) -> Iterator[Row]:
        by_row = zip(*self.columns.values(), strict=True)
        values = (dict(zip(self.columns, each, strict=True)) for each in by_row)
        return map(Row, self.seqs, self.ops, map(_decode_pk, self.pks), values)


def commit_seqs(rows: Sequence[Row]) -> Sequence[int]:
    return rows.seqs if isinstance(rows, UniformRows) else [row.commit_seq for row in rows]


def operations(rows: Sequence[Row]) -> set[str]:
    return set(rows.ops) if isinstance(rows, UniformRows) else {row.op for row in rows}


def row_type(key: Sequence[str], names: Sequence[str]) -> type[Struct]:
    """Make the type that decodes an upsert with exactly these columns, and nothing else.

    Raises `ValueError` for a name with a quote, a backslash or a control character in it.
    """
    pk, values = _object(sorted(key), int | str), _object(names, Value)
    return _strict([("commit_seq", Seq), ("op", Upsert), ("pk", pk), ("row", values)])


def _object(names: Sequence[str], value: Any) -> type[Struct]:
    # Users' names are only ever the names in JSON, never those of attributes.
    in_json = {f"column_{n}": name for n, name in enumerate(names)}
    return _strict([(attribute, value) for attribute in in_json], rename=in_json)
