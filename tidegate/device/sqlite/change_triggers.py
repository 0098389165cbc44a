"""Installs the triggers that fill a journal of changes, and renews them after a migration.

A trigger that names `new.column` makes the application's DROP COLUMN fail. So these append an
entry with the key, and then copy the row into it:

    UPDATE journal SET (a, b) = (SELECT a, b FROM (SELECT * FROM t WHERE rowid = new.rowid)) ...

Once `t` has no column `b`, that name resolves to the journal's own slot, which keeps its default.
RENAME COLUMN leaves the names alone too, since they are a subquery's. The copy is exact as long as
no other trigger has changed the row first, and SQLite fires a table's newest trigger first.
"""

from __future__ import annotations

import hashlib
import json
import re
import sqlite3
from collections.abc import Mapping, Sequence

from . import change_journal, first_format, journal
from .catalog import OWN_PREFIX, Table
from .change_journal import (
    ALTERED,
    DEFINITION,
    ENTRY_BYTES,
    FOUND,
    LAYOUT,
    NONCE,
    NOT_COPIED,
    OP,
    RENAMED,
    SEQ,
    TICK,
    UNCHANGED,
    Layout,
    key_slots,
)
from .database import quote
from .journal import Position

# SQLite's default limit for a table.
_MAX_SLOTS = 2000
# The most entries whose new columns an installation fills in. The application waits meanwhile.
_MAX_COMPLETED_ENTRIES = 20_000
_EVENTS = ("insert", "update", "delete")
_OWNED = re.compile(r"(.*_changes)(_[a-z]+)?")
_NOT_COPIED = f"x'{NOT_COPIED.hex()}'"
_ROW = f"{OWN_PREFIX}row"

_INTERRUPTED = "the table had no triggers for a while, as after a rebuild"
_OVERTAKEN = "a new trigger of the application's could change rows before they were copied"
_COLUMN_GONE = "a column was dropped or renamed between two migrations, with changes unread"


def journal_of(name: str) -> str | None:
    """Return the journal of changes that one of the agent's objects is, or belongs to."""
    found = _OWNED.fullmatch(name)
    return found[1] if found else None


def why_unsupported(table: Table) -> str | None:
    """Return why a table cannot have a journal of changes, if it cannot."""
    if any(column.name.lower().startswith(OWN_PREFIX) for column in table.columns):
        return f"every_change cannot copy a column whose name begins with {OWN_PREFIX}"
    if len(table.columns) + 2 * len(table.identity) + 7 > _MAX_SLOTS:
        return "it has too many columns for every_change"
    return None


def removal(name: str, objects: Mapping[str, str], *, keep_entries: bool) -> list[str]:
    """Return the statements that remove a journal's triggers, and perhaps the journal."""
    triggers = [each for each in objects if journal_of(each) == name != each]
    drops = [f"DROP TRIGGER {quote(trigger)}" for trigger in triggers]
    return drops if keep_entries or name not in objects else [*drops, f"DROP TABLE {quote(name)}"]


