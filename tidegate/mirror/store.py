"""The mirror tables that Tidegate has made, and which device columns each column has held."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries

_SQL = load_queries(__name__)


class MirrorTable(NamedTuple):
    source_id: int
    name: str
    source_table: str
    maintenance_error: str | None
    unreadable_rows: int
    has_versions: bool
    record_from: int


def maintained(connection: Connection) -> list[MirrorTable]:
    """List those that exist and have partitions, a retention or versions in a history table."""
    return fetch_as(connection, MirrorTable, _SQL["maintained"], [])


def record_pass(
    connection: Connection, table: MirrorTable, error: str | None, unreadable_rows: int
) -> None:
    """Store why a pass failed, and how many rows it kept as having no plausible time."""
    if (error, unreadable_rows) != (table.maintenance_error, table.unreadable_rows):
        values = [error, unreadable_rows, table.source_id, table.name]
        connection.execute(_SQL["record_pass"], values)


def unreadable_rows(connection: Connection, source_id: int) -> dict[str, int]:
    """Return how many rows have no plausible time, by the devices' names for the tables."""
    return dict(connection.execute(_SQL["unreadable"], [source_id]).fetchall())


def maintenance_errors(connection: Connection, source_id: int) -> dict[str, str]:
    """Return why maintenance fails, by the devices' names for the tables."""
    return dict(connection.execute(_SQL["errors"], [source_id]).fetchall())


class HeldColumn(NamedTuple):
    mirror_table: str
    name: str
    device_name: str


def record_held_columns(
    connection: Connection, source_id: int, columns: Iterable[HeldColumn]
) -> None:
    connection.execute(_SQL["record"], [source_id, as_json([each._asdict() for each in columns])])


def rename_held_columns(
    connection: Connection, source_id: int, table: str, name: str, new_name: str
) -> None:
    values = {"source_id": source_id, "table": table, "name": name, "new_name": new_name}
    connection.execute(_SQL["forget"], values)
    connection.execute(_SQL["rename"], values)


def load_held_columns(
    connection: Connection, source_id: int, tables: Collection[str]
) -> list[HeldColumn]:
    return fetch_as(connection, HeldColumn, _SQL["of_tables"], [source_id, list(tables)])


def tables_written_from(connection: Connection, source_id: int, source_table: str) -> list[str]:
    """List every mirror table that was made for a device's table. Some may have been dropped."""
    return [name for (name,) in connection.execute(_SQL["tables"], [source_id, source_table])]
