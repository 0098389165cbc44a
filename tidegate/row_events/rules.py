"""The fields of a row in a row event, how they evolve, and how a row is encoded in Avro.

A field is never removed or retyped, and each may be null. So any version of a topic's schema can
read the records of any other. Rows are encoded a column at a time, with the values that the mirror
gets, since a library's call for each record costs several times as much.
"""

import json
import re
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from functools import cached_property
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.exact import exact_json, to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping, free_name, parse_time
from tidegate.schemas.row_events import NULL, Json, envelope_schema
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value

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
_DIGITS, _SCALE = 38, 18
# Flink and Kafka Connect read neither a union of numbers nor microseconds. Connect knows a time
# with no zone only by its own name for it.
_AVRO_TYPES_2: dict[ColumnType, Json] = {
    ColumnType.NUMERIC: {
        "type": "bytes",
        "logicalType": "decimal",
        "precision": _DIGITS,
        "scale": _SCALE,
    },
    ColumnType.TIMESTAMP: {
        "type": "long",
        "logicalType": "local-timestamp-millis",
        "connect.name": "org.apache.kafka.connect.data.Timestamp",
        "connect.version": 1,
    },
    ColumnType.TIMESTAMPTZ: {"type": "long", "logicalType": "timestamp-millis"},
}
UNAVAILABLE = b"__debezium_unavailable_value"
"""Debezium's stand-in for a text or a blob that an event cannot carry."""

SECOND_BRANCH = b"\x02"
_THIRD_BRANCH = b"\x04"
_FALSE, _TRUE = SECOND_BRANCH + b"\0", SECOND_BRANCH + b"\1"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_FIRST_DAY = _EPOCH.toordinal()
_MILLISECOND = timedelta(milliseconds=1)
_WIDE = Context(prec=100)
_decode_exact = msgspec.json.Decoder(dict[str, Value]).decode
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
    version: int = 1
    """Which Avro type stands for `type`. Only numerics and times have a second."""

    @property
    def is_outdated(self) -> bool:
        return self.version == 1 and self.type in _AVRO_TYPES_2


EXACT = Field("_exact", ColumnType.TEXT, "_exact")
_IDENTITY = {"_device": ColumnType.TEXT, "_key": ColumnType.TEXT}
_OF_SAMPLES = {"_ts": ColumnType.TIMESTAMPTZ, "_row_id": ColumnType.TEXT}


def evolve(
    fields: Sequence[Field], mappings: Sequence[Mapping], *, telemetry: bool
) -> tuple[Field, ...]:
    """Return `fields`, and a new one for each column that has none of its present type."""
    own = _IDENTITY | (_OF_SAMPLES if telemetry else {})
    columns: list[tuple[str, ColumnType, str | None]] = [(*each, None) for each in own.items()]
    columns += [(c.name, c.type, c.source) for mapping in mappings for c in mapping.columns]
    columns.append((EXACT.column, EXACT.type, None))
    known = {(field.column, field.type) for field in fields if not field.is_outdated}
    evolved, taken = list(fields), {field.name for field in fields}
    wanted = {name for name, _, _ in columns} | _OF_SAMPLES.keys()
    for column, kind, source in columns:
        if (column, kind) not in known:
            name = _free_field_name(column, kind, taken, wanted)
            evolved.append(Field(name, kind, column, source, 2 if kind in _AVRO_TYPES_2 else 1))
            known.add((column, kind))
            taken.add(name)
    return tuple(evolved)


class Published(Struct, dict=True):
    """What decides how a table's rows are published: its mappings by review, and so many fields."""

    mappings: dict[int, Mapping]
    field_count: int

    @cached_property
    def _written(self) -> set[str]:
        return {column.name for each in self.mappings.values() for column in each.columns}

    def filling(self, fields: Sequence[Field], mapping: Mapping) -> list[MappedColumn | None]:
        """Return the mapping's column that fills each field, if any does.

        A field whose column no mapping writes follows the device's column, so it outlives a rename
        in the mirror.
        """
        by_name = {column.name: column for column in mapping.columns}
        by_source: dict[str | None, MappedColumn] = {each.source: each for each in mapping.columns}
        found = [
            by_name.get(each.column) if each.column in self._written else by_source.get(each.source)
            for each in fields[: self.field_count]
        ]
        return found + [None] * (len(fields) - len(found))


