"""Says whether a table's `retention` can be followed."""

from tidegate.errors import Invalid
from tidegate.lineage.policy import Policy
from tidegate.mirror.retention import retention_column
from tidegate.store import reviews
from tidegate.store.database import Connection
from tidegate.store.lineages import follows_deletes


def check_retentions(connection: Connection, source_id: int, old: Policy, new: Policy) -> None:
    """Raise `Invalid` for a changed retention that could expire nothing.

    One for a table that is not yet approved passes.
    """
    for table in new.tables:
        if (retention := new.retention(table)) and retention != old.retention(table):
            if follows_deletes(connection, source_id, table):
                raise Invalid(
                    f"retention is for telemetry and tables with keep_history, and no device has "
                    f"keep_history on {table!r}"
                )
            if problem := column_problem(connection, source_id, table, retention.column):
                raise Invalid(problem)


def column_problem(connection: Connection, source_id: int, table: str, column: str) -> str | None:
    """Say why an approved table's rows cannot be expired by this column, if they cannot."""
    if retention_column(connection, source_id, table, column):
        return None
    if not reviews.of_table(connection, source_id, table, "approved"):
        return None
    return f"the mirror of {table!r} has no column {column!r} of times, numbers or text"
