"""Encodes rows in Avro, with the values that the mirror gets.

It works a column at a time, since a library's call for each record costs several times as much.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from decimal import Context, Decimal
from itertools import repeat
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.exact import exact_json, to_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping, parse_time
from tidegate.row_events.rules.fields import DIGITS, EXACT, SCALE, Field
from tidegate.schemas.row_events import NULL
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value

SECOND_BRANCH = b"\x02"
THIRD_BRANCH = b"\x04"
_FALSE, _TRUE = SECOND_BRANCH + b"\0", SECOND_BRANCH + b"\1"
EPOCH = datetime(1970, 1, 1)
FIRST_DAY = EPOCH.toordinal()
WIDE = Context(prec=100)
_decode_exact = msgspec.json.Decoder(dict[str, Value]).decode
_pack_double = struct.Struct("<d").pack
# A varint's bytes for each 14 bits: where more follow, and where they are the last.
_MORE = [bytes((n & 127 | 128, n >> 7 | 128)) for n in range(2**14)]
_LAST = [bytes((n & 127 | 128, n >> 7) if n > 127 else (n,)) for n in range(2**14)]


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
                same = sized_text(device) if field.column == "_device" else NULL
                encoded[field] = [same] * len(rows)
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
    return THIRD_BRANCH + _pack_double(float(text))


def _decimal(value: float | str) -> tuple[bytes, bool]:
    """Encode the nearest decimal, or NULL if it is too large. Also says whether that is exact."""
    if isinstance(value, int):
        units, fits = value * 10**SCALE, True
    elif (scaled := Decimal(str(value)).scaleb(SCALE, WIDE)).is_finite():
        fits = (units := round(scaled)) == scaled
    else:
        return NULL, False
    if abs(units) >= 10**DIGITS:
        return NULL, False
    return sized(units.to_bytes(units.bit_length() // 8 + 1, signed=True), SECOND_BRANCH), fits


def _decimals(values: Iterable[float | str]) -> tuple[list[bytes], list[bool]]:
    pairs = list(map(_decimal, values))
    return [each for each, _ in pairs], [fits for _, fits in pairs]


def _micros(texts: Iterable[str]) -> list[int]:
    """Return the microseconds since 1970. Dividing one `timedelta` by another is slower."""
    spans = [(parse_time(text) or EPOCH) - EPOCH for text in texts]
    return [(each.days * 86_400 + each.seconds) * 1_000_000 + each.microseconds for each in spans]


def _millis(texts: Iterable[str]) -> tuple[list[bytes], list[bool]]:
    micros = _micros(texts)
    return _integers([each // 1000 for each in micros]), [not each % 1000 for each in micros]


def _texts(values: Iterable[object]) -> list[bytes]:
    return all_sized([str(each).encode() for each in values], SECOND_BRANCH)


def sized_text(value: object) -> bytes:
    return sized(str(value).encode(), SECOND_BRANCH)


def _days(texts: Iterable[str]) -> list[bytes]:
    return _integers(date.fromisoformat(text[:10]).toordinal() - FIRST_DAY for text in texts)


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
TEXT_TYPES = {kind for kind, encoder in _ENCODERS.items() if encoder is _texts}
