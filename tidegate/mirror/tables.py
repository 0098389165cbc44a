"""What all work on users' tables shares: quoting, lock timeouts, arrays and the catalog."""

from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from psycopg import RawCursor
from psycopg.pq import TransactionStatus

from tidegate.db.connections import LOCK_TIMEOUT, Connection, load_queries
from tidegate.mirror.rules.mapping import RESIDUE, SPARE_GENERATION_COLUMN
from tidegate.mirror.write.copy import has_foreign_escape

_SQL = load_queries(__name__)


def quoted(*names: str) -> str:
    """Quote a name, or a schema and a name, for use in a statement."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def run(connection: Connection, statement: str, values: Sequence[object] = ()) -> RawCursor[Any]:
    """Run a statement that has users' names in it. `%` means nothing there: parameters are $n."""
    return RawCursor(connection).execute(statement.encode(), values or None)


@contextmanager
def short_lock_timeout(connection: Connection) -> Iterator[None]:
    """Wait only briefly for users' locks. The rows can be staged, and other lineages wait."""
    connection.execute("SET LOCAL lock_timeout = '100ms'")
    try:
        yield
    finally:
        if connection.info.transaction_status is TransactionStatus.INTRANS:
            connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'".encode())


def existing(connection: Connection, source: str, tables: Collection[str]) -> set[str]:
    """Return those of the tables that exist. An operator may have dropped some."""
    found = connection.execute(_SQL["existing"], [source, list(tables)]) if tables else ()
    return {name for (name,) in found}


def names_in_use(connection: Connection, source: str) -> set[str]:
    """Return the names that a new table in the source's schema cannot have."""
    return {name for (name,) in connection.execute(_SQL["taken"], {"source": source})}


def column_types(connection: Connection, source: str, table: str) -> dict[str, str]:
    """Read the table's real column types, as `ColumnType` names them. Empty if it is missing."""
    return dict(connection.execute(_SQL["column_types"], [source, table]).fetchall())


def residue_sql(columns: Container[str]) -> str:
    """Return the SQL for a row's residues, in a mirror or history table with these columns."""
    return RESIDUE if RESIDUE in columns else "NULL::jsonb"


def generation_column(columns: Container[str]) -> str:
    """Return which of a mirror table's columns holds the generation."""
    return SPARE_GENERATION_COLUMN if SPARE_GENERATION_COLUMN in columns else "_generation"


def array_literal(values: Sequence[object]) -> str:
    """Make a Postgres array literal. JSON is the same but for its brackets and some escapes."""
    json = msgspec.json.encode(values)
    if has_foreign_escape(json):
        return "{" + ",".join(map(_element, values)) + "}"
    return "{" + json[1:-1].decode() + "}"


def _element(value: object) -> str:
    if value is None:
        return "NULL"
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
