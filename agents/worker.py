"""The `worker` role: puts the agents and services on one Faust app, and runs it."""

import asyncio
import gc
import logging
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from tidegate.agents.app import create_app
from tidegate.agents.backlog import BacklogAgent
from tidegate.agents.checkpointer import Checkpointer
from tidegate.agents.downlink import add_downlink_agents
from tidegate.agents.heartbeat import Heartbeat
from tidegate.agents.ingest import LANES, IngestLane, ReplayLane, add_ingest_agent
from tidegate.agents.jobs import JobLane
from tidegate.agents.publisher import PublisherLane
from tidegate.agents.relay import Relay
from tidegate.agents.resume import Resumer, ResumeSweep
from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.libraries import throttle_library_logs
from tidegate.agents.runtime.service import PostgresService
from tidegate.agents.runtime.supervisor import Supervisor
from tidegate.agents.upkeep import PresenceWatch, RecordKeeper, Retention
from tidegate.connectors.mqtt.publisher import Publisher
from tidegate.db.notifications import Signal, listen
from tidegate.ingest.replay import REPLAY_LANES
from tidegate.ingest.unit_of_work import Outcome
from tidegate.monitor import Monitor
from tidegate.outbox.rules import Traffic
from tidegate.schemas.events import IngestionPaused, IngestionResumed, SegmentFailed
from tidegate.settings import Settings

log = logging.getLogger(__name__)


def run_worker(settings: Settings, monitor: Monitor, *, partitions: int) -> None:
    """Run the worker until it is told to stop or cannot go on, and then end the process."""
    # Every answer from Postgres waits this long for a thread that is busy decoding.
    sys.setswitchinterval(0.001)
    # Rows make no cycles, and by default each batch of them would start several collections.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    throttle_library_logs()
    asyncio.run(_assemble_and_run(settings, monitor, partitions))


async def _assemble_and_run(settings: Settings, monitor: Monitor, partitions: int) -> NoReturn:
    app, publisher = create_app(settings, partitions), Publisher(settings)

    async def on_commit(outcome: Outcome) -> None:
        if outcome.wants_replay:
            wake_replay()
        metrics.count(outcome)
        _log_changes(outcome)
        await backlog.report(outcome.backlogs)

    def wake_replay() -> None:
        for lane in replay_lanes:
            lane.wake.set()

    relays = {traffic: Relay(settings, traffic) for traffic in Traffic}
    retention, jobs = Retention(settings), JobLane(settings)
    ingest_lanes = [IngestLane(app, settings, on_commit) for _ in range(LANES)]
    replay_lanes = [ReplayLane(app, settings, n, on_commit) for n in range(REPLAY_LANES)]
    resumer = Resumer(settings, on_commit)
    backlog = BacklogAgent(app, partitions, resumer.request_resume)
    sweep = ResumeSweep(app, settings, backlog, on_commit, wake_replay)
    checkpointer = Checkpointer(app, settings, on_new_incarnation=sweep.wake.set)
    moving_rows = [*relays.values(), checkpointer, *ingest_lanes, *replay_lanes]
    presence, keeper = PresenceWatch(settings), RecordKeeper(settings)
    publications = PublisherLane(settings)
    upkeep = [sweep, retention, presence, jobs, publications]
    heartbeat = Heartbeat(settings, [*moving_rows, *upkeep])

    add_ingest_agent(app, ingest_lanes)
    add_downlink_agents(app, publisher)
    app.add_services(*moving_rows, *upkeep, resumer, heartbeat, keeper)
    app.after_rebalance.append(sweep.wake.set)
    app.finalize()
    _wake_on_notify(
        settings,
        {
            Signal.OUTBOX: relays[Traffic.EVENTS].wake,
            Signal.DOWNLINKS: relays[Traffic.DEVICES].wake,
            Signal.JOBS: jobs.wake,
            Signal.LINEAGES: sweep.wake,
        },
        publications.hear,
    )

    await Supervisor(
        app,
        settings,
        monitor,
        publisher,
        count_heartbeats=lambda: heartbeat.beats,
        service_problem=lambda: (
            heartbeat.problem
            or _first_problem(moving_rows)
            or heartbeat.stall_in(app.ingress_partitions)
        ),
    ).run()


def _first_problem(services: Sequence[PostgresService]) -> str | None:
    for service in services:
        for source, problem in service.problems.items():
            return problem if source is None else f"{service.name} of {source}: {problem}"
    return None


def _wake_on_notify(
    settings: Settings, wakes: dict[Signal, asyncio.Event], hear: Callable[[str], None]
) -> None:
    """Set each event whenever Postgres sends its notification. `hear` gets the publications'."""
    loop, dsn = asyncio.get_running_loop(), settings.postgres_dsn.get_secret_value()

    def take(signal: Signal, payload: str) -> None:
        if signal in wakes:
            loop.call_soon_threadsafe(wakes[signal].set)
        else:
            loop.call_soon_threadsafe(hear, payload)

    handlers = {signal: partial(take, signal) for signal in (*wakes, Signal.PUBLICATIONS)}
    threading.Thread(target=listen, args=(dsn, handlers, threading.Event()), daemon=True).start()


def _log_changes(outcome: Outcome) -> None:
    """Log a transaction's pauses, resumes and failed mirror writes."""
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
