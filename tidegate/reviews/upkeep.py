"""Counts misfits, looks for offers, and has a job correct what earlier releases stored."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from psycopg.errors import LockNotAvailable

from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.db.periodic_tasks import run_retention_step
from tidegate.errors import Conflict, NotFound
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.jobs.steps import table_job
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.read.misfits import has_exact
from tidegate.mirror.rules import evidence
from tidegate.reviews import misfits, offers
from tidegate.reviews import store as reviews
from tidegate.reviews.amendment import begin_rereading
from tidegate.reviews.approval import SAMPLE_ROWS, ask, refusal_as_conflict, sample_rows
from tidegate.reviews.misfits import DeviceTable, Table
from tidegate.reviews.rules.proposal import evidence_of
from tidegate.reviews.rules.questions import with_misfits
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value

_ROUND_SECONDS = 0.2

_Chore = Callable[[UnitOfWork, list[Review]], None]


def keep_values(connection: Connection) -> None:
    """Do a short round of what is due, with a transaction for each table or device."""
    spent = 0.0
    for table, chore in _chores(connection):
        began = time.monotonic()
        _, error = run_retention_step(connection, "values", partial(_do, connection, table, chore))
        # One that keeps failing must not use up the others' time.
        if (spent := spent + (time.monotonic() - began) * (error is None)) > _ROUND_SECONDS:
            return


def _chores(connection: Connection) -> Iterator[tuple[Table, _Chore]]:
    for table in misfits.to_reread(connection):
        yield table, _reread
    for table in misfits.unattended(connection):
        yield table, _ask_about_misfits
    for where in misfits.due(connection):
        yield Table(*where[:3]), partial(_recount, where)
    for watched in offers.due(connection):
        yield Table(*watched[:3]), partial(_look_for_offers, watched)


def _do(connection: Connection, table: Table, chore: _Chore) -> bool:
    source, source_id, name = table
    passing = (NotFound, locks.Fenced, LockNotAvailable)
    with suppress(*passing), unit_of_work(connection, source, wait=False) as work:
        connection.execute("SET LOCAL lock_timeout = '50ms'")  # Below ingest's, so this gives way.
        if (
            locks.pin_mappings(connection, source_id, [name])
            and locks.try_lock_values(connection, source_id, name)
            and not table_job(connection, source_id, name)
        ):
            chore(work, reviews.of_table(connection, source_id, name, "approved"))
    return False


def _reread(work: UnitOfWork, approved: list[Review]) -> None:
    connection, first = work.connection, approved[0]
    mappings = {each.id: each.mapping for each in approved if each.mapping}
    if has_exact(connection, holders_of(connection, first.source, mappings)):
        begin_rereading(connection, approved)
    else:
        misfits.note_reread(connection, first.source_id, first.source_table)


def _recount(where: DeviceTable, work: UnitOfWork, approved: list[Review]) -> None:
    mappings = {each.id: each.mapping for each in approved if each.mapping}
    misfits.recount(work.connection, where, mappings)
    _ask_about_misfits(work, approved)


def _look_for_offers(watched: offers.Watched, work: UnitOfWork, approved: list[Review]) -> None:
    """Look at the rows that the review would show, until it has as many as it takes."""
    review = reviews.get_review(work.connection, watched.review_id)
    assert review.mapping
    asked = {each.column for each in review.questions}
    columns = [
        each
        for each in review.mapping.columns
        if each.source in watched.unshown and not (each.is_fixed or each.source in asked)
    ]
    samples, found = _readable_samples(work.connection, review) if columns else [], []
    for column in columns:
        values = (row.get(column.source) for row in samples)
        known = evidence_of(review.schema, column.source, values, work.out.now)
        found += evidence.offers(column, known)
    is_last = not columns or len(samples) >= SAMPLE_ROWS
    offers.note_look(work.connection, review, watched.unshown, found, is_last=is_last)


def _readable_samples(connection: Connection, review: Review) -> list[dict[str, Value]]:
    """A mirror that somebody has damaged has no offers. Ingest and verify report the damage."""
    with suppress(Conflict), refusal_as_conflict(review.source_table), connection.transaction():
        return sample_rows(connection, review)
    return []


def _ask_about_misfits(work: UnitOfWork, approved: list[Review]) -> None:
    for review in approved:
        columns = [each.column for each in misfits.of_review(work.connection, review.id)]
        ask(work, review, with_misfits(review.questions, columns))
