"""The heartbeat service: shows that this worker is alive, and deals with what is overdue."""

import logging
import os
import socket
from collections import Counter
from collections.abc import Container, Sequence
from datetime import datetime

from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.service import POLL_SECONDS, PostgresService
from tidegate.db import clock, locks
from tidegate.db.connections import Connection, storable
from tidegate.db.heartbeats import Failure, beat
from tidegate.holds import store as controls
from tidegate.holds.store import resend_overdue
from tidegate.outbox import store as outbox
from tidegate.settings import Settings
from tidegate.sources.stalls import Stall, find_stalls

log = logging.getLogger(__name__)


class Heartbeat(PostgresService):
    """Records a heartbeat with what is failing, ends stalled sessions and resends controls.

    Nothing here waits for a lock, so it goes on when all else is stuck.
    """

    def __init__(self, settings: Settings, watched: Sequence[PostgresService] = ()) -> None:
        super().__init__("heartbeat", settings)
        self._watched = watched
        self._failing_since: dict[tuple[str, str | None], datetime] = {}
        self._stalls: dict[str, Stall] = {}
        self.beats = 0
        """How many heartbeats Postgres has taken."""

    async def step(self) -> float:
        instance = f"{socket.gethostname()}-{os.getpid()}"
        await self.call(beat, "worker", instance, self._note_failures())
        self.beats += 1
        for role in await self.call(locks.end_stalled_sessions):
            log.warning("rolled back a stalled %s that held up others", role)
        await self.call(resend_overdue)
        self._stalls = await self.call(find_stalls)
        await self.call(_measure_ages)
        return min(POLL_SECONDS, self.settings.sweep_seconds)

    def stall_in(self, partitions: Container[int]) -> str | None:
        """Say whose messages wait in these partitions. The worker may not even be fetching them."""
        for stall in self._stalls.values():
            if stall.partition in partitions:
                return f"ingest of {stall.source} is stalled in partition {stall.partition}"
        return None

    def _note_failures(self) -> list[Failure]:
        """Return the watched services' failures that were also there at the last heartbeat."""
        errors = {
            (service.name, source): error
            for service in self._watched
            for source, error in service.problems.items()
        }
        earlier, now = self._failing_since, clock.now()
        self._failing_since = {key: earlier.get(key, now) for key in errors}
        failures = [
            Failure(name, source and storable(source), storable(error), earlier[name, source])
            for (name, source), error in errors.items()
            if (name, source) in earlier
        ]
        counts = Counter[tuple[str, ...]]((failure.service,) for failure in failures)
        metrics.replace_series(metrics.FAILING, counts)
        return failures


def _measure_ages(connection: Connection) -> None:
    """Set the gauges of the oldest open control and the outbox's lanes."""
    oldest = controls.oldest_open(connection)
    metrics.replace_series(metrics.OLDEST_CONTROL, {(name,): age for name, age in oldest.items()})
    metrics.show_lanes(outbox.lanes(connection))
