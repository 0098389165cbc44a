"""Forgets what has outlived its retention."""

from functools import partial

from tidegate.settings import Settings
from tidegate.store.database import Connection
from tidegate.store.periodic_tasks import run_retention_steps
from tidegate.store.queries import load_queries

_SQL = load_queries("retention")
_ROWS_AT_ONCE = 20_000


def delete_expired(connection: Connection, settings: Settings) -> bool:
    """Delete a bounded number of expired rows, and return whether more are left."""
    hours = {
        "tombstones": settings.ledger_retention_hours,
        "ledger": settings.ledger_retention_hours,
        "events": settings.event_retention_hours,
        "controls": settings.control_retention_hours,
        "dead_letters": settings.dead_letter_retention_hours,
        "observations": settings.event_retention_hours,
        "replies": 0.1,
        "late_rows": 0,
    }
    steps = {name: partial(_delete_older, connection, name, kept) for name, kept in hours.items()}
    steps["surplus_dead_letters"] = partial(
        _delete_surplus_letters, connection, settings.dead_letter_bytes_per_source
    )
    return run_retention_steps(connection, steps)


def _delete_older(connection: Connection, query: str, hours: float) -> bool:
    values = {"hours": hours, "limit": _ROWS_AT_ONCE}
    return bool(connection.execute(_SQL[query], values).fetchall()[0][0] >= _ROWS_AT_ONCE)


def _delete_surplus_letters(connection: Connection, most_bytes: int) -> bool:
    connection.execute(_SQL["surplus_dead_letters"], {"most": most_bytes})
    return False
