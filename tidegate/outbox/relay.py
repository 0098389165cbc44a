"""The relay: moves events and downlinks from the outbox to Kafka."""

from collections.abc import Callable, Sequence

from tidegate.db import locks
from tidegate.db.connections import Connection, transaction
from tidegate.db.faults import retry_without_timeout
from tidegate.events import store as history
from tidegate.outbox import store as outbox
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import Event


def relay(
    connection: Connection, deliver: Callable[[Sequence[Event], Sequence[Downlink]], None]
) -> bool:
    """Hand the oldest entries to `deliver`, and return whether there may be more.

    They stay in the outbox unless `deliver` returns. One relay runs at a time, so that a lineage's
    events keep their order.
    """
    if outbox.oldest_age(connection) is None:
        return False

    def attempt() -> bool:
        with transaction(connection):
            locks.lock_relay(connection)
            entries, more = outbox.take(connection)
            events = [event for entry in entries for event in entry.events]
            # Store the history first. If that fails, nothing is published, so a retry publishes
            # nothing twice.
            history.append(connection, events)
            deliver(events, [downlink for entry in entries for downlink in entry.downlinks])
        return more

    return retry_without_timeout(connection, attempt)
