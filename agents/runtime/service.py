"""The base of every Faust service that works in Postgres."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

from faust import Service

from tidegate.agents.runtime.backoff import SourceBackoff
from tidegate.background import BackgroundLoop
from tidegate.db.connections import Connection, connect, is_usable
from tidegate.ingest.unit_of_work import Outcome
from tidegate.revocations.store import require_checked
from tidegate.settings import Settings

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

OnCommit = Callable[[Outcome], Awaitable[None]]
"""Passes a committed transaction on to the rest of the worker."""

POLL_SECONDS = 2
"""The longest that a service waits for a wake-up which may have been lost."""


class PostgresThread:
    """A thread with a connection of its own. Neither exists before the first call."""

    def __init__(self, name: str, settings: Settings, *, waits_for_record: bool = True) -> None:
        self._name, self._settings, self._waits_for_record = name, settings, waits_for_record
        self._executor = ThreadPoolExecutor(1, name)
        self._connection: Connection | None = None

    async def call(
        self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def on_thread() -> T:
            if self._connection is not None and not is_usable(self._connection):
                self._connection.close()
            if self._connection is None or self._connection.closed:
                dsn = self._settings.postgres_dsn.get_secret_value()
                self._connection = connect(dsn, self._name)
            if self._waits_for_record:
                require_checked(self._connection)
            return function(self._connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._executor, on_thread)


class PostgresService(Service):
    """Repeats `step`, with a thread and a connection of its own, so that it waits for no other.

    A step that fails is tried again, whatever the cause, since it has committed nothing.
    """

    mundane_level = "debug"
    waits_for_record = True
    """Whether its calls fail until the record of revocations is applied to a restored Postgres."""

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__()
        self.name, self.settings = name, settings
        self._background = BackgroundLoop(f"{name} has to wait")
        self.wake = self._background.wake
        """Set it to run the next step now."""
        self.backoff = SourceBackoff(name)
        """For the failures of single sources, which do not fail the step."""
        self._thread = PostgresThread(name, settings, waits_for_record=self.waits_for_record)

    @abstractmethod
    async def step(self) -> float | None:
        """Do one round of work. Return the seconds until the next, or None to wait for `wake`."""

    @property
    def problem(self) -> str | None:
        """Why the last step failed, or None if it did not."""
        return self._background.problem

    @property
    def problems(self) -> dict[str | None, str]:
        """What fails for each source, and under None what fails the whole step."""
        whole: dict[str | None, str] = {None: self.problem} if self.problem else {}
        return whole | self.backoff.problems

    async def call(
        self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a blocking function on this service's thread, with its connection."""
        return await self._thread.call(function, *args, **kwargs)

    async def on_start(self) -> None:
        self._steps = self.add_future(self._background.run(self.step))

    async def drain(self) -> None:
        """Let the running step finish, and start no other. `stop` would cancel it."""
        log.debug("draining %s", self.name)
        self._background.stopping.set()
        self.wake.set()
        await self._steps
