"""Describes a sample database's tables exactly as the agent would, for a review ahead of time."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tidegate.wire.values import to_wire

from ..capture import headings
from ..settings.selection import Chosen, Rules
from ..sqlite.catalog import Table, read_catalog
from ..sqlite.database import Database
from ..sqlite.rows import Reader
from .check import Verdict, check

_ROWS, _BYTES = 200, 200_000


@dataclass(frozen=True)
class SampleTable:
    verdict: Verdict
    # The fields that the table's batches would have, and some rows. None if it would not sync.
    description: dict[str, Any] | None


def read_sample(db: Path, rules: Rules, state: Path | None) -> list[SampleTable]:
    """Describe each table as `check` decides it. It writes nothing, and reads no withheld value."""
    verdicts = check(db, rules, state).tables
    with closing(Database(db, read_only=True)) as database, database.reading():
        tables = {t.name: t for t in read_catalog(database.connection) if isinstance(t, Table)}
        return [
            SampleTable(each, _describe(database, tables[each.table], each) if each.syncs else None)
            for each in verdicts
        ]


def _describe(database: Database, table: Table, verdict: Verdict) -> dict[str, Any]:
    table = replace(table, old_name=verdict.renamed_from)
    chosen = Chosen(table, verdict.withheld_columns, keep_history=False)
    reader = Reader(table, chosen.columns, largest_value=_BYTES)
    page = reader.page(database.connection, [], _ROWS, _BYTES).rows
    rows = [
        dict(zip(chosen.columns, map(to_wire, row.values)))
        for row in page
        if row.size <= _BYTES and not row.too_large
    ]
    heading = json.loads(headings.heading(chosen))
    fields = ("source_table", "schema_hash", "schema_columns", "declared_types")
    return {
        **{name: heading[name] for name in fields},
        "indexes": headings.indexes(chosen),
        "references": headings.references(chosen),
        "rows": rows,
    }
