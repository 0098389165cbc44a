"""The one type in which a mirror column holds the values of two versions of an application."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.mirror.rules.exact import to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn
from tidegate.mirror.rules.times import Spelling
from tidegate.schemas.values import Value

NUMBERS = frozenset({ColumnType.BOOLEAN, ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC})
_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)


def common_type(one: ColumnType, other: ColumnType) -> ColumnType | None:
    """Return the narrowest type that holds the values of both. Nothing holds blobs and others."""
    both = {one, other}
    if len(both) == 1:
        return one
    if ColumnType.BYTEA in both:
        return None
    if both == {ColumnType.BOOLEAN, ColumnType.BIGINT}:
        return ColumnType.BIGINT
    if both <= NUMBERS:  # A double would round integers above 2**53.
        return ColumnType.NUMERIC
    if both <= set(_TIMES):
        return max(both, key=_TIMES.index)
    return ColumnType.TEXT


def widened(held: MappedColumn, wanted: ColumnType, values: Sequence[Value]) -> ColumnType | None:
    """Return the type that a mirror column needs for `values`, which alone would get `wanted`.

    A column of times or UUIDs stays as it is for texts that it can read.
    """
    reads_text = held.type in (*_TIMES, ColumnType.UUID) and wanted is ColumnType.TEXT
    if reads_text and all(_is_read(value, held) for value in values):
        return held.type
    return common_type(held.type, wanted)


def with_type(column: MappedColumn, kind: ColumnType, spelling: Spelling | None) -> MappedColumn:
    """Return a column's mapping for after its mirror column has changed to `kind`."""
    if kind is column.type:
        return column
    if kind in _TIMES[1:] and column.type in _TIMES:
        spelling = column.spelling
    as_text = kind is ColumnType.TEXT and column.type in NUMBERS
    return replace(column, type=kind, spelling=spelling, numbers_as_text=as_text)


def _is_read(value: Value, column: MappedColumn) -> bool:
    text, fits = to_column(value, column)
    return fits or (text is not None and column.type is not ColumnType.DATE)
