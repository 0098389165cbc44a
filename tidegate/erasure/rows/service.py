"""Erases the rows that have a value from all that Postgres holds of a device's table."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection, transaction
from tidegate.erasure.job import count_only
from tidegate.erasure.models import RowErasure
from tidegate.erasure.places import Places
from tidegate.erasure.rows import store
from tidegate.erasure.rows.job import EraseRows, task_for
from tidegate.erasure.rows.rules import ErasedValue, digest_of
from tidegate.erasure.service import finish_after_restore
from tidegate.errors import Conflict, NotFound
from tidegate.fleet.store import get_device
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.jobs.runner import Waiter, finish
from tidegate.jobs.steps import begin, refuse_during_job
from tidegate.sources.store import Source, get_source


class Where(NamedTuple):
    """The rows of a table, on one device or on all, whose column has a value."""

    table: str
    column: str
    value: str
    device: str | None = None


def erase_rows(
    connection: Connection,
    source: str,
    where: Where,
    actor: str,
    *,
    dry_run: bool,
    wait: Waiter = finish,
) -> RowErasure:
    """Keep these rows out from now on, and have a job erase those that are there.

    Raises `NotFound` for an unknown column or device, and `Conflict` if the mirror leaves the
    column out or Postgres refuses.
    """
    if dry_run:
        with transaction(connection):
            places = Places(connection, found := get_source(connection, source), where.table)
            value = _value_of(connection, found, places, where)
            task = task_for(connection, places, [value], dry_run=True)
            count_only(connection, places.scope, task)
        return task.report
    with unit_of_work(connection, source) as work:
        locks.lock_mappings(connection, work.source.id, where.table)
        refuse_during_job(connection, work.source.id, where.table)
        places = Places(connection, work.source, where.table)
        value = _value_of(connection, work.source, places, where)
        value = replace(value, id=store.add_value(connection, source, value))
        job_id = _begin(work, places, value, actor)
        _audit(work, actor, "rows.erase", value, job=job_id)
    done = wait(connection, job_id)
    assert isinstance(done, EraseRows)
    return done.report


def erase_again(connection: Connection, source: str, value: ErasedValue, actor: str) -> None:
    """Erase a stored value's rows from a database that was restored."""
    with unit_of_work(connection, source) as work:
        locks.lock_mappings(connection, work.source.id, value.source_table)
        job_id = _begin(work, Places(connection, work.source, value.source_table), value, actor)
    finish_after_restore(connection, work.source.id, job_id)


def readmit_rows(connection: Connection, source: str, where: Where, actor: str) -> None:
    """Let rows with an erased value in again. A repair or a snapshot brings those on devices."""
    with unit_of_work(connection, source) as work:
        locks.lock_mappings(connection, work.source.id, where.table)
        refuse_during_job(connection, work.source.id, where.table)
        names = {where.column, *Places(connection, work.source, where.table).names_of(where.column)}
        found = [
            each
            for each in store.values_of(connection, source, where.table)
            if each.device == (where.device or "")
            and not names.isdisjoint(each.names)
            and each.digest == digest_of(where.value, each.salt)
        ]
        if not found:
            whose = f"the device {where.device!r}" if where.device else "all devices"
            raise NotFound(f"no rows of {where.table!r} are erased for {whose} by that value")
        for each in found:
            _audit(work, actor, "rows.readmit", each)
            store.remove_value(connection, source, each)


def _value_of(connection: Connection, source: Source, places: Places, where: Where) -> ErasedValue:
    if not places.reviews:
        raise NotFound(
            f"{source.name} has no table {where.table!r}. A renamed table goes by its first name"
        )
    if not (names := sorted(places.names_of(where.column))):
        raise NotFound(f"{source.name} has no column {where.column!r} in {where.table!r}")
    if any(set(names) & set(each.mapping.ignored) for each in places.reviews if each.mapping):
        raise Conflict(
            f"the mirror leaves {where.column!r} out, so it cannot tell which rows have that value."
            " Choose the rows by a column that it has, such as their key"
        )
    if where.device is not None:
        get_device(connection, source, where.device, deleted=True)
    salt = _salt_for(names, store.values_of(connection, source.name, where.table))
    digest = digest_of(where.value, salt)
    return ErasedValue(where.table, where.device or "", tuple(names), salt, digest)


def _salt_for(names: Sequence[str], erased: Sequence[ErasedValue]) -> str:
    """Return the column's salt. With one for all its values, ingest hashes a row only once."""
    known = (each.salt for each in erased if not set(names).isdisjoint(each.names))
    return next(known, None) or secrets.token_hex(16)


def _begin(work: UnitOfWork, places: Places, value: ErasedValue, actor: str) -> int:
    task = task_for(work.connection, places, [value])
    job_id = begin(work.connection, places.scope, task, actor, work)
    assert job_id  # It always has steps for after this commit.
    return job_id


def _audit(work: UnitOfWork, actor: str, action: str, value: ErasedValue, **more: object) -> None:
    """Record an action by the value's id. Readers of the audit log get no digest to guess at."""
    table, names = value.source_table, list(value.names)
    detail = {"source_table": table, "device_columns": names, "device": value.device or None}
    detail_of_value = {**detail, "erased_value": value.id, **more}
    record_action(work.connection, actor, action, work.source.name, table, detail_of_value)
