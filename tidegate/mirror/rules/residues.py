"""The little that a column cannot give back of a value that is written in its usual way.

Such a *residue* is kept in the mirror's `_tg_residue`, so that the value needs no `_exact`:

| The value | Its residue | Example |
|---|---|---|
| A time as text | Digits below a microsecond, another offset, Go's monotonic clock | `789+02:00` |
| A time as a number | What it has more than the column's time | `789` |
| JSON | For each key in turn, its place among its object's keys when those are sorted | `1,0` |

A residue is only made if `restored` gives the value back from it.
"""

import re
from collections.abc import Iterator
from typing import Any

from tidegate.mirror.rules.exact import from_column, to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, parse_time
from tidegate.mirror.rules.spellings import RAILS_DAY, read_clock, read_json, spell_json
from tidegate.schemas.readings import read_time
from tidegate.schemas.values import Value

_TIMESTAMPS = (ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)
TYPES = (*_TIMESTAMPS, ColumnType.TIME, ColumnType.JSONB)
"""Those whose values can have a residue."""

_TAIL = r"([0-9]*)((?: ?[Z+-][^ ]*(?: (?!m=)[^ ]+)?)?)((?: m=.*)?)"
_match_time = re.compile(rf".{{16}}(?::..(?:\.[0-9]{{1,6}})?)?{_TAIL}").fullmatch
_match_residue = re.compile(_TAIL).fullmatch


def to_cell(value: Value, column: MappedColumn) -> tuple[str | None, bool, str | None]:
    """Return the text for Postgres, whether the value needs no `_exact`, and its residue."""
    # Every value of some columns has a residue, so these two do not try `to_column` first.
    if column.type in _TIMESTAMPS and isinstance(value, str | int):
        split = _split(value, column) if isinstance(value, str) else _split_count(value, column)
        if split:
            return split[0], True, split[1]
    text, fits = to_column(value, column)
    if fits or text is None or not (residue := _residue(value, text, column)):
        return text, fits, None
    back = restored(text, residue, column)
    is_exact = back == value and type(back) is type(value)
    return text, is_exact, residue if is_exact else None


def restored(text: str | None, residue: str | None, column: MappedColumn) -> Value:
    """Return the value that the device sent, from a cell's text and its residue.

    If somebody has edited either so that they do not match, it is the cell's own value.
    """
    usual = from_column(text, column)
    if text is None or not residue:
        return usual
    try:
        if column.type is ColumnType.JSONB and (parsed := read_json(text)):
            places = map(int, residue.split(","))
            return spell_json(_in_order(parsed.document, places), column.style)
        if column.type is ColumnType.TIME and (clock := read_clock(text)) is not None:
            return RAILS_DAY * bool(column.style) + clock.isoformat("microseconds") + residue
        if column.type in _TIMESTAMPS and isinstance(usual, int | float):
            return usual + (int(residue) if residue.lstrip("-").isdigit() else float(residue))
        moment, parts = parse_time(text), _match_residue(residue)
        if column.type in _TIMESTAMPS and column.spelling and moment and parts:
            return column.spelling.spell_with(moment, *parts.groups())
    except (ValueError, OverflowError):
        pass
    return usual


def _split(value: str, column: MappedColumn) -> tuple[str, str] | None:
    """Return a time's text and residue, or None if it needs none or that is not enough."""
    if not ((spelling := column.spelling) and (found := _match_time(value))):
        return None
    digits, zone, suffix = found.groups()
    if zone == spelling.zone:
        zone = ""
    elif not spelling.zone:
        return None
    is_padding = digits == "0" * (spelling.fraction_digits - 6)
    if not (zone or suffix) and (is_padding or not digits):
        return None
    moment = read_time(value)
    try:
        is_exact = moment and spelling.spell_with(moment, digits, zone, suffix) == value
    except OverflowError:
        return None
    return (moment.isoformat(), digits + zone + suffix) if moment and is_exact else None


def _split_count(value: int, column: MappedColumn) -> tuple[str, str | None] | None:
    reading = column.regular_reading
    if not (reading and column.affinity != "REAL" and (moment := reading.time_of(value))):
        return None
    more = value - reading.number_of(moment)
    return (moment.isoformat(), str(more) if more else None) if isinstance(more, int) else None


def _residue(value: Value, text: str, column: MappedColumn) -> str | None:
    if isinstance(value, float) and column.type in _TIMESTAMPS:
        usual = from_column(text, column)
        return f"{value - usual:.2e}" if isinstance(usual, float) else None
    if not isinstance(value, str):
        return None
    if column.type is ColumnType.TIME:
        return value.partition(".")[2][6:]
    if column.type is ColumnType.JSONB and (parsed := read_json(value)) and parsed.keeps_numbers:
        return ",".join(map(str, _places(parsed.document)))
    return None


def _places(node: Any) -> Iterator[int]:
    if isinstance(node, dict):
        places = {name: place for place, name in enumerate(sorted(node))}
        yield from map(places.__getitem__, node)
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _places(child)


def _in_order(node: Any, places: Iterator[int]) -> Any:
    """Undo `_places`. Raises `ValueError` if they are those of another document."""
    if not isinstance(node, dict):
        return [_in_order(child, places) for child in node] if isinstance(node, list) else node
    names, own = sorted(node), [next(places, -1) for _ in node]
    if sorted(own) != list(range(len(names))):
        raise ValueError(own)
    return {names[place]: _in_order(node[names[place]], places) for place in own}
