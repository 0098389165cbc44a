"""Describes a table for the cloud. Its *heading* is the fields that all its batches share."""

from __future__ import annotations

import hashlib
import json
from itertools import takewhile
from typing import Any

from tidegate.wire.values import dumps

from ..settings.selection import Chosen
from ..sqlite.catalog import MAX_NAME_LENGTH
from ..sqlite.change_journal import Layout
from ..sqlite.journal import identity_of

_MAX_INDEXES, _MAX_INDEX_COLUMNS = 32, 31


def heading(chosen: Chosen) -> str:
    """The fields that all batches of a table share, as JSON."""
    columns = [column for column in chosen.table.columns if column.name not in chosen.withheld]
    described = [
        {
            "name": column.name,
            "decl_type_affinity": column.affinity,
            "pk_ordinal": column.pk_ordinal,
            "not_null": column.not_null,
        }
        for column in columns
    ]
    hashed = {"table_name": chosen.name, "columns": sorted(described, key=lambda c: str(c["name"]))}
    canonical = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    fields = {
        "source_table": chosen.name,
        "schema_hash": hashlib.sha256(canonical.encode()).hexdigest(),
        "schema_columns": {"table_name": chosen.name, "columns": described},
        "declared_types": {c.name: c.declared_type for c in columns if c.declared_type},
    }
    modes = {"keep_history": chosen.keep_history, "every_change": chosen.every_change}
    return dumps({**fields, **{mode: True for mode, is_on in modes.items() if is_on}}).decode()


def indexes(chosen: Chosen) -> list[dict[str, Any]]:
    """Describe the table's indexes, each up to its first column that is not sent."""
    sent = {name for name in chosen.columns if len(name) <= MAX_NAME_LENGTH}
    described = [
        {"name": index.name[:MAX_NAME_LENGTH], "columns": columns[:_MAX_INDEX_COLUMNS]}
        for index in chosen.table.indexes
        if (columns := list(takewhile(sent.__contains__, index.columns)))
    ]
    return described[:_MAX_INDEXES]


def references(chosen: Chosen) -> list[str]:
    """Name the tables that the foreign keys of the columns that are sent refer to."""
    sent, own = set(chosen.columns), chosen.table.name
    named = {table for column, table in chosen.table.references if column in sent and table != own}
    return sorted(name for name in named if len(name) <= MAX_NAME_LENGTH)[:_MAX_INDEXES]


def only_adds_columns(old: str, new: str) -> bool:
    """Return whether the heading `new` is `old` with more columns at its end, or the same."""
    before, after = json.loads(old), json.loads(new)
    kept = before.pop("schema_columns")["columns"]
    columns = after.pop("schema_columns")["columns"]
    added = columns[len(kept) :]
    for column in added:
        after["declared_types"].pop(column["name"], None)
    is_same = {**before, "schema_hash": ""} == {**after, "schema_hash": ""}
    return is_same and columns[: len(kept)] == kept and not any(c["pk_ordinal"] for c in added)


def has_key(old: str, chosen: Chosen) -> bool:
    """Return whether the heading `old` has the key that the table has now."""
    columns = json.loads(old)["schema_columns"]["columns"]
    return {c["name"] for c in columns if c["pk_ordinal"]} == {p.name for p in chosen.table.key}


def layout_of(chosen: Chosen) -> Layout:
    return Layout(heading(chosen), chosen.columns, identity_of(chosen.table), chosen.keep_history)
