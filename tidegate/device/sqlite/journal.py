"""The triggers and journals that the agent keeps in the application's file.

Each synced table has a journal, to which triggers append the keys of the rows that change. They
name no other column, so they block no migration, and they only append, so the conflict clause of
the application's statement, which overrides theirs, has nothing to act on. A journal trims itself:
the agent writes to the file only to install.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from tidegate.wire.values import Value

from ..errors import DeviceError
from .catalog import OWN_PREFIX, Table
from .database import quote

FORMAT_VERSION = 1

_PREFIX = f"{OWN_PREFIX}v{FORMAT_VERSION}_"


class Position(NamedTuple):
    """A journal entry. The random nonce tells it from the same number in a restored file."""

    seq: int
    nonce: int


# Where a journal ends that the application has emptied, say by clearing every table it finds.
START = Position(0, 0)


class Broken(Exception):
    """The journal no longer continues from where it was last read. The text says why."""


def installed(connection: sqlite3.Connection) -> dict[str, str]:
    """The agent's objects in the file: name to SQL."""
    objects = dict(
        connection.execute(
            "SELECT name, sql FROM sqlite_master"
            " WHERE type IN ('table', 'trigger') AND name GLOB ?",
            (f"{OWN_PREFIX}v[0-9]*_*",),
        )
    )
    for name in objects:
        if not name.startswith(_PREFIX):
            raise DeviceError(
                f"the database has a journal of a newer format than {FORMAT_VERSION} ({name!r}):"
                " use the agent that made it"
            )
    return objects


def is_capturing(table: Table, objects: dict[str, str]) -> bool:
    """Return whether the table's journal and triggers are all among `objects`, unchanged."""
    return all(
        objects.get(name) in (sql, _without_types(sql))
        for name, sql in _capture_objects(table).items()
    )


def has_journal(name: str, objects: dict[str, str]) -> bool:
    """Return whether `objects` has a journal for the table of this name."""
    return name_for(name) in objects


def plan(tables: Iterable[Table], objects: dict[str, str], keep: int) -> list[str]:
    """Return the statements that leave exactly these tables captured. Empty if they already are.

    Each journal keeps its last `keep` entries.
    """
    intact: set[str] = set()
    creates: list[str] = []
    for table in tables:
        journal = _journal(table)
        wanted = _capture_objects(table)
        if is_capturing(table, objects):
            intact.update(wanted)
            if objects[journal] != wanted[journal]:
                creates += _redeclare(journal, wanted[journal])
        else:
            # Changes may have been missed. With a new journal, any reader finds that out.
            creates += [*wanted.values(), f"INSERT INTO {journal}(nonce) VALUES (random())"]
        trim = _trim_trigger(journal, keep)
        is_unchanged = journal in intact and objects[journal] == wanted[journal]
        if is_unchanged and objects.get(f"{journal}_trim") == trim:
            intact.add(f"{journal}_trim")
        else:
            creates.append(trim)
    # Triggers go first: one whose journal is missing fails every write.
    drops = [
        f"DROP {kind} {quote(name)}"
        for kind in ("TRIGGER", "TABLE")
        for name, sql in objects.items()
        if name not in intact and sql.startswith(f"CREATE {kind}")
    ]
    return drops + creates


def end(connection: sqlite3.Connection, table: Table) -> Position:
    """Return the position of the journal's last entry."""
    row = connection.execute(
        f"SELECT seq, nonce FROM {_journal(table)} ORDER BY seq DESC LIMIT 1"
    ).fetchone()
    return Position(*row) if row else START


def end_of(connection: sqlite3.Connection, name: str) -> Position | None:
    """Like `end`, by the name of a table that may be gone. None if it has no journal."""
    if not _has_table(connection, journal := name_for(name)):
        return None
    row = connection.execute(f"SELECT seq, nonce FROM {journal} ORDER BY seq DESC LIMIT 1")
    return Position(*(row.fetchone() or START))


def has_entry(connection: sqlite3.Connection, name: str, entry: Position) -> bool | None:
    """Return whether a table's journal has this entry, or None if it may have had it.

    It may have if it is trimmed past the entry, or if a migration dropped it and left a trigger.
    """
    if not _has_table(connection, journal := name_for(name)):
        return None if _exists(connection, f"{journal}_insert") else False
    query = f"SELECT seq, nonce FROM {journal} WHERE seq >= ? ORDER BY seq LIMIT 1"
    row = connection.execute(query, (entry.seq,)).fetchone()
    return None if row and row[0] > entry.seq else row == entry


