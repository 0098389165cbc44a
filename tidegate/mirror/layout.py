"""What a mirror table has beyond its mappings, whichever schema writes it."""

from collections.abc import Collection, Container

from msgspec import Struct, convert

from tidegate.db.connections import Connection, load_queries
from tidegate.mirror.rules.partitioning import Partitioning
from tidegate.mirror.tables import quoted

_SQL = load_queries(__name__)
# Not `now()`: a transaction may begin before an older version's, and then wait for its lock.
_WRITE_TIME = "statement_timestamp()"


class Layout(Struct, frozen=True):
    mirrored_at: str | None = None
    """The column that says when a row's version was written, if the table has one."""
    partitioning: Partitioning | None = None
    has_record: bool = False
    """Whether it has the `RECORD_COLUMNS`. Telemetry needs none, since its rows never end."""
    has_residue: bool = False


def layouts(
    connection: Connection, source_id: int, source_tables: Collection[str]
) -> dict[str, Layout]:
    """Read the layouts of the mirror tables that were made for these tables, by their names."""
    found = connection.execute(_SQL["of_tables"], [source_id, list(source_tables)])
    return {
        name: Layout(mirrored_at, partitioning and convert(partitioning, Partitioning), *has)
        for name, partitioning, mirrored_at, *has in found
    }


def name_mirrored_at(taken: Container[str]) -> str:
    """Return the name for `_mirrored_at` in a table where users' columns have these names."""
    name = "_mirrored_at"
    while name in taken:
        name = f"_tidegate{name}"
    return name


def mirrored_at_definition(name: str) -> str:
    return f"{quoted(name)} timestamptz DEFAULT {_WRITE_TIME}"


def add_mirrored_at(table: str, name: str) -> list[str]:
    """Return the DDL that adds the column to a quoted table, as NULL in the rows that it has."""
    return [
        f"ALTER TABLE {table} ADD COLUMN {quoted(name)} timestamptz",
        f"ALTER TABLE {table} ALTER COLUMN {quoted(name)} SET DEFAULT {_WRITE_TIME}",
    ]
