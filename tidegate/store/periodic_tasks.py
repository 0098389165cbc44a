"""Periodic work that one process at a time should do."""

from tidegate.store.database import Connection
from tidegate.store.queries import load_queries

_SQL = load_queries("periodic_tasks")


def claim_task(connection: Connection, name: str, seconds: float) -> bool:
    """Claim a task for the caller. Returns False if anybody has within the last `seconds`."""
    return bool(connection.execute(_SQL["take"], {"name": name, "seconds": seconds}).rowcount)


def delete_old_history(connection: Connection, metrics_hours: float, audit_hours: float) -> None:
    connection.execute(_SQL["forget_metrics"], [metrics_hours])
    connection.execute(_SQL["forget_actions"], [audit_hours])
    connection.execute(_SQL["forget_heartbeats"])
