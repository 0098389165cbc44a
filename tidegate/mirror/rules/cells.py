"""Turns rows into the mirror's columns, and back."""

from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from tidegate.errors import Conflict
from tidegate.mirror.rules.exact import bulk_cells, exact_json, from_column, to_column
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value

_decode_exact = msgspec.json.Decoder(dict[str, Value]).decode


class Cells(Struct):
    """Rows arranged by mirror column, with each row's `_exact` as JSON."""

    columns: list[Sequence[Any]]
    """One sequence for each mapped column, of numbers, text and None."""
    exact: list[str | None]
    odd: dict[MappedColumn, Sequence[Value]]
    """The values as sent of each column in which some value does not fit."""
    misfits: dict[MappedColumn, list[int]]
    """The positions of the cells that are NULL for a value."""


def to_cells(rows: Sequence[Row], mapping: Mapping) -> Cells:
    """Convert rows to the mirror's columns. No row may be a delete."""
    return joined_cells([ColumnarRows.of(rows)], mapping)


def joined_cells(batches: Sequence[ColumnarRows], mapping: Mapping) -> Cells:
    """Convert the rows of several batches, one after another, at the cost of converting one."""
    inexact: dict[int, dict[str, Value]] = {}
    names = [column.source for column in mapping.columns]
    known, count = {*names, *mapping.ignored}, 0
    pieces: list[Iterable[Sequence[Value]]] = []
    for rows in batches:
        if rows.apart or rows.columns.keys() != known:
            pieces.append(_fill_in(rows, mapping, inexact, count))
        else:
            pieces.append(map(rows.columns.__getitem__, names))
        count += len(rows.seqs)
    cells = Cells([], [None] * count, {}, {})
    sent = map(joined, zip(*pieces, strict=True))
    for column, values in zip(mapping.columns, sent, strict=True):
        if (texts := bulk_cells(values, column)) is not None:
            cells.columns.append(texts)
            continue
        converted = [to_column(value, column) for value in values]
        cells.columns.append([text for text, _ in converted])
        if odd := [n for n, (_, fits) in enumerate(converted) if not fits]:
            cells.odd[column] = values
        for n in odd:
            inexact.setdefault(n, {})[column.source] = values[n]
            if converted[n][0] is None:
                cells.misfits.setdefault(column, []).append(n)
    for n, values_kept in inexact.items():
        cells.exact[n] = exact_json(values_kept)
    return cells


def joined(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Return columns as one, end to end."""
    return columns[0] if len(columns) == 1 else list(chain.from_iterable(columns))


def from_cells(
    texts: Lookup[str, str | None], exact: str | None, mapping: Mapping
) -> dict[str, Value]:
    """Rebuild a row as the device sent it, less ignored columns. `texts` is by mirror column."""
    row = {each.source: from_column(texts.get(each.name), each) for each in mapping.columns}
    return row | _kept_values(exact) if exact else row


def convert_cell(
    text: str | None, exact: str | None, old: MappedColumn, new: MappedColumn
) -> tuple[str | None, str | None]:
    """Return a cell's text and its row's `_exact`, for after the column has changed its type."""
    kept = _kept_values(exact) if exact else {}
    value = kept.pop(old.source) if old.source in kept else from_column(text, old)
    text, fits = to_column(value, new)
    if not fits:
        kept[new.source] = value
    return text, exact_json(kept) if kept else None


def _kept_values(exact: str) -> dict[str, Value]:
    try:
        return _decode_exact(exact)
    except msgspec.DecodeError as error:
        detail = f"a row's _exact was edited and cannot be read ({error}): ask for a snapshot"
        raise Conflict(detail) from None


def _fill_in(
    batch: ColumnarRows, mapping: Mapping, inexact: dict[int, dict[str, Value]], start: int
) -> list[Sequence[Value]]:
    """Return the values by column, for rows whose columns differ from the schema's.

    A column that a row lacks comes from its key, or is NULL. An extra one goes to `inexact`,
    unless the row lacks an ignored column, which the extra one may be under another name.
    There, the first row has the position `start`.
    """
    known = {column.source for column in mapping.columns}.union(mapping.ignored)
    rows = list(batch)
    whole = [row.pk | (row.row or {}) for row in rows]
    for n, row in enumerate(rows):
        extra = {name: value for name, value in (row.row or {}).items() if name not in known}
        if extra and all(name in whole[n] for name in mapping.ignored):
            inexact[start + n] = extra
    return [[row.get(column.source) for row in whole] for column in mapping.columns]
