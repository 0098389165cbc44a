"""Finds the sources whose messages do not move, whatever the cause.

A stuck part cannot be trusted to say so. So each stretch is watched from the one before it: the
connector times the messages that workers have not committed, and the broker's queue shows what no
connector passes on.
"""

from dataclasses import dataclass
from datetime import datetime

from tidegate.db.connections import Connection, fetch_as, load_queries

_SQL = load_queries(__name__)

STALLED_SECONDS = 15
"""Longer than a failover takes. With the age of the figures, a stall shows within 30 s."""


@dataclass(frozen=True)
class Stall:
    source: str
    since: datetime
    partition: int | None
    """Where the oldest message waits for a worker. None if it has not reached Kafka."""


def find_stalls(connection: Connection, source: str | None = None) -> dict[str, Stall]:
    """Return the stalls of the sources that have a connector, or of this one, by name."""
    values = {"source": source, "seconds": STALLED_SECONDS}
    return {stall.source: stall for stall in fetch_as(connection, Stall, _SQL["stalls"], values)}
