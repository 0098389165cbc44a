"""Encodes rows in Avro, with the values that the mirror's columns get.

It works a column at a time, since a library's call for each record costs several times as much.
"""

import json
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from itertools import repeat
from struct import Struct
from typing import Any, cast

from msgspec.structs import replace

from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.exact import to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping
from tidegate.mirror.rules.times import parse_time
from tidegate.row_events.rules import EXACT, ROW_ID, TS, Field, columns_filling
from tidegate.schemas.batch import SampleRow
from tidegate.schemas.row_events import NULL
from tidegate.schemas.uplink import Row

SECOND_BRANCH = b"\x02"
_THIRD_BRANCH = b"\x04"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_FIRST_DAY = _EPOCH.toordinal()
_pack_double = Struct("<d").pack
# A varint's bytes for each 14 bits: where more follow, and where they are the last.
_MORE = [bytes((n & 127 | 128, n >> 7 | 128)) for n in range(2**14)]
_LAST = [bytes((n & 127 | 128, n >> 7) if n > 127 else (n,)) for n in range(2**14)]


def long(number: int) -> bytes:
    """Encode an Avro `int` or `long`."""
    left, encoded = number << 1 ^ number >> 63, b""
    while left > 0x3FFF:
        encoded += _MORE[left & 0x3FFF]
        left >>= 14
    return encoded + _LAST[left]


def sized(data: bytes) -> bytes:
    """Encode Avro `bytes`, or a `string` that is already UTF-8."""
    return (_LAST[2 * len(data)] if len(data) < 0x2000 else long(len(data))) + data


def encode_rows(
    rows: Sequence[Row], mapping: Mapping, fields: Sequence[Field], written: Collection[str]
) -> list[bytes]:
    """Encode each row as the second branch of a union. See `columns_filling` for `written`."""
    cells = to_cells(rows, mapping)
    by_column = dict(zip(mapping.columns, cells.columns, strict=True))
    own: dict[Field, Sequence[Any]] = {EXACT: cells.exact}
    if TS in fields and isinstance(rows[0], SampleRow):
        samples = cast(list[SampleRow], rows)
        own[TS] = [each.ts.isoformat() for each in samples]
        own[ROW_ID] = [each.row_id for each in samples]
    encoded = []
    for field, column in zip(fields, columns_filling(fields, mapping, written), strict=True):
        if column is None:
            values = own.get(field) or [None] * len(rows)
        elif column.type is field.type:
            values = by_column[column]
        else:
            values = _in_former_type(rows, replace(column, type=field.type))
        encode = _ENCODERS[field.type]
        encoded.append([NULL if value is None else encode(value) for value in values])
    return list(map(b"".join, zip(repeat(SECOND_BRANCH), *encoded)))


def without_columns(row: bytes, fields: Sequence[Field], names: Collection[str]) -> bytes:
    """Make these device columns null in a row from `encode_rows`, and take them out of `_exact`.

    `fields` may be those of a later schema, since fields are only ever added at the end.
    """
    parts, at = [row[:1]], 1
    for field in fields:
        if at == len(row):
            break
        start, end = _value_span(row, at, field.type)
        if field.source in names:
            parts.append(NULL)
        elif field == EXACT and start < end:
            kept = {k: v for k, v in json.loads(row[start:end]).items() if k not in names}
            parts.append(_text(json.dumps(kept, separators=(",", ":"))) if kept else NULL)
        else:
            parts.append(row[at:end])
        at = end
    return b"".join(parts)


def _value_span(row: bytes, at: int, kind: ColumnType) -> tuple[int, int]:
    """Return where the value of the union at this place begins and ends."""
    branch, start = row[at : at + 1], at + 1
    if branch == NULL:
        return start, start
    if branch == _THIRD_BRANCH or kind is ColumnType.DOUBLE:
        return start, start + 8
    end = next(n for n in range(start, len(row)) if row[n] < 128) + 1  # A boolean ends so too.
    if kind not in (ColumnType.TEXT, ColumnType.UUID, ColumnType.BYTEA):
        return start, end
    return end, end + sum((byte & 127) << 7 * n for n, byte in enumerate(row[start:end])) // 2


def _in_former_type(rows: Sequence[Row], column: MappedColumn) -> list[str | None]:
    """Return the nearest values in a type that the column once had, for readers of that field."""
    name = column.source
    return [to_column((row.row or {}).get(name, row.pk.get(name)), column)[0] for row in rows]


def _integer(value: int | str) -> bytes:
    return SECOND_BRANCH + long(int(value))


def _double(value: float | str) -> bytes:
    return SECOND_BRANCH + _pack_double(float(value))


def _numeric(value: float | str) -> bytes:
    text = str(value)
    if text.lstrip("-").isdigit() and len(text) <= 20 and -(2**63) <= int(text) < 2**63:
        return _integer(text)
    return _THIRD_BRANCH + _pack_double(float(text))


def _text(value: object) -> bytes:
    return SECOND_BRANCH + sized(str(value).encode())


def _time(text: str) -> bytes:
    return SECOND_BRANCH + long(((parse_time(text) or _EPOCH) - _EPOCH) // _MICROSECOND)


# Each takes a cell that is not NULL: the value as sent, or its text for Postgres.
_ENCODERS: dict[ColumnType, Callable[[Any], bytes]] = {
    ColumnType.BIGINT: _integer,
    ColumnType.DOUBLE: _double,
    ColumnType.NUMERIC: _numeric,
    ColumnType.TEXT: _text,
    ColumnType.UUID: _text,
    ColumnType.BYTEA: lambda text: SECOND_BRANCH + sized(bytes.fromhex(text[2:])),
    ColumnType.BOOLEAN: lambda value: SECOND_BRANCH + (b"\1" if value in (1, "t") else b"\0"),
    ColumnType.DATE: lambda text: _integer(date.fromisoformat(text[:10]).toordinal() - _FIRST_DAY),
    ColumnType.TIMESTAMP: _time,
    ColumnType.TIMESTAMPTZ: _time,
}
