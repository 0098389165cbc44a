"""Jobs that one request runs from start to end, because only that request wants the result.

They change nothing, so one whose process is killed is not resumed. It shows as failed.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tidegate.background import describe_problem
from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Task

_REPORT_SECONDS = 0.5


class Watched(Task, tag="verify"):
    @property
    def cancellable(self) -> bool:
        return True

    def end_abandoned(self, connection: Connection, job_id: int) -> None:
        """Fail the job if it is due, which it is only once its request has stopped reporting."""
        if jobs.due(connection, job_id):
            jobs.end_as(connection, job_id, "failed", "the API stopped meanwhile: run it again")
            jobs.save(connection, job_id, self, 0, is_last=True)


class Progress:
    """Records how far a request has come. Raises `Conflict` once it is cancelled."""

    def __init__(self, connection: Connection, job_id: int, silence: float) -> None:
        self._connection, self._id, self._silence = connection, job_id, silence
        self._rows, self._reported_at = 0, time.monotonic()

    def expect(self, rows: int) -> None:
        jobs.set_total(self._connection, self._id, rows)

    def add(self, rows: int = 0) -> None:
        self._rows += rows
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS and not self.save():
            raise Conflict(f"job {self._id} was cancelled")

    def save(self, *, is_last: bool = False) -> bool:
        rows, self._rows, self._reported_at = self._rows, 0, time.monotonic()
        where = (self._connection, self._id, Watched(), rows)
        return jobs.save(*where, is_last=is_last, rest=self._silence)


@contextmanager
def watched(connection: Connection, scope: Scope, actor: str, silence: float) -> Iterator[Progress]:
    """Show the block as a job. It counts as abandoned after `silence` seconds without progress."""
    with connection.transaction():
        job_id = jobs.create(connection, scope, Watched(), actor)
        progress = Progress(connection, job_id, silence)
        progress.save()
    try:
        yield progress
    except Exception as error:
        if not connection.closed:
            jobs.end_as(connection, job_id, "failed", describe_problem(error))
            progress.save(is_last=True)
        raise
    progress.save(is_last=True)
