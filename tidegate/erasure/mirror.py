"""Removes a column's values from users' tables."""

from collections.abc import Collection

from tidegate.db.connections import Connection
from tidegate.mirror.tables import quoted, run


def count_rows(
    connection: Connection, table: str, columns: Collection[str], device_names: Collection[str]
) -> int:
    """Count the rows that `erase_values` would change in a quoted table."""
    query = f"SELECT count(*) FROM {table} WHERE {_has_value(columns)}"
    return int(run(connection, query, [list(device_names)]).fetchall()[0][0])


def erase_values(
    connection: Connection, table: str, columns: Collection[str], device_names: Collection[str]
) -> int:
    """Set columns of a quoted table to NULL, clear `_exact` of them, and count the changed rows."""
    changes = [f"{quoted(name)} = NULL" for name in columns]
    changes.append("_exact = nullif(_exact - $1::text[], '{}')")
    update = f"UPDATE {table} SET {', '.join(changes)} WHERE {_has_value(columns)}"
    changed = run(connection, update, [list(device_names)]).rowcount
    forget_statistics(connection, table)
    return changed


def forget_statistics(connection: Connection, table: str) -> None:
    """Replace the planner's statistics of a quoted table, which quote some of its values."""
    run(connection, f"ANALYZE {table}")


def _has_value(columns: Collection[str]) -> str:
    return " OR ".join(["_exact ?| $1::text[]", *(f"{quoted(n)} IS NOT NULL" for n in columns)])