def schema_text(topic: str, fields: Sequence[Field]) -> str:
    """Return the Avro schema of a topic whose rows have these fields."""
    namespace = ".".join(map(_avro_name, topic.split(".")))
    return json.dumps(envelope_schema(namespace, topic, list(map(avro_field, fields))))


def avro_field(field: Field) -> Json:
    kinds = [_AVRO_TYPES_2[field.type]] if field.version == 2 else _AVRO_TYPES[field.type]
    described = {"name": field.name, "type": ["null", *kinds], "default": None}
    return described if field.name == field.column else described | {"doc": field.column}


def _free_field_name(
    column: str, kind: ColumnType, taken: Collection[str], wanted: Collection[str]
) -> str:
    name = _avro_name(column)
    if name == column and name in taken:
        name = f"{name}_as_{kind.value.split()[0]}"
    # A column whose own name is valid has the first claim to it.
    return free_name(name, {*taken, *wanted} if name != column else taken, wanted)


def _avro_name(name: str) -> str:
    return re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)


def longs(numbers: Iterable[int], lead: bytes = b"") -> list[bytes]:
    """Encode Avro `int`s or `long`s, each after `lead`."""
    encoded = []
    for number in numbers:
        left, begun = number << 1 ^ number >> 63, lead
        while left > 0x3FFF:
            begun += _MORE[left & 0x3FFF]
            left >>= 14
        encoded.append(begun + _LAST[left])
    return encoded


def long(number: int) -> bytes:
    return longs([number])[0]


def all_sized(items: Sequence[bytes], lead: bytes = b"") -> list[bytes]:
    """Encode Avro `bytes`, or `string`s that are already UTF-8, each after `lead`."""
    sizes = set(map(len, items))
    heads = dict(zip(sizes, longs(sizes, lead), strict=True))
    return [heads[len(each)] + each for each in items]


def sized(data: bytes, lead: bytes = b"") -> bytes:
    return longs([len(data)], lead)[0] + data


def encode_rows(
    rows: Sequence[Row],
    device: str,
    keys: Sequence[str],
    mapping: Mapping,
    fields: Sequence[Field],
    filling: Sequence[MappedColumn | None],
) -> list[bytes]:
    """Encode each row as the second branch of a union. `filling` is from `Published.filling`."""
    rows = ColumnarRows.of(rows)
    cells = to_cells(rows, mapping)
    by_column = dict(zip(mapping.columns, cells.columns, strict=True))
    own: dict[str, Sequence[Any]] = {"_key": keys}
    if "ts" in rows.extras:
        own |= {"_ts": [ts.isoformat() for ts in rows.extras["ts"]]}
        own |= {"_row_id": rows.extras["row_id"]}
    # An outdated field of times still has the digits that its successor lacks.
    finer = {f.column for f in fields if f.is_outdated and f.type is not ColumnType.NUMERIC}
    encoded: dict[Field, list[bytes]] = {}
    for field, column in zip(fields, filling, strict=True):
        if column is None:
            if (values := own.get(field.column)) is None:
                encoded[field] = [_text(device) if field.column == "_device" else NULL] * len(rows)
                continue
        elif column.type is field.type:
            values = by_column[column]
        else:
            values = _in_former_type(rows, replace(column, type=field.type))
        encoded[field], inexact = _encode_column(values, field)
        if column and column.type is not field.type:
            # A consumer that knows only this field must not take its null for the device's.
            given = zip(encoded[field], rows.column(column.source), strict=True)
            inexact = [
                n for n, (cell, sent) in enumerate(given) if cell == NULL and sent is not None
            ]
        elif field.column in finer:
            inexact = []
        if inexact:
            sent = rows.column(column.source) if column else values
            for n in inexact:
                kept = _decode_exact(cells.exact[n] or "{}")
                cells.exact[n] = exact_json(kept | {(column.source if column else "_ts"): sent[n]})
    encoded[EXACT] = _encode_column(cells.exact, EXACT)[0]
    return list(map(b"".join, zip(repeat(SECOND_BRANCH), *encoded.values())))


