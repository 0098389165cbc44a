"""Turns rows into the mirror's columns, and back."""

from collections.abc import Mapping as Lookup
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct

from tidegate.errors import Conflict
from tidegate.mirror.rules.exact import all_fit_as_json, exact_json, from_column, to_column
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.schemas.uniform import UniformRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value

_decode_exact = msgspec.json.Decoder(dict[str, Value]).decode


class Cells(Struct):
    """Rows arranged by mirror column, with each row's `_exact` as JSON."""

    columns: list[Sequence[Any]]
    """One sequence for each mapped column, of numbers, text and None."""
    exact: list[str | None]


def to_cells(rows: Sequence[Row], mapping: Mapping) -> Cells:
    """Convert rows to the mirror's columns. No row may be a delete."""
    inexact: dict[int, dict[str, Value]] = {}
    columns: list[Sequence[Any]] = []
    sent = _transpose(rows, mapping) or _transpose_irregular(rows, mapping, inexact)
    for column, values in zip(mapping.columns, sent, strict=True):
        if all_fit_as_json(values, column):
            columns.append(values)
            continue
        texts = []
        for n, value in enumerate(values):
            text, fits = to_column(value, column)
            texts.append(text)
            if not fits:
                inexact.setdefault(n, {})[column.source] = value
        columns.append(texts)
    exact: list[str | None] = [None] * len(rows)
    for n, values_kept in inexact.items():
        exact[n] = exact_json(values_kept)
    return Cells(columns, exact)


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


def _transpose(rows: Sequence[Row], mapping: Mapping) -> list[Sequence[Value]] | None:
    """Return the values by column, or None unless every row has exactly the schema's columns."""
    names = [column.source for column in mapping.columns]
    if isinstance(rows, UniformRows):
        same = rows.columns.keys() == {*names, *mapping.ignored}
        return [rows.columns[name] for name in names] if same else None
    sent: list[Any] = [row.row for row in rows]
    if set(map(len, sent)) != {len(names) + len(mapping.ignored)}:
        return None
    try:
        columns = {name: list(map(itemgetter(name), sent)) for name in (*names, *mapping.ignored)}
    except KeyError:
        return None
    return [columns[name] for name in names]


def _transpose_irregular(
    rows: Sequence[Row], mapping: Mapping, inexact: dict[int, dict[str, Value]]
) -> list[Sequence[Value]]:
    """Return the values by column, for rows whose columns differ from the schema's.

    A column that a row lacks comes from its key, or is NULL. An extra one goes to `inexact`,
    unless the row lacks an ignored column, which the extra one may be under another name.
    """
    known = {column.source for column in mapping.columns}.union(mapping.ignored)
    whole = [row.pk | (row.row or {}) for row in rows]
    for n, row in enumerate(rows):
        extra = {name: value for name, value in (row.row or {}).items() if name not in known}
        if extra and all(name in whole[n] for name in mapping.ignored):
            inexact[n] = extra
    return [[row.get(column.source) for row in whole] for column in mapping.columns]
