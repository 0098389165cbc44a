"""The views and indexes that users have built on a mirror table."""

from collections.abc import Collection
from dataclasses import dataclass

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.mirror.tables import quoted

_SQL = load_queries(__name__)


@dataclass(frozen=True)
class Dependent:
    schema: str
    name: str
    columns: list[str]
    """The table's columns that it uses. A view counts those of every view that it reads."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    def uses(self, columns: Collection[str]) -> bool:
        return any(name in columns for name in self.columns)


@dataclass(frozen=True)
class View(Dependent):
    oid: int
    materialized: bool
    populated: bool
    owner: str
    may_change: bool
    """Whether Tidegate's role has the owner's rights to it."""

    @property
    def kind(self) -> str:
        return "materialized view" if self.materialized else "view"

    @property
    def drop(self) -> str:
        return f"DROP {self.kind.upper()} {quoted(self.schema, self.name)}"

    @property
    def refresh(self) -> str:
        return f"REFRESH MATERIALIZED VIEW {quoted(self.schema, self.name)}"


@dataclass(frozen=True)
class Index(Dependent):
    is_unique: bool
    nulls_distinct: bool


def views_of(connection: Connection, source: str, *tables: str) -> list[View]:
    """List the views on these tables and on each other, each after those that it reads."""
    return fetch_as(connection, View, _SQL["views"], [[quoted(source, name) for name in tables]])


def indexes_of(connection: Connection, source: str, table: str) -> list[Index]:
    """List a table's indexes, other than its primary key."""
    return fetch_as(connection, Index, _SQL["indexes"], [quoted(source, table)])


def definition_of(connection: Connection, view: View) -> list[str]:
    """Return the statements that make a view again. A materialized one then needs a refresh."""
    with connection.transaction(force_rollback=True):
        # Postgres then spells out the schema of every name.
        connection.execute("SET LOCAL search_path = pg_catalog")
        return [statement for (statement,) in connection.execute(_SQL["definition"], [view.oid])]


def is_published(connection: Connection, source: str, table: str) -> bool:
    """Return whether logical replication publishes a table or its partitions, and has a slot."""
    return bool(connection.execute(_SQL["published"], {"table": quoted(source, table)}).rowcount)
