"""How a SQLite value is held in a typed column, and whether that gives it back exactly.

`to_column` and `from_column` are inverses wherever the first says that a value fits. Any other
value goes to the row's `_exact`, and the column holds the nearest thing to it, or NULL.
"""

import math
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Spelling, parse_time
from tidegate.schemas.values import Tagged, Value, canonical

_INT64 = range(-(2**63), 2**63)
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")
# From here on floats are written with an exponent, and `numeric` would give an integer back.
_PLAIN_FLOATS = 1e15
_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)

NUMBERS = frozenset({ColumnType.BOOLEAN, ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC})


def to_column(value: Value, column: MappedColumn) -> tuple[str | None, bool]:
    """The text to give Postgres, and whether the value fits."""
    value = canonical(value)
    if value is None:
        return None, True
    match column.type:
        case ColumnType.BIGINT | ColumnType.DOUBLE | ColumnType.NUMERIC:
            return _to_number(value, column)
        case ColumnType.TEXT:
            if column.numbers_as_text and not isinstance(value, Tagged):
                return str(value), type(_spelt_number(str(value))) is type(value)
            return _to_text(value), isinstance(value, str)
        case ColumnType.BYTEA:
            if isinstance(value, Tagged) and value.blob is not UNSET:
                return f"\\x{value.blob.hex()}", True
            return (f"\\x{value.encode().hex()}" if isinstance(value, str) else None), False
        case ColumnType.BOOLEAN:
            if isinstance(value, int | float):
                return ("t" if value else "f"), isinstance(value, int) and value in (0, 1)
            return {"true": "t", "false": "f"}.get(str(value).lower()), False
        case ColumnType.UUID:
            try:
                text = str(uuid.UUID(value)) if isinstance(value, str) else None
            except ValueError:
                text = None
            return text, text == value
        case _:
            return _to_time(value, column.spelling or Spelling())


def all_fit_as_json(values: Sequence[Value], column: MappedColumn) -> bool:
    """Whether every value fits, and Postgres can read it as JSON spells it.

    This is the fast way: it looks at a whole column with no Python call per value.
    """
    types = set(map(type, values))
    present: Sequence[Any] = values
    if type(None) in types:
        types.remove(type(None))
        present = [value for value in values if value is not None]
    if not present:
        return True
    if types == {str}:
        if column.type in _TIMES:
            return (column.spelling or Spelling()).fits(present)
        plain = column.type is ColumnType.TEXT and not column.numbers_as_text
        return plain and "\0" not in "".join(present)
    if not types <= {int, float}:
        return False
    if column.type is ColumnType.DOUBLE and int not in types:
        return True
    low, high = min(present), max(present)
    match column.type:
        case ColumnType.BIGINT:
            return float not in types and low in _INT64 and high in _INT64
        case ColumnType.BOOLEAN:
            return float not in types and low >= 0 and high <= 1
        case ColumnType.DOUBLE | ColumnType.NUMERIC:
            ints_fit = column.type is ColumnType.NUMERIC or _ints_are_floats(column)
            return ints_fit and low > -_PLAIN_FLOATS and high < _PLAIN_FLOATS
        case _:
            return column.numbers_as_text and float not in types


def from_column(text: str | None, column: MappedColumn) -> Value:
    """The wire value that a column holds, from the text that Postgres gives for it."""
    if text is None:
        return None
    match column.type:
        case ColumnType.BIGINT | ColumnType.NUMERIC if text.lstrip("-").isdigit():
            return int(text)
        case ColumnType.DOUBLE | ColumnType.NUMERIC if text != "NaN":
            return canonical(float(text))
        case ColumnType.BYTEA:
            return Tagged(blob=bytes.fromhex(text[2:]))
        case ColumnType.BOOLEAN:
            return int(text.startswith("t"))
        case time_type if time_type in _TIMES and (time := parse_time(text)):
            spelt = (column.spelling or Spelling()).spell(time)
            # Someone may have stored a finer time than the spelling shows.
            return spelt if parse_time(spelt) == time else text
        case _:
            return _spelt_number(text) if column.numbers_as_text else text


def exact_json(values: dict[str, Value]) -> str:
    """Encode a row's `_exact`. `jsonb` drops exponents, so floats are written out with a point."""
    return msgspec.json.encode({name: _for_jsonb(value) for name, value in values.items()}).decode()


def _for_jsonb(value: Value) -> Value | msgspec.Raw:
    if isinstance(value, float):
        digits = format(Decimal(repr(value)), "f")
        return msgspec.Raw(digits if "." in digits else f"{digits}.0")
    return canonical(value)


def _spelt_number(text: str) -> int | float | str:
    """Return the number that Python writes as exactly this text, or else the text."""
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(number := kind(text)) == text and abs(number) < math.inf:
                return number
    return text


def _ints_are_floats(column: MappedColumn) -> bool:
    # SQLite stores 14 as 14.0 in such a column, and many JSON writers do the reverse.
    return column.affinity in ("REAL", "")


def _to_number(value: int | float | str | Tagged, column: MappedColumn) -> tuple[str | None, bool]:
    if isinstance(value, Tagged):
        holds_it = value.real is not UNSET and column.type is not ColumnType.BIGINT
        return (str(value.real) if holds_it else None), holds_it
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            return None, False
        return _to_number(float(value) if "." in value else int(value), column)[0], False
    if column.type is ColumnType.NUMERIC:
        return repr(value), isinstance(value, int) or abs(value) < _PLAIN_FLOATS
    if column.type is ColumnType.DOUBLE:
        if isinstance(value, float):
            return repr(value), True
        if value not in _INT64:
            return None, False
        return repr(float(value)), float(value) == value and _ints_are_floats(column)
    whole = round(value)
    if whole not in _INT64:
        return None, False
    # SQLite stores 14.0 as 14 in such a column. The least integer is its one exception.
    same = whole == value != _INT64.start and column.affinity in ("INTEGER", "")
    return str(whole), isinstance(value, int) or same


def _to_text(value: int | float | str | Tagged) -> str | None:
    if not isinstance(value, Tagged):
        return str(value)
    if value.text is not UNSET:
        return value.text.decode(errors="replace").replace("\0", "\ufffd")
    return None if value.real is UNSET else value.real


def _to_time(value: int | float | str | Tagged, spelling: Spelling) -> tuple[str | None, bool]:
    time = None
    if isinstance(value, str):
        if spelling.fits([value]):
            return value, True
        time = parse_time(value)
    elif isinstance(value, int | float) and 1e8 < value < 1e11 and math.isfinite(value):
        time = datetime(1970, 1, 1) + timedelta(seconds=value)
    return time.isoformat() if time else None, False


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
