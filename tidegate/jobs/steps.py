"""What a kind of job has to supply, and what one of its transactions gives it.

To add a kind: subclass `Task`, list it in `tidegate.jobs.runner` and `tidegate.jobs.models`, and
call `begin` in the transaction that decides on the work. `tidegate.mirror.pages` cuts a table up.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tidegate.db import locks
from tidegate.db.connections import LOCK_TIMEOUT, Connection
from tidegate.errors import Conflict
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs import store as jobs
from tidegate.jobs.models import Job
from tidegate.jobs.rules import Scope, covers
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror import pages
from tidegate.outbox import store as outbox

STEP_SECONDS = 0.15
"""A transaction takes no further page after this long. Ingest may be waiting for its locks."""


class Wait(Exception):
    """Something is in the way. Raise it before the piece changes anything.

    Give it a message if that does not pass by itself. The job then shows as stuck.
    """


class Task(jobs.Stored):
    """The work of one kind of job. Its fields are saved with each step, so they are its cursor."""

    def advance(self, step: "Step") -> bool:
        """Do a bounded piece of the work, add to `step.rows`, and return whether more is left."""
        raise NotImplementedError

    def count(self, step: "Step") -> int:
        """Return how many rows are left to handle. This may read them all, so it takes no lock."""
        raise NotImplementedError

    def turn_back(self) -> bool:
        """Make the remaining steps undo a `cancellable` task. Return whether any are needed."""
        return False

    def give_up(self) -> bool:
        """Make the remaining steps end a task that Postgres refuses, or return False to retry."""
        return False


@dataclass
class Step:
    """One transaction of a job."""

    connection: Connection
    scope: Scope
    actor: str
    enter_source: Callable[[], UnitOfWork] | None = None
    is_first: bool = False
    """Whether this is the transaction that asked for the work."""
    is_urgent: bool = False
    """Whether nothing else runs until the job is done, so that it must wait for nothing."""
    rows: int = 0
    _is_over: bool = False

    @cached_property
    def work(self) -> UnitOfWork:
        """The source's unit of work. A removal waits for it, so a long statement does without."""
        assert self.enter_source
        work = self.enter_source()
        self._give_way()
        return work

    @cached_property
    def lineage(self) -> Lineage:
        """The job's lineage, locked, with its table pinned."""
        assert self.scope.lineage_id and self.scope.source_table
        if not (found := self.work.lock([self.scope.lineage_id])):
            raise Wait  # The job has gone with it.
        self.pin(self.scope.source_table)
        return found[0]

    def pin(self, table: str) -> None:
        """Keep a table's columns as they are for this step, or wait until they have changed."""
        source_id = self.scope.source_id
        is_pinned = locks.pin_mappings(self.connection, source_id, [table])
        if self.is_first and not is_pinned:
            raise Conflict("an approval is changing the mirror just now: try again")
        if not is_pinned or table_job(self.connection, source_id, table):
            raise Wait

    def wait_for_lane(self, topic: str | None, limit: int) -> None:
        """Raise `Wait` while so many bytes of a topic's row events wait for Kafka."""
        if topic and not self.is_urgent and outbox.is_full(self.connection, topic, limit):
            if error := outbox.last_failure(self.connection, topic):
                raise Wait(f"the row events for {topic} have reached row_outbox_bytes: {error}")
            raise Wait

    def end(self) -> None:
        """Commit after the present piece of work."""
        self._is_over = True

    def run(self, task: Task) -> bool:
        """Advance a task for as long as one transaction may, and return whether more is left.

        The first step takes at least a page of rows, so that on a small table it is all or nothing.
        """
        deadline, least = time.monotonic() + STEP_SECONDS, pages.PAGE_ROWS * self.is_first
        self._give_way()
        try:
            while task.advance(self):
                if self._is_over or (time.monotonic() >= deadline and self.rows >= least):
                    return True
        except Wait:
            if self.is_first or self.rows:
                return True
            raise
        return False

    def _give_way(self) -> None:
        # Below Postgres's deadlock timeout, so that the job fails and never the other side.
        self.connection.execute("SET LOCAL lock_timeout = '500ms'")


def begin(
    connection: Connection, scope: Scope, task: Task, actor: str, work: UnitOfWork | None = None
) -> int | None:
    """Take a task's first step in the caller's transaction. If more is left, return its job.

    Pass the transaction's unit of work if the task uses one.
    """
    step = Step(connection, scope, actor, (lambda: work) if work else None, is_first=True)
    is_unfinished = step.run(task)
    connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'".encode())
    return jobs.create(connection, scope, task, actor, step.rows) if is_unfinished else None


def table_job(connection: Connection, source_id: int, table: str) -> Job | None:
    """Return the job that is changing a table's columns. A table has one at a time."""
    return next(
        (job for job in jobs.running(connection, source_id, ()) if covers(job, table)), None
    )


def refuse_during_job(connection: Connection, source_id: int, table: str) -> None:
    """Raise `Conflict` if a job is changing the table's columns."""
    if job := table_job(connection, source_id, table):
        raise Conflict(
            f"job {job.id} is at work on {table!r}, {job.purpose}: try again when "
            f"`tidegate jobs show {job.id}` says that it has ended"
        )
