"""The journal of an `every_change` table, to which triggers copy each change with its values.

It stands beside the journal of keys, and outlives migrations: it has a slot for each column that
was ever synced, and a *layout* entry says how to read the entries after it. An entry's number is
its offset in bytes, which lets the journal trim itself to a size. `change_triggers` installs it.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from tidegate.wire.stamps import stamp_at, stamp_of_insert
from tidegate.wire.values import Value

from . import journal
from .catalog import OWN_PREFIX
from .database import quote
from .journal import Position, key_of
from .rows import Row, make_row, select_bounded

SEQ, NONCE, OP, DEFINITION, FOUND, LAYOUT, TICK = (
    OWN_PREFIX + name for name in ("seq", "nonce", "op", "definition", "found", "layout", "tick")
)
# Where a journal ends that the application has emptied, say by clearing every table it finds.
START = Position(0, 0)
# The bytes counted for an entry in addition to its values. It is also the first entry's number.
ENTRY_BYTES = 32
# The table's definition at the time of a change, against the one that its triggers were made for.
UNCHANGED, ALTERED, RENAMED = range(3)
# A slot's default, which stays where a trigger could not copy the column.
NOT_COPIED = bytes.fromhex("f7c1006e0ba9d254")


class Broken(Exception):
    """The journal no longer continues from where it was last read. The text says why."""


class Layout(NamedTuple):
    """How to read and send the entries that follow."""

    heading: str
    columns: list[str]
    # The names that a key is made of, the rowid as `ROWID`.
    identity: list[str]
    keep_history: bool
    # Why changes before this point may be missing or inexact, if they may.
    gap: str | None = None


class Change(NamedTuple):
    """One insert, update or delete of the application's."""

    op: str
    # The keys before and after it. An insert has none before, and a delete none after.
    old_key: str | None
    row: Row | None
    # Whether the journal has all of it. If not, the missing values are NULL, or all is None.
    is_whole: bool
    # The last entry of the journal of keys before it, and the stamp of the row that it inserts.
    tick: int = 0
    born: int = 0


class ChangePage(NamedTuple):
    """Consecutive changes of one layout."""

    changes: list[Change]
    end: Position
    is_last: bool


def name_for(table: str) -> str:
    return f"{journal.name_for(table, 1)}_changes"


def key_slots(count: int, which: str = "key") -> list[str]:
    """Return the slots for a row's key, or with `which` as "old", for its key before an update."""
    return [f"{OWN_PREFIX}{which}{index}" for index in range(count)]


def slots(connection: sqlite3.Connection, table: str) -> list[str]:
    """Return the names of the journal's columns. Empty if the table has no such journal."""
    return [row[1] for row in connection.execute(f"PRAGMA table_info({name_for(table)})")]


def end(connection: sqlite3.Connection, table: str) -> Position:
    """Return the position of the journal's last entry."""
    query = f"SELECT {SEQ}, {NONCE} FROM {name_for(table)} ORDER BY {SEQ} DESC LIMIT 1"
    return Position(*(connection.execute(query).fetchone() or START))


def check_position(connection: sqlite3.Connection, table: str, position: Position) -> None:
    """Raise `Broken` unless the journal still goes on from this position."""
    if not slots(connection, table):
        raise Broken("its journal of changes was removed")
    query = f"SELECT {SEQ}, {NONCE} FROM {name_for(table)} WHERE {SEQ} >= ? ORDER BY {SEQ} LIMIT 1"
    first = connection.execute(query, (position.seq,)).fetchone()
    if first == position or (position == START and (not first or first[0] <= ENTRY_BYTES)):
        return
    if (
        first
        and not _has_entries_before(connection, table, position.seq)
        and first[0] > ENTRY_BYTES
    ):
        raise Broken("more changed than journal_bytes holds, or the database was replaced")
    raise Broken("the database was restored or replaced, or its journal of changes was made anew")


