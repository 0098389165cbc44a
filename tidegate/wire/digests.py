"""The digests by which verify compares a table.

A row's position is the start of the SHA-256 of its key, in hex, and a range is every row whose
position begins with some prefix. So ranges are even, and need no order that SQLite and Postgres
would have to agree on.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import repeat
from typing import Any

from .inserts import insert_rows
from .values import Value

POSITION_DIGITS = 15
DIGITS = "0123456789abcdef"

# Rows come in no order of position. Sorted, this many enter the tree in one pass over its file.
_MERGED_ROWS = 100_000

_float = struct.Struct(">cd").pack


def row_digests(keys: Sequence[str], columns: Iterable[Sequence[Value]]) -> list[bytes]:
    """Return a digest of each row's key and values, which are given by column.

    It tells apart all that SQLite does: 1, 1.0, '1' and x'31' give four digests.
    """
    rows = map(b"".join, zip(*map(_column_parts, (keys, *columns))))
    return [sha256(row).digest()[:8] for row in rows]


def _column_parts(values: Sequence[Value]) -> Iterator[bytes]:
    kinds = list(map(type, values))
    if len(set(kinds)) == 1:
        return _parts(kinds[0], values)
    parts = {kind: _parts(kind, [v for v in values if type(v) is kind]) for kind in set(kinds)}
    return map(next, map(parts.__getitem__, kinds))


def _parts(kind: type, values: Sequence[Any]) -> Iterator[bytes]:
    """Return what is digested for each of these values, which are all of one type."""
    if issubclass(kind, str):
        raws = [text.encode("utf-8", "surrogateescape") for text in values]
        return map(b"t%d:%s".__mod__, zip(map(len, raws), raws))
    if issubclass(kind, int):
        return map(b"i%d;".__mod__, values)
    if issubclass(kind, float):  # The sum turns -0.0 into 0.0, which SQLite may do too.
        return map(_float, repeat(b"r"), map((0.0).__add__, values))
    if kind is type(None):
        return repeat(b"n", len(values))
    return map(b"b%d:%s".__mod__, zip(map(len, values), values))


class DigestTree:
    """One side's keys and row digests, summed by range, and unaffected by later writes.

    It lives in a temporary file that SQLite removes. Methods raise sqlite3.Error if that fails.
    """

    def __init__(self) -> None:
        # The rows that were added, and those in the tree. A key that came twice is there once.
        self.added = self._size = self._waiting = 0
        self._connection = sqlite3.connect("")
        self._connection.execute("PRAGMA journal_mode = OFF")
        self._connection.execute(
            "CREATE TABLE rows(position, key, high, low, PRIMARY KEY (position, key)) WITHOUT ROWID"
        )
        self._connection.execute("CREATE TABLE waiting(position, key, high, low)")

    @property
    def size(self) -> int:
        self._merge()
        return self._size

    def close(self) -> None:
        self._connection.close()

    def add(self, keys: Sequence[str], digests: Sequence[bytes]) -> None:
        """Add mirror keys, with their rows' digests."""
        starts = b"".join([sha256(key.encode()).digest()[:8] for key in keys])
        positions = [n >> 64 - 4 * POSITION_DIGITS for n in struct.unpack(f">{len(keys)}Q", starts)]
        halves = struct.unpack(f">{2 * len(keys)}I", b"".join(digests))
        rows = zip(positions, keys, halves[::2], halves[1::2])
        insert_rows(self._connection.execute, "INSERT INTO waiting VALUES (?, ?, ?, ?)", rows)
        self.added, self._waiting = self.added + len(keys), self._waiting + len(keys)
        if self._waiting >= _MERGED_ROWS:
            self._merge()

    def rows(self, prefix: str) -> Iterator[tuple[str, str]]:
        """Yield the key and the digest of each row in a range."""
        for key, high, low in self._select("key, high, low", prefix):
            yield key, f"{high:08x}{low:08x}"

    def parts(self, prefix: str) -> list[str | None]:
        """For each of a range's 16 parts, the sum of its rows' digests. None if it has no rows."""
        # In halves, since SQLite's sum raises where it would overflow.
        sums = (self._select("sum(high), sum(low)", prefix + d).fetchone() for d in DIGITS)
        return [None if hi is None else f"{((hi << 32) + lo) % 2**64:016x}" for hi, lo in sums]

    def _merge(self) -> None:
        if self._waiting:
            sql = "INSERT OR IGNORE INTO rows SELECT * FROM waiting ORDER BY position, rowid"
            self._size += self._connection.execute(sql).rowcount
            self._connection.execute("DELETE FROM waiting")
            self._waiting = 0

    def _select(self, what: str, prefix: str) -> sqlite3.Cursor:
        self._merge()
        bounds = [int(prefix.ljust(POSITION_DIGITS, digit), 16) for digit in "0f"]
        sql = f"SELECT {what} FROM rows WHERE position BETWEEN ? AND ?"
        return self._connection.execute(sql, bounds)
