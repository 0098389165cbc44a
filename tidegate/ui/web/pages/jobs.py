"""The list of jobs, and cancelling one."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Name
from tidegate.api.paging import Paging
from tidegate.jobs import runner
from tidegate.jobs import store as jobs
from tidegate.jobs.models import State
from tidegate.jobs.views import ReadableJob
from tidegate.sources.store import view_sources
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/jobs")


@router.get("")
def list_jobs(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    state: State | None = None,
) -> Response:
    found = jobs.list_jobs(
        connection, caller.narrow(source), state, None, paging.after, paging.fetch
    )
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("jobs", page=paging.page(found, lambda job: job.id), sources=sources)


@router.post("/{id}/cancel")
def cancel(visit: SignedIn, caller: Manager, job: ReadableJob, connection: Db) -> Response:
    runner.cancel(connection, job.id, caller.name)
    return visit.done(f"Asked job {job.id} to undo its work and stop.")
