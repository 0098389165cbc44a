"""What a route can ask for: the settings, a connection to Postgres, and rate limits."""

import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from fastapi import Depends, Request
from psycopg_pool import PoolTimeout

from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection, Pool
from tidegate.revocations.keeper import Keeper
from tidegate.revocations.store import Unchecked, read_runs
from tidegate.settings import Settings

POOL_SIZE = 10
_WAIT_SECONDS = 30
_RECORD_WAIT_SECONDS = 4


class RateLimit:
    """Allows each key `burst` attempts at once, and then `per_second`. Threads may share one.

    Keys are kept for good, so a caller must not be able to choose them.
    """

    def __init__(
        self, burst: int, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._burst, self._interval, self._clock = burst, 1 / per_second, clock
        self._full_at: dict[Hashable, float] = {}
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> float:
        """Count an attempt and return 0, or return the seconds until one will be allowed."""
        with self._lock:
            now = self._clock()
            full_at = max(self._full_at.get(key, now), now) + self._interval
            wait = full_at - now - self._burst * self._interval
            if wait > 1e-6:
                return wait
            self._full_at[key] = full_at
            return 0


@dataclass(frozen=True)
class Context:
    """The settings, the pool and the broker's client, which last as long as the process."""

    settings: Settings
    pool: Pool
    broker: RabbitMQ | None
    keeper: Keeper
    _connection_slots: anyio.Semaphore
    enrolment_attempts: RateLimit = field(default_factory=lambda: RateLimit(500, per_second=20))
    """By token, and by device for reports of a lockout."""
    enrolment_refusals: RateLimit = field(default_factory=lambda: RateLimit(20, per_second=0.1))
    """By token, with all unknown tokens as one."""

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Borrow a connection from the pool. Raises `PoolTimeout` if none becomes free."""
        # Requests queue here, not in the pool: there they would take up every thread, and those
        # that hold a connection could not finish.
        with anyio.move_on_after(_WAIT_SECONDS) as waiting:
            await self._connection_slots.acquire()
        if waiting.cancelled_caught:
            raise PoolTimeout("every connection is busy")
        try:
            connection = await run_sync(self.pool.getconn)
            try:
                await _wait_for_record(connection)
                yield connection
            finally:
                self.pool.putconn(connection)
        finally:
            self._connection_slots.release()


async def _wait_for_record(connection: Connection) -> None:
    """Give a keeper a moment after Postgres has restarted, and then raise `Unchecked`."""
    deadline = anyio.current_time() + _RECORD_WAIT_SECONDS
    while not (await run_sync(read_runs, connection)).is_checked:
        if anyio.current_time() > deadline:
            raise Unchecked
        await anyio.sleep(0.1)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


App = Annotated[Context, Depends(_context)]


async def _connection(context: App) -> AsyncIterator[Connection]:
    async with context.connection() as connection:
        yield connection


Db = Annotated[Connection, Depends(_connection, scope="function")]
"""In autocommit. It goes back to the pool when the route returns, before any streaming."""