def has_position(connection: sqlite3.Connection, table: str, position: Position) -> bool:
    """Return whether the journal has this very entry, which no other database has."""
    try:
        check_position(connection, table, position)
    except Broken:
        return False
    return position != START


def next_layout(
    connection: sqlite3.Connection, table: str, after: Position
) -> tuple[Layout, Position] | None:
    """Return the entry after a position, if that is a layout."""
    row = connection.execute(
        f"SELECT {LAYOUT}, {SEQ}, {NONCE} FROM {name_for(table)}"
        f" WHERE {SEQ} > ? ORDER BY {SEQ} LIMIT 1",
        (after.seq,),
    ).fetchone()
    return (Layout(**json.loads(row[0])), Position(*row[1:])) if row and row[0] else None


def read(
    connection: sqlite3.Connection,
    table: str,
    after: Position,
    layout: Layout,
    *,
    rows: int,
    size: int,
    largest_value: int,
) -> ChangePage:
    """Return the changes after a position, up to a count, a size or the next layout."""
    count = len(layout.identity)
    tick = TICK if TICK in slots(connection, table) else "0"
    selected = [
        SEQ,
        NONCE,
        OP,
        DEFINITION,
        FOUND,
        tick,
        *key_slots(count),
        *key_slots(count, "old"),
    ]
    selected += [select_bounded(quote(name), largest_value) for name in layout.columns]
    query = f"SELECT {', '.join(selected)} FROM {name_for(table)} WHERE {SEQ} > ? ORDER BY {SEQ}"
    changes: list[Change] = []
    with closing(connection.execute(query, (after.seq,))) as cursor:
        for seq, nonce, op, definition, found, at, *rest in cursor:
            if op == "layout" or size <= 0 or len(changes) >= rows:
                return ChangePage(changes, after, is_last=False)
            if definition == RENAMED or not found:
                change = Change(op, None, None, is_whole=False)
            else:
                change = _change(
                    op, layout, rest[:count], rest[count : 2 * count], rest[2 * count :]
                )
            is_new = change.row and change.row.key != change.old_key
            born = _birth(connection, table, layout, at, change) if at and is_new else 0
            changes.append(change._replace(tick=at or 0, born=born))
            size -= change.row.size if change.row else 2 * ENTRY_BYTES + len(change.old_key or "")
            after = Position(seq, nonce)
    return ChangePage(changes, after, is_last=True)


def _change(
    op: str, layout: Layout, key: Sequence[Value], old_key: Sequence[Value], values: list[Value]
) -> Change:
    if op == "delete":
        return Change(op, key_of(layout.identity, key), None, is_whole=True)
    is_whole = True
    if NOT_COPIED in values:
        known = dict(zip(layout.identity, key))
        missing = [name for name, value in zip(layout.columns, values) if value == NOT_COPIED]
        is_whole = known.keys() >= {*missing}
        values = [known.get(n) if v == NOT_COPIED else v for n, v in zip(layout.columns, values)]
    row = make_row(key_of(layout.identity, key), tuple(values))
    return Change(op, key_of(layout.identity, old_key) if op == "update" else None, row, is_whole)


def _birth(
    connection: sqlite3.Connection, table: str, layout: Layout, tick: int, change: Change
) -> int:
    """Return the stamp of the insert that follows a tick in the journal of keys."""
    tag = journal.tag_of(table, layout.identity)
    for entry in journal.read(connection, tick, tick + 2, 2, [tag]):
        key = key_of(layout.identity, entry.slots)
        if entry.op == journal.INSERT and change.row and key == change.row.key:
            return stamp_of_insert(entry.seq, entry.nonce)
    return stamp_at(tick + 1)


def _has_entries_before(connection: sqlite3.Connection, table: str, seq: int) -> bool:
    query = f"SELECT 1 FROM {name_for(table)} WHERE {SEQ} <= ? LIMIT 1"
    return bool(connection.execute(query, (seq,)).fetchall())