def _encode_column(values: Sequence[Any], field: Field) -> tuple[list[bytes], list[int]]:
    """Encode cells, and return the positions of those that the field does not hold exactly."""
    present = [value for value in values if value is not None]
    if not present:
        return [NULL] * len(values), []
    fits: list[bool] = []
    if field.version == 1:
        encoded = _ENCODERS[field.type](present)
    else:
        encoded, fits = (_decimals if field.type is ColumnType.NUMERIC else _millis)(present)
    inexact = []
    if not all(fits):
        places = [n for n, value in enumerate(values) if value is not None]
        inexact = [n for n, is_exact in zip(places, fits, strict=True) if not is_exact]
    if len(present) < len(values):
        filled = iter(encoded)
        encoded = [NULL if value is None else next(filled) for value in values]
    return encoded, inexact


def key_only(fields: Sequence[Field], device: str, key: str) -> bytes:
    """Encode a row that says no more than a record's key does: which row it is."""
    pk: dict[str, Value] = {}
    if key.startswith("{"):  # A long key is a digest.
        pk = _decode_exact(key[: key.rindex("}") + 1])
    own, parts = {"_device": device, "_key": key}, [SECOND_BRANCH]
    for field in fields:
        cell = own.get(field.column)
        if field.source in pk:
            text, fits = to_column(pk[field.source], MappedColumn("", "", field.type))
            cell = text if fits else None
        parts += _encode_column([cell], field)[0]
    return b"".join(parts)


def within(row: bytes, fields: Sequence[Field], limit: int) -> bytes:
    """Take the largest values out of a row from `encode_rows`, until it has at most `limit` bytes.

    The result depends on nothing else, so a row is the same in `after` and in the next `before`.
    """
    parts, at = [], 1
    for field in fields:
        end = _value_span(row, at, field)[1]
        parts.append(row[at:end])
        at = end
    size, stand_in = len(row), SECOND_BRANCH + sized(UNAVAILABLE)
    can_go = [n for n, field in enumerate(fields) if field.column not in _IDENTITY]
    can_go.sort(key=lambda n: -len(parts[n]))
    for n in can_go + can_go:  # The second round takes out stand-ins, if even they are too many.
        if size <= limit:
            break
        is_marked = fields[n].source is not None and len(parts[n]) > len(stand_in)
        is_marked &= fields[n].type in (ColumnType.TEXT, ColumnType.BYTEA)
        size -= len(parts[n])
        parts[n] = stand_in if is_marked else NULL
        size += len(parts[n])
    return b"".join([SECOND_BRANCH, *parts])


def without_fields(row: bytes, fields: Sequence[Field], names: Collection[str]) -> bytes:
    """Make these device columns null in a row from `encode_rows`, and take them out of `_exact`.

    `fields` may be those of a later schema, since fields are only ever added at the end.
    """
    parts, at = [row[:1]], 1
    for field in fields:
        if at == len(row):
            break
        start, end = _value_span(row, at, field)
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
        branch, (start, end) = row[at : at + 1], _value_span(row, at, field)
        if field in wanted and branch != NULL:
            kind = ColumnType.DOUBLE if branch == _THIRD_BRANCH else field.type
            found[field] = _text_of(row[start:end], kind, field.version)
        at = end
    return found


def _text_of(data: bytes, kind: ColumnType, version: int) -> str:
    match kind:
        case _ if _ENCODERS[kind] is _texts:
            return data.decode()
        case ColumnType.NUMERIC if version == 2:
            number = Decimal(int.from_bytes(data, signed=True)).scaleb(-_SCALE, _WIDE)
            return format(number.normalize(_WIDE), "f")
        case ColumnType.BYTEA:
            return f"\\x{data.hex()}"
        case ColumnType.BOOLEAN:
            return "t" if data[0] else "f"
        case ColumnType.DOUBLE:
            return repr(struct.unpack("<d", data)[0])
        case ColumnType.DATE:
            return date.fromordinal(read_long(data, 0)[0] + _FIRST_DAY).isoformat()
        case ColumnType.TIMESTAMP | ColumnType.TIMESTAMPTZ:
            return str(
                _EPOCH + read_long(data, 0)[0] * (_MILLISECOND if version == 2 else _MICROSECOND)
            )
        case _:
            return str(read_long(data, 0)[0])


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """The reverse of `long`. Returns the number at this place, and where it ends."""
    end = next(n for n in range(at, len(data)) if data[n] < 128) + 1
    number = sum((byte & 127) << 7 * n for n, byte in enumerate(data[at:end]))
    return number >> 1 ^ -(number & 1), end


