"""Decides which journals of changes to make, renew and remove, for a schema discovery."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping

from ..settings.config import Config
from ..settings.selection import Chosen, Refused
from ..sqlite import change_journal, change_triggers
from ..sqlite.catalog import OWN_PREFIX, Skipped
from ..sqlite.change_triggers import ChangeTriggers
from ..sqlite.journal import Position
from .headings import layout_of


class ChangeSetup:
    """What has to change in the journals of changes. Make it in the read that gave `objects`.

    `read_to` has the position of each journal that the agent is reading. Such a journal stays
    until it is read, even if its table is dropped or no longer has `every_change`.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        config: Config,
        decisions: Iterable[Chosen | Skipped | Refused],
        objects: Mapping[str, str],
        read_to: Mapping[str, Position],
    ) -> None:
        self._read_to = read_to
        self._renewals: dict[str, ChangeTriggers] = {}
        decided = {decision.name: decision for decision in decisions}
        wanted = {n: d for n, d in decided.items() if isinstance(d, Chosen) and d.every_change}
        ended = [n for n in read_to if not isinstance(decided.get(n), (Skipped, Refused))]
        # A journal that has a column which is excluded now is deleted, read or not.
        self._kept = {
            name
            for name in {*wanted, *ended}
            if not any(
                config.rules.excludes_column(name, slot)
                for slot in change_journal.slots(connection, name)
                if not slot.startswith(OWN_PREFIX)
            )
        }
        for name, chosen in wanted.items():
            triggers = ChangeTriggers(
                connection, chosen.table, layout_of(chosen), objects, config.journal_bytes
            )
            if not (triggers.are_installed and name in self._kept):
                self._renewals[name] = triggers
        present = {found for name in objects if (found := change_triggers.journal_of(name))}
        kept = {*map(change_journal.name_for, self._kept)}
        self._removals = [
            statement
            for name in sorted(present - {*map(change_journal.name_for, wanted)})
            for statement in change_triggers.removal(name, objects, keep_entries=name in kept)
        ]

    @property
    def has_work(self) -> bool:
        return bool(self._renewals or self._removals)

    def is_capturing(self, table: str) -> bool:
        """Return whether a table's triggers for changes, if it needs any, are as they should be."""
        return table not in self._renewals

    def install(self, connection: sqlite3.Connection) -> set[str]:
        """Do the work. Returns the tables with a new journal, unless the old had unread entries."""
        for statement in self._removals:
            connection.execute(statement)
        begun = set()
        for name, triggers in self._renewals.items():
            read_to = self._read_to.get(name)
            is_read = read_to is None or (
                change_journal.has_position(connection, name, read_to)
                and read_to == change_journal.end(connection, name)
            )
            if triggers.install(connection, read_to, keep_entries=name in self._kept) and is_read:
                begun.add(name)
        return begun
