"""`tidegate jobs`: long work on large tables, and the progress bar of a command that waits."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.answers import ApiError, parse, parse_each
from tidegate.jobs.models import Job
from tidegate.terminal import inert
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import AsJson, Id, Limit, OfSource, page_size
from tidegate.ui.cli.session import Exit, connect
from tidegate.ui.progress import job_progress, job_target

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer(help="Long work on large tables.")

_POLL_SECONDS = 0.5

_COLUMNS: Columns[Job] = {
    "Id": lambda job: job.id,
    "Kind": lambda job: job.kind,
    "On": job_target,
    "State": lambda job: job.state,
    "Progress": job_progress,
    "Began": lambda job: ago(job.created_at),
    "Error": lambda job: job.error,
}
_FIELDS: Columns[Job] = {
    **_COLUMNS,
    "Purpose": lambda job: job.purpose,
    "By": lambda job: job.created_by,
    "Ended": lambda job: ago(job.finished_at),
    "Can be cancelled": lambda job: job.cancellable,
}


@app.command("list")
def list_jobs(
    source: OfSource = None,
    running: Annotated[bool, typer.Option("--running", help="Only those that run.")] = False,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    wanted = {"source": source, "state": "running" if running else None}
    with connect(source) as api:
        found = parse_each(Job, api.items("/jobs", limit=page_size(limit), **wanted))
        output.print_list(found, as_json, _COLUMNS, "jobs", limit)


@app.command()
def show(
    job: Id,
    wait: Annotated[
        bool, typer.Option("--wait", help="First wait for its end. Exit 1 unless it is done.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a job's progress and time left."""
    with connect() as api:
        found = parse(Job, api.get(f"/jobs/{job}"))
        if wait:
            with waiting(api, f"Job {job}", found.source, job_id=job):
                while found.state == "running":
                    time.sleep(_POLL_SECONDS)
                    found = _refreshed(api, found)
    output.print_item(found, as_json, _FIELDS)
    if wait and found.state != "done":
        raise typer.Exit(Exit.NO)


@app.command()
def cancel(job: Id, as_json: AsJson = False) -> None:
    """Stop a job that can stop safely."""
    with connect() as api:
        found = parse(Job, api.post(f"/jobs/{job}/cancel"))
    state = "is undoing its work" if found.state == "running" else "is cancelled"
    output.report(found, as_json, f"Job {job} {state}.")


@contextmanager
def waiting(
    api: "Client", description: str, source: str | None, job_id: int | None = None
) -> Iterator[None]:
    """Show a bar with the time left while the block waits for a job, if someone is watching.

    Without `job_id`, that is the newest job that this token has running.
    """
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    title = TextColumn("{task.description}", markup=False)
    parts = (
        title,
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[said]}", markup=False),
    )
    bar, ended = Progress(*parts, console=Console(stderr=True), transient=True), threading.Event()
    task, seen = bar.add_task(inert(description), total=None, said=""), []

    def follow() -> None:
        while not ended.wait(_POLL_SECONDS):
            with suppress(ApiError):  # The request that waits reports its own failure.
                if job := _find(api, source, job_id):
                    seen.append(job.id)
                    said = inert(f"job {job.id}: {job.error or job_progress(job)}")
                    bar.update(task, total=job.rows_total, completed=job.rows_done, said=said)

    threading.Thread(target=follow, daemon=True).start()
    try:
        with bar:
            yield
    except KeyboardInterrupt:
        if seen:
            output.note(f"The job goes on: tidegate jobs show {seen[-1]}")
        raise
    finally:
        ended.set()


def _refreshed(api: "Client", job: Job) -> Job:
    try:
        return parse(Job, api.get(f"/jobs/{job.id}"))
    except ApiError as error:
        if job.kind != "purge" or error.status != HTTPStatus.NOT_FOUND:
            raise
        # Its last step has removed the source, with its jobs.
        rows = job.rows_total or job.rows_done
        return replace(job, state="done", error=None, rows_done=rows, seconds_left=None)


def _find(api: "Client", source: str | None, job_id: int | None) -> Job | None:
    if job_id:
        return parse(Job, api.get(f"/jobs/{job_id}"))
    token = api.get("/tokens/current")
    running = parse_each(Job, api.items("/jobs", limit=100, source=source, state="running"))
    return next((e for e in running if e.created_by == f"{token['name']}#{token['id']}"), None)
