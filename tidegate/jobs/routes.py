"""Routes for jobs."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Name
from tidegate.api.paging import Paging
from tidegate.jobs import runner
from tidegate.jobs import store as jobs
from tidegate.jobs.models import Job, Kind, State
from tidegate.jobs.views import ReadableJob

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("")
def list_jobs(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    state: State | None = None,
    kind: Kind | None = None,
) -> Page[Job]:
    """List the running jobs and those that ended lately, newest first."""
    wanted = (caller.narrow(source), state, kind)
    found = jobs.list_jobs(connection, *wanted, paging.after, paging.fetch)
    return paging.page(found, lambda job: job.id)


@router.get("/{id}")
def get_job(job: ReadableJob) -> Job:
    return job


@router.post("/{id}/cancel")
def cancel_job(caller: Manager, job: ReadableJob, connection: Db) -> Job:
    """Have a `cancellable` job stop. It is `running` until it has undone its work."""
    runner.cancel(connection, job.id, caller.name)
    return jobs.get_job(connection, job.id)
