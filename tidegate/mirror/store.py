"""The mirror tables that Tidegate has made, as their maintenance needs them."""

from typing import NamedTuple

from tidegate.db.connections import Connection, fetch_as
from tidegate.db.queries import load_queries

_SQL = load_queries(__name__)


class MirrorTable(NamedTuple):
    source_id: int
    name: str
    source_table: str
    maintenance_error: str | None
    unreadable_rows: int


def maintained(connection: Connection) -> list[MirrorTable]:
    """List those that exist and have partitions, a retention or a history table."""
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
