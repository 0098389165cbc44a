"""The `connector` role."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from confluent_kafka import KafkaException

from tidegate.background import BackgroundLoop
from tidegate.connectors.broker_maintenance import maintain_broker
from tidegate.connectors.connector import Connector
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import DatabaseError, Pool, open_pool
from tidegate.db.notifications import Signal, listen
from tidegate.errors import Unavailable
from tidegate.monitor import Monitor
from tidegate.settings import Settings

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.5
_RECONCILE_SECONDS = 2
_CHECK_SECONDS = 1
_STUCK_SECONDS = 30


def run_connector(settings: Settings, monitor: Monitor) -> None:
    """Run until SIGTERM or SIGINT. An unexpected error ends the process, which loses nothing."""
    with (
        open_pool(settings.postgres_dsn.get_secret_value(), "connector", 6) as pool,
        maintain_broker(settings, pool) as broker,
    ):
        asyncio.run(_run(settings, monitor, pool, broker))


async def _run(settings: Settings, monitor: Monitor, pool: Pool, broker: RabbitMQ | None) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_exit_on_callback_error)
    owner = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
    connector = Connector(settings, pool, broker, owner)
    stop, sources_changed = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    checked_at = time.monotonic()

    async def check_connections() -> None:
        nonlocal checked_at
        checked_at = time.monotonic()
        await connector.check_connections()

    def wake(event: asyncio.Event) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(event.set)

    def on_positions(name: str) -> None:
        # A source with room to spare can wait for the next round, which saves a query a commit.
        forwarder = connector.by_name.get(name)
        if forwarder and (forwarder.stats.halted_at or forwarder.flow_control.filling):
            wake(connector.want_positions)

    stop_listening = threading.Event()
    handlers = {Signal.POSITIONS: on_positions, Signal.SOURCES: lambda _: wake(sources_changed)}
    dsn = settings.postgres_dsn.get_secret_value()
    threading.Thread(target=listen, args=(dsn, handlers, stop_listening), daemon=True).start()
    monitor.health = lambda: "stuck" if time.monotonic() - checked_at > _STUCK_SECONDS else None
    monitor.readiness = connector.problem

    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(_repeat(connector.renew_leases, _ROUND_SECONDS, sources_changed)),
            group.create_task(
                _repeat(connector.recover_in_flight, _ROUND_SECONDS, connector.want_recovery)
            ),
            group.create_task(
                _repeat(connector.advance_positions, _ROUND_SECONDS, connector.want_positions)
            ),
            group.create_task(_repeat(connector.report_stats, _ROUND_SECONDS)),
            group.create_task(_repeat(connector.check_stalls, _ROUND_SECONDS)),
            group.create_task(_repeat(connector.reconcile_with_kafka, _RECONCILE_SECONDS)),
            group.create_task(_repeat(check_connections, _CHECK_SECONDS)),
        ]
        await stop.wait()
        for task in tasks:
            task.cancel()
    stop_listening.set()
    try:
        await connector.close()
    except DatabaseError as error:
        log.warning("the leases will have to run out: %s", error)


async def _repeat(
    job: Callable[[], Awaitable[None]], seconds: float, wake: asyncio.Event | None = None
) -> None:
    """Run `job` every `seconds`, and when woken. Only the failure of a server is retried."""

    async def step() -> float:
        await job()
        return seconds

    await BackgroundLoop(
        f"cannot {job.__name__.replace('_', ' ')} for now",
        retry_on=(DatabaseError, KafkaException, Unavailable),
        retry_seconds=seconds,
        wake=wake,
    ).run(step)


def _exit_on_callback_error(loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
    """End the process, since going on could acknowledge the wrong message."""
    loop.default_exception_handler(context)
    os._exit(1)
