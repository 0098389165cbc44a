"""Makes the application's tables equal to the agent's copy of a release, in one transaction.

The table `_tidegate_received` has a row for each of them, which commits with their rows. Triggers
set its `edited`, so a local edit shows with no scan, and so does a restored file.
"""

from __future__ import annotations

import hashlib
import sqlite3
from contextlib import closing
from decimal import Decimal, InvalidOperation
from pathlib import Path

from tidegate.wire.releases import COLUMN_TYPES
from tidegate.wire.values import Value

from ..errors import DeviceError
from ..sqlite.catalog import RECEIVED
from ..sqlite.database import Database, quote
from .copy import Holding, Table

_EVENTS = ("INSERT", "UPDATE", "DELETE")


class Target:
    """The file that received tables go in. Methods raise Busy, DeviceError or sqlite3.Error."""

    def __init__(self, database: Database, *, may_cascade: bool) -> None:
        self._database, self._may_cascade = database, may_cascade

    def encoding(self) -> str:
        with closing(self._database) as database, database.reading():
            return str(database.connection.execute("PRAGMA encoding").fetchone()[0])

    def is_untouched(self, holding: Holding) -> bool:
        """Return whether nothing has written to the tables or altered them since the agent did."""
        with closing(self._database) as database, database.reading():
            connection = database.connection
            return all(_is_untouched(connection, each, holding.applied) for each in holding.tables)

    def differs(self, holding: Holding, copy: Path) -> bool:
        """Compare every row with the copy. It only reads."""
        with closing(self._database) as database:
            connection = database.connection
            connection.execute("ATTACH ? AS copy", [str(copy)])
            with database.reading():
                return any(_Writer(connection, table).differs() for table in holding.tables)

    def write(self, holding: Holding, copy: Path, *, in_full: bool) -> bool:
        """Write the copy's changes, or `in_full` whatever differs. All of it commits, or nothing.

        Returns whether it found that the application had edited one of the tables.
        """
        with closing(self._database) as database:
            connection = database.connection
            connection.execute("ATTACH ? AS copy", [str(copy)])
            connection.execute("PRAGMA foreign_keys = ON")
            connection.create_function("tidegate_is_exact", 3, _is_exact)
            with database.writing(database.schema_version()):
                connection.execute("PRAGMA defer_foreign_keys = ON")
                connection.execute(
                    f"CREATE TABLE IF NOT EXISTS main.{RECEIVED} (name TEXT PRIMARY KEY COLLATE"
                    " NOCASE, publication TEXT, release INTEGER, edition TEXT, definition TEXT,"
                    " edited INTEGER)"
                )
                edited = f"SELECT 1 FROM {RECEIVED} WHERE publication = ? AND edited"
                was_edited = bool(connection.execute(edited, [holding.name]).fetchall())
                writers = [_Writer(connection, table) for table in holding.tables]
                for writer, table in zip(writers, holding.tables):
                    is_known = _is_untouched(connection, table, holding.applied)
                    writer.prepare(in_full=in_full or table.name in holding.whole or not is_known)
                if not self._may_cascade:
                    _forbid_cascades(connection, holding.tables)
                # Deletes come first, since they may free a UNIQUE value, or cascade.
                for step in (_Writer.delete, _Writer.put, _Writer.check):
                    for writer in writers:
                        step(writer)
                for writer in writers:
                    writer.mark(holding)
        return was_edited


