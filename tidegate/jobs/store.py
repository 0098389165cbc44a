"""The table of jobs."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct
from psycopg.abc import Params
from psycopg.rows import dict_row

from tidegate.db import locks
from tidegate.db.connections import Connection, as_json, load_queries, storable
from tidegate.db.notifications import Signal, notify
from tidegate.errors import NotFound
from tidegate.jobs.models import Job, Kind, State
from tidegate.jobs.rules import PURPOSES, Scope, seconds_left

_SQL = load_queries(__name__)

OWN_ACTOR = "tidegate"
"""Who began a job that no operator asked for."""


class Stored(Struct, tag_field="kind", kw_only=True):
    """A job's task as it is stored: what it is to do, and how far it has come."""

    format_version: int = 1

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def cancellable(self) -> bool:
        """Whether it can stop now, and leave the mirror as good as it was."""
        return False


class Loaded(NamedTuple):
    scope: Scope
    task: str
    """As JSON."""
    is_counted: bool
    rows_done: int
    actor: str


def create(connection: Connection, scope: Scope, task: Stored, actor: str, rows: int = 0) -> int:
    """Store a job, which a worker takes up after the commit.

    Hold the lock on its lineage or on its table's mappings, so that no mirror write overtakes it.
    """
    notify(connection, Signal.JOBS)
    values = scope._asdict() | _task_values(task) | {"actor": actor, "rows": rows}
    return int(connection.execute(_SQL["create"], values).fetchall()[0][0])


def get_job(connection: Connection, job_id: int) -> Job:
    if not (found := _select(connection, "by_id", [job_id])):
        raise NotFound(f"there is no job {job_id}")
    return found[0]


def running(
    connection: Connection, source_id: int, devices: Collection[str] | None = None
) -> list[Job]:
    """List a source's running jobs, oldest first: all, or those that concern these devices."""
    values = {"source_id": source_id, "devices": None if devices is None else list(devices)}
    return _select(connection, "running", values)


def list_jobs(
    connection: Connection,
    source: str | None = None,
    state: State | None = None,
    kind: Kind | None = None,
    before: int = 0,
    limit: int | None = None,
) -> list[Job]:
    """List jobs, newest first."""
    values = {"source": source, "state": state, "kind": kind, "before": before, "limit": limit}
    return _select(connection, "page", values)


def due(connection: Connection, only: int | None = None) -> list[int]:
    """Return some jobs that want a step. First come those that are next in their table."""
    return [number for (number,) in connection.execute(_SQL["due"], [only])]


def load(connection: Connection, job_id: int, state: State | None = "running") -> Loaded | None:
    found = connection.execute(_SQL["load"], [job_id, state]).fetchone()
    return Loaded(Scope(*found[:5]), *found[5:]) if found else None


def set_total(connection: Connection, job_id: int, rows: int) -> None:
    connection.execute(_SQL["set_total"], [rows, job_id])


def save(
    connection: Connection, job_id: int, task: Stored, rows: int, *, is_last: bool, rest: float = 0
) -> bool:
    """Record a step of so many rows. The next is due in `rest` seconds. False if it has ended."""
    values = {"id": job_id, "rows": rows, "is_last": is_last, "rest": rest}
    return bool(connection.execute(_SQL["save"], values | _task_values(task)).rowcount)


def postpone(connection: Connection, job_id: int, error: str | None, seconds: float) -> None:
    connection.execute(_SQL["postpone"], [error and storable(error), seconds, job_id])


def end_as(connection: Connection, job_id: int, state: State, error: str | None = None) -> None:
    """Set the state that a job gets after its last step."""
    connection.execute(_SQL["end_as"], [state, error and storable(error), job_id])


def supersede(connection: Connection, kind: Kind, source_id: int, table: str) -> None:
    """End a table's jobs of a kind that leaves nothing to undo, because new ones begin."""
    connection.execute(_SQL["supersede"], [kind, source_id, table])


def cancel_all(connection: Connection, source_id: int) -> None:
    """End a source's jobs after their present steps, and undo nothing. Its mirror is to go."""
    for job in running(connection, source_id):
        locks.lock_job(connection, job.id)
    connection.execute(_SQL["cancel_all"], [source_id])


def _task_values(task: Stored) -> dict[str, object]:
    return {"kind": task.kind, "task": as_json(task), "cancellable": task.cancellable}


def _select(connection: Connection, condition: str, values: Params) -> list[Job]:
    with connection.cursor(row_factory=dict_row) as cursor:
        found = cursor.execute(_SQL["select"] + b"\n" + _SQL[condition], values).fetchall()
    for row in found:
        left = seconds_left(row["rows_done"], row["rows_total"], row.pop("seconds"))
        row["seconds_left"] = left if row["state"] == "running" else None
    return [Job(**row, purpose=PURPOSES[row["kind"]]) for row in found]
