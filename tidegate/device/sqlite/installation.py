"""Installs, renews and removes the journal and its triggers."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Collection, Iterable, Sequence

from . import first_format, journal
from .catalog import Table
from .database import quote
from .journal import EMPTY, JOURNAL, NEW, RENEWED

_FIRST_FORMAT_JOURNAL = re.compile("_tidegate_v1_[0-9a-f]{16}")


def removal(objects: dict[str, str], names: Iterable[str]) -> list[str]:
    """Return the statements that drop these objects."""
    # Triggers go first: one whose journal is missing fails every write.
    ordered = sorted(names, key=lambda name: objects[name].startswith("CREATE TABLE"))
    return [f"DROP {objects[name].split()[1]} {quote(name)}" for name in ordered]


class Installation:
    """What leaves exactly these tables captured. Make it in the read that gave `objects`.

    The journal keeps its last `keep` entries. With `keeps_first_format`, an earlier agent's
    journals lose only their triggers, since the cloud's bookmarks may still point into them.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        tables: Sequence[Table],
        objects: dict[str, str],
        keep: int,
        *,
        keeps_first_format: bool,
    ) -> None:
        self._objects = objects
        self._renewed = [table for table in tables if not journal.is_capturing(table, objects)]
        self._slots = max([1, *(len(table.identity) for table in tables)])
        is_wanted = bool(tables) or JOURNAL in objects
        self._lacks_head = is_wanted and not journal.extent(connection)
        wanted = journal.triggers_for(tables) | (journal.trimmed_to(keep) if is_wanted else {})
        renewed = journal.triggers_for(self._renewed)
        self._creates = {n: s for n, s in wanted.items() if n in renewed or objects.get(n) != s}
        self._drops = [
            name
            for name in objects
            if (name in self._creates or name not in wanted)
            and name != JOURNAL
            and not (keeps_first_format and _FIRST_FORMAT_JOURNAL.fullmatch(name))
        ]

    @property
    def has_work(self) -> bool:
        return bool(self._lacks_head or self._creates or self._drops)

    def run(
        self, connection: sqlite3.Connection, known: Collection[str], last_seen: Sequence[int]
    ) -> None:
        """Do the work. `known` names the tables whose rows the agent has read before.

        `last_seen` is the database's id and the number of the last entry that was read, if any.
        """
        for statement in removal(self._objects, self._drops):
            connection.execute(statement)
        if not (self._creates or self._lacks_head):
            return
        first = self._prepare_journal(connection, last_seen)
        for statement in self._creates.values():
            connection.execute(statement)
        marks = [(0, NEW)] * self._lacks_head
        for table in self._renewed:
            tag = journal.tag_of(table.synced_as, journal.identity_of(table))
            marks.append((tag, self._mark_for(connection, table, known)))
        connection.executemany(
            f"INSERT INTO {JOURNAL}(seq, nonce, tag, op, k0) VALUES (?, random(), ?, ?, {first})",
            [(seq, *mark) for seq, mark in enumerate(marks, first)],
        )

    def _mark_for(
        self, connection: sqlite3.Connection, table: Table, known: Collection[str]
    ) -> int:
        if table.synced_as not in known or first_format.is_capturing(table, self._objects):
            return NEW
        query = f"SELECT 1 FROM {quote(table.name)} LIMIT 1"
        return RENEWED if connection.execute(query).fetchall() else EMPTY

    def _prepare_journal(self, connection: sqlite3.Connection, last_seen: Sequence[int]) -> int:
        """Make the journal, its entry 0 and its slots, and return the next entry's number."""
        objects = self._objects
        if JOURNAL not in objects:
            connection.execute(
                f"CREATE TABLE {JOURNAL}"
                "(seq INTEGER PRIMARY KEY, nonce INT, tag INT, op INT, k0 BLOB)"
            )
        # Tools that reflect a schema need types. BLOB converts nothing: 1, '1' and x'31' differ.
        for index in range(journal.slot_count(connection), self._slots):
            connection.execute(f"ALTER TABLE {JOURNAL} ADD COLUMN k{index} BLOB")
        if not self._lacks_head:
            return int(connection.execute(f"SELECT max(seq) + 1 FROM {JOURNAL}").fetchone()[0])
        # Triggers without their journal are what a migration tool leaves of the same database.
        was_dropped = JOURNAL not in objects and any("_v2_" in name for name in objects)
        database, seq = last_seen if was_dropped and last_seen else (None, -1)
        is_upgraded = JOURNAL not in objects and any("_v1_" in name for name in objects)
        connection.execute(f"DELETE FROM {JOURNAL}")
        connection.execute(
            f"INSERT INTO {JOURNAL}(seq, nonce, tag, op, k0)"
            f" VALUES (0, coalesce(?, random() | 1), 0, {NEW}, ?)",
            (database, is_upgraded),
        )
        return seq + 2  # So the last entry that was read looks trimmed.