class ChangeTriggers:
    """The triggers that one table should have. Make it in the transaction that read `objects`."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        table: Table,
        layout: Layout,
        objects: Mapping[str, str],
        journal_bytes: int,
    ) -> None:
        self._table, self._layout, self._objects = table, layout, objects
        self._journal = change_journal.name_for(table.synced_as)
        self._keys = key_slots(len(table.identity))
        self._old_keys = key_slots(len(table.identity), "old")
        self._columns = [quote(name) for name in layout.columns]
        (definition,) = connection.execute(
            "SELECT hex(sql) FROM sqlite_master WHERE type = 'table' AND name = ?", (table.name,)
        ).fetchone()
        self._wanted = {f"{self._journal}_{op}": self._trigger(op, definition) for op in _EVENTS}
        self._wanted[f"{self._journal}_trim"] = self._trim_trigger(journal_bytes)
        self._is_attached, self._newer = self._read_trigger_order(connection)

    @property
    def are_installed(self) -> bool:
        is_same = self._wanted.items() <= self._objects.items()
        return is_same and self._journal in self._objects and not self._newer

    def install(
        self, connection: sqlite3.Connection, read_to: Position | None, *, keep_entries: bool
    ) -> bool:
        """Make or renew the journal and its triggers. Returns whether the journal is a new one.

        `read_to` is how far the agent has read it.
        """
        present = change_journal.slots(connection, self._table.synced_as)
        added = self._missing_slots(present)
        is_new = not (keep_entries and present) or len(present) + len(added) > _MAX_SLOTS
        for statement in removal(self._journal, self._objects, keep_entries=not is_new):
            connection.execute(statement)
        gap = None
        if is_new:
            connection.execute(
                f"CREATE TABLE {self._journal}({SEQ} INTEGER PRIMARY KEY, {NONCE} INT, {OP} TEXT,"
                f" {DEFINITION} INT, {FOUND} INT DEFAULT 1, {LAYOUT} TEXT,"
                f" {', '.join(self._missing_slots([]))})"
            )
        else:
            for slot in added:
                connection.execute(f"ALTER TABLE {self._journal} ADD COLUMN {slot}")
            gap = self._carry_over(connection, read_to, present)
        self._add_layout(connection, self._next_seq(), gap)
        for statement in self._wanted.values():
            connection.execute(statement)
        return is_new

    def _read_trigger_order(self, connection: sqlite3.Connection) -> tuple[bool, list[str]]:
        """Return whether the agent's triggers are on the table, and the SQL of any newer ones."""
        triggers = connection.execute(
            "SELECT name, sql FROM sqlite_master"
            " WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid",
            (self._table.name,),
        ).fetchall()
        own = [place for place, (name, _) in enumerate(triggers) if name in self._wanted]
        later = triggers[own[0] :] if own else []
        return len(own) == len(_EVENTS), [s for name, s in later if not name.startswith(OWN_PREFIX)]

    def _missing_slots(self, present: Sequence[str]) -> list[str]:
        """Return the definitions of the slots to add. BLOB converts no value."""
        taken = {name.encode().lower() for name in present}  # As in SQLite, only ASCII has case.
        wanted = {TICK: "INT", **dict.fromkeys([*self._keys, *self._old_keys], "BLOB")}
        wanted.update(dict.fromkeys(self._layout.columns, f"BLOB DEFAULT {_NOT_COPIED}"))
        return [
            f"{quote(n)} {kind}" for n, kind in wanted.items() if n.encode().lower() not in taken
        ]

    def _carry_over(
        self, connection: sqlite3.Connection, read_to: Position | None, present: Sequence[str]
    ) -> str | None:
        """Fit the unread entries to the new layout. Returns why they may be inexact, if so."""
        has_key_triggers = (first_format.is_capturing, journal.is_capturing)
        objects = dict(self._objects)
        if not (self._is_attached and any(has(self._table, objects) for has in has_key_triggers)):
            return _INTERRUPTED
        # Such a trigger can keep every change out of the journal.
        if any(re.search(r"raise\W+ignore", each, re.IGNORECASE) for each in self._newer):
            return _OVERTAKEN
        if read_to is None or read_to == change_journal.end(connection, self._table.synced_as):
            return None
        connection.execute(  # The triggers are on this table, so those changes were its own.
            f"UPDATE {self._journal} SET {DEFINITION} = {ALTERED}"
            f" WHERE {SEQ} > ? AND {DEFINITION} = {RENAMED}",
            (read_to.seq,),
        )
        (first,) = connection.execute(
            f"SELECT min({SEQ}) FROM {self._journal} WHERE {DEFINITION} = {ALTERED} AND {SEQ} >"
            f" (SELECT coalesce(max({SEQ}), ?1) FROM {self._journal}"
            f" WHERE {SEQ} > ?1 AND {OP} = 'layout')",
            (read_to.seq,),
        ).fetchone()
        if first:  # The changes from here on were made to the table as it is now.
            self._complete_entries(connection, first)
            gap = _COLUMN_GONE if self._has_unsendable_values(connection, first, present) else None
            self._add_layout(connection, str(first - 1), gap)
        return _OVERTAKEN if self._may_be_overtaken(connection) else None

    def _complete_entries(self, connection: sqlite3.Connection, first: int) -> None:
        """Give each row's last entry the columns that the old triggers did not know."""
        count = f"SELECT count(*) FROM {self._journal} WHERE {SEQ} >= {first}"
        if connection.execute(count).fetchone()[0] > _MAX_COMPLETED_ENTRIES:
            return
        collations = [part.collation for part in self._table.key] + ["BINARY"]
        same_key = " AND ".join(
            f"{_ROW}.{quote(name)} COLLATE {quote(collation)} IS {self._journal}.{slot}"
            for name, collation, slot in zip(self._table.identity, collations, self._keys)
        )
        # VACUUM may have given the rowid to another row.
        same_values = " AND ".join(
            f"{self._journal}.{name} IS CASE {self._journal}.{name} WHEN {_NOT_COPIED}"
            f" THEN {_NOT_COPIED} ELSE {_ROW}.{name} END"
            for name in self._columns[:100]
        )
        row = f"FROM {quote(self._table.name)} AS {_ROW} WHERE {same_key}"
        names = ", ".join(self._columns)
        connection.execute(
            f"UPDATE {self._journal} SET ({names}) = (SELECT {names} {row})"
            f" WHERE {SEQ} IN (SELECT max({SEQ}) FROM {self._journal} WHERE {SEQ} >= {first}"
            f" GROUP BY {', '.join(self._keys)}) AND {OP} <> 'delete' AND {DEFINITION} = {ALTERED}"
            f" AND EXISTS (SELECT 1 {row} AND {same_values})"
        )

    def _has_unsendable_values(
        self, connection: sqlite3.Connection, first: int, present: Sequence[str]
    ) -> bool:
        """Return whether an entry from `first` on has a value of a column that is gone now."""
        kept = {name.encode().lower() for name in self._layout.columns}
        return any(
            connection.execute(
                f"SELECT 1 FROM {self._journal}"
                f" WHERE {SEQ} >= {first} AND {quote(name)} IS NOT {_NOT_COPIED} LIMIT 1"
            ).fetchall()
            for name in present
            if not name.startswith(OWN_PREFIX) and name.encode().lower() not in kept
        )

    def _may_be_overtaken(self, connection: sqlite3.Connection) -> bool:
        """Return whether a newer trigger names the table, or one whose triggers lead to it."""
        triggers = connection.execute(
            "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall()
        leading = [self._table.name]
        for table in leading:  # The loop appends to this list.
            leading += {
                owner
                for name, owner, sql in triggers
                if not name.startswith(OWN_PREFIX) and owner not in leading and _names(sql, table)
            }
        return any(_names(sql, table) for sql in self._newer for table in leading)

    def _add_layout(self, connection: sqlite3.Connection, seq: str, gap: str | None) -> None:
        connection.execute(
            f"INSERT INTO {self._journal}({SEQ}, {NONCE}, {OP}, {LAYOUT})"
            f" VALUES ({seq}, random(), 'layout', ?)",
            (json.dumps(self._layout._replace(gap=gap)._asdict()),),
        )

    def _next_seq(self) -> str:
        """Return SQL for the next entry's number: the last one's, plus that entry's size."""
        slots = [LAYOUT, *self._keys, *self._old_keys, *self._columns]
        sizes = [f"ifnull(length(CAST({slot} AS BLOB)), 0)" for slot in slots]
        # In groups, because SQLite limits the depth of an expression.
        groups = [f"({' + '.join(sizes[n : n + 50])})" for n in range(0, len(sizes), 50)]
        return (
            f"ifnull((SELECT {SEQ} + {ENTRY_BYTES + len(slots)} + {' + '.join(groups)}"
            f" FROM {self._journal} ORDER BY {SEQ} DESC LIMIT 1), {ENTRY_BYTES})"
        )

    def _trigger(self, op: str, definition: str) -> str:
        table, name = self._table, f"{self._journal}_{op}"
        literal = "'" + table.name.replace("'", "''") + "'"
        compared = (
            f"CASE WHEN (SELECT CAST(sql AS BLOB) = x'{definition}' FROM sqlite_master"
            f" WHERE name = {literal} AND type = 'table') THEN {UNCHANGED}"
            f" WHEN (SELECT tbl_name = {literal} FROM sqlite_master WHERE name = '{name}')"
            f" THEN {ALTERED} ELSE {RENAMED} END"
        )
        entry = {SEQ: self._next_seq(), NONCE: "random()", OP: f"'{op}'", DEFINITION: compared}
        entry[TICK] = f"(SELECT max(seq) FROM {journal.JOURNAL})"
        for key, old_key, column in zip(self._keys, self._old_keys, map(quote, table.identity)):
            entry[key] = f"{'old' if op == 'delete' else 'new'}.{column}"
            if op == "update":
                entry[old_key] = f"old.{column}"
        # The digest makes the triggers differ whenever the layout does.
        digest = hashlib.sha256(json.dumps(self._layout).encode()).hexdigest()[:16]
        return (
            f"CREATE TRIGGER {name} AFTER {op.upper()} ON {quote(table.name)} BEGIN /* {digest} */"
            f" INSERT INTO {self._journal}({', '.join(entry)})"
            f" VALUES ({', '.join(entry.values())});"
            f"{'' if op == 'delete' else self._copy_row()} END"
        )

    def _copy_row(self) -> str:
        table, names = self._table, ", ".join(self._columns)
        same_row = " AND ".join(
            f"{_ROW}.{quote(part.name)} COLLATE {quote(part.collation)} = new.{quote(part.name)}"
            for part in table.order
        )
        # After a migration, an excluded column may have the name of one that is synced.
        trusted = RENAMED if len(self._columns) == len(table.columns) else UNCHANGED
        return (
            f" UPDATE {self._journal} SET ({FOUND}, {names}) = (SELECT 1, {names} FROM"
            f" (SELECT * FROM {quote(table.name)} AS {_ROW} WHERE {same_row}))"
            f" WHERE {SEQ} = (SELECT max({SEQ}) FROM {self._journal})"
            f" AND {DEFINITION} <= {trusted};"
        )

    def _trim_trigger(self, journal_bytes: int) -> str:
        # Trimming several pages at a time spares most transactions a write at the far end.
        kept = journal_bytes - min(journal_bytes // 16, 64 * 1024)
        return (
            f"CREATE TRIGGER {self._journal}_trim AFTER INSERT ON {self._journal}"
            f" WHEN (SELECT min({SEQ}) FROM {self._journal}) < new.{SEQ} - {journal_bytes}"
            f" BEGIN DELETE FROM {self._journal} WHERE {SEQ} < new.{SEQ} - {kept}; END"
        )


def _names(trigger: str, table: str) -> bool:
    """Return whether a trigger's body names a table."""
    body = re.split(r"\bbegin\b", trigger, maxsplit=1, flags=re.IGNORECASE)[-1]
    name = re.escape(re.split("[\"'`]", table)[0])
    return bool(re.search(rf"(?<!\w){name}(?!\w)", body, re.IGNORECASE))
