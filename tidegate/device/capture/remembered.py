"""What the state file remembers of the database, and what the exclusions remove from it."""

from __future__ import annotations

import sqlite3
from contextlib import suppress

from ..errors import DeviceError
from ..queue.lineage import LocalLineage
from ..queue.state import State
from ..settings.selection import Rules, Seen, find_suspects
from ..sqlite.database import Database
from ..sqlite.paths import Trace
from ..sqlite.renames import find_renames


def load_seen(state: State, note: str = "seen") -> dict[str, Seen] | None:
    """Return what the last schema discovery remembered of each table. None if damage lost it."""
    if (stored := state.recall(note)) is None:
        return None if state.was_damaged else {}
    with state.decoding():
        return {name: Seen(**seen) for name, seen in stored.items()}


def load_trace(state: State) -> Trace | None:
    """Return what is remembered of a second path to the database."""
    return Trace(*trace) if (trace := state.recall("second_path")) else None


def purge_excluded(
    rules: Rules, database: Database, state: State, lineages: dict[str, LocalLineage]
) -> None:
    """Delete the queued data of tables and columns that the rules exclude, or may mean to.

    Call it before anything is sent: the rules may have changed since the last run. Rows with a
    column that only the cloud excludes stay, since they are sent without its values.
    """
    seen = load_seen(state) or {}
    tables = {name: lineage.record.columns for name, lineage in lineages.items()}
    tables.update({name: each.columns for name, each in seen.items()})
    suspects = find_suspects(tables, own := rules.own, seen)
    known = {name: e.record.later_names for name, e in lineages.items() if e.record.heading}
    names_now = {name: [name, *later][-1] for name, later in known.items()}
    if any(map(rules.excludes_table, names_now.values())):  # They may name it as it is now.
        with suppress(sqlite3.Error, DeviceError), database.reading():
            found = find_renames(database.connection, known)
            names_now.update({old: now for now, old in found.items()})
    for name, lineage in list(lineages.items()):
        names, columns = (name, names_now.get(name, name)), lineage.record.columns
        if rules.excludes_renamed(*names):
            lineages.pop(name).remove()
        elif any(own.excludes_column(each, column) for each in names for column in columns):
            lineage.discard_queue("a column is now excluded")
        elif lineage.record.buffered_rows and suspects[name].covers(lineage.record.columns):
            lineage.discard_queue("an exclusion that matches nothing may mean its data")
        elif any(rules.excludes_column(each, column) for each in names for column in columns):
            lineage.discard_first_snapshot("the cloud excludes one of its columns")
