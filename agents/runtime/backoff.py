"""Skips the sources whose transactions fail, so that a service goes on with the others."""

import logging
import time
from collections.abc import Callable, Container

from tidegate.background import describe_problem, is_foreseen, without_numbers
from tidegate.db.locks import Fenced

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
_FENCED_SECONDS = 0.1


class SourceBackoff:
    """Remembers why each source's last transaction failed, and when to try the next."""

    def __init__(self, service: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._service, self._clock = service, clock
        self._retry_at: dict[str, float] = {}
        self.problems: dict[str, str] = {}
        """By source. One that is only fenced for a removal has none."""

    @property
    def resting(self) -> set[str]:
        """The sources that are not to be tried yet."""
        now = self._clock()
        return {source for source, at in self._retry_at.items() if at > now}

    def record_failure(self, source: str, error: Exception) -> None:
        """Skip the source for a while, and log its problem unless another source has the same."""
        if isinstance(error, Fenced):
            self._retry_at[source] = self._clock() + _FENCED_SECONDS
            return
        problem = describe_problem(error)
        if without_numbers(problem) not in map(without_numbers, set(self.problems.values())):
            traceback, where = None if is_foreseen(error) else error, {"source": source}
            log.warning(
                "%s has to wait: %s", self._service, problem, exc_info=traceback, extra=where
            )
        self.problems[source], self._retry_at[source] = problem, self._clock() + RETRY_SECONDS

    def forget(self, source: str) -> None:
        self._retry_at.pop(source, None)
        self.problems.pop(source, None)

    def keep_only(self, sources: Container[str]) -> None:
        for source in [each for each in self._retry_at if each not in sources]:
            self.forget(source)
