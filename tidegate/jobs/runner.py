"""Takes the steps of jobs. Any process may: a worker, or the request that waits for the result."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TypeAlias

import msgspec
from psycopg.errors import DataError

from tidegate.access.audit import record_action
from tidegate.background import describe_problem, is_foreseen, without_numbers
from tidegate.db import locks
from tidegate.db.connections import Connection, DatabaseError, transaction
from tidegate.db.faults import retry_without_timeout
from tidegate.db.notifications import Signal, notify
from tidegate.erasure.job import Clearing, Erase
from tidegate.erasure.rows.job import EraseRows
from tidegate.errors import Conflict, Invalid, NotFound, Unavailable
from tidegate.ingest.sweep import Sweep
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.jobs import store as jobs
from tidegate.jobs.models import Job
from tidegate.jobs.rules import CHANGE_THE_MIRROR
from tidegate.jobs.steps import Step, Task, Wait
from tidegate.jobs.watched import Watched
from tidegate.lineages.removal import Removal
from tidegate.mirror import pages
from tidegate.reviews.amendment import Amend
from tidegate.row_events.backfill import Backfill
from tidegate.sources.purge import Purge

log = logging.getLogger(__name__)

AnyTask: TypeAlias = Sweep | Backfill | Removal | Purge | Erase | EraseRows | Amend | Watched
Waiter: TypeAlias = Callable[[Connection, int], AnyTask]
"""What a request does about the job that it has begun. `finish` is the usual one."""
_decode = msgspec.json.Decoder(AnyTask).decode

_WAIT_SECONDS, _RETRY_SECONDS = 0.5, 1
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 10
"""How long a request waits for a job that keeps failing."""


def run_next(connection: Connection) -> bool:
    """Take a step of the job that has waited longest. Returns whether there was one to take."""
    return any(take_step(connection, job_id) for job_id in jobs.due(connection))


def finish(connection: Connection, job_id: int) -> AnyTask:
    """Take a job's steps until it is done, and return its task. A worker may take some of them.

    Raises `Conflict` if it is cancelled or fails, `Unavailable` if it is stuck, and `NotFound` if
    it has gone with its source or lineage.
    """
    failing_since = time.monotonic()
    while (job := jobs.get_job(connection, job_id)).state == "running":
        if not job.error:
            failing_since = time.monotonic()
        elif time.monotonic() - failing_since > _PATIENCE_SECONDS:
            raise Unavailable(f"{_named(job)}, keeps trying and has not finished: {job.error}")
        if not (jobs.due(connection, job_id) and take_step(connection, job_id)):
            time.sleep(_POLL_SECONDS)
    if job.state != "done":
        raise Conflict(f"{_named(job)}, {f'failed: {job.error}' if job.error else 'was cancelled'}")
    if not (stored := jobs.load(connection, job_id, None)):
        raise NotFound(f"there is no job {job_id}")
    return _decode(stored.task)


def finish_now(connection: Connection, source_id: int) -> None:
    """Finish a source's erasures and removals in the caller's transaction, after a restore.

    Nothing else runs meanwhile. An amendment is finished too, since the others wait for it.
    """
    found = jobs.running(connection, source_id)
    for job in sorted(found, key=lambda each: each.device is not None):
        while job.kind in CHANGE_THE_MIRROR and jobs.load(connection, job.id):
            try:
                if not _commit_step(connection, job.id, is_urgent=True):
                    raise Wait
            except Wait:
                raise Unavailable(f"{_named(job)}, cannot be finished just now") from None


def cancel(connection: Connection, job_id: int, actor: str) -> None:
    """Have a job undo its work and end. Raises `Conflict` if it has ended, or must not stop."""
    with transaction(connection):
        locks.lock_job(connection, job_id)
        job, stored = jobs.get_job(connection, job_id), jobs.load(connection, job_id)
        if not stored:
            raise Conflict(f"job {job_id} has ended: it is {job.state}")
        if not job.cancellable:
            raise Conflict(f"{_named(job)}, cannot be cancelled: that would leave it half done")
        task = _decode(stored.task)
        jobs.end_as(connection, job_id, "cancelled")
        _save(connection, job_id, task, 0, is_last=not task.turn_back())
        record_action(connection, actor, "job.cancel", job.source, str(job_id), {"kind": job.kind})


def take_step(connection: Connection, job_id: int) -> bool:
    """Take a job's next step, and return False if another process is taking it.

    A step that fails has changed nothing. The job keeps the error, and is tried again.
    """
    try:
        return retry_without_timeout(connection, partial(_commit_step, connection, job_id))
    except Wait as wait:
        jobs.postpone(connection, job_id, str(wait) or None, _WAIT_SECONDS)
    except locks.Fenced:
        jobs.postpone(connection, job_id, None, _WAIT_SECONDS)
    except Exception as error:
        if connection.closed:
            raise
        _record_failure(connection, job_id, error)
    return True


def _commit_step(connection: Connection, job_id: int, *, is_urgent: bool = False) -> bool:
    with transaction(connection), ExitStack() as exits:
        if not (locks.try_lock_job(connection, job_id) and (job := jobs.load(connection, job_id))):
            return False

        def enter_source() -> UnitOfWork:
            return exits.enter_context(unit_of_work(connection, job.scope.source, wait=False))

        task = _decode(job.task)
        step = Step(connection, job.scope, job.actor, enter_source, is_urgent=is_urgent)
        if isinstance(task, Watched):
            task.end_abandoned(connection, job_id)
        elif not job.is_counted:
            jobs.set_total(connection, job_id, job.rows_done + task.count(step))
        else:
            is_last = not step.run(task)
            _save(connection, job_id, task, step.rows, is_last=is_last)
            is_large = job.rows_done + step.rows >= pages.PAGE_ROWS
            if (
                is_last
                and is_large
                and isinstance(task, Clearing | Removal | Purge)
                and not is_urgent
            ):
                # A backup from the middle of the job still has some of the rows.
                source, detail = job.scope.source, {"kind": task.kind}
                record_action(connection, job.actor, "job.finish", source, str(job_id), detail)
    return True


def _save(connection: Connection, job_id: int, task: Task, rows: int, *, is_last: bool) -> None:
    jobs.save(connection, job_id, task, rows, is_last=is_last)
    if is_last:  # The rows that were staged meanwhile can be replayed.
        notify(connection, Signal.LINEAGES)


def _record_failure(connection: Connection, job_id: int, error: Exception) -> None:
    said = describe_problem(error)
    if isinstance(error, DataError) or isinstance(error.__context__, DataError):
        said = re.sub(r'(?s)".*("|$)', '"..."', said)  # That value may be erased one day.
    with transaction(connection):
        if not (
            locks.try_lock_job(connection, job_id) and (found := jobs.load(connection, job_id))
        ):
            return
        job, is_refusal = jobs.get_job(connection, job_id), isinstance(error, Conflict | Invalid)
        if without_numbers(said) != without_numbers(job.error or ""):
            is_known = is_refusal or is_foreseen(error) or isinstance(error, DatabaseError)
            where = {"source": job.source, "table": job.source_table}
            traceback = None if is_known else error
            log.warning(
                "a step of job %d failed: %s", job_id, said, exc_info=traceback, extra=where
            )
        if is_refusal and (task := _decode(found.task)).give_up():
            jobs.end_as(connection, job_id, "failed", said)
            jobs.save(connection, job_id, task, 0, is_last=False)
        else:
            jobs.postpone(connection, job_id, said, _RETRY_SECONDS)


def _named(job: Job) -> str:
    return f"job {job.id}, {job.purpose}"
