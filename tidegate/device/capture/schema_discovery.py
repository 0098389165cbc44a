"""Reads the database's schema, chooses what to sync, and installs the triggers for it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import DeviceError, TwoPaths
from ..settings.config import Config
from ..settings.selection import Chosen, Refused, Rules, Seen, assume_worst, choose, narrowed
from ..sqlite import change_journal, change_triggers, journal
from ..sqlite.catalog import OWN_PREFIX, RECEIVED, Skipped, Table, read_catalog
from ..sqlite.change_triggers import ChangeTriggers
from ..sqlite.database import Database, is_busy, quote
from ..sqlite.installation import Installation, removal
from ..sqlite.journal import Position
from ..sqlite.renames import find_renames
from ..sqlite.rows import Reader
from .headings import layout_of

_IS_RECEIVED = "it is in receive_tables, so the cloud writes it"


@dataclass(frozen=True)
class Waiting:
    """A chosen table whose triggers could not be installed yet."""

    name: str
    # None while the application is merely busy.
    error: str | None


@dataclass(frozen=True)
class Discovery:
    """What `discover_schema` decided for each table, at one version of the schema."""

    schema_version: tuple[int, int]
    tables: list[Chosen | Skipped | Refused | Waiting]
    seen: dict[str, Seen]
    # Whether the triggers are as they should be. If not, try again soon.
    is_final: bool
    # Like `seen`, under the cloud's rules too. It is empty if there are none.
    seen_with_cloud: dict[str, Seen]
    # The tables whose journal of changes was just made, and is to be read from its start.
    new_change_journals: frozenset[str] = frozenset()
    # The last entry of the journal of keys that was made before the triggers were as they are.
    last_entry: int = 0


class Past(NamedTuple):
    """What the agent has read of the database before."""

    # Each table, with the names that the application has given it since.
    tables: Mapping[str, Sequence[str]] = {}
    # The database's id and the number of the last entry, if any.
    last_entry: Sequence[int] = ()
    # The position in each journal of changes.
    read_to: Mapping[str, Position] = {}
    # Whether the journals of an earlier agent have yet to be looked at.
    needs_first_format: bool = True


def choose_tables(
    connection: sqlite3.Connection,
    rules: Rules,
    before: Mapping[str, Seen] | None,
    before_with_cloud: Mapping[str, Seen] | None = None,
    known: Mapping[str, Sequence[str]] | None = None,
) -> tuple[list[Chosen | Skipped | Refused], dict[str, Seen], dict[str, Seen]]:
    """Apply the rules to the database's tables. `check` and `run` both decide with this.

    Returns the decisions, and the next `before` and `before_with_cloud`. The device's own rules
    decide by themselves first, so that no rule of the cloud's can make them forget anything.
    """
    decisions, seen = _choose_by(connection, rules.own, before, known)
    if not rules.without_cloud:
        return decisions, seen, {}
    others, with_cloud = _choose_by(connection, rules, before_with_cloud or before, known)
    return list(map(narrowed, decisions, others)), seen, with_cloud


def _choose_by(
    connection: sqlite3.Connection,
    rules: Rules,
    before: Mapping[str, Seen] | None,
    known: Mapping[str, Sequence[str]] | None,
) -> tuple[list[Chosen | Skipped | Refused], dict[str, Seen]]:
    names = dict(known or {})
    for rule in rules.tables:
        if rule.renamed_from:  # A database that never had the old name has no evidence of it.
            names[rule.renamed_from] = [*names.get(rule.renamed_from, ()), rule.pattern]
    old_names, objects = find_renames(connection, names), journal.installed(connection)
    catalog = [
        replace(table, old_name=old_names.get(table.name)) if isinstance(table, Table) else table
        for table in read_catalog(connection)
    ]
    catalog = [
        Skipped(t.name, _IS_RECEIVED, is_expected=True) if rules.receives(t.name) else t
        for t in catalog
    ]
    captured = {
        t.name for t in catalog if journal.was_captured(old_names.get(t.name, t.name), objects)
    }
    if before is None:
        before = assume_worst(catalog, rules, captured)
    decisions, seen = choose(catalog, rules, before, captured)
    return [_if_readable(connection, d) if isinstance(d, Chosen) else d for d in decisions], seen


def _if_readable(connection: sqlite3.Connection, chosen: Chosen) -> Chosen | Refused:
    """Refuse a table if SQLite cannot run the agent's queries on it, whatever rows it has.

    That is so if they need a collation or a function that only the application has.
    """
    try:
        Reader(chosen.table, chosen.columns, largest_value=0).compile(connection)
    except sqlite3.OperationalError as error:
        if is_busy(error) or "disk I/O" in str(error):
            raise
        return Refused(chosen.name, unreadable(error))
    return chosen


def unreadable(error: Exception) -> str:
    """Return the reason that both `check` and `run` give for a table that fails to be read."""
    return f"it cannot be read: {error}"


def discover_schema(
    database: Database,
    config: Config,
    before: Mapping[str, Seen] | None,
    before_with_cloud: Mapping[str, Seen] | None,
    past: Past,
) -> Discovery:
    """Decide which tables to sync, and install or remove triggers to match.

    `before` is `seen` of the previous discovery, or None if that is lost.
    """
    with database.reading():
        version, connection = database.schema_version(), database.connection
        decisions, seen, with_cloud = choose_tables(
            connection, config.rules, before, before_with_cloud, past.tables
        )
        objects = journal.installed(connection)
        changes = ChangeSetup(connection, config, decisions, objects, past.read_to)
        objects = {n: sql for n, sql in objects.items() if not change_triggers.journal_of(n)}
        chosen = [decision.table for decision in decisions if isinstance(decision, Chosen)]
        keys = Installation(
            connection,
            chosen,
            objects,
            config.journal_rows,
            keeps_first_format=past.needs_first_format,
        )
        extent = journal.extent(connection)
    begun: set[str] = set()
    try:
        if keys.has_work or changes.has_work:
            with database.writing(version):
                keys.run(database.connection, past.tables, past.last_entry)
                begun = changes.install(database.connection)
                installed_as, extent = (
                    database.schema_version(),
                    journal.extent(database.connection),
                )
            version = installed_as
    except TwoPaths:
        raise
    except (sqlite3.Error, DeviceError) as error:
        cause = None if is_busy(error) else f"its triggers cannot be installed: {error}"
        tables = [
            Waiting(decision.name, cause)
            if isinstance(decision, Chosen)
            and not (
                journal.is_capturing(decision.table, objects)
                and changes.is_capturing(decision.name)
            )
            else decision
            for decision in decisions
        ]
        return Discovery(version, tables, seen, False, with_cloud)
    last_entry = extent.end.seq if extent else 0
    return Discovery(version, list(decisions), seen, True, with_cloud, frozenset(begun), last_entry)


def uninstall(database: Database) -> int:
    """Remove every trigger and journal of the agent, and return how many. May raise Busy."""
    with database.reading():
        version = database.schema_version()
        objects = journal.installed(database.connection)
        received = database.connection.execute(
            "SELECT type, name FROM sqlite_master WHERE name GLOB ? ORDER BY type DESC",
            [f"{RECEIVED}*"],
        ).fetchall()
    statements = removal(objects, objects)
    statements += [f"DROP {kind} {quote(name)}" for kind, name in received]
    if statements:
        with database.writing(version):
            for statement in statements:
                database.connection.execute(statement)
    return len(statements)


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
        # A journal that has a column which is excluded now is deleted, read or not. What only the
        # cloud excludes is taken out as it is sent.
        self._kept = {
            name
            for name in {*wanted, *ended}
            if not any(
                config.rules.own.excludes_column(each, slot)
                for each in {name, wanted[name].table.name if name in wanted else name}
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
