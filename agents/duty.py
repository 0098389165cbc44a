"""Runs blocking work on Postgres beside the event loop, again and again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from tidegate.errors import Unavailable
from tidegate.settings import Settings
from tidegate.store.database import Connection, DatabaseError, connect, describe, is_transient

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 0.5


class Duty:
    """It has a thread and a connection of its own, so that no duty waits for another."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.wake = asyncio.Event()
        self.problem: str | None = None
        self._dsn = settings.postgres_dsn.get_secret_value()
        self._thread = ThreadPoolExecutor(1, name)
        self._connection: Connection | None = None

    async def call(
        self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def on_thread() -> T:
            if self._connection is None or self._connection.closed:
                self._connection = connect(self._dsn, self.name)
            return function(self._connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._thread, on_thread)

    async def repeat(
        self, step: Callable[[], Awaitable[float | None]], stop: asyncio.Event
    ) -> None:
        """`step` returns the seconds to wait unless woken, or None to wait until then.

        A step that fails is tried again, whatever the cause: nothing was committed or let go.
        """
        while not stop.is_set():
            self.wake.clear()
            try:
                pause, self.problem = await step(), None
            except Exception as error:
                self._report(error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if pause != 0 and not stop.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self.wake.wait()

    def _report(self, error: Exception) -> None:
        problem = f"Postgres: {describe(error)}" if isinstance(error, DatabaseError) else str(error)
        if problem != self.problem:
            passing = is_transient(error) or isinstance(error, Unavailable)
            log.warning(
                "%s has to wait: %s", self.name, problem, exc_info=None if passing else error
            )
        self.problem = problem
