"""Forgets what has outlived its retention."""

from tidegate.settings import Settings
from tidegate.store.database import Connection, transaction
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
    }
    counts = []
    for name, retention in hours.items():
        with transaction(connection):
            values = {"hours": retention, "limit": _ROWS_AT_ONCE}
            counts.append(connection.execute(_SQL[name], values).fetchall()[0][0])
    connection.execute(_SQL["surplus_dead_letters"], [settings.dead_letter_bytes_per_source])
    return _ROWS_AT_ONCE in counts
