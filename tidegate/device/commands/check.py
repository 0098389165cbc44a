"""`tidegate-device check`: what would sync, what would not and why. It writes nothing."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tidegate.wire.settings import Settings
from tidegate.wire.values import Value

from ..capture.evictions import predictable_indexes
from ..capture.limits import READ_BYTES, READ_ROWS
from ..capture.remembered import SEEN_WITH_CLOUD, load_seen, load_trace
from ..capture.schema_discovery import choose_tables, unreadable
from ..queue.state import State
from ..receive.settings import NOTE, Remembered
from ..settings.config import Config
from ..settings.from_cloud import with_cloud
from ..settings.migration_tools import advice_for
from ..settings.selection import Chosen, Refused, Rules, Seen, rule_warnings, unmatched_exclusions
from ..sqlite import change_journal, journal
from ..sqlite.catalog import OWN_PREFIX, Skipped
from ..sqlite.change_journal import ENTRY_BYTES
from ..sqlite.database import Database, is_busy, quote
from ..sqlite.permissions import is_writable
from ..sqlite.rows import Reader

_ROLLBACK_MODE = (
    "The database is not in WAL mode, so the application waits for the agent's reads, which take"
    " milliseconds. It needs a busy timeout, or a write can fail with 'database is locked'."
)
_WAL_MODE = (
    "The database is in WAL mode, so the application does not wait for the agent. If it closes the"
    " file between writes, it needs a busy timeout for opening it again."
)
_READ_ONLY = (
    "This user cannot write to the database or its folder, so `run` cannot install its triggers."
    " Run as the application's user."
)
_MIGRATIONS = (
    "The triggers block no ALTER TABLE: they name key columns only, which SQLite never lets anyone"
    f" drop. A migration must leave {OWN_PREFIX}* alone, or run after `tidegate-device uninstall`."
    " If it drops the tables it does not know, or copies a table's triggers onto a rebuilt one"
    " with another key, that table takes no writes until the agent has repaired it and the"
    " application has read from the database again."
)

_SAMPLED_ROWS = 100


@dataclass
class Verdict:
    """Whether one table would sync, and how."""

    table: str
    syncs: bool = False
    # Why it does not, and whether that is a fault rather than a choice or a known limit.
    reason: str | None = None
    is_fault: bool = False
    key: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    withheld_columns: dict[str, str] = field(default_factory=dict)
    keep_history: bool = False
    every_change: bool = False
    installed: bool = False
    renamed_from: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Findings:
    tables: list[Verdict]
    notes: list[str]
    # What is wrong apart from a table that cannot sync.
    faults: list[str] = field(default_factory=list)

    @property
    def has_fault(self) -> bool:
        return bool(self.faults) or any(verdict.is_fault for verdict in self.tables)

    def lines(self) -> list[str]:
        lines = []
        for verdict in self.tables:
            if not verdict.syncs:
                lines.append(f"{verdict.table}: will not sync: {verdict.reason}")
                continue
            columns, key = ", ".join(verdict.columns), ", ".join(verdict.key) or "rowid"
            lines.append(f"{verdict.table}: will sync {columns} (key: {key})")
            lines += [f"  not {name}: {why}" for name, why in verdict.withheld_columns.items()]
            lines += [f"  {note}" for note in verdict.notes]
        return [*(lines or ["The database has no tables."]), "", *self.faults, *self.notes]


class Recalled(NamedTuple):
    """What the agent remembers of the tables, and the settings that it has from the cloud."""

    seen: dict[str, Seen] | None
    seen_with_cloud: dict[str, Seen] | None
    settings: Settings


def recall(state: Path | None, database: Database) -> Recalled:
    """Return what the agent remembers, and tell `database` of any second path."""
    if state is None:
        return Recalled({}, {}, {})
    with closing(State(state, read_only=True)) as opened:
        database.paths.trace = load_trace(opened)
        settings = Remembered.of(opened.recall(NOTE)).settings
        return Recalled(load_seen(opened), load_seen(opened, SEEN_WITH_CLOUD), settings)


def check(
    db: Path, rules: Rules, state: Path | None, journal_bytes: int = Config.journal_bytes
) -> Findings:
    """Apply the device's rules and the cloud's to the tables, and report what would sync."""
    with closing(Database(db, read_only=True)) as database:
        before, before_with_cloud, settings = recall(state, database)
        rules = with_cloud(rules, settings)
        with database.reading():
            objects = journal.installed(database.connection)
            decisions, own_seen, cloud_seen = choose_tables(
                database.connection, rules, before, before_with_cloud
            )
            mode = _WAL_MODE if database.in_wal_mode() else _ROLLBACK_MODE
        verdicts = [
            _check_table(database, decision, objects, journal_bytes) for decision in decisions
        ]
    seen = cloud_seen or own_seen
    names = [verdict.table for verdict in verdicts]
    names += [verdict.renamed_from for verdict in verdicts if verdict.renamed_from]
    is_guessing = any(isinstance(each, Chosen) and each.suspected for each in decisions)
    faults = [
        f"Nothing matches {each}. What resembles it stays on the device until it is fixed."
        for each in unmatched_exclusions(names, rules, seen)
        if is_guessing or not each.has_wildcard
    ]
    must_install = any(each.syncs and not each.installed for each in verdicts)
    if must_install and not is_writable(database.path):
        faults.append(_READ_ONLY)
    notes = [*rule_warnings(names, rules, seen), _MIGRATIONS, *advice_for(names), mode]
    return Findings(verdicts, notes, faults)


def _read_computed_rows(database: Database, chosen: Chosen) -> None:
    """Read all rows as a snapshot would, if a generated column could fail on any."""
    reader = Reader(chosen.table, chosen.columns, largest_value=0)
    is_computed = any(c.generated and c.name not in chosen.withheld for c in chosen.table.columns)
    after: list[Value] | None = [] if is_computed else None
    while after is not None:
        with database.reading():
            after = reader.page(database.connection, after, READ_ROWS, READ_BYTES).next_after


def _check_table(
    database: Database,
    decision: Chosen | Skipped | Refused,
    objects: dict[str, str],
    journal_bytes: int,
) -> Verdict:
    if not isinstance(decision, Chosen):
        return Verdict(
            decision.name, reason=decision.reason, is_fault=isinstance(decision, Refused)
        )
    table = decision.table
    try:
        _read_computed_rows(database, decision)
    except sqlite3.OperationalError as error:
        if is_busy(error):
            raise
        return Verdict(table.name, reason=unreadable(error), is_fault=True)
    notes = []
    if table.old_name:
        notes.append(f"it was renamed, and syncs on as {table.old_name!r}")
    if not table.key:
        notes.append("it has no primary key, so a VACUUM that renumbers its rows is a gap")
    if decision.keep_history:
        notes.append("the mirror keeps the rows that are deleted here")
    is_installed = journal.is_capturing(table, objects)
    if decision.every_change:
        with database.reading():
            notes += _every_change_notes(database.connection, decision, journal_bytes)
        is_installed &= f"{change_journal.name_for(table.synced_as)}_insert" in objects
    return Verdict(
        table.name,
        syncs=True,
        key=[part.name for part in table.key],
        columns=decision.columns,
        withheld_columns=dict(decision.withheld),
        keep_history=decision.keep_history,
        every_change=decision.every_change,
        installed=is_installed,
        renamed_from=table.old_name,
        notes=notes,
    )


def _every_change_notes(
    connection: sqlite3.Connection, chosen: Chosen, journal_bytes: int
) -> list[str]:
    """Say what `every_change` costs for a table, and which changes fire no trigger."""
    table = chosen.table
    cost = (
        "every change is sent: each write also copies its row into a journal in this file, which"
        f" grows to {journal_bytes:,} bytes (journal_bytes)"
    )
    if size := _typical_entry(connection, chosen):
        cost += f" and holds about {journal_bytes // size:,} unread changes. More are a gap"
    unseen = ["a BLOB written in place", "the default that ADD COLUMN gives", "a rebuild's copy"]
    if table.rowid:
        unseen.append("rowids that VACUUM renumbers")
    notes = [cost, f"these fire no trigger, so only their result is sent: {', '.join(unseen)}"]
    if table.evicts:
        known = predictable_indexes(connection, table, chosen.columns)
        through = " or ".join(f"({', '.join(part.name for part in index)})" for index in known)
        notes.append(
            "a row that REPLACE removes under another key fires no trigger: its delete is sent"
            + (f" in order if it conflicts in {through}, and otherwise" if known else "")
            + " once a comparison finds it"
        )
    return notes


def _typical_entry(connection: sqlite3.Connection, chosen: Chosen) -> int:
    """Estimate an entry's bytes from the first rows. Returns 0 for an empty table."""
    columns = chosen.table.identity + chosen.columns
    lengths = ", ".join(f"ifnull(length({quote(name)}), 0) + 1" for name in columns)
    query = f"SELECT {lengths} FROM {quote(chosen.table.name)} LIMIT {_SAMPLED_ROWS}"
    sizes = [ENTRY_BYTES + sum(row) for row in connection.execute(query)]
    return sum(sizes) // max(len(sizes), 1)
