"""How a SQLite value is held in a typed column, and whether that gives it back exactly.

A value has one of three fates, which `to_column` tells apart:

- It *fits*: `from_column` gives it back exactly.
- It is spelt in another way than the column's. The column holds it, and `_exact` has the original.
- It is a *misfit*. The column is NULL, never another value, and `_exact` has the original.

Postgres keeps times to the microsecond, so finer digits count as spelling. `residues` keeps those,
and a few other differences, without the whole original.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tidegate.mirror.rules.mapping import (
    NUMBER_TYPES,
    TIME_TYPES,
    ColumnType,
    MappedColumn,
    parse_time,
)
from tidegate.mirror.rules.spellings import (
    DATE_ONLY,
    RAILS_DAY,
    Spelling,
    Style,
    json_fits,
    read_clock,
    read_json,
    spell_json,
)
from tidegate.schemas.readings import read_any_time, read_time
from tidegate.schemas.values import Tagged, Value, canonical

_INT64 = range(-(2**63), 2**63)
_NUMBER = re.compile(r"-?[0-9]{1,38}(\.[0-9]{1,38})?")
_UUID = re.compile("(?i)" + "-?".join(f"([0-9a-f]{{{n}}})" for n in (8, 4, 4, 4, 12)))
_HEX_AS_ZEROS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_UUID_OUTLINE = b"00000000-0000-0000-0000-000000000000\n"
# From here on floats are written with an exponent, and `numeric` would give an integer back.
_PLAIN_FLOATS = 1e15
_TRUTHS = {"t": "t", "true": "t", "1": "t", "f": "f", "false": "f", "0": "f"}
_BOOLEANS: dict[Style | None, tuple[Value, Value]] = {
    Style.T_F: ("f", "t"),
    Style.TRUE_FALSE: ("false", "true"),
    Style.TRUE_FALSE_TITLE: ("False", "True"),
}
_PLAIN = Spelling()

NUMBERS = frozenset({ColumnType.BOOLEAN, *NUMBER_TYPES})
STYLES = {
    ColumnType.BOOLEAN: (Style.T_F, Style.TRUE_FALSE, Style.TRUE_FALSE_TITLE),
    ColumnType.UUID: (Style.UUID_UPPER, Style.UUID_HEX, Style.UUID_HEX_UPPER),
    ColumnType.BIGINT: (Style.DECIMAL_TEXT,),
    ColumnType.NUMERIC: (Style.DECIMAL_TEXT,),
    ColumnType.TIME: (Style.RAILS_TIME,),
    ColumnType.JSONB: (Style.JSON_ASCII, Style.JSON_PYTHON, Style.JSON_SPACED),
}


def to_column(value: Value, column: MappedColumn) -> tuple[str | None, bool]:
    """The text to give Postgres, and whether the value fits."""
    value = canonical(value)
    if value is None:
        return None, True
    match column.type:
        case ColumnType.BIGINT | ColumnType.DOUBLE | ColumnType.NUMERIC:
            text, fits = _to_number(value, column)
            return text, fits and (column.style is None or isinstance(value, str))
        case ColumnType.TEXT if isinstance(value, Tagged):
            return (None if value.real is UNSET else value.real), False
        case ColumnType.TEXT if column.numbers_as_text:
            return str(value), type(_spelt_number(str(value))) is type(value)
        case ColumnType.TEXT:
            return str(value), isinstance(value, str)
        case ColumnType.BYTEA:
            return _to_bytes(value)
        case _ if isinstance(value, Tagged):
            return None, False
        case ColumnType.JSONB:
            return _to_json(value, column)
        case ColumnType.BOOLEAN:
            text = _TRUTHS.get(str(int(value) if value in (0, 1) else value).lower())
        case ColumnType.UUID:
            found = _UUID.fullmatch(value.strip("{}")) if isinstance(value, str) else None
            text = "-".join(found.groups()).lower() if found else None
        case ColumnType.TIME:
            clock = read_clock(value) if isinstance(value, str) else None
            text = None if clock is None else clock.isoformat()
        case _:
            return _to_time(value, column)
    return text, text is not None and _is_same(from_column(text, column), value)


def is_misfit(value: Value, column: MappedColumn) -> bool:
    return value is not None and to_column(value, column)[0] is None


def bulk_cells(values: Sequence[Value], column: MappedColumn) -> Sequence[Any] | None:
    """Return cells that Postgres can read as JSON spells them, or None unless every value fits.

    This is the fast way: it looks at a whole column with no Python call per value.
    """
    types = set(map(type, values))
    present: Sequence[Any] = values
    if type(None) in types:
        types.remove(type(None))
        present = [value for value in values if value is not None]
    if not present:
        return values
    if column.type not in TIME_TYPES:
        return values if _all_fit(present, types, column) else None
    cells: Sequence[str] | None = None
    if types == {int} and column.regular_reading and column.affinity != "REAL":
        is_date = column.type is ColumnType.DATE
        cells = None if is_date else column.regular_reading.iso_texts(present)
    elif types == {str} and not column.regular_reading:
        cells = _spelling(column).cells(present)
    if cells is None or present is values:
        return cells
    filled = iter(cells)
    return values if cells is present else [None if v is None else next(filled) for v in values]


def _all_fit(present: Sequence[Any], types: set[type], column: MappedColumn) -> bool:
    if types == {str} and column.type is ColumnType.JSONB:
        return json_fits(present, column.key_order, column.style)
    if column.style:
        return column.style is Style.T_F and set(present) <= {"t", "f"}
    if types == {str} and column.type is ColumnType.TIME:
        return _spelling(column).fits_clocks(present)
    if types == {str} and column.type is ColumnType.UUID:
        lines = "\n".join([*present, ""]).encode(errors="replace")
        return lines.translate(_HEX_AS_ZEROS) == _UUID_OUTLINE * len(present)
    if types == {str}:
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
    if text is None or column.style is Style.DECIMAL_TEXT:
        return text
    match column.type:
        case ColumnType.BIGINT | ColumnType.NUMERIC if text.lstrip("-").isdigit():
            return int(text)
        case ColumnType.DOUBLE | ColumnType.NUMERIC if text != "NaN":
            return canonical(float(text))
        case ColumnType.BYTEA:
            return Tagged(blob=bytes.fromhex(text[2:]))
        case ColumnType.BOOLEAN:
            return _BOOLEANS.get(column.style, (0, 1))[text.startswith("t")]
        case ColumnType.UUID:
            if column.style in (Style.UUID_HEX, Style.UUID_HEX_UPPER):
                text = text.replace("-", "")
            return (
                text.upper() if column.style in (Style.UUID_UPPER, Style.UUID_HEX_UPPER) else text
            )
        case ColumnType.JSONB if parsed := read_json(text, column.key_order):
            return spell_json(parsed.document, column.style)
        case ColumnType.TIME if (clock := read_clock(text)) is not None:
            spelt = RAILS_DAY * bool(column.style) + _spelling(column).spell_clock(clock)
            # Someone may have stored a finer time than the spelling shows.
            return spelt if read_clock(spelt) == clock else text
        case time_type if time_type in TIME_TYPES and (moment := parse_time(text)):
            sent = _as_sent(moment, column)
            return sent if not isinstance(sent, str) or read_time(sent) == moment else text
        case _:
            return _spelt_number(text) if column.numbers_as_text else text


def bulk_values(texts: Sequence[str | None], column: MappedColumn) -> Sequence[Value]:
    """Return `from_column` of each text, with no Python call per value for the usual types."""
    present = [text for text in texts if text is not None]
    values = _plain_values(present, column) if present and not column.style else None
    if values is None:
        return [from_column(text, column) for text in texts]
    if len(present) == len(texts):
        return values
    filled = iter(values)
    return [None if text is None else next(filled) for text in texts]


def _plain_values(texts: list[str], column: MappedColumn) -> Sequence[Value] | None:
    with suppress(ValueError):  # Someone has changed the column's type.
        match column.type:
            case ColumnType.TEXT if not column.numbers_as_text:
                return texts
            case ColumnType.BIGINT if "".join(texts).replace("-", "").isdigit():
                return list(map(int, texts))
            case ColumnType.DOUBLE if math.isfinite(sum(floats := list(map(float, texts)))):
                return floats
    spelling = _spelling(column)
    if column.type not in TIME_TYPES or column.regular_reading or spelling.zone not in ("", "Z"):
        return None
    separator, zone = spelling.separator or " ", spelling.zone
    spelt = [text.removesuffix("+00").replace(" ", separator) + zone for text in texts]
    return spelt if spelling.fits(spelt) else None


def exact_json(values: dict[str, Value]) -> str:
    """Encode a row's `_exact`. `jsonb` drops exponents, so floats are written out with a point."""
    return msgspec.json.encode({name: _for_jsonb(value) for name, value in values.items()}).decode()


