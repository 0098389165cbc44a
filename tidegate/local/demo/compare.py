"""Compares a mirror with a SQLite table, value by value and type by type.

It reads both sides with their own drivers and decodes the mirror by what the docs promise. For
plain values it shares no code with what wrote the mirror, so a fault there cannot cancel itself out
here. Only a framework's own way to write a value is left to the mirror's rules.
"""

import base64
import hashlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from psycopg import sql

from tidegate.db.connections import Connection
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping
from tidegate.mirror.rules.residues import restored
from tidegate.mirror.rules.spellings import Spelling
from tidegate.mirror.tables import column_types, residue_sql

EXAMPLES = 3

Row = dict[str, object]


class Comparison(NamedTuple):
    rows: int
    """In SQLite."""
    missing: int
    """Rows of SQLite that the mirror lacks, or has with another value."""
    extra: int
    """Rows of the mirror that SQLite lacks, or has with another value."""
    examples: list[str]


class Mirror(NamedTuple):
    """One device's rows in one mirror table."""

    connection: Connection
    source: str
    device: str
    mapping: Mapping

    def row_count(self, table: str | None = None) -> int:
        """Count the device's rows in the mirror, or in another table or view of the source."""
        query = self._select(sql.SQL("count(*)"), table)
        return int(self.connection.execute(query).fetchall()[0][0])

    def rows(self) -> Iterator[Row]:
        columns = self.mapping.columns
        cells = (
            sql.SQL("{}" if _is_plain(each) else "{}::text").format(sql.Identifier(each.name))
            for each in columns
        )
        residue = residue_sql(column_types(self.connection, self.source, self.mapping.table))
        names = sql.SQL(", ").join([sql.Identifier("_exact"), sql.SQL(residue), *cells])
        with self.connection.transaction(), self.connection.cursor("compare") as cursor:
            cursor.itersize = 5000
            for exact, left, *values in cursor.execute(self._select(names)):
                typed = {
                    column.source: _from_column(value, column, (left or {}).get(column.source))
                    for column, value in zip(columns, values, strict=True)
                }
                yield typed | {name: _from_wire(value) for name, value in (exact or {}).items()}

    def _select(self, what: sql.Composable, table: str | None = None) -> sql.Composed:
        name = sql.Identifier(self.source, table or self.mapping.table)
        return sql.SQL("SELECT {} FROM {} WHERE _device = {}").format(what, name, self.device)


def compare(database: sqlite3.Connection, table: str, mirror: Mirror) -> Comparison:
    """Compare a SQLite table with its mirror.

    `database` must give back invalid UTF-8 with `surrogateescape`.
    """

    def sqlite_rows() -> Iterator[Row]:
        cursor = database.execute('SELECT * FROM main."{}"'.format(table.replace('"', '""')))
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, values, strict=True)) for values in cursor)

    def examples(side: str, rows: Callable[[], Iterator[Row]], odd: Counter[bytes]) -> list[str]:
        found = (row for row in rows() if _digest(row) in odd) if odd else ()
        return [f"only in {side}: {row!r:.300}" for row in islice(found, EXAMPLES)]

    # Digests keep a large table out of memory. Counting them suits a table with no key too.
    ours, theirs = Counter(map(_digest, sqlite_rows())), Counter(map(_digest, mirror.rows()))
    missing, extra = ours - theirs, theirs - ours
    shown = examples("SQLite", sqlite_rows, missing) + examples("the mirror", mirror.rows, extra)
    return Comparison(ours.total(), missing.total(), extra.total(), shown)


def _digest(row: Row) -> bytes:
    # Unlike `==`, `repr` tells 1 from 1.0, and 0.0 from -0.0.
    return hashlib.sha256(repr(sorted(row.items())).encode()).digest()


def _is_plain(column: MappedColumn) -> bool:
    spelling = column.spelling or Spelling()
    is_utc = spelling.zone in ("", "Z", "+00:00")
    is_own = column.style or column.regular_reading or spelling.trim or not is_utc
    return not is_own and column.type not in (ColumnType.JSONB, ColumnType.TIME)


def _from_column(value: object, column: MappedColumn, residue: str | None) -> object:
    match value:
        case str() | datetime() if residue or not _is_plain(column):
            return restored(str(value), residue, column)
        case bool():
            return int(value)
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case datetime() if spelling := column.spelling:
            time = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            # Digits past the usual ones are kept unless zero, so that they count as a difference.
            fraction = f"{time.microsecond:06}".rstrip("0").ljust(spelling.fraction_digits, "0")
            if not spelling.separator and time.time() == datetime.min.time():
                return time.date().isoformat()
            seconds = time.isoformat(spelling.separator or " ", "seconds")
            return seconds + (f".{fraction}" if fraction else "") + spelling.zone
        case date() | UUID():
            return str(value)
    return value


def _from_wire(value: Any) -> object:
    match value:
        case {"$blob": encoded}:
            return base64.b64decode(encoded)
        case {"$text": encoded}:
            return base64.b64decode(encoded).decode(errors="surrogateescape")
        case {"$real": infinity}:
            return float(infinity)
    return value
