"""What a worker does in Postgres: ingest, replay, the sweep, the relay and upkeep."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial

from tidegate.agents.backlog import BacklogTable
from tidegate.agents.duty import Duty
from tidegate.agents.ingest import LANES, ingest_a_turn
from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App
from tidegate.pipeline.controls import resend_overdue
from tidegate.pipeline.relay import relay
from tidegate.pipeline.replay import REPLAY_LANES, replay
from tidegate.pipeline.sweep import approve_additive, sweep
from tidegate.pipeline.unit_of_work import Outcome
from tidegate.schemas.events import IngestionPaused, IngestionResumed, SegmentFailed
from tidegate.settings import Settings
from tidegate.store import controls, locks, outbox
from tidegate.store.database import Connection
from tidegate.store.heartbeats import beat
from tidegate.store.lineages import Share
from tidegate.store.periodic_tasks import claim_task
from tidegate.store.retention import delete_expired
from tidegate.topics.producer import OutboxProducer

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2
_RELAY_WAIT_SECONDS = 0.2


class Duties:
    def __init__(self, app: App, settings: Settings, partitions: int) -> None:
        self._app, self._settings, self._partitions = app, settings, partitions
        self._producer = OutboxProducer(settings)
        self.table = BacklogTable(app, partitions)
        self.beats = 0
        """How often Postgres has taken this worker's heartbeat."""
        self.lanes = [Duty("ingest", settings) for _ in range(LANES)]
        self.replays = [Duty("replay", settings) for _ in range(REPLAY_LANES)]
        self.sweep, self.relay, self.watch, self.retention = (
            Duty(name, settings) for name in ("sweep", "relay", "watch", "retention")
        )

    def steps(self) -> dict[Duty, Callable[[], Awaitable[float | None]]]:
        return {
            **{lane: partial(self._ingest, lane) for lane in self.lanes},
            **{duty: partial(self._replay, n) for n, duty in enumerate(self.replays)},
            self.sweep: self._sweep,
            self.relay: self._relay,
            self.watch: partial(self.watch.call, self._watch),
            self.retention: partial(self.retention.call, self._forget),
        }

    @property
    def _share(self) -> Share:
        return Share(self._app.ingress_partitions, self._partitions)

    def _follow_up(self, outcome: Outcome) -> None:
        self.table.update(outcome.backlogs)
        if outcome.wants_replay:
            self._wake_replay()
        if any(backlog.may_resume for backlog in outcome.backlogs):
            self.sweep.wake.set()
        metrics.count(outcome)
        _log_changes(outcome)

    def _wake_replay(self) -> None:
        for duty in self.replays:
            duty.wake.set()

    async def _ingest(self, lane: Duty) -> float | None:
        if self.relay.problem:  # The outbox would grow, and no pause could reach a device.
            return _RELAY_WAIT_SECONDS
        return await ingest_a_turn(self._app.inbox, lane, self._follow_up)

    async def _replay(self, lane: int) -> float | None:
        result = await self.replays[lane].call(replay, self._share, lane)
        if not isinstance(result, Outcome):
            return result
        self._follow_up(result)
        return 0

    async def _sweep(self) -> float:
        share, began = self._share, time.monotonic()
        await self.sweep.call(approve_additive)
        swept = await self.sweep.call(sweep, share)
        if share.partitions and share == self._share:
            self.table.reconcile(swept.backlogs, share)
        for outcome in swept.outcomes:
            self._follow_up(outcome)
        if swept.backlogs:
            self._wake_replay()
        metrics.show_backlogs(self.table.backlogs() if share.partitions else [])
        metrics.LAST_SWEEP.set_to_current_time()
        # However often it is woken, it takes no more than a third of the time.
        await asyncio.sleep(min(2 * (time.monotonic() - began), 1))
        return self._settings.sweep_seconds

    async def _relay(self) -> float:
        return 0 if await self.relay.call(relay, self._producer.deliver) else _WATCH_SECONDS

    def _watch(self, connection: Connection) -> float:
        """Nothing here waits for a lock, so it goes on when all else is stuck."""
        beat(connection, "worker", f"{socket.gethostname()}-{os.getpid()}")
        self.beats += 1
        for role in locks.end_stalled_sessions(connection):
            log.warning("rolled back a stalled %s that held up others", role)
        resend_overdue(connection)
        oldest = controls.oldest_open(connection)
        metrics.replace_series(
            metrics.OLDEST_CONTROL, {(name,): age for name, age in oldest.items()}
        )
        metrics.OLDEST_PARCEL.set(outbox.oldest_age(connection) or 0)
        return min(_WATCH_SECONDS, self._settings.sweep_seconds)

    def _forget(self, connection: Connection) -> float:
        period = 15 * self._settings.sweep_seconds
        if claim_task(connection, "retention", period):
            while delete_expired(connection, self._settings):
                pass
        return period


def _log_changes(outcome: Outcome) -> None:
    for event in outcome.events:
        match event:
            case IngestionPaused():
                message = f"{event.hold} hold set: {event.reason}"
            case IngestionResumed():
                message = f"resumed at watermark {event.server_watermark}"
            case SegmentFailed():
                message = f"mirror write {event.failure_count} in a row failed: {event.error}"
            case _:
                continue
        where = {"source": event.source, "device": event.device, "table": event.source_table}
        log.info("%s", message, extra=where)
