"""Which of the devices' columns each mirror column has ever held."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tidegate.db.connections import Connection, as_json, fetch_as
from tidegate.db.queries import load_queries

_SQL = load_queries(__name__)


class HeldColumn(NamedTuple):
    mirror_table: str
    name: str
    device_name: str


def record(connection: Connection, source_id: int, columns: Iterable[HeldColumn]) -> None:
    connection.execute(_SQL["record"], [source_id, as_json([each._asdict() for each in columns])])


def rename(connection: Connection, source_id: int, table: str, name: str, new_name: str) -> None:
    values = {"source_id": source_id, "table": table, "name": name, "new_name": new_name}
    connection.execute(_SQL["forget"], values)
    connection.execute(_SQL["rename"], values)


def of_tables(connection: Connection, source_id: int, tables: Collection[str]) -> list[HeldColumn]:
    return fetch_as(connection, HeldColumn, _SQL["of_tables"], [source_id, list(tables)])


def mirror_tables(connection: Connection, source_id: int, source_table: str) -> list[str]:
    """List every mirror table that was made for a device's table. Some may have been dropped."""
    return [name for (name,) in connection.execute(_SQL["tables"], [source_id, source_table])]
