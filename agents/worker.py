"""The `worker` role: runs the Faust app, and ends the process as soon as that cannot be trusted.

Ending is always safe, because Kafka hands out again whatever Postgres has not committed.
"""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from confluent_kafka import KafkaException

from tidegate.agents.app import create_app
from tidegate.agents.downlink import add_downlink_agents
from tidegate.agents.duties import Duties
from tidegate.agents.ingest import add_ingest_agent
from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.log_throttle import throttle_library_logs
from tidegate.agents.runtime.membership import Membership
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.monitor import Monitor
from tidegate.settings import Settings
from tidegate.store.notifications import Signal, listen
from tidegate.topics.identity import topic_ids

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_TOPIC_CHECK_SECONDS = 5
_STUCK_SECONDS = 45
_DRAIN_SECONDS = 10


def run_worker(settings: Settings, monitor: Monitor, *, partitions: int) -> None:
    # Every answer from Postgres waits this long for a thread that is busy decoding.
    sys.setswitchinterval(0.001)
    # Rows make no cycles, and by default each batch of them would start several collections.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    throttle_library_logs()
    asyncio.run(_run(settings, monitor, partitions))


async def _run(settings: Settings, monitor: Monitor, partitions: int) -> NoReturn:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    app, publisher = create_app(settings, partitions), Publisher(settings)
    duties = Duties(app, settings, partitions)
    add_ingest_agent(app, duties.lanes)
    add_downlink_agents(app, publisher)
    app.finalize()

    handlers = {
        Signal.OUTBOX: lambda _: loop.call_soon_threadsafe(duties.relay.wake.set),
        Signal.LINEAGES: lambda _: loop.call_soon_threadsafe(duties.sweep.wake.set),
    }
    dsn = settings.postgres_dsn.get_secret_value()
    threading.Thread(target=listen, args=(dsn, handlers, threading.Event()), daemon=True).start()
    threading.Thread(target=_watch_from_outside, args=[settings, monitor], daemon=True).start()

    steps = duties.steps()
    running = [asyncio.create_task(duty.repeat(step, stop)) for duty, step in steps.items()]
    member = asyncio.create_task(_be_a_member(app, duties, publisher, monitor))
    for task in (*running, member):
        task.add_done_callback(_leave_if_failed)
    member.add_done_callback(lambda _: stop.set())

    await stop.wait()
    gave_way = member.done()
    member.cancel()
    monitor.readiness = lambda: "stopping"
    for duty in steps:
        duty.wake.set()
    if not gave_way:
        await asyncio.wait(running, timeout=_DRAIN_SECONDS / 2)
    # This commits, and leaves the group, so that the others need not wait for the session.
    if app.started:
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=_DRAIN_SECONDS / 2)
    publisher.close()
    _leave(int(gave_way))


async def _be_a_member(app: App, duties: Duties, publisher: Publisher, monitor: Monitor) -> None:
    """Join the consumer group, and return when the others would do better without this worker."""
    monitor.readiness = lambda: "no MQTT broker"
    while not publisher.connected:
        await asyncio.sleep(0.05)
    starting = asyncio.create_task(app.start())
    starting.add_done_callback(_leave_if_failed)

    ticked, standing, beats = time.monotonic(), Membership(), 0
    problem: str | None = "starting"
    monitor.health = lambda: "stuck" if time.monotonic() - ticked > _STUCK_SECONDS else None
    monitor.readiness = lambda: problem
    own: list[int] = []
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        ticked = time.monotonic()
        if failure := app.failure:
            raise failure
        if own != (own := app.ingress_partitions) and own:
            log.info("working on partitions %s", own)
            duties.sweep.wake.set()
        joining = app.rebalancing or not app.rebalancing_count
        if reason := standing.reason_to_leave(
            _TICK_SECONDS,
            joining=joining,
            alone=len(own) == app.conf.topic_partitions,
            postgres=beats != (beats := duties.beats),
            broker=publisher.connected,
        ):
            log.error("%s: leaving the partitions to other workers", reason)
            return
        problem = (
            ("joining the consumer group" if joining else None)
            or duties.watch.problem
            or duties.relay.problem
            or (None if publisher.connected else "no MQTT broker")
        )
        duties.table.log_changes()
        metrics.PARTITIONS.set(len(own))
        oldest = app.inbox.oldest_appended_at()
        metrics.WAITING.set(max(0, time.time() - oldest / 1000) if oldest else 0)


def _watch_from_outside(settings: Settings, monitor: Monitor) -> None:
    """End a worker whose loop is stuck, since Faust's own thread would keep its partitions.

    End one whose topic was lost, too: its offsets and its table mean nothing then. Either must be
    seen twice running, as a process may just have been frozen, and a broker may lag.
    """
    known: dict[str, str | None] = {}
    suspected = None
    while True:
        trouble = "the event loop is stuck" if monitor.health() else None
        with suppress(KafkaException):
            ids = topic_ids(settings)
            known = {name: known.get(name) or ids[name] for name in ids}
            if lost := [name for name in ids if ids[name] is None or ids[name] != known[name]]:
                trouble = f"Kafka has lost the topic {lost[0]}"
        if trouble and suspected:
            log.error("%s: starting over", trouble)
            _leave(1)
        suspected = trouble
        time.sleep(1 if trouble else _TOPIC_CHECK_SECONDS)


def _leave_if_failed(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.critical("the worker cannot go on", exc_info=error)
        _leave(1)


def _leave(status: int) -> NoReturn:
    """An orderly exit would wait for threads that may be waiting on a dead server."""
    logging.shutdown()
    os._exit(status)
