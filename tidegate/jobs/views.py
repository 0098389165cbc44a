"""The jobs that a caller may see, and whether a request waits for the one that it begins."""

from typing import Annotated, NoReturn

from fastapi import Depends, Query, Request, Response
from pydantic import TypeAdapter

from tidegate.api.auth import Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Id
from tidegate.db.connections import Connection
from tidegate.jobs.models import Job
from tidegate.jobs.runner import Waiter, finish
from tidegate.jobs.store import get_job

_JOB = TypeAdapter(Job)
ACCEPTED: dict[int | str, dict[str, object]] = {
    202: {"model": Job, "description": "With `wait=false`: the job that does the rest"}
}
"""The extra response of a route that takes `Waiting`."""


class Accepted(Exception):
    """A request has begun a job, and its caller does not want to wait."""

    def __init__(self, job: Job) -> None:
        self.job = job


async def answer_accepted(request: Request, accepted: Exception) -> Response:
    assert isinstance(accepted, Accepted)
    location = {"Location": f"/api/v1/jobs/{accepted.job.id}"}
    return Response(_JOB.dump_json(accepted.job), 202, location, "application/json")


def _leave_to_workers(connection: Connection, job_id: int) -> NoReturn:
    raise Accepted(get_job(connection, job_id))


async def _waiter(
    wait: Annotated[bool, Query(description="Whether to wait for a job that this begins")] = True,
) -> Waiter:
    return finish if wait else _leave_to_workers


Waiting = Annotated[Waiter, Depends(_waiter)]


def _readable(id: Id, caller: Watcher, connection: Db) -> Job:
    job = get_job(connection, id)
    caller.require(job.source)
    return job


ReadableJob = Annotated[Job, Depends(_readable)]
