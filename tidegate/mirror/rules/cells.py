"""Turns rows into the mirror's columns, and back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tidegate.errors import Conflict
from tidegate.mirror.rules import residues
from tidegate.mirror.rules.exact import bulk_cells, bulk_values, exact_json, from_column, to_column
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.mirror.rules.residues import restored, to_cell
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value

_decode_exact = msgspec.json.Decoder(dict[str, Value]).decode
_decode_residue = msgspec.json.Decoder(dict[str, str]).decode
_encode = msgspec.json.Encoder().encode


class Cells(Struct):
    """Rows arranged by mirror column, with each row's `_exact` as JSON."""

    columns: list[Sequence[Any]]
    """One sequence for each mapped column, of numbers, text and None."""
    exact: list[str | None]
    odd: dict[MappedColumn, Sequence[Value]]
    """The values as sent of each column in which some value does not fit."""
    misfits: dict[MappedColumn, list[int]]
    """The positions of the cells that are NULL for a value."""
    residue: list[str | None]
    """Each row's `_tg_residue` as JSON."""


class Cell(NamedTuple):
    """A column's text in one row, with the row's `_exact` and `_tg_residue` as JSON."""

    text: str | None
    exact: str | None
    residue: str | None = None


def to_cells(rows: Sequence[Row], mapping: Mapping, *, has_residue: bool = False) -> Cells:
    """Convert rows to the mirror's columns. No row may be a delete.

    Unless their table `has_residue`, `_exact` gets the originals that would have one.
    """
    return joined_cells([ColumnarRows.of(rows)], mapping, has_residue=has_residue)


def joined_cells(
    batches: Sequence[ColumnarRows], mapping: Mapping, *, has_residue: bool = False
) -> Cells:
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
    cells = Cells([], [None] * count, {}, {}, [None] * count)
    left: defaultdict[int, dict[str, str]] = defaultdict(dict)
    sent = map(joined, zip(*pieces, strict=True))
    for column, values in zip(mapping.columns, sent, strict=True):
        if (texts := bulk_cells(values, column)) is not None:
            cells.columns.append(texts)
            continue
        convert = to_cell if has_residue and column.type in residues.TYPES else _without_residue
        converted = [convert(value, column) for value in values]
        cells.columns.append([text for text, _, _ in converted])
        for n, (_, _, residue) in enumerate(converted):
            if residue:
                left[n][column.source] = residue
        odd = [n for n, (_, is_exact, _) in enumerate(converted) if not is_exact]
        # A column's first values show its usual way, so that later ones need a smaller residue.
        if odd or (not column.is_seen and any(residue for _, _, residue in converted)):
            cells.odd[column] = values
        for n in odd:
            inexact.setdefault(n, {})[column.source] = values[n]
            if converted[n][0] is None:
                cells.misfits.setdefault(column, []).append(n)
    for n, values_kept in inexact.items():
        cells.exact[n] = exact_json(values_kept)
    for n, own in left.items():
        cells.residue[n] = _encode(own).decode()
    return cells


def _without_residue(value: Value, column: MappedColumn) -> tuple[str | None, bool, None]:
    return *to_column(value, column), None


def joined(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Return columns as one, end to end."""
    return columns[0] if len(columns) == 1 else list(chain.from_iterable(columns))


def from_cells(
    texts: Lookup[str, str | None], exact: str | None, mapping: Mapping, residue: str | None = None
) -> dict[str, Value]:
    """Rebuild a row as the device sent it, less ignored columns. `texts` is by mirror column."""
    row = {each.source: from_column(texts.get(each.name), each) for each in mapping.columns}
    if left := residues_in(residue):
        for each in (each for each in mapping.columns if each.source in left):
            row[each.source] = restored(texts.get(each.name), left[each.source], each)
    return row | _kept_values(exact) if exact else row


def plain_rows(
    names: Sequence[str], cells: Sequence[Sequence[str | None]], mapping: Mapping
) -> list[dict[str, Value]]:
    """Return `from_cells` of rows that have no `_exact` and no residue, a column at a time."""
    if not (cells and mapping.columns):
        return [{} for _ in cells]
    texts, nulls = dict(zip(names, zip(*cells, strict=True), strict=True)), [None] * len(cells)
    columns = [bulk_values(texts.get(each.name, nulls), each) for each in mapping.columns]
    sources = [each.source for each in mapping.columns]
    return list(map(dict, map(zip, repeat(sources), zip(*columns, strict=True))))


def convert_cell(
    cell: Cell, old: MappedColumn, new: MappedColumn, *, has_residue: bool = False
) -> Cell:
    """Return a cell for after its column has changed its type.

    Without `has_residue`, a value that had one goes to `_exact`, and so is right in both types.
    """
    kept, left = _kept_values(cell.exact) if cell.exact else {}, residues_in(cell.residue)
    had = left.pop(old.source, None)
    value = kept.pop(old.source) if old.source in kept else restored(cell.text, had, old)
    text, is_exact, residue = (to_cell if has_residue else _without_residue)(value, new)
    if residue:
        left[new.source] = residue
    elif not is_exact or (had and not has_residue):
        kept[new.source] = value
    return Cell(text, exact_json(kept) if kept else None, _encode(left).decode() if left else None)


def residues_in(residue: str | None) -> dict[str, str]:
    """Read a row's `_tg_residue`. One that was edited beyond that has none, as verify will find."""
    try:
        return _decode_residue(residue) if residue else {}
    except msgspec.DecodeError:
        return {}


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
