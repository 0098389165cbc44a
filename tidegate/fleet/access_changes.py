"""Announces that a device's password changes, or that a unit is kept out."""

import uuid

from tidegate.db.connections import Connection
from tidegate.outbox import store as outbox
from tidegate.schemas.events import AccessChanged


def announce(
    connection: Connection, source: str, device: str, change: str, reason: str | None = None
) -> None:
    """Post the event in the caller's transaction."""
    ((now,),) = connection.execute("SELECT clock_timestamp()")
    event = AccessChanged(
        event_id=str(uuid.uuid4()),
        occurred_at=now,
        source=source,
        source_table="",
        device=device,
        change=change,
        reason=reason,
    )
    outbox.post(connection, events=[event])
