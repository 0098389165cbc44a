"""The erased device columns, whose values are kept out until an operator readmits them."""

from collections.abc import Collection
from datetime import datetime

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.erasure.rules import ErasedColumn

_SQL = load_queries(__name__)


def of_table(connection: Connection, source: str, table: str) -> list[ErasedColumn]:
    return [each for each in of_source(connection, source) if each.source_table == table]


def of_source(connection: Connection, source: str) -> list[ErasedColumn]:
    return fetch_as(connection, ErasedColumn, _SQL["of_source"], [source])


def add(
    connection: Connection, source: str, table: str, names: Collection[str], by: str, at: datetime
) -> None:
    connection.execute(_SQL["add"], [source, table, list(names), at, by])


def remove(connection: Connection, source: str, table: str, names: Collection[str]) -> bool:
    """Let the columns in again. Returns False if none of them was erased."""
    return bool(connection.execute(_SQL["remove"], [source, table, list(names)]).rowcount)


def forget_source(connection: Connection, source: str) -> None:
    """Forget a purged source's erasures, which are not those of the next source of that name."""
    connection.execute(_SQL["forget_source"], {"source": source})
