"""A short cut for many rows that are probably new: COPY, at half the cost of an upsert."""

import time
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import TypeAlias

import msgspec
import psycopg

from tidegate.store.database import Connection, is_transient

Columns: TypeAlias = list[Sequence[object]]

FEWEST_ROWS = 500

_REST_SECONDS = 600
# By a hash of the table's name. Two tables that share a slot only lose the short cut together.
_resting_until = [0.0] * 4096
_encode_lines = msgspec.json.Encoder().encode_lines


def copy_new(
    connection: Connection, table: str, names: str, review_id: int, parts: Iterable[Columns]
) -> Iterable[Columns]:
    """Returns the parts that were not written: all of them if a row exists after all, say.

    `table` and `names` are quoted. Postgres takes in one part while the next is being made.
    """
    slot = hash(table) % len(_resting_until)
    if time.monotonic() < _resting_until[slot]:
        return parts
    coming = iter(parts)
    copied: list[Columns] = []
    left: list[Columns] = []
    statement = f"COPY {table} ({names}) FROM STDIN (FORMAT csv, NULL 'null', ESCAPE E'\\\\')"
    try:
        with connection.transaction(), connection.cursor().copy(statement.encode()) as copy:
            for columns in coming:
                if lines := _csv(review_id, columns):
                    copied.append(columns)
                    copy.write(lines)
                else:
                    left.append(columns)
    except psycopg.Error as error:
        if is_transient(error):
            raise
        _resting_until[slot] = time.monotonic() + _REST_SECONDS
        return chain(copied, left, coming)
    return left


def _csv(review_id: int, columns: Columns) -> bytes | None:
    """Lines of JSON arrays are CSV but for their brackets, unless an escape is one CSV lacks."""
    lines = _encode_lines(zip(repeat(review_id, len(columns[0])), *columns, strict=True))
    if b"\\" in lines and b"\\" in lines.replace(b"\\\\", b"").replace(b'\\"', b""):
        return None
    return lines.replace(b"]\n[", b"\n")[1:-2] + b"\n"
