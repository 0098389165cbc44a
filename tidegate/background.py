"""The one loop that repeats a role's background work, and outlasts the outage of a server."""

import asyncio
import logging
import math
import re
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from confluent_kafka import KafkaException

from tidegate.db.connections import DatabaseError, describe, is_transient
from tidegate.errors import NotFound, Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

Step = Callable[[], Awaitable[float | None]]
"""Does one round of work. It returns the seconds until the next, or None to wait for a wake-up."""

# No wake-up shortens this, so that a busy role does not hammer a server that is in trouble.
_SHORTEST_RETRY_SECONDS = 0.2


class BackgroundLoop:
    """Repeats a step, retries it when it fails, and logs each distinct problem once.

    A log line is `log_prefix` and the problem. An error outside `retry_on` ends the loop.
    """

    def __init__(
        self,
        log_prefix: str,
        *,
        retry_on: tuple[type[Exception], ...] = (Exception,),
        retry_seconds: float = 0.5,
        remind_seconds: float = math.inf,
        wake: asyncio.Event | None = None,
    ) -> None:
        self.problem: str | None = None
        """Why the last step failed, or None if it did not."""
        self.wake = wake or asyncio.Event()
        """Set it to run the next step now. If a step is running, another follows it."""
        self.stopping = threading.Event()
        """Set it, from any thread, to start no further step."""
        self._log_prefix, self._retry_on = log_prefix, retry_on
        self._retry_seconds, self._remind_seconds = retry_seconds, remind_seconds
        self._logged_at = 0.0

    async def run(self, step: Step) -> None:
        """Repeat `step` until `stopping` is set."""
        while not self.stopping.is_set():
            self.wake.clear()
            try:
                pause, self.problem = await step(), None
            except self._retry_on as error:
                self._record_failure(error)
                await asyncio.sleep(_SHORTEST_RETRY_SECONDS)
                pause = self._retry_seconds - _SHORTEST_RETRY_SECONDS
            if pause != 0 and not self.stopping.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self.wake.wait()

    def wait_for(self, attempt: Callable[[], T]) -> T:
        """Block until `attempt` succeeds once, and return its result."""
        while True:
            try:
                result, self.problem = attempt(), None
                return result
            except self._retry_on as error:
                self._record_failure(error)
                time.sleep(self._retry_seconds)

    def _record_failure(self, error: Exception) -> None:
        previous, self.problem = self.problem, describe_problem(error)
        is_new = previous is None or without_numbers(previous) != without_numbers(self.problem)
        is_due = time.monotonic() - self._logged_at > self._remind_seconds
        if (is_new or is_due) and not self.stopping.is_set():
            self._logged_at = time.monotonic()
            traceback = None if is_foreseen(error) else error
            log.warning("%s: %s", self._log_prefix, self.problem, exc_info=traceback)


def is_foreseen(error: Exception) -> bool:
    """Whether the error is a server's trouble, of which a traceback would say nothing."""
    return isinstance(error, Unavailable | NotFound | KafkaException) or is_transient(error)


def describe_problem(error: Exception) -> str:
    """Put an error in one line, for a log, a probe or a diagnosis."""
    if isinstance(error, DatabaseError):
        return f"Postgres: {describe(error)}"
    return " ".join(str(error).split()) or type(error).__name__


def without_numbers(problem: str) -> str:
    """Remove the timings and ports that differ from one attempt to the next."""
    return re.sub(r"\d+", "", problem)
