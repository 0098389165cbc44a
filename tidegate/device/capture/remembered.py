"""What the state file remembers of the database, and what the exclusions remove from it."""

from __future__ import annotations

import json
import sqlite3
from contextlib import suppress

from ..errors import DeviceError
from ..queue.lineage import LocalLineage
from ..queue.state import State
from ..settings.selection import Chosen, Rules, Seen, find_suspects
from ..sqlite.database import Database
from ..sqlite.paths import Trace
from ..sqlite.renames import find_renames
from .schema_discovery import Discovery

SEEN_WITH_CLOUD = "seen_with_cloud"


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

    Call it before anything is sent: the rules may have changed since the last run. What only
    the cloud excludes stays queued: see `keep_back`.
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
        lineage.record.is_kept_back = rules.has_cloud_exclusions  # Until `keep_back` decides.
        names, columns = (name, names_now.get(name, name)), lineage.record.columns
        if rules.excludes_renamed(*names):
            lineages.pop(name).remove()
        elif any(own.excludes_column(each, column) for each in names for column in columns):
            lineage.discard_queue("a column is now excluded")
        elif lineage.record.buffered_rows and suspects[name].covers(lineage.record.columns):
            lineage.discard_queue("an exclusion that matches nothing may mean its data")
        elif any(rules.excludes_column(each, column) for each in names for column in columns):
            lineage.discard_first_snapshot("the cloud excludes one of its columns")


def keep_back(rules: Rules, found: Discovery, lineages: dict[str, LocalLineage]) -> None:
    """Have queued rows leave only as rows that were read now would.

    So a column that is withheld now is sent as NULL, and under the cloud's exclusions the queue of
    a table that does not sync now waits. A dropped table is judged by the columns that it had.
    """
    decisions, seen = {e.name: e for e in found.tables}, found.seen_with_cloud or found.seen
    tables = {name: lineage.record.columns for name, lineage in lineages.items()}
    tables.update({name: each.columns for name, each in seen.items()})
    suspects = find_suspects(tables, rules, seen) if lineages.keys() - decisions.keys() else {}
    for name, lineage in lineages.items():
        record, decision = lineage.record, decisions.get(name)
        if isinstance(decision, Chosen):
            is_undecided, record.kept_back = False, _kept_back(rules, lineage, decision)
        elif decision is None:
            is_undecided = bool(suspects[name].reason)
            kept = {c: w for c, w in record.kept_back.items() if rules.excludes_column(name, w)}
            record.kept_back = {**kept, **{column: column for column in suspects[name].columns}}
        else:
            is_undecided = True
        record.is_kept_back = is_undecided and rules.has_cloud_exclusions


def _kept_back(rules: Rules, lineage: LocalLineage, chosen: Chosen) -> dict[str, str]:
    """Return the withheld columns, and those that a newly withheld one may be renamed from."""
    record, present = lineage.record, {column.name for column in chosen.table.columns}
    kept = {column: now for column, now in record.kept_back.items() if now in chosen.withheld}
    new = chosen.withheld.keys() - kept.keys() if rules.has_cloud_exclusions else set()
    headings = {record.heading, *(seal.heading for seal in record.continuity.seals)}
    for heading in filter(None, headings) if new else ():
        had = {column["name"] for column in json.loads(heading)["schema_columns"]["columns"]}
        if successors := new - had:
            kept.update(dict.fromkeys(had - present, min(successors)))
    return {**kept, **{column: column for column in chosen.withheld}}