def _for_jsonb(value: Value) -> Value | msgspec.Raw:
    if isinstance(value, float):
        digits = format(Decimal(repr(value)), "f")
        return msgspec.Raw(digits if "." in digits else f"{digits}.0")
    return canonical(value)


def _is_same(one: Value, other: Value) -> bool:
    return one == other and type(one) is type(other)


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
        text = _decimal_text(Decimal(value), column.type) if _NUMBER.fullmatch(value) else None
        return text, text == value and column.style is Style.DECIMAL_TEXT
    if column.type is ColumnType.NUMERIC:
        return repr(value), isinstance(value, int) or abs(value) < _PLAIN_FLOATS
    if column.type is ColumnType.DOUBLE:
        if isinstance(value, float):
            return repr(value), True
        if value not in _INT64 or float(value) != value:
            return None, False
        return repr(float(value)), _ints_are_floats(column)
    if (whole := int(value)) != value or whole not in _INT64:
        return None, False
    # SQLite stores 14.0 as 14 in such a column. The least integer is its one exception.
    same = whole != _INT64.start and column.affinity in ("INTEGER", "")
    return str(whole), isinstance(value, int) or same


def _decimal_text(number: Decimal, kind: ColumnType) -> str | None:
    """Return a number as Postgres prints it in this type, or None if that would round it."""
    if kind is ColumnType.NUMERIC:
        return format(number or number.copy_abs(), "f")
    text = str(int(number)) if kind is ColumnType.BIGINT else repr(float(number))
    is_in_range = kind is ColumnType.DOUBLE or int(number) in _INT64
    return text if is_in_range and Decimal(text) == number else None


