"""The digests by which verify compares a table.

A row's position is the start of the SHA-256 of its key, in hex, and a range is every row whose
position begins with some prefix. So ranges are even, and need no order that SQLite and Postgres
would have to agree on.
"""

from __future__ import annotations

import hashlib
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from itertools import islice

from .values import Value

POSITION_DIGITS = 15
DIGITS = "0123456789abcdef"

# Rows come in no order of position. Sorted, this many enter the tree in one pass over its file.
_MERGED_ROWS = 100_000

_float = struct.Struct(">cd").pack


def row_digest(key: str, values: Iterable[Value]) -> str:
    """Return a digest of a row's key and values.

    It tells apart all that SQLite does: 1, 1.0, '1' and x'31' give four digests.
    """
    parts = []
    for value in (key, *values):
        if isinstance(value, str):
            raw = value.encode("utf-8", "surrogateescape")
            parts.append(b"t%d:%s" % (len(raw), raw))
        elif isinstance(value, int):
            parts.append(b"i%d;" % value)
        elif isinstance(value, float):  # The sum turns -0.0 into 0.0, which SQLite may do too.
            parts.append(_float(b"r", value + 0.0))
        else:
            parts.append(b"n" if value is None else b"b%d:%s" % (len(value), value))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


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

    def add(self, digests: Iterable[tuple[str, str]]) -> None:
        """Add pairs of a mirror key and its row's digest."""
        rows = (
            (_position(key), key, int(digest[:8], 16), int(digest[8:], 16))
            for key, digest in digests
        )
        sql = "INSERT INTO waiting VALUES (?, ?, ?, ?)"
        while (count := self._connection.executemany(sql, islice(rows, _MERGED_ROWS)).rowcount) > 0:
            self.added, self._waiting = self.added + count, self._waiting + count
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


def _position(key: str) -> int:
    return int(hashlib.sha256(key.encode()).hexdigest()[:POSITION_DIGITS], 16)
