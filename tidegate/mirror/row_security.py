"""Gives a mirror's row security to its history table, its partitions and its successors.

The work is done by functions in Postgres, since readers' queries run some of them, and so does the
upgrade. `tidegate/store/migrations/0016_access.sql` explains them.
"""

from functools import partial

from tidegate.store.database import Connection
from tidegate.store.periodic_tasks import run_retention_step
from tidegate.store.queries import load_queries

_SQL = load_queries("row_security", __package__)


def follow_mirror(connection: Connection, source: str, table: str) -> None:
    """Bring a mirror's history table and partitions in step. Call it after making either."""
    connection.execute(_SQL["follow_mirror"], [source, table])


def follow_all_mirrors(connection: Connection) -> None:
    """Copy the policies that users have changed. A table that is busy waits for the next call."""

    def follow(mirror: int, follower: int) -> bool:
        # Queries and ingest queue up behind a wait for the whole table.
        connection.execute("SET LOCAL lock_timeout = '100ms'")
        connection.execute(_SQL["follow"], [mirror, follower])
        return False

    for mirror, follower in connection.execute(_SQL["stale"]).fetchall():
        run_retention_step(connection, "row_security", partial(follow, mirror, follower))


def inherit(connection: Connection, source: str, source_table: str, table: str) -> None:
    """Give a mirror that has just been made the row security of the device table's last one."""
    values = {"source": source, "source_table": source_table, "table": table}
    connection.execute(_SQL["inherit"], values)
