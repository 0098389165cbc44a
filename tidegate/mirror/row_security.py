"""Gives a mirror's row security to its history table, its partitions and its successors.

The work is done by functions in Postgres, since readers' queries run some of them, and so does the
upgrade. `tidegate/db/migrations/0016_access.sql` explains them.
"""

from tidegate.db.connections import Connection, load_queries

_SQL = load_queries(__name__)


def follow_mirror(connection: Connection, source: str, table: str) -> None:
    """Bring a mirror's history table and partitions in step. Call it after making either."""
    connection.execute(_SQL["follow_mirror"], [source, table])


def mirrors_to_follow(connection: Connection) -> list[tuple[str, str]]:
    """List each source and mirror whose row security has changed since it was copied."""
    return connection.execute(_SQL["stale"]).fetchall()


def inherit(connection: Connection, source: str, source_table: str, table: str) -> None:
    """Give a mirror that has just been made the row security of the device table's last one."""
    values = {"source": source, "source_table": source_table, "table": table}
    connection.execute(_SQL["inherit"], values)
