"""The triggers and the journal that the agent keeps in the application's file.

Triggers append the key of each row that changes, and what was done to it. They name no other
column, so they block no migration, and they only append, so the conflict clause of the
application's statement, which overrides theirs, has nothing to act on. All tables share one
journal, so its numbers are a clock for the whole database. It trims itself: the agent writes to
the file only to install.
"""

from __future__ import annotations

import hashlib
import re
import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tidegate.wire.keys import ROWID, key_text
from tidegate.wire.values import Value

from ..errors import DeviceError
from .catalog import OWN_PREFIX, Table
from .database import quote

FORMAT_VERSION = 2
JOURNAL = f"{OWN_PREFIX}v2_journal"

# The agent writes the last three when it gives a table its triggers. NEW is for a table that has
# missed nothing. Otherwise the table has had none for a while, and is now EMPTY or has rows.
INSERT, UPDATE, DELETE, NEW, EMPTY, RENEWED = range(6)

_SHAPE_BITS = 7
_TRIM_EVERY = 256
_MADE_FOR = re.compile(r"\); /\* ((?:[0-9a-f]{2})+) \*/ END$")
# A prune only frees space, so it may fill the journal to this many times its bound.
_PRUNE_FACTOR = 10


class Position(NamedTuple):
    """A journal entry. The random nonce tells it from the same number in a restored file."""

    seq: int
    nonce: int


class Entry(NamedTuple):
    seq: int
    nonce: int
    tag: int
    op: int
    # The row's identity, and then NULLs. The agent's own entries have their installation's `seq`.
    slots: Sequence[Value]


class Extent(NamedTuple):
    """Which database a journal is of, and how far it reaches."""

    database: int
    oldest: int
    end: Position
    # Whether it took over from the journals of format 1.
    is_upgraded: bool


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
        if not name.startswith((f"{OWN_PREFIX}v1_", f"{OWN_PREFIX}v2_")):
            raise DeviceError(
                f"the database has a journal of a newer format than {FORMAT_VERSION} ({name!r}):"
                " use the agent that made it"
            )
    return objects


def name_for(table: str, version: int = FORMAT_VERSION) -> str:
    """Return how the names of a table's triggers begin."""
    return f"{OWN_PREFIX}v{version}_{hashlib.sha256(table.encode()).hexdigest()[:16]}"


def identity_of(table: Table) -> list[str]:
    """Return the names that a table's keys are made of, the rowid as `ROWID`."""
    return [part.name for part in table.key] + ([ROWID] if table.rowid else [])


def key_of(identity: Sequence[str], slots: Sequence[Value]) -> str:
    pk = dict(zip(identity, slots))
    if len(pk) > 1 and None not in pk.values():
        pk.pop(ROWID, None)  # It only tells apart the rows whose keys hold NULL.
    return key_text(pk)


def tag_of(table: str, identity: Sequence[str]) -> int:
    """Return the number by which entries name a table. A key of another shape changes it."""
    shape = (2 * len(identity) + (ROWID in identity)) % (1 << _SHAPE_BITS)
    return int(name_for(table)[-10:], 16) << _SHAPE_BITS | shape


def is_capturing(table: Table, objects: dict[str, str]) -> bool:
    """Return whether the journal and the table's triggers are all among `objects`, unchanged."""
    return JOURNAL in objects and _triggers(table).items() <= objects.items()


def was_captured(name: str, objects: dict[str, str]) -> bool:
    """Return whether an agent has given triggers to the table of this name."""
    return f"{name_for(name)}_insert" in objects or name_for(name, 1) in objects


def made_for(trigger: str) -> str | None:
    """Return the name of the table that an insert trigger was made for."""
    found = _MADE_FOR.search(trigger)
    return bytes.fromhex(found[1]).decode(errors="replace") if found else None


def trimmed_to(keep: int) -> dict[str, str]:
    """Return the trigger that keeps about the last `keep` entries, by its name."""
    # It trims a page's worth at a time, which spares most transactions a write at the far end, and
    # not much more, which leaves the agent time to read a prune.
    every = min(keep, _TRIM_EVERY)
    kept = f"CASE new.op WHEN {DELETE} THEN {keep * _PRUNE_FACTOR} ELSE {keep} END"
    oldest = f"(SELECT min(seq) FROM {JOURNAL} WHERE seq > 0)"
    return {
        f"{JOURNAL}_trim": f"CREATE TRIGGER {JOURNAL}_trim AFTER INSERT ON {JOURNAL}"
        f" WHEN new.seq % {every} = 0 BEGIN DELETE FROM {JOURNAL}"
        f" WHERE seq > 0 AND seq < min(new.seq - {kept}, {oldest} + {2 * every}); END"
    }


