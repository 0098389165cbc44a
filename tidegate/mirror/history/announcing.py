"""The DDL with which a history table follows an approval, for a review to show.

Logical replication carries no DDL. A subscriber that has run all that a review shows can take all
that the approval leads to.
"""

from collections.abc import Mapping as Lookup
from collections.abc import Sequence

from tidegate.db.connections import Connection
from tidegate.mirror.history.table import (
    creation,
    declared_types,
    free_history_name,
    history_column,
    history_table,
)
from tidegate.mirror.layout import Layout
from tidegate.mirror.rules.mapping import RECORD_COLUMNS, RESIDUE, MappedColumn, Mapping
from tidegate.mirror.tables import existing, names_in_use, quoted

_BOOKKEEPING = {"_exact": "jsonb", "_epoch": "integer", "_seq": "bigint", "_schema": "bigint"}


def history_ddl(
    connection: Connection,
    source: str,
    mapping: Mapping,
    layout: Layout,
    added: Sequence[MappedColumn],
    renamed: Lookup[str, str],
) -> list[str]:
    """Return what makes a mirror's history table, or gives it new columns and names."""
    if history := history_table(connection, source, mapping.table):
        present = declared_types(connection, source, history)
        names = [(history_column(was), history_column(now)) for was, now in renamed.items()]
        changes = [f"RENAME COLUMN {quoted(a)} TO {quoted(b)}" for a, b in names if a in present]
        new = {history_column(each.name): each.type for each in added}
        changes += [f"ADD COLUMN {quoted(n)} {kind}" for n, kind in new.items() if n not in present]
        return [f"ALTER TABLE {quoted(source, history)} {each}" for each in changes]
    if existing(connection, source, [mapping.table]):
        return []
    columns = {each.name: each.type.value for each in mapping.columns} | _BOOKKEEPING
    if layout.mirrored_at:
        columns[layout.mirrored_at] = "timestamptz"
    history = free_history_name(mapping.table, names_in_use(connection, source))
    return creation(source, history, columns | {RESIDUE: "jsonb"} | RECORD_COLUMNS)