def _to_bytes(value: int | float | str | Tagged) -> tuple[str | None, bool]:
    if isinstance(value, Tagged) and value.real is UNSET:
        data = value.text if value.blob is UNSET else value.blob
        return f"\\x{(data or b'').hex()}", value.blob is not UNSET
    return (f"\\x{value.encode().hex()}" if isinstance(value, str) else None), False


def _to_json(value: int | float | str, column: MappedColumn) -> tuple[str | None, bool]:
    if not isinstance(value, str):
        return repr(value), False
    if not (parsed := read_json(value, column.key_order)):
        return None, False
    return value, parsed.keeps_numbers and spell_json(parsed.document, column.style) == value


def _to_time(value: int | float | str, column: MappedColumn) -> tuple[str | None, bool]:
    if isinstance(value, str):
        moment = read_any_time(value)
    else:
        moment = column.reading.time_of(value) if column.reading else None
    if moment is None or (column.type is ColumnType.DATE and moment.time() != time.min):
        return None, False
    return moment.isoformat(), _is_same(_as_sent(moment, column), value)


def _spelling(column: MappedColumn) -> Spelling:
    return DATE_ONLY if column.type is ColumnType.DATE else column.spelling or _PLAIN


def _as_sent(moment: datetime, column: MappedColumn) -> int | float | str:
    if reading := column.regular_reading:
        number = reading.number_of(moment)
        return float(number) if column.affinity == "REAL" else number
    try:
        return _spelling(column).spell(moment)
    except OverflowError:
        return ""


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
    if both <= set(TIME_TYPES):
        return max(both, key=TIME_TYPES.index)
    return ColumnType.TEXT


def with_type(column: MappedColumn, model: MappedColumn) -> MappedColumn:
    """Return a column's mapping for after its mirror column has got the type of `model`."""
    kind = model.type
    if kind is column.type:
        return column
    is_alike = any({kind, column.type} <= set(family) for family in (TIME_TYPES, NUMBER_TYPES))
    written = column if is_alike and (column.is_seen or not model.is_seen) else model
    has_numbers = column.regular_reading or (column.type in NUMBERS and not column.style)
    return replace(
        model,
        source=column.source,
        name=column.name,
        affinity=column.affinity,
        spelling=written.spelling,
        reading=written.reading or model.reading,
        style=written.style if written.style in STYLES.get(kind, ()) else None,
        numbers_as_text=kind is ColumnType.TEXT and bool(has_numbers),
    )
