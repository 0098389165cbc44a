"""The tables that hold a device table's rows: its mirrors, and their history tables."""

from collections.abc import Callable
from collections.abc import Mapping as Lookup

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.read.misfits import Holder
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import column_types, existing, quoted

_HAS_ENDED = "_tg_ended_by <> 'moved'"


def holders_of(connection: Connection, source: str, mappings: Lookup[int, Mapping]) -> list[Holder]:
    """List the tables that exist. A column that was dropped or retyped by hand is left out."""
    found = []
    for table in sorted(existing(connection, source, {each.table for each in mappings.values()})):
        own = {review_id: each for review_id, each in mappings.items() if each.table == table}
        present = column_types(connection, source, table)
        found.append(Holder(quoted(source, table), _within(own, table, present, str)))
        if history := history_table(connection, source, table):
            present = column_types(connection, source, history)
            in_record = _HAS_ENDED if "_tg_ended_by" in present else "false"
            kept = _within(own, history, present, history_column)
            found.append(Holder(quoted(source, history), kept, in_record))
    return found


def _within(
    mappings: Lookup[int, Mapping],
    table: str,
    present: Lookup[str, str],
    name_there: Callable[[str], str],
) -> dict[int, Mapping]:
    def within(mapping: Mapping) -> Mapping:
        columns = (replace(each, name=name_there(each.name)) for each in mapping.columns)
        return Mapping(table, tuple(c for c in columns if present.get(c.name) == c.type))

    return {review_id: within(mapping) for review_id, mapping in mappings.items()}
