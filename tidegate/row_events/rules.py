"""The fields of a row in a row event, how they evolve, and how a row is encoded in Avro.

A field is never removed or retyped, and each may be null. So any version of a topic's schema can
read the records of any other. Rows are encoded a column at a time, with the values that the mirror
gets, since a library's call for each record costs several times as much.
"""

import json
import re
import struct
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from itertools import repeat
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.exact import to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping, free_name, parse_time
from tidegate.schemas.row_events import NULL, Json, envelope_schema
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row

_AVRO_TYPES: dict[ColumnType, list[object]] = {
    ColumnType.BIGINT: ["long"],
    ColumnType.DOUBLE: ["double"],
    ColumnType.NUMERIC: ["long", "double"],  # What SQLite holds is one of the two.
    ColumnType.TEXT: ["string"],
    ColumnType.BYTEA: ["bytes"],
    ColumnType.BOOLEAN: ["boolean"],
    ColumnType.DATE: [{"type": "int", "logicalType": "date"}],
    ColumnType.TIMESTAMP: [{"type": "long", "logicalType": "local-timestamp-micros"}],
    ColumnType.TIMESTAMPTZ: [{"type": "long", "logicalType": "timestamp-micros"}],
    ColumnType.UUID: [{"type": "string", "logicalType": "uuid"}],
    ColumnType.TIME: ["string"],
    ColumnType.JSONB: ["string"],
}

SECOND_BRANCH = b"\x02"
_THIRD_BRANCH = b"\x04"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_FIRST_DAY = _EPOCH.toordinal()
_pack_double = struct.Struct("<d").pack
# A varint's bytes for each 14 bits: where more follow, and where they are the last.
_MORE = [bytes((n & 127 | 128, n >> 7 | 128)) for n in range(2**14)]
_LAST = [bytes((n & 127 | 128, n >> 7) if n > 127 else (n,)) for n in range(2**14)]


class Field(Struct, frozen=True):
    """A field's name and type, and the column that it was made for, by both of its names."""

    name: str
    type: ColumnType
    column: str
    source: str | None = None
    """The device's name for the column. None for Tidegate's own."""


EXACT = Field("_exact", ColumnType.TEXT, "_exact")
TS = Field("_ts", ColumnType.TIMESTAMPTZ, "_ts")
ROW_ID = Field("_row_id", ColumnType.TEXT, "_row_id")


def evolve(
    fields: Sequence[Field], mappings: Sequence[Mapping], *, telemetry: bool
) -> tuple[Field, ...]:
    """Return `fields`, and a new one for each mapped column that has none of its present type."""
    columns = [column for mapping in mappings for column in mapping.columns]
    known = {(field.column, field.type): field for field in fields}
    taken = {field.name for field in (*fields, EXACT, TS, ROW_ID)}
    wanted = {column.name for column in columns}
    for column in columns:
        if (column.name, column.type) not in known:
            name = _free_field_name(column, taken, wanted)
            known[column.name, column.type] = Field(name, column.type, column.name, column.source)
            taken.add(name)
    for own in (TS, ROW_ID, EXACT) if telemetry else (EXACT,):
        known.setdefault((own.column, own.type), own)
    return tuple(known.values())


def columns_filling(
    fields: Sequence[Field], mapping: Mapping, written: Collection[str]
) -> list[MappedColumn | None]:
    """Return the mapping's column that fills each field, if any does.

    `written` has the columns of all the table's mappings. A field whose column is not among them
    follows the device's column, so it outlives a rename in the mirror.
    """
    by_name = {column.name: column for column in mapping.columns}
    by_source: dict[str | None, MappedColumn] = {each.source: each for each in mapping.columns}
    return [
        by_name.get(field.column) if field.column in written else by_source.get(field.source)
        for field in fields
    ]


def schema_text(topic: str, fields: Sequence[Field]) -> str:
    """Return the Avro schema of a topic whose rows have these fields."""
    namespace = ".".join(map(_avro_name, topic.split(".")))
    return json.dumps(envelope_schema(namespace, topic, list(map(avro_field, fields))))


