"""Carries what users have changed on mirrors, such as row security, to the tables beside them."""

from functools import partial

from tidegate.db.connections import Connection
from tidegate.db.periodic_tasks import run_retention_step
from tidegate.mirror.history.view import follow_all_records
from tidegate.mirror.row_security import follow_mirror, mirrors_to_follow


def follow_all_mirrors(connection: Connection) -> None:
    """Take each changed mirror in a transaction of its own. A busy one waits for the next call."""

    def follow(source: str, table: str) -> bool:
        # Queries and ingest queue up behind a wait for a whole table.
        connection.execute("SET LOCAL lock_timeout = '100ms'")
        follow_mirror(connection, source, table)
        return False

    for source, table in mirrors_to_follow(connection):
        run_retention_step(connection, "row_security", partial(follow, source, table))
    follow_all_records(connection)