class _Writer:
    """The statements for one table. In them `t` is the application's, and `w` the copy's.

    `+w.c0` has no affinity, so it is compared as the application's column would store it.
    """

    def __init__(self, connection: sqlite3.Connection, table: Table) -> None:
        self._connection, self._run, self._table = connection, connection.execute, table
        self._own, self._copy = f"main.{quote(table.name)}", f"copy.{table.rows}"
        self._names = names = [quote(name) for name, _ in table.columns]
        self._key = ", ".join(names[place] for place in table.key)
        self._sent_key = ", ".join(f"+w.c{place}" for place in table.key)
        self._joined = " AND ".join(f"t.{names[place]} = +w.c{place}" for place in table.key)
        own, sent = ", ".join(f"t.{name}" for name in names), self._values(" COLLATE BINARY")
        equal = f"SELECT 1 FROM {self._own} AS t WHERE {self._joined} AND ({own}) IS ({sent})"
        self._is_lacking = f"NOT EXISTS ({equal})"
        self._in_full, self._is_new = True, False

    @property
    def _wanted(self) -> str:
        """The copy's rows that may have to be written."""
        if self._in_full:
            return f"{self._copy} AS w"
        changes, key = self._table.changes, self._table.key_list
        return f"copy.{changes} CROSS JOIN {self._copy} AS w USING ({key})"

    def differs(self) -> bool:
        present = self._columns()
        if any(name.lower() not in present for name, _ in self._table.columns):
            return True
        lacking = f"SELECT 1 FROM {self._wanted} WHERE {self._is_lacking} LIMIT 1"
        counts = f"SELECT (SELECT count(*) FROM {self._own}) <> (SELECT count(*) FROM {self._copy})"
        return bool(self._run(counts).fetchone()[0] or self._run(lacking).fetchall())

    def prepare(self, *, in_full: bool) -> None:
        """Make the table, or add the columns that it lacks."""
        table, present, self._in_full = self._table, self._columns(), in_full
        if not in_full:
            return
        for event in _EVENTS:
            self._run(f"DROP TRIGGER IF EXISTS main.{_trigger(table, event)}")
        lacking = [
            f"{quote(name)} {COLUMN_TYPES[kind]}"
            for name, kind in table.columns
            if name.lower() not in present
        ]
        self._is_new = not present
        if self._is_new:
            self._run(f"CREATE TABLE {self._own} ({', '.join(lacking)}, PRIMARY KEY ({self._key}))")
            return
        key = {table.columns[place][0].lower() for place in table.key}
        if key not in self._unique_sets():
            raise DeviceError(f"{table.name!r} has no PRIMARY KEY or UNIQUE on ({self._key})")
        for column in lacking:
            self._run(f"ALTER TABLE {self._own} ADD {column}")

    def delete(self) -> None:
        if self._is_new:
            return
        if self._in_full:  # NOT IN would keep a NULL key, and scan for one at each miss.
            kept = f"({self._key}) IN (SELECT {self._sent_key} FROM {self._copy} AS w)"
            self._run(f"DELETE FROM {self._own} WHERE CASE WHEN {kept} THEN 0 ELSE 1 END")
            return
        same = " AND ".join(f"kept.c{place} = w.c{place}" for place in self._table.key)
        self._run(
            f"DELETE FROM {self._own} WHERE ({self._key}) IN ("
            f" SELECT {self._sent_key} FROM copy.{self._table.changes} AS w"
            f" WHERE NOT EXISTS (SELECT 1 FROM {self._copy} AS kept WHERE {same}))"
        )

    def put(self) -> None:
        """Upsert the rows that differ. REPLACE would delete their children, and other columns."""
        insert = (
            f"INSERT INTO {self._own} ({', '.join(self._names)})"
            f" SELECT {self._values()} FROM {self._wanted}"
        )
        if self._is_new:
            self._run(insert)
            return
        updates = ", ".join(f"{name} = excluded.{name}" for name in self._names)
        upsert = (
            f"{insert} WHERE {self._is_lacking} ON CONFLICT ({self._key}) DO UPDATE SET {updates}"
        )
        try:
            self._run(upsert)
        except sqlite3.IntegrityError as error:
            is_open = self._connection.in_transaction  # Not after ON CONFLICT ROLLBACK.
            if not (is_open and str(error).startswith("UNIQUE") and self._free_unique_values()):
                raise
            self._run(upsert)

    def check(self) -> None:
        """Raise unless the table has just the copy's rows. A trigger or a type may change some."""
        if self._is_new:
            return
        table, declared = self._table, self._columns()
        for place, (name, kind) in enumerate(table.columns):
            own, sent = f"t.{self._names[place]}", f"w.c{place}"
            inexact = (
                f"SELECT 1 FROM {self._wanted} CROSS JOIN {self._own} AS t ON {self._joined}"
                f" WHERE typeof({own}) <> typeof({sent})"
                f" AND NOT tidegate_is_exact({own}, {sent}, ?)"
            )
            is_converted = declared[name.lower()] != COLUMN_TYPES[kind]
            if is_converted and self._run(f"{inexact} LIMIT 1", [kind]).fetchall():
                raise DeviceError(
                    f"{table.name}.{name} is declared {declared[name.lower()]}, which would change"
                    f" a value. Declare it {COLUMN_TYPES[kind]}"
                )
        if self.differs():
            raise DeviceError(
                f"{table.name!r} does not keep the rows as they are written: see its triggers,"
                " collations and conflict clauses"
            )

    def mark(self, holding: Holding) -> None:
        table = self._table
        for event in _EVENTS if self._in_full else ():
            self._run(
                f"CREATE TRIGGER main.{_trigger(table, event)} AFTER {event} ON {quote(table.name)}"
                f" BEGIN UPDATE {RECEIVED} SET edited = 1"
                f" WHERE name = {_literal(table.name)} AND NOT edited; END"
            )
        edition = holding.name, holding.release, holding.copy
        self._run(
            f"INSERT OR REPLACE INTO {RECEIVED} VALUES (?, ?, ?, ?, ?, 0)",
            [table.name, *edition, _definition(self._connection, table)],
        )

    def _free_unique_values(self) -> bool:
        """Give the changing rows random UNIQUE values, since SQLite cannot swap two."""
        table, unique = self._table, set[str]().union(*self._unique_sets())
        moved = [
            (place, self._names[place])
            for place, (name, _) in enumerate(table.columns)
            if name.lower() in unique and place not in table.key
        ]
        for place, name in moved:
            self._run(
                f"UPDATE {self._own} SET {name} = CASE typeof({name}) WHEN 'blob' THEN"
                " randomblob(16) WHEN 'text' THEN 'x' || hex(randomblob(16)) ELSE random() END"
                f" WHERE {name} NOTNULL AND ({self._key}) IN (SELECT {self._sent_key}"
                f" FROM {self._wanted} CROSS JOIN {self._own} AS t ON {self._joined}"
                f" WHERE t.{name} IS NOT +w.c{place})"
            )
        return bool(moved)

    def _values(self, suffix: str = "") -> str:
        return ", ".join(f"+w.c{place}{suffix}" for place in range(len(self._names)))

    def _columns(self) -> dict[str, str]:
        """Return the declared type of each column, by its name in lower case."""
        found = self._run("SELECT name, type FROM pragma_table_info(?, 'main')", [self._table.name])
        return {name.lower(): declared.upper() for name, declared in found}

    def _unique_sets(self) -> list[set[str]]:
        sets: dict[str, set[str]] = {}
        for index, column in self._run(
            "SELECT '', name FROM pragma_table_info(?1, 'main') WHERE pk UNION ALL"
            " SELECT i.name, coalesce(c.name, '') FROM pragma_index_list(?1, 'main') AS i,"
            " pragma_index_info(i.name, 'main') AS c WHERE i.\"unique\"",
            (self._table.name,),
        ):
            sets.setdefault(index, set()).add(column.lower())
        return list(sets.values())


