"""A short cut for many rows that are probably new: COPY, at half the cost of an upsert."""

import time
from collections.abc import Sequence

import msgspec
import psycopg

from tidegate.store.database import Connection, is_transient

FEWEST_ROWS = 500

_REST_SECONDS = 600
# By a hash of the table's name. Two tables that share a slot only lose the short cut together.
_resting_until = [0.0] * 4096
_encode_lines = msgspec.json.Encoder().encode_lines


def try_copy(
    connection: Connection, table: str, names: str, columns: Sequence[Sequence[object]]
) -> bool:
    """False if nothing was written: a row exists after all, say. `table` and `names` are quoted."""
    slot = hash(table) % len(_resting_until)
    if time.monotonic() < _resting_until[slot]:
        return False
    # Lines of JSON arrays are CSV but for their brackets, if they need no escape that CSV lacks.
    lines = _encode_lines(zip(*columns, strict=True))
    if b"\\" in lines.replace(b"\\\\", b"").replace(b'\\"', b""):
        return False
    statement = f"COPY {table} ({names}) FROM STDIN (FORMAT csv, NULL 'null', ESCAPE E'\\\\')"
    try:
        with connection.transaction(), connection.cursor().copy(statement.encode()) as copy:
            copy.write(lines.replace(b"]\n[", b"\n")[1:-2])
    except psycopg.Error as error:
        if is_transient(error):
            raise
        _resting_until[slot] = time.monotonic() + _REST_SECONDS
        return False
    return True