def renumber_new(connection: sqlite3.Connection, name: str, seq: int) -> Position | None:
    """Give this number to the only entry of a journal that was just made, and return the entry."""
    connection.execute(f"UPDATE {name_for(name)} SET seq = ?", (seq,))
    return end_of(connection, name)


def read(
    connection: sqlite3.Connection, table: Table, after: Position, limit: int
) -> list[tuple[Position, tuple[Value, ...]]]:
    """Return the entries after a position, each with the values of the table's `identity`.

    Raises `Broken` if the journal no longer has that position.
    """
    rows = connection.execute(
        f"SELECT * FROM {_journal(table)} WHERE seq >= ? ORDER BY seq LIMIT ?",
        (after.seq, limit + 1),
    ).fetchall()
    if after == START and (not rows or rows[0][0] == 1):
        rows.insert(0, START)
    if rows and rows[0][0] > after.seq:
        raise Broken("more rows changed than its journal holds")
    if not rows or rows[0][:2] != after:
        raise Broken("the database was restored or replaced, or the table was rebuilt")
    return [(Position(row[0], row[1]), row[2:]) for row in rows[1 : limit + 1]]


def name_for(table: str) -> str:
    """Return the name of a table's journal."""
    return _PREFIX + hashlib.sha256(table.encode()).hexdigest()[:16]


def _journal(table: Table) -> str:
    return name_for(table.name)


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    """Ask the parsed schema, since sqlite_master has no index and may have thousands of rows."""
    return bool(connection.execute(f"PRAGMA table_info({name})").fetchall())


def _exists(connection: sqlite3.Connection, name: str) -> bool:
    return bool(
        connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall()
    )


def _capture_objects(table: Table) -> dict[str, str]:
    journal = _journal(table)
    names = [quote(name) for name in table.identity]
    slots = ", ".join(f"k{index}" for index in range(len(names)))
    # Tools that reflect a schema need types. BLOB converts nothing: 1, '1' and x'31' stay apart.
    typed = ", ".join(f"k{index} BLOB" for index in range(len(names)))
    moved = " OR ".join(f"old.{name} IS NOT new.{name} COLLATE BINARY" for name in names)
    # Plain UPDATE, since UPDATE OF would miss `SET rowid = ...`.
    triggers = {
        "insert": ("INSERT", "", "new"),
        "update": ("UPDATE", "", "new"),
        "move": ("UPDATE", f" WHEN {moved}", "old"),
        "delete": ("DELETE", "", "old"),
    }
    objects = {journal: f"CREATE TABLE {journal}(seq INTEGER PRIMARY KEY, nonce INT, {typed})"}
    for suffix, (event, condition, row) in triggers.items():
        # VALUES, since for INSERT ... SELECT SQLite would make a temporary table each time.
        key = ", ".join(f"{row}.{name}" for name in names)
        objects[f"{journal}_{suffix}"] = (
            f"CREATE TRIGGER {journal}_{suffix} AFTER {event} ON {quote(table.name)}{condition}"
            f" BEGIN INSERT INTO {journal}(nonce, {slots}) VALUES (random(), {key}); END"
        )
    return objects


def _without_types(sql: str) -> str:
    """Return an object's SQL as earlier agents wrote it. Their journals' columns had no types."""
    if not sql.startswith("CREATE TABLE"):
        return sql
    return sql.replace("nonce INT", "nonce").replace(" BLOB", "")


def _redeclare(journal: str, sql: str) -> list[str]:
    """Return statements that change a journal's definition and leave its entries where they are.

    This is SQLite's procedure for a change that affects no stored value. A copy would lock the
    application out for longer. Other connections notice because the trim trigger is made again.
    """
    return [
        "PRAGMA writable_schema = ON",
        f"UPDATE sqlite_master SET sql = '{sql}' WHERE type = 'table' AND name = '{journal}'",
        "PRAGMA writable_schema = OFF",
    ]


def _trim_trigger(journal: str, keep: int) -> str:
    # Trimming a page's worth at a time spares most transactions a write at the journal's far end.
    return (
        f"CREATE TRIGGER {journal}_trim AFTER INSERT ON {journal}"
        f" WHEN new.seq % {min(keep, 256)} = 0"
        f" BEGIN DELETE FROM {journal} WHERE seq < new.seq - {keep}; END"
    )
