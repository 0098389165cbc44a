"""Reads a table's current rows, by key or in order. Only the chosen columns are ever selected."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from tidegate.wire.keys import ROWID, key_text, parse_key
from tidegate.wire.values import Value, encode_text, is_unsafe

from .catalog import KeyPart, Table
from .database import quote

ROW_OVERHEAD = 50

# Selected in place of a value that could never be sent, so that it is not copied into memory.
_TOO_LARGE = os.urandom(16)


class Row(NamedTuple):
    key: str
    values: tuple[Value, ...]
    # Where the row stands in the table's `order`.
    place: tuple[Value, ...]
    # Roughly its bytes in a batch.
    size: int

    @property
    def too_large(self) -> bool:
        return _TOO_LARGE in self.values


class RowCount(NamedTuple):
    """How many rows there are up to a place, which is None at the end of the table."""

    rows: int
    after: Sequence[Value] | None


class Reader:
    """Reads one table's rows. Call every method inside `Database.reading`."""

    def __init__(self, table: Table, columns: Sequence[str], largest_value: int) -> None:
        self.table = table
        self.columns = list(columns)
        self._key_names = [part.name for part in table.key]
        identity = [quote(name) for name in table.identity]
        order = [quote(part.name) for part in table.order]
        values = [select_bounded(quote(name), largest_value) for name in columns]
        self._splits = len(identity), len(identity) + len(order)
        self._from = f" FROM {quote(table.name)}"
        self._select_keys = f"SELECT {', '.join(identity + order)}{self._from}"
        self._select_rows = f"SELECT {', '.join(identity + order + values)}{self._from}"

    def key(self, identity: Sequence[Value]) -> str:
        """The key of the row that has these values in the table's `identity` columns."""
        pk = dict(zip(self._key_names, identity))
        if self.table.rowid and (not pk or None in pk.values()):
            pk[ROWID] = identity[-1]
        return key_text(pk)

    def compile(self, connection: sqlite3.Connection) -> None:
        """Raise SQLite's error if it cannot look rows up or put them in order. Reads no row."""
        key = self.table.key
        where, bound = _where(key, "=" * len(key), [0] * len(key))
        for rest, values in ((self._order_by(()), []), (f"WHERE {where or 0}", bound)):
            connection.execute(f"{self._select_rows} {rest} LIMIT 0", values).fetchall()

    def count(self, connection: sqlite3.Connection) -> int:
        # count(*) takes the smallest index even if only the application has its collation.
        return int(connection.execute(f"SELECT count(1){self._from}").fetchone()[0])

    def find(self, connection: sqlite3.Connection, key: str) -> Row | None:
        return self._find(connection, self._select_rows, key)

    def has(self, connection: sqlite3.Connection, key: str) -> bool:
        return self._find(connection, self._select_keys, key) is not None

    def page(
        self, connection: sqlite3.Connection, after: Sequence[Value], rows: int, size: int
    ) -> tuple[list[Row], bool]:
        """The rows after a place, up to a count or a size, and whether the table ends there."""
        found = []
        for where, bound in self._ranges_after(after):
            sql = f"{self._select_rows} WHERE {where} {self._order_by(bound)} LIMIT {rows}"
            with closing(connection.execute(sql, bound)) as cursor:
                for raw in cursor:
                    found.append(self._row(raw))
                    size -= found[-1].size
                    if size <= 0 or len(found) >= rows:
                        return found, False
        return found, True

    def count_more(self, connection: sqlite3.Connection, count: RowCount, limit: int) -> RowCount:
        """Count up to `limit` more rows."""
        counted = 0
        for where, bound in self._ranges_after(count.after or ()):
            last = f"{self._order_by(bound)} LIMIT 1 OFFSET {limit - counted - 1}"
            query = f"{self._select_keys} WHERE {where} {last}"
            if found := connection.execute(query, bound).fetchone():
                return RowCount(count.rows + limit, self._row(found).place)
            query = f"SELECT count(1){self._from} WHERE {where}"
            counted += connection.execute(query, bound).fetchone()[0]
        return RowCount(count.rows + counted, None)

    def _order_by(self, bound: Sequence[Value]) -> str:
        return "ORDER BY " + ", ".join(
            f"{_collated(part)} {'DESC' if part.descending else 'ASC'}"
            for part in self.table.order[max(len(bound) - 1, 0) :]
        )

    def _ranges_after(self, after: Sequence[Value]) -> Iterator[tuple[str, list[Value]]]:
        # One seek for each length of shared prefix. A comparison of row values would be shorter,
        # but cannot follow a key that mixes ASC and DESC.
        if not after:
            yield "1", []
        for length in range(len(after), 0, -1):
            parts = self.table.order[:length]
            signs = ["="] * (length - 1) + ["<" if parts[-1].descending else ">"]
            yield _where(parts, signs, after[:length])

    def _find(self, connection: sqlite3.Connection, select: str, key: str) -> Row | None:
        pk = parse_key(key)
        if self.table.rowid and ROWID in pk:
            where, bound = _where([KeyPart(self.table.rowid)], "=", [pk[ROWID]])
        else:
            values = [pk.get(name) for name in self._key_names]
            where, bound = _where(self.table.key, "=" * len(values), values)
        found = connection.execute(f"{select} WHERE {where or 0}", bound).fetchall()
        # SQLite's idea of equal is wider than the mirror's: NOCASE finds 'ABC' for 'abc'.
        return next((row for row in map(self._row, found) if row.key == key), None)

    def _row(self, raw: tuple[Value, ...]) -> Row:
        identity, order = self._splits
        return make_row(self.key(raw[:identity]), raw[order:], raw[identity:order])


def make_row(key: str, values: tuple[Value, ...], place: tuple[Value, ...] = ()) -> Row:
    content = sum([len(value) for value in values if isinstance(value, (str, bytes))])
    return Row(key, values, place, ROW_OVERHEAD + len(key) + 16 * len(values) + content)


def select_bounded(column: str, largest: int) -> str:
    """Return SQL that selects a column, or marks its row as too large."""
    return f"CASE WHEN length({column}) > {largest} THEN x'{_TOO_LARGE.hex()}' ELSE {column} END"


def _collated(part: KeyPart) -> str:
    return f"{quote(part.name)} COLLATE {quote(part.collation)}"


def _where(
    parts: Sequence[KeyPart], signs: Sequence[str], values: Sequence[Value]
) -> tuple[str, list[Value]]:
    terms: list[str] = []
    bound: list[Value] = []
    for part, sign, value in zip(parts, signs, values):
        mark = "?"
        if isinstance(value, str) and is_unsafe(value.replace("\0", "")):
            value, mark = encode_text(value), "(? || '')"  # Python binds only valid text.
        terms.append(f"{_collated(part)} {sign} {mark}")
        bound.append(value)
    return " AND ".join(terms), bound