def _value_span(row: bytes, at: int, field: Field) -> tuple[int, int]:
    """Return where the value of the union at this place begins and ends."""
    branch, start = row[at : at + 1], at + 1
    if branch == NULL:
        return start, start
    if branch == _THIRD_BRANCH or field.type is ColumnType.DOUBLE:
        return start, start + 8
    size, end = read_long(row, start)  # A boolean ends so too.
    is_sized = _ENCODERS[field.type] is _texts or field.type is ColumnType.BYTEA
    is_sized |= field.type is ColumnType.NUMERIC and field.version == 2
    return (end, end + size) if is_sized else (start, end)


def _in_former_type(rows: ColumnarRows, column: MappedColumn) -> list[str | None]:
    """Return the nearest values in a type that the column once had, for readers of that field."""
    return [to_column(value, column)[0] for value in rows.column(column.source)]


def _integers(values: Iterable[int | str]) -> list[bytes]:
    return longs(map(int, values), SECOND_BRANCH)


def _doubles(values: Iterable[float | str]) -> list[bytes]:
    return [SECOND_BRANCH + each for each in map(_pack_double, map(float, values))]


def _numeric(value: float | str) -> bytes:
    text = str(value)
    if text.lstrip("-").isdigit() and len(text) <= 20 and -(2**63) <= int(text) < 2**63:
        return SECOND_BRANCH + long(int(text))
    return _THIRD_BRANCH + _pack_double(float(text))


def _decimal(value: float | str) -> tuple[bytes, bool]:
    """Encode the nearest decimal, or NULL if it is too large. Also says whether that is exact."""
    if isinstance(value, int):
        units, fits = value * 10**_SCALE, True
    elif (scaled := Decimal(str(value)).scaleb(_SCALE, _WIDE)).is_finite():
        fits = (units := round(scaled)) == scaled
    else:
        return NULL, False
    if abs(units) >= 10**_DIGITS:
        return NULL, False
    return sized(units.to_bytes(units.bit_length() // 8 + 1, signed=True), SECOND_BRANCH), fits


def _decimals(values: Iterable[float | str]) -> tuple[list[bytes], list[bool]]:
    pairs = list(map(_decimal, values))
    return [each for each, _ in pairs], [fits for _, fits in pairs]


def _micros(texts: Iterable[str]) -> list[int]:
    """Return the microseconds since 1970. Dividing one `timedelta` by another is slower."""
    spans = [(parse_time(text) or _EPOCH) - _EPOCH for text in texts]
    return [(each.days * 86_400 + each.seconds) * 1_000_000 + each.microseconds for each in spans]


def _millis(texts: Iterable[str]) -> tuple[list[bytes], list[bool]]:
    micros = _micros(texts)
    return _integers([each // 1000 for each in micros]), [not each % 1000 for each in micros]


def _texts(values: Iterable[object]) -> list[bytes]:
    return all_sized([str(each).encode() for each in values], SECOND_BRANCH)


def _text(value: object) -> bytes:
    return sized(str(value).encode(), SECOND_BRANCH)


def _days(texts: Iterable[str]) -> list[bytes]:
    return _integers(date.fromisoformat(text[:10]).toordinal() - _FIRST_DAY for text in texts)


# Each takes cells that are not NULL: the values as sent, or their texts for Postgres.
_ENCODERS: dict[ColumnType, Callable[[Sequence[Any]], list[bytes]]] = {
    ColumnType.BIGINT: _integers,
    ColumnType.DOUBLE: _doubles,
    ColumnType.NUMERIC: lambda values: list(map(_numeric, values)),
    ColumnType.TEXT: _texts,
    ColumnType.UUID: _texts,
    ColumnType.TIME: _texts,
    ColumnType.JSONB: _texts,
    ColumnType.BYTEA: lambda texts: all_sized([bytes.fromhex(e[2:]) for e in texts], SECOND_BRANCH),
    ColumnType.BOOLEAN: lambda values: [_TRUE if e in (1, "t") else _FALSE for e in values],
    ColumnType.DATE: _days,
    ColumnType.TIMESTAMP: lambda texts: _integers(_micros(texts)),
    ColumnType.TIMESTAMPTZ: lambda texts: _integers(_micros(texts)),
}