def avro_field(field: Field) -> Json:
    described = {"name": field.name, "type": ["null", *_AVRO_TYPES[field.type]], "default": None}
    return described if field.name == field.column else described | {"doc": field.column}


def _free_field_name(column: MappedColumn, taken: Collection[str], wanted: Collection[str]) -> str:
    name = _avro_name(column.name)
    if name == column.name and name in taken:
        name = f"{name}_as_{column.type.value.split()[0]}"
    # A column whose own name is valid has the first claim to it.
    return free_name(name, {*taken, *wanted} if name != column.name else taken, wanted)


def _avro_name(name: str) -> str:
    return re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)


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
    rows = ColumnarRows.of(rows)
    cells = to_cells(rows, mapping)
    by_column = dict(zip(mapping.columns, cells.columns, strict=True))
    own: dict[Field, Sequence[Any]] = {EXACT: cells.exact}
    if TS in fields and "ts" in rows.extras:
        own[TS] = [ts.isoformat() for ts in rows.extras["ts"]]
        own[ROW_ID] = rows.extras["row_id"]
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


def without_fields(row: bytes, fields: Sequence[Field], names: Collection[str]) -> bytes:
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


def field_texts(row: bytes, fields: Sequence[Field], wanted: Collection[Field]) -> dict[Field, str]:
    """Read some fields of a row from `encode_rows`, as Postgres would give them. NULL has none."""
    found, at = {}, 1
    for field in fields:
        if at == len(row):
            break
        branch, (start, end) = row[at : at + 1], _value_span(row, at, field.type)
        if field in wanted and branch != NULL:
            kind = ColumnType.DOUBLE if branch == _THIRD_BRANCH else field.type
            found[field] = _text_of(row[start:end], kind)
        at = end
    return found


def _text_of(data: bytes, kind: ColumnType) -> str:
    match kind:
        case ColumnType.TEXT | ColumnType.UUID | ColumnType.TIME | ColumnType.JSONB:
            return data.decode()
        case ColumnType.BYTEA:
            return f"\\x{data.hex()}"
        case ColumnType.BOOLEAN:
            return "t" if data[0] else "f"
        case ColumnType.DOUBLE:
            return repr(struct.unpack("<d", data)[0])
        case ColumnType.DATE:
            return date.fromordinal(read_long(data, 0)[0] + _FIRST_DAY).isoformat()
        case ColumnType.TIMESTAMP | ColumnType.TIMESTAMPTZ:
            return str(_EPOCH + read_long(data, 0)[0] * _MICROSECOND)
        case _:
            return str(read_long(data, 0)[0])


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """The reverse of `long`. Returns the number at this place, and where it ends."""
    end = next(n for n in range(at, len(data)) if data[n] < 128) + 1
    number = sum((byte & 127) << 7 * n for n, byte in enumerate(data[at:end]))
    return number >> 1 ^ -(number & 1), end


def _value_span(row: bytes, at: int, kind: ColumnType) -> tuple[int, int]:
    """Return where the value of the union at this place begins and ends."""
    branch, start = row[at : at + 1], at + 1
    if branch == NULL:
        return start, start
    if branch == _THIRD_BRANCH or kind is ColumnType.DOUBLE:
        return start, start + 8
    size, end = read_long(row, start)  # A boolean ends so too.
    is_sized = _ENCODERS[kind] is _text or kind is ColumnType.BYTEA
    return (end, end + size) if is_sized else (start, end)


def _in_former_type(rows: ColumnarRows, column: MappedColumn) -> list[str | None]:
    """Return the nearest values in a type that the column once had, for readers of that field."""
    return [to_column(value, column)[0] for value in rows.column(column.source)]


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
    ColumnType.TIME: _text,
    ColumnType.JSONB: _text,
    ColumnType.BYTEA: lambda text: SECOND_BRANCH + sized(bytes.fromhex(text[2:])),
    ColumnType.BOOLEAN: lambda value: SECOND_BRANCH + (b"\1" if value in (1, "t") else b"\0"),
    ColumnType.DATE: lambda text: _integer(date.fromisoformat(text[:10]).toordinal() - _FIRST_DAY),
    ColumnType.TIMESTAMP: _time,
    ColumnType.TIMESTAMPTZ: _time,
}