def triggers_for(tables: Collection[Table]) -> dict[str, str]:
    return {name: sql for table in tables for name, sql in _triggers(table).items()}


def extent(connection: sqlite3.Connection) -> Extent | None:
    """Describe the journal. None if there is none, or the application has emptied it."""
    if not slot_count(connection):
        return None
    found = connection.execute(
        f"SELECT head.nonce, (SELECT min(seq) FROM {JOURNAL} WHERE seq > 0), last.seq, last.nonce,"
        f" head.k0 FROM {JOURNAL} AS head, {JOURNAL} AS last"
        f" WHERE head.seq = 0 AND last.seq = (SELECT max(seq) FROM {JOURNAL}) AND last.seq > 0"
    ).fetchone()
    return found and Extent(found[0], found[1], Position(*found[2:4]), bool(found[4]))


def slot_count(connection: sqlite3.Connection) -> int:
    """Return how many key columns the journal has room for, or 0 if there is no journal."""
    # The parsed schema, since sqlite_master has no index and may have thousands of rows.
    return max(len(connection.execute(f"PRAGMA table_info({JOURNAL})").fetchall()) - 4, 0)


def nonce_at(connection: sqlite3.Connection, seq: int) -> int | None:
    row = connection.execute(f"SELECT nonce FROM {JOURNAL} WHERE seq = ?", (seq,)).fetchone()
    return row and int(row[0])


def read(
    connection: sqlite3.Connection, after: int, through: int, limit: int, tags: Collection[int] = ()
) -> list[Entry]:
    """Return the entries between two numbers: all of them, or those with these tags."""
    chosen = f" AND tag IN ({', '.join(map(str, tags))})" if tags else ""
    query = f"SELECT * FROM {JOURNAL} WHERE seq > ? AND seq <= ?{chosen} ORDER BY seq LIMIT ?"
    rows = connection.execute(query, (after, through, limit))
    return [Entry(row[0], row[1], row[2], row[3], row[4:]) for row in rows]


def count_short_lived(connection: sqlite3.Connection, tag: int, after: int, through: int) -> int:
    """Count a table's rows that were both inserted and deleted between two numbers."""
    key = ", ".join(f"k{index}" for index in range(slot_count(connection)))
    # Beside min(), a bare column is that of the first entry.
    query = (
        f"SELECT total(max(deletes - (op <> {INSERT}), 0)) FROM ("
        f"SELECT min(seq), op, sum(op = {DELETE}) AS deletes FROM {JOURNAL}"
        f" WHERE seq > ? AND seq <= ? AND tag = ? AND op <= {DELETE} GROUP BY {key})"
    )
    return int(connection.execute(query, (after, through, tag)).fetchone()[0])


def has_new_triggers(connection: sqlite3.Connection, tag: int, after: int) -> bool:
    """Return whether an agent that did not know a table has given it triggers since a number."""
    query = f"SELECT 1 FROM {JOURNAL} WHERE seq > ? AND tag = ? AND op = {NEW} LIMIT 1"
    return bool(connection.execute(query, (after, tag)).fetchall())


def _triggers(table: Table) -> dict[str, str]:
    prefix, tag = name_for(table.synced_as), tag_of(table.synced_as, identity_of(table))
    names = [quote(name) for name in table.identity]
    slots = ", ".join(f"k{index}" for index in range(len(names)))
    moved = " OR ".join(f"old.{name} IS NOT new.{name} COLLATE BINARY" for name in names)

    def append(op: int, row: str) -> str:
        # VALUES, since for INSERT ... SELECT SQLite would make a temporary table each time.
        key = ", ".join(f"{row}.{name}" for name in names)
        values = f"random(), {tag}, {op}, {key}"
        return f"INSERT INTO {JOURNAL}(nonce, tag, op, {slots}) VALUES ({values});"

    # The comment outlasts a rename of the table, and the loss of the state file.
    signed = f"{append(INSERT, 'new')} /* {table.synced_as.encode().hex()} */"
    # Plain UPDATE, since UPDATE OF would miss `SET rowid = ...`.
    bodies = {
        "insert": ("INSERT", "", signed),
        "update": ("UPDATE", "", append(UPDATE, "new")),
        "move": ("UPDATE", f" WHEN {moved}", f"{append(DELETE, 'old')} {append(INSERT, 'new')}"),
        "delete": ("DELETE", "", append(DELETE, "old")),
    }
    return {
        f"{prefix}_{suffix}": f"CREATE TRIGGER {prefix}_{suffix} AFTER {event}"
        f" ON {quote(table.name)}{condition} BEGIN {body} END"
        for suffix, (event, condition, body) in bodies.items()
    }
