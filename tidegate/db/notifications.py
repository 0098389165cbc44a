"""Wake-ups through LISTEN and NOTIFY. They only cut delay, since every listener also polls."""

import logging
import threading
from collections.abc import Callable, Mapping
from enum import StrEnum

from tidegate.db.connections import Connection, DatabaseError, connect

log = logging.getLogger(__name__)


class Signal(StrEnum):
    OUTBOX = "tidegate_outbox"
    """The outbox has new events or row events, or a backfill was requested."""
    DOWNLINKS = "tidegate_downlinks"
    """The outbox has new messages for devices."""
    POSITIONS = "tidegate_positions"
    """A source's ingress positions moved. The payload is its name."""
    LINEAGES = "tidegate_lineages"
    """An operator did something that may let a lineage replay or resume."""
    JOBS = "tidegate_jobs"
    """A job has begun."""
    PUBLICATIONS = "tidegate_publications"
    """`relation OID` or `publication ID` is to be read, or `source NAME` has news of devices."""
    SOURCES = "tidegate_sources"
    """A source, its policy or its devices changed."""


def notify(connection: Connection, signal: Signal, payload: str = "") -> None:
    """Send a signal. Listeners hear it when the transaction commits."""
    connection.execute("SELECT pg_notify(%s, %s)", [signal.value, payload])


def listen(
    dsn: str, handlers: Mapping[Signal, Callable[[str], object]], stopping: threading.Event
) -> None:
    """Call handlers until `stopping` is set, outliving outages. Give it a thread of its own.

    After connecting it calls each handler with "", since signals may have been missed.
    """
    while not stopping.is_set():
        try:
            with connect(dsn, "listener") as connection:
                for signal, handler in handlers.items():
                    connection.execute(f"LISTEN {signal}".encode())
                    handler("")
                while not stopping.is_set():
                    for heard in connection.notifies(timeout=1):
                        handlers[Signal(heard.channel)](heard.payload)
        except DatabaseError as error:
            log.debug("not listening to Postgres: %s", error)
            stopping.wait(1)
