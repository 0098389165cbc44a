"""`tidegate-device check`: what would sync, what would not and why. It writes nothing."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from .selection import Chosen, Refused, Rules, Seen, choose
from .sqlite import journal
from .sqlite.catalog import OWN_PREFIX, Skipped, read_catalog
from .sqlite.database import Database, is_busy
from .sqlite.rows import Reader
from .state import State
from .tables import load_seen

_ROLLBACK_MODE = (
    "The database is not in WAL mode, so the application waits for the agent's reads, which take"
    " milliseconds. It needs a busy timeout, or a write can fail with 'database is locked'."
)
_WAL_MODE = (
    "The database is in WAL mode, so the application does not wait for the agent. If it closes the"
    " file between writes, it needs a busy timeout for opening it again."
)
_MIGRATIONS = (
    "The triggers block no ALTER TABLE: they name key columns only, which SQLite never lets anyone"
    f" drop. A migration must leave {OWN_PREFIX}* alone, or run after `tidegate-device uninstall`."
    " If it drops the tables it does not know, or copies a table's triggers onto a rebuilt one"
    " with another key, that table takes no writes until the agent has repaired it and the"
    " application has read from the database again."
)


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
    installed: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass
class Findings:
    tables: list[Verdict]
    notes: list[str]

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
        return [*(lines or ["The database has no tables."]), "", *self.notes]


def check(db: Path, rules: Rules, state: Path | None) -> Findings:
    """Apply the rules to the database's tables, and report what would sync."""
    seen: dict[str, Seen] = {}
    if state and state.exists():
        with closing(State(state, read_only=True)) as opened:
            seen = load_seen(opened)
    with closing(Database(db, read_only=True)) as database, database.reading():
        connection = database.connection
        objects = journal.installed(connection)
        decisions, _ = choose(read_catalog(connection), rules, seen)
        verdicts = [_check_table(connection, decision, objects) for decision in decisions]
        unused = rules.unused([verdict.table for verdict in verdicts])
        notes = [f"The rule for {name!r} matches no table: is it misspelt?" for name in unused]
        notes += [_MIGRATIONS, _WAL_MODE if database.in_wal_mode() else _ROLLBACK_MODE]
    return Findings(verdicts, notes)


def _check_table(
    connection: sqlite3.Connection, decision: Chosen | Skipped | Refused, objects: dict[str, str]
) -> Verdict:
    if not isinstance(decision, Chosen):
        return Verdict(
            decision.name, reason=decision.reason, is_fault=isinstance(decision, Refused)
        )
    table = decision.table
    try:
        reader = Reader(table, decision.columns, largest_value=0)
        reader.page(connection, [], rows=1, size=1)
        reader.find(connection, reader.key([0] * len(table.identity)))
    except sqlite3.OperationalError as error:
        if is_busy(error):
            raise
        return Verdict(table.name, reason=f"it cannot be read: {error}", is_fault=True)
    notes = []
    if not table.key and decision.keep_history:
        notes.append(
            "it has no primary key, so a VACUUM that renumbers its rows overwrites kept history"
        )
    elif not table.key:
        notes.append("it has no primary key, so a VACUUM that renumbers its rows sends them again")
    if decision.keep_history:
        notes.append("the cloud keeps rows that are deleted here, until their key is used again")
    return Verdict(
        table.name,
        syncs=True,
        key=[part.name for part in table.key],
        columns=decision.columns,
        withheld_columns=dict(decision.withheld),
        keep_history=decision.keep_history,
        installed=journal.is_capturing(table, objects),
        notes=notes,
    )
