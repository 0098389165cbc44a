"""A short cut for many rows that are probably new: COPY, which costs less than an upsert."""

import re
import time
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import msgspec
import psycopg

from tidegate.db.connections import Connection, is_transient

Columns: TypeAlias = list[Sequence[object]]
Part = TypeVar("Part")

FEWEST_ROWS = 500

# After a failed COPY, a table uses upserts for this long. Postgres logs each such failure.
_REST_SECONDS = 600
# By a hash of the table's name. Two tables that share a slot only lose the short cut together.
_resting_until = [0.0] * 4096
_encode_lines = msgspec.json.Encoder().encode_lines
_MAYBE_FOREIGN = re.compile(rb'\\[^"\\]')


def copy_new(
    connection: Connection,
    table: str,
    names: str,
    parts: Sequence[Part],
    columns_of: Callable[[Part], Columns],
) -> Sequence[Part]:
    """Write parts with COPY, and return those that were not written: all, if a row exists.

    `table` and `names` are quoted. Postgres takes in one part while the next is being made.
    """
    slot = hash(table) % len(_resting_until)
    if time.monotonic() < _resting_until[slot]:
        return parts
    left = []
    statement = f"COPY {table} ({names}) FROM STDIN (FORMAT csv, NULL 'null', ESCAPE E'\\\\')"
    try:
        with connection.transaction(), connection.cursor().copy(statement.encode()) as copy:
            for part in parts:
                if lines := _csv(columns_of(part)):
                    copy.write(lines)
                else:
                    left.append(part)
    except psycopg.Error as error:
        if is_transient(error):
            raise
        _resting_until[slot] = time.monotonic() + _REST_SECONDS
        return parts
    return left


def has_foreign_escape(json: bytes) -> bool:
    """Whether the JSON has an escape that CSV and array literals lack: any but for `"` and `\\`."""
    # Every key has escaped quotes, and these two searches pass over them without a copy.
    if b"\\" not in json or not _MAYBE_FOREIGN.search(json):
        return False
    return b"\\" in json.replace(b"\\\\", b"").replace(b'\\"', b"")


def _csv(columns: Columns) -> bytes | None:
    """Encode rows as CSV by way of JSON. Returns None if they need an escape that CSV lacks.

    pyarrow with pgpq took 1.3 times as long to encode one bulk batch. It also rounds a large
    integer in a column of reals, and refuses a column of mixed types, which SQLite allows.
    """
    lines = _encode_lines(zip(*columns, strict=True))
    if has_foreign_escape(lines):
        return None
    bare = lines.replace(b"[", b"").replace(b"]", b"")  # One byte is much quicker to search for.
    if len(lines) - len(bare) == 2 * len(columns[0]):
        return bare
    return lines.replace(b"]\n[", b"\n")[1:-2] + b"\n"
