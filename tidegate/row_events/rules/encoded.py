"""Reads values from a row that is already encoded, and takes values out of it."""

import json
import struct
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal

from tidegate.mirror.rules.mapping import ColumnType
from tidegate.row_events.rules.encoding import (
    EPOCH,
    FIRST_DAY,
    SECOND_BRANCH,
    TEXT_TYPES,
    THIRD_BRANCH,
    WIDE,
    sized,
    sized_text,
)
from tidegate.row_events.rules.fields import EXACT, IDENTITY, SCALE, Field
from tidegate.schemas.row_events import NULL

UNAVAILABLE = b"__debezium_unavailable_value"
"""Debezium's stand-in for a text or a blob that an event cannot carry."""

_MILLISECOND, _MICROSECOND = timedelta(milliseconds=1), timedelta(microseconds=1)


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
    can_go = [n for n, field in enumerate(fields) if field.column not in IDENTITY]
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
            parts.append(sized_text(json.dumps(kept, separators=(",", ":"))) if kept else NULL)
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
            kind = ColumnType.DOUBLE if branch == THIRD_BRANCH else field.type
            found[field] = _text_of(row[start:end], kind, field.version)
        at = end
    return found


def _text_of(data: bytes, kind: ColumnType, version: int) -> str:
    match kind:
        case _ if kind in TEXT_TYPES:
            return data.decode()
        case ColumnType.NUMERIC if version == 2:
            number = Decimal(int.from_bytes(data, signed=True)).scaleb(-SCALE, WIDE)
            return format(number.normalize(WIDE), "f")
        case ColumnType.BYTEA:
            return f"\\x{data.hex()}"
        case ColumnType.BOOLEAN:
            return "t" if data[0] else "f"
        case ColumnType.DOUBLE:
            return repr(struct.unpack("<d", data)[0])
        case ColumnType.DATE:
            return date.fromordinal(read_long(data, 0)[0] + FIRST_DAY).isoformat()
        case ColumnType.TIMESTAMP | ColumnType.TIMESTAMPTZ:
            return str(
                EPOCH + read_long(data, 0)[0] * (_MILLISECOND if version == 2 else _MICROSECOND)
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
    if branch == THIRD_BRANCH or field.type is ColumnType.DOUBLE:
        return start, start + 8
    size, end = read_long(row, start)  # A boolean ends so too.
    is_sized = field.type in TEXT_TYPES or field.type is ColumnType.BYTEA
    is_sized |= field.type is ColumnType.NUMERIC and field.version == 2
    return (end, end + size) if is_sized else (start, end)
