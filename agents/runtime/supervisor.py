"""Runs the Faust app, and ends the process as soon as the app cannot be trusted.

Ending is always safe, because Kafka hands out again whatever Postgres has not committed. The exit
status tells a planned end, after trouble with a server, from a crash.
"""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from confluent_kafka import KafkaException

from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App, is_outage
from tidegate.agents.runtime.membership import Membership
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.monitor import Check, Monitor
from tidegate.settings import Settings
from tidegate.sources.stalls import STALLED_SECONDS
from tidegate.topics.cluster import topic_ids

log = logging.getLogger(__name__)

_CRASH = 1
_HANDOVER = os.EX_TEMPFAIL

_TICK_SECONDS = 0.5
_TOPIC_CHECK_SECONDS = 5
_STUCK_SECONDS = 45
_DRAIN_SECONDS = 5
_STOP_SECONDS = 5


@dataclass
class Supervisor:
    app: App
    settings: Settings
    monitor: Monitor
    publisher: Publisher
    count_heartbeats: Callable[[], int]
    """It rises while Postgres answers."""
    service_problem: Check
    """What keeps the services from being ready."""

    async def run(self) -> NoReturn:
        """Run until a signal, or until this worker should leave the group, and end the process."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        threading.Thread(target=self._run_watchdog, name="watchdog", daemon=True).start()
        # Ahead of the app, since the relay, heartbeat and retention need no place in the group.
        for service in self.app.services:
            await service.start()
        membership = asyncio.create_task(self._stay_in_group())
        membership.add_done_callback(_exit_if_failed)
        membership.add_done_callback(lambda _: stop.set())

        await stop.wait()
        gave_way = membership.done()
        membership.cancel()
        self.monitor.readiness = lambda: "stopping"
        draining = [asyncio.create_task(service.drain()) for service in self.app.services]
        await asyncio.wait(draining, timeout=0 if gave_way else _DRAIN_SECONDS)
        # This commits, and leaves the group, so that the others need not wait for the session.
        if self.app.started:
            await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=_STOP_SECONDS)
        self.publisher.close()
        _exit(_HANDOVER if gave_way else 0)

    async def _stay_in_group(self) -> None:
        """Join the consumer group and keep the probes current. Return when it is time to leave."""
        app, monitor, publisher = self.app, self.monitor, self.publisher
        monitor.readiness = lambda: "no MQTT broker"
        while not publisher.connected:
            await asyncio.sleep(0.05)
        starting = asyncio.create_task(app.start())

        ticked, membership, beats = time.monotonic(), Membership(), 0
        problem: str | None = "starting"
        monitor.health = lambda: "stuck" if time.monotonic() - ticked > _STUCK_SECONDS else None
        monitor.readiness = lambda: problem
        own: list[int] = []
        first_seen: dict[tuple[str, int, int], float] = {}
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            ticked = time.monotonic()
            failure = app.failure or _failure_of(starting)
            if is_outage(failure):  # A service of Faust that has given up cannot start again.
                log.error("no answer from Kafka: %s: starting over", failure)
                return
            if failure:
                _crash(failure)
            if own != (own := app.ingress_partitions) and own:
                log.info("working on partitions %s", own)
            joining = app.rebalancing or not app.rebalancing_count
            if reason := membership.reason_to_leave(
                _TICK_SECONDS,
                joining=joining,
                alone=len(own) == app.conf.topic_partitions,
                postgres=beats != (beats := self.count_heartbeats()),
                broker=publisher.connected,
            ):
                log.error("%s: leaving the partitions to other workers", reason)
                return
            first_seen = {each: first_seen.get(each, ticked) for each in app.inbox.next_records()}
            waited = ticked - min(first_seen.values(), default=ticked)
            problem = (
                ("joining the consumer group" if joining else None)
                or self.service_problem()
                or (None if publisher.connected else "no MQTT broker")
                or (
                    f"ingest has been stalled for {waited:.0f} s"
                    if waited > STALLED_SECONDS
                    else None
                )
            )
            metrics.PARTITIONS.set(len(own))
            metrics.WAITING.set(waited)

    def _run_watchdog(self) -> None:
        """End a worker whose event loop is stuck, or whose ingress topic was lost.

        Faust's own thread would keep a stuck worker's partitions, and a lost topic makes its
        offsets and its table invalid. Either must be seen twice in a row, since a process may just
        have been frozen, and a broker may lag.
        """
        known: dict[str, str | None] = {}
        suspected = None
        while True:
            stuck = self.monitor.health()
            trouble = "the event loop is stuck" if stuck else None
            with suppress(KafkaException):
                ids = topic_ids(self.settings)
                known = {name: known.get(name) or ids[name] for name in ids}
                if lost := [name for name in ids if ids[name] is None or ids[name] != known[name]]:
                    trouble = f"Kafka has lost the topic {lost[0]}"
            if trouble and suspected:
                log.error("%s: starting over", trouble)
                _exit(_CRASH if stuck else _HANDOVER)
            suspected = trouble
            time.sleep(1 if trouble else _TOPIC_CHECK_SECONDS)


def _failure_of(task: asyncio.Task[None]) -> BaseException | None:
    if task.cancelled():
        return asyncio.CancelledError()
    return task.exception() if task.done() else None


def _exit_if_failed(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        _crash(error)


def _crash(error: BaseException) -> NoReturn:
    log.critical("the worker cannot go on", exc_info=error)
    _exit(_CRASH)


def _exit(status: int) -> NoReturn:
    """End the process at once. An orderly exit would wait for threads stuck on a dead server."""
    logging.shutdown()
    os._exit(status)
