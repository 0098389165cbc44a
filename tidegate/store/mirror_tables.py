"""The mirror tables that Tidegate has made, as their maintenance needs them."""

from typing import NamedTuple

from tidegate.store.database import Connection, fetch_as
from tidegate.store.queries import load_queries

_SQL = load_queries("mirror_tables")


class MirrorTable(NamedTuple):
    source_id: int
    name: str
    source_table: str
    maintenance_error: str | None


def maintained(connection: Connection) -> list[MirrorTable]:
    """List those that exist and have partitions, a retention or a history table."""
    return fetch_as(connection, MirrorTable, _SQL["maintained"], [])


def set_maintenance_error(connection: Connection, table: MirrorTable, error: str | None) -> None:
    connection.execute(_SQL["set_error"], [error, table.source_id, table.name])


def maintenance_errors(connection: Connection, source_id: int) -> dict[str, str]:
    """Return why maintenance fails, by the devices' names for the tables."""
    return dict(connection.execute(_SQL["errors"], [source_id]).fetchall())
