"""What `check` says of an `every_change` table: what it costs, and what fires no trigger."""

from __future__ import annotations

import sqlite3

from ..capture.evictions import predictable_indexes
from ..settings.selection import Chosen
from ..sqlite.change_journal import ENTRY_BYTES
from ..sqlite.database import quote

_SAMPLED_ROWS = 100


def change_notes(connection: sqlite3.Connection, chosen: Chosen, journal_bytes: int) -> list[str]:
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
    if chosen.keep_history:
        notes.append("with keep_history, its deletes are not sent")
    return notes


def _typical_entry(connection: sqlite3.Connection, chosen: Chosen) -> int:
    """Estimate an entry's bytes from the first rows. Returns 0 for an empty table."""
    columns = chosen.table.identity + chosen.columns
    lengths = ", ".join(f"ifnull(length({quote(name)}), 0) + 1" for name in columns)
    query = f"SELECT {lengths} FROM {quote(chosen.name)} LIMIT {_SAMPLED_ROWS}"
    sizes = [ENTRY_BYTES + sum(row) for row in connection.execute(query)]
    return sum(sizes) // max(len(sizes), 1)
