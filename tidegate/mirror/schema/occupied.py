"""Refuses a mapping that would write a device's column over other values."""

from collections import defaultdict
from collections.abc import Sequence

from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.mirror import columns as mirror_columns
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import column_types, quoted, run
from tidegate.reviews.store import Review


def history_only_columns(
    connection: Connection, review: Review, table: str, present: dict[str, str]
) -> set[str]:
    """Return the columns that only a mirror's history table has, and no device's column has had."""
    if not (history := history_table(connection, review.source, table)):
        return set()
    names = column_types(connection, review.source, history).keys() - present.keys()
    held = {each.name for each in mirror_columns.of_tables(connection, review.source_id, [table])}
    return {name for name in names - held if history_column(name) == name}


def check_unoccupied(
    connection: Connection, review: Review, approved: Sequence[Review], mapping: Mapping
) -> None:
    """Raise `Invalid` if a column is newly given a name under which other values are kept.

    It may take over from a column that the schema no longer has, which is how a rename is followed.
    """
    writers: defaultdict[str, set[str]] = defaultdict(set)
    for each in approved:
        if each.mapping and each.mapping.table == mapping.table:
            for column in each.mapping.columns:
                writers[column.name].add(column.source)
    placed = [column for column in mapping.columns if column.source not in writers[column.name]]
    if not placed:
        return
    holders = defaultdict(set, {name: set(sources) for name, sources in writers.items()})
    for held in mirror_columns.of_tables(connection, review.source_id, [mapping.table]):
        holders[held.name].add(held.device_name)
    history = history_table(connection, review.source, mapping.table)
    tables = {t: column_types(connection, review.source, t) for t in (mapping.table, history) if t}
    sent = review.schema.names
    for column in placed:
        others = holders[column.name] - {column.source}
        if writers[column.name]:
            others &= sent
        if not others and holders[column.name]:
            continue
        for table, present in tables.items():
            name = history_column(column.name) if table == history else column.name
            # An empty column that another schema goes on writing would not stay empty.
            is_written = bool(others & writers[column.name])
            if name in present and (is_written or _has_values(connection, review, table, name)):
                whose = f"the values of {min(others)!r}" if others else "values that no device sent"
                raise Invalid(
                    f"naming {column.source!r} {column.name!r} would overwrite {whose} in "
                    f"{table!r}: choose another name, or first give that column a free one"
                )


def _has_values(connection: Connection, review: Review, table: str, column: str) -> bool:
    query = f"SELECT FROM {quoted(review.source, table)} WHERE {quoted(column)} IS NOT NULL LIMIT 1"
    return bool(run(connection, query).rowcount)