def _forbid_cascades(connection: sqlite3.Connection, tables: list[Table]) -> None:
    """Have the transaction fail if a foreign key's action would change any other table."""
    received = {table.name.lower() for table in tables}
    references = connection.execute(
        'SELECT m.name, f."table", f."from", f.on_delete, f.on_update'
        " FROM main.sqlite_master AS m, pragma_foreign_key_list(m.name, 'main') AS f"
        " WHERE m.type = 'table'"
    ).fetchall()
    for number, (child, parent, column, on_delete, on_update) in enumerate(references):
        if parent.lower() not in received or child.lower() in received:
            continue
        refusal = _literal(
            f"it would change rows of {child!r}, which refer to {parent!r}."
            " To allow that, set receive_cascade"
        )
        events = ["DELETE"] if on_delete == "CASCADE" else []
        if on_delete.startswith("SET") or on_update.startswith(("SET", "CASCADE")):
            events.append(f"UPDATE OF {quote(column)}")
        for event in events:
            connection.execute(
                f"CREATE TEMP TRIGGER guard_{number}_{event[0]} BEFORE {event}"
                f" ON main.{quote(child)} BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )


def _is_untouched(connection: sqlite3.Connection, table: Table, edition: str | None) -> bool:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [RECEIVED]).fetchall():
        return False
    query = f"SELECT edition, definition, edited FROM {RECEIVED} WHERE name = ?"
    found = connection.execute(query, [table.name]).fetchall()
    return found == [(edition, _definition(connection, table), 0)]


def _definition(connection: sqlite3.Connection, table: Table) -> str:
    """Return a digest of the table's SQL and its triggers'. A migration changes it."""
    query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE ORDER BY name"
    found = connection.execute(query, [table.name]).fetchall()
    return hashlib.sha256(ascii(found).encode()).hexdigest()[:16]


def _is_exact(stored: Value, sent: Value, kind: str) -> bool:
    """Return whether a value that a column has converted to another type still says the same."""
    if kind == "text":
        return str(stored) == sent
    if isinstance(stored, float) and isinstance(sent, int):
        return stored == sent
    try:
        return Decimal(str(stored)) == Decimal(str(sent))
    except InvalidOperation:
        return False


def _trigger(table: Table, event: str) -> str:
    return quote(f"{RECEIVED}_{table.name.lower()}_{event.lower()}")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
