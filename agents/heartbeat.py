"""The heartbeat service: shows that this worker is alive, and deals with what is overdue."""

import logging
import os
import socket

from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.service import POLL_SECONDS, PostgresService
from tidegate.pipeline.controls import resend_overdue
from tidegate.settings import Settings
from tidegate.store import controls, locks, outbox
from tidegate.store.database import Connection
from tidegate.store.heartbeats import beat

log = logging.getLogger(__name__)


class Heartbeat(PostgresService):
    """Records a heartbeat, ends stalled sessions and resends unacknowledged controls.

    Nothing here waits for a lock, so it goes on when all else is stuck.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("heartbeat", settings)
        self.beats = 0
        """How many heartbeats Postgres has taken."""

    async def step(self) -> float:
        await self.call(beat, "worker", f"{socket.gethostname()}-{os.getpid()}")
        self.beats += 1
        for role in await self.call(locks.end_stalled_sessions):
            log.warning("rolled back a stalled %s that held up others", role)
        await self.call(resend_overdue)
        await self.call(_measure_ages)
        return min(POLL_SECONDS, self.settings.sweep_seconds)


def _measure_ages(connection: Connection) -> None:
    """Set the gauges of the oldest open control and the oldest unpublished event."""
    oldest = controls.oldest_open(connection)
    metrics.replace_series(metrics.OLDEST_CONTROL, {(name,): age for name, age in oldest.items()})
    metrics.OLDEST_PARCEL.set(outbox.oldest_age(connection) or 0)
