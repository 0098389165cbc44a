"""Deletes expired rows from Tidegate's own tables."""

from collections.abc import Mapping
from functools import partial

from tidegate.db.connections import Connection, load_queries
from tidegate.db.periodic_tasks import run_retention_steps
from tidegate.ingest.store.pending_gaps import Reach, note_loss
from tidegate.lineages.rules.gaps import Loss
from tidegate.outbox.store import enforce_bounds
from tidegate.settings import Settings
from tidegate.topics.mqtt import Up

_SQL = load_queries(__name__)
_ROWS_AT_ONCE = 20_000


def delete_expired(connection: Connection, settings: Settings) -> bool:
    """Delete a bounded number of expired rows, and return whether more are left."""
    hours = {
        "tombstones": settings.ledger_retention_hours,
        "ledger": settings.ledger_retention_hours,
        "events": settings.event_retention_hours,
        "controls": settings.control_retention_hours,
        "observations": settings.event_retention_hours,
        "jobs": settings.event_retention_hours,
        "replies": 0.1,
        "late_rows": 0,
    }
    steps = {name: partial(_delete_older, connection, name, kept) for name, kept in hours.items()}
    letters: dict[str, dict[str, float]] = {
        "dead_letters": {"hours": settings.dead_letter_retention_hours, "limit": _ROWS_AT_ONCE},
        "surplus_dead_letters": {"most": settings.dead_letter_bytes_per_source},
    }
    steps |= {name: partial(_delete_letters, connection, name, v) for name, v in letters.items()}
    steps["outbox"] = partial(enforce_bounds, connection, settings.outbox_bytes_per_topic)
    return run_retention_steps(connection, steps)


def _delete_older(connection: Connection, query: str, hours: float) -> bool:
    values = {"hours": hours, "limit": _ROWS_AT_ONCE}
    return bool(connection.execute(_SQL[query], values).fetchall()[0][0] >= _ROWS_AT_ONCE)


def _delete_letters(connection: Connection, query: str, values: Mapping[str, float]) -> bool:
    """Delete dead letters. One may have been the only copy of a batch, and that is a gap."""
    gone = connection.execute(_SQL[query], values).fetchall()
    batches = [
        Reach(source_id, device=device, source_table=table)
        for source_id, device, table, channel in gone
        if channel in (Up.ROWS, Up.TELEMETRY)
    ]
    note_loss(connection, Loss.DEAD_LETTER_EXPIRED, batches)
    return len(gone) >= _ROWS_AT_ONCE
