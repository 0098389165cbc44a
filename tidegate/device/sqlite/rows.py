"""Reads a table's current rows, by key or in order. Only the chosen columns are ever selected."""

from __future__ import annotations

import json
import marshal
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from hashlib import blake2b
from itertools import chain, repeat
from operator import itemgetter, length_hint
from typing import NamedTuple

from tidegate.wire.inserts import MAX_PARAMETERS
from tidegate.wire.keys import ROWID, key_text, key_texts, parse_key
from tidegate.wire.values import Value, encode_text, is_unsafe

from .catalog import KeyPart, Table
from .database import quote

ROW_OVERHEAD = 50

# Selected in place of a value that could never be sent, so that it is not copied into memory.
_TOO_LARGE = os.urandom(16)
_KEYS_PER_QUERY = 256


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


class Page:
    """Rows in the table's order, as SQLite gave them. `rows` is made only when it is asked for."""

    def __init__(
        self, reader: Reader, found: list[tuple[Value, ...]], sizes: list[int], has_ended: bool
    ) -> None:
        self._reader, self._found, self._sizes, self.has_ended = reader, found, sizes, has_ended

    def __len__(self) -> int:
        return len(self._found)

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def next_after(self) -> list[Value] | None:
        """The place to continue from, which is None at the end of the table."""
        return None if self.has_ended else list(self._found[-1][slice(*self._reader.splits)])

    @cached_property
    def keys(self) -> list[str]:
        return self._reader.keys(self._found)

    @cached_property
    def values(self) -> list[tuple[Value, ...]]:
        return list(map(itemgetter(slice(self._reader.splits[1], None)), self._found))

    @cached_property
    def rows(self) -> list[Row]:
        places = map(itemgetter(slice(*self._reader.splits)), self._found)
        fields = zip(self.keys, self.values, places, self._sizes)
        return list(map(tuple.__new__, repeat(Row), fields))

    def head(self, count: int) -> Page:
        if count == len(self):
            return self
        return Page(self._reader, self._found[:count], self._sizes[:count], has_ended=False)

    def digest(self, heading: str) -> bytes:
        """Return a digest of the keys, the values with their types, and what they are read as."""
        # Version 2 writes a value in one way only, however Python happens to share its objects.
        read = heading, self._reader.columns, self._found
        return blake2b(marshal.dumps(read, 2), digest_size=16).digest()


class Reader:
    """Reads one table's rows. Call every method inside `Database.reading`."""

    def __init__(self, table: Table, columns: Sequence[str], largest_value: int) -> None:
        self.table = table
        self.columns = list(columns)
        self._key_names = [part.name for part in table.key]
        identity = [quote(name) for name in table.identity]
        order = [quote(part.name) for part in table.order]
        values = [select_bounded(quote(name), largest_value) for name in columns]
        # Where the selected columns of the `order` begin, and the values.
        self.splits = len(identity), len(identity) + len(order)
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

    def first_key(self, connection: sqlite3.Connection, after: Sequence[Value]) -> str | None:
        """Return the key of the first row after a place."""
        for where, bound in self._ranges_after(after):
            sql = f"{self._select_keys} WHERE {where} {self._order_by(bound)} LIMIT 1"
            for raw in connection.execute(sql, bound).fetchall():
                return self._row(raw).key
        return None

    def page(
        self, connection: sqlite3.Connection, after: Sequence[Value], rows: int, size: int
    ) -> Page:
        """The rows after a place, up to a count or a size."""
        lossless, connection.text_factory = connection.text_factory, str
        try:  # Python's own decoder is much faster, but raises on invalid UTF-8.
            return self._page(connection, after, rows, size)
        except sqlite3.OperationalError as error:
            if not str(error).startswith("Could not decode"):
                raise
        except UnicodeDecodeError:
            pass
        finally:
            connection.text_factory = lossless
        return self._page(connection, after, rows, size)

    def missing(self, connection: sqlite3.Connection, keys: Sequence[str]) -> list[str]:
        """Return those of the keys that no row has."""
        found = set(self.keys(self._look_up(connection, keys)))
        return [key for key in keys if key not in found and not self.has(connection, key)]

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

    def _page(
        self, connection: sqlite3.Connection, after: Sequence[Value], rows: int, size: int
    ) -> Page:
        found, identity = [], self.splits[0]
        # A row's size is needed before its key is written, so this stands in for the key's text.
        overhead = _overhead(self.key([1000] * identity), len(self.columns))
        sizes = []
        for where, bound in self._ranges_after(after):
            sql = f"{self._select_rows} WHERE {where} {self._order_by(bound)} LIMIT {rows}"
            with closing(connection.execute(sql, bound)) as cursor:
                for raw in cursor:
                    found.append(raw)
                    sizes.append(weight := sum(map(length_hint, raw), overhead))
                    size -= weight
                    if size <= 0 or len(found) >= rows:
                        return Page(self, found, sizes, has_ended=False)
        return Page(self, found, sizes, has_ended=True)

    def keys(self, found: Sequence[tuple[Value, ...]]) -> list[str]:
        """Return the `key` of each of these rows, which begin with their `identity` columns."""
        identity = self.splits[0]
        columns = [[raw[index] for raw in found] for index in range(identity)]
        if not self._key_names:
            return key_texts({ROWID: columns[-1]})
        if self.table.rowid and any(None in column for column in columns):
            return [self.key(raw[:identity]) for raw in found]
        return key_texts(dict(zip(self._key_names, columns)))

    def _look_up(
        self, connection: sqlite3.Connection, keys: Sequence[str]
    ) -> list[tuple[Value, ...]]:
        """Return the `identity` of rows that may have these keys. It passes over tagged keys."""
        parts = self.table.key or (KeyPart(self.table.rowid or ""),)
        pks = json.loads(f"[{','.join(keys)}]")
        columns = [[pk.get(name) for pk in pks] for name in self._key_names or [ROWID]]
        bound = [None if type(v) is dict else v for v in chain.from_iterable(zip(*columns))]
        selected = ", ".join(f"t.{quote(name)}" for name in self.table.identity)
        # The plus sign keeps SQLite from converting the column, which would rule out its index.
        on = " AND ".join(f"t.{_collated(p)} = +k.column{n}" for n, p in enumerate(parts, 1))
        width, found = len(parts), []
        step = width * min(_KEYS_PER_QUERY, MAX_PARAMETERS // width)
        for start in range(0, len(bound), step) if step else ():
            some = bound[start : start + step]
            marks = ", ".join([f"({', '.join('?' * width)})"] * (len(some) // width))
            join = f"(VALUES {marks}) AS k CROSS JOIN {quote(self.table.name)} AS t ON {on}"
            found += connection.execute(f"SELECT {selected} FROM {join}", some).fetchall()
        return found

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
        identity, order = self.splits
        return make_row(self.key(raw[:identity]), raw[order:], raw[identity:order])


def make_row(key: str, values: tuple[Value, ...], place: tuple[Value, ...] = ()) -> Row:
    # The length hint of a number or of NULL is 0.
    return Row(key, values, place, sum(map(length_hint, values), _overhead(key, len(values))))


def _overhead(key: str, columns: int) -> int:
    return ROW_OVERHEAD + len(key) + 16 * columns


def select_bounded(column: str, largest: int) -> str:
    """Return SQL that selects a column, or marks its row as too large."""
    # Numbers sort before all text. To give a number's length, SQLite would write it out.
    is_large = f"{column} COLLATE BINARY >= '' AND length({column}) > {largest}"
    return f"CASE WHEN {is_large} THEN x'{_TOO_LARGE.hex()}' ELSE {column} END"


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
