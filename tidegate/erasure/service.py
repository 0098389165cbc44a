"""Erases one column's values from all that Postgres holds of a device's table."""

import logging
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection, transaction
from tidegate.erasure import erased_columns
from tidegate.erasure import store as erasure
from tidegate.erasure.job import Clearing, Erase, count_only
from tidegate.erasure.models import Erasure
from tidegate.erasure.places import Places
from tidegate.erasure.rules import (
    mentions,
)
from tidegate.erasure.store import (
    count_rows,
)
from tidegate.errors import Conflict, NotFound
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.jobs.runner import Waiter, finish, finish_now
from tidegate.jobs.steps import begin, refuse_during_job
from tidegate.mirror.pages import Walk
from tidegate.mirror.store import (
    record_held_columns,
)
from tidegate.mirror.tables import quoted
from tidegate.outbox import store as outbox
from tidegate.publications.built_in import publish_left_out
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import held_columns
from tidegate.reviews.rules.renames import likely_renames
from tidegate.row_events import store as row_topics
from tidegate.row_events.rules.encoded import without_fields
from tidegate.schemas.row_events import RowEventBatch
from tidegate.sources.store import Source, get_source

log = logging.getLogger(__name__)


def erase_column(
    connection: Connection,
    source: str,
    table: str,
    column: str,
    actor: str,
    *,
    dry_run: bool,
    wait: Waiter = finish,
) -> Erasure:
    """Keep a column's values out from now on, and have a job erase those that are there.

    `column` is a device's name for it, or the mirror's. Raises `NotFound` if it is neither, and
    `Conflict` if it is part of a key or Postgres refuses.
    """
    if dry_run:
        return _count(connection, Erasure(source, table, dry_run), column)
    with unit_of_work(connection, source) as work:
        eraser = _Eraser(connection, work.source, Erasure(source, table, dry_run))
        locks.lock_mappings(connection, work.source.id, table)
        refuse_during_job(connection, work.source.id, table)
        eraser.find(column)
        names = eraser.report.device_columns
        erased_columns.add(connection, source, table, names, actor, work.out.now)
        job_id = eraser.begin(work, actor)
        columns = {each.table: each.columns for each in eraser.report.tables}
        detail = {"source_table": table, "device_columns": names, "columns": columns, "job": job_id}
        record_action(connection, actor, "column.erase", source, f"{table}.{column}", detail)
    task = wait(connection, job_id)
    assert isinstance(task, Erase)
    return task.report


def erase_again(
    connection: Connection, source: str, table: str, names: list[str], actor: str
) -> None:
    """Erase a column under all these device names from a database that was restored."""
    with unit_of_work(connection, source) as work:
        eraser = _Eraser(connection, work.source, Erasure(source, table, False, names))
        locks.lock_mappings(connection, work.source.id, table)
        eraser.locate()
        job_id = eraser.begin(work, actor)
    finish_after_restore(connection, work.source.id, job_id)


def finish_after_restore(connection: Connection, source_id: int, job_id: int) -> None:
    """Finish an erasure's job in the caller's transaction, and log what it could not clear."""
    finish_now(connection, source_id)
    task = finish(connection, job_id)
    assert isinstance(task, Clearing)
    report = task.report
    for warning in report.warnings:
        log.error("%s", warning, extra={"source": report.source, "table": report.source_table})


def readmit_column(connection: Connection, source: str, table: str, name: str, actor: str) -> None:
    """Let an erased column's new values in again. Mappings ignore it until they are amended."""
    with unit_of_work(connection, source) as work:
        refuse_during_job(connection, work.source.id, table)
        if not erased_columns.remove(connection, source, table, [name]):
            raise NotFound(f"{source} has no erased column {name!r} in {table!r}")
        detail = {"source_table": table, "device_columns": [name]}
        record_action(connection, actor, "column.readmit", source, f"{table}.{name}", detail)


def _count(connection: Connection, report: Erasure, column: str) -> Erasure:
    """Take all the job's steps as a dry run, which locks nothing."""
    with transaction(connection):
        eraser = _Eraser(connection, get_source(connection, report.source), report)
        eraser.find(column)
        count_only(connection, eraser.scope, eraser.task())
    return report


class _Eraser:
    """Finds the places that have held a column, and stops new values from reaching them."""

    def __init__(self, connection: Connection, source: Source, report: Erasure) -> None:
        self._connection, self._source_id, self.report = connection, source.id, report
        self._places = Places(connection, source, report.source_table)
        self.scope = self._places.scope
        self._walks: list[Walk] = []

    def find(self, column: str) -> None:
        """Work out the devices' names for the column, and the columns that have held it."""
        report, names = self.report, self._places.names_of(column)
        # It may be only in `_exact`, or in dead letters, or be a column that no mapping recalls.
        report.device_columns = sorted(names or [column])
        report.likely_renames = self._find_likely_renames()
        self._refuse_keys()
        self.locate()
        if not (names or any(e.columns for e in report.tables) or self._is_held_unlisted()):
            raise NotFound(f"{report.source} has no column {column!r} in {report.source_table!r}")

    def locate(self) -> None:
        """Find the columns of the mirror and history tables that have held the device's."""
        self.report.tables, self._walks = self._places.locate(self.report.device_columns)

    def task(self) -> Erase:
        """Return the work on the places that `locate` has found."""
        task = Erase(report=self.report, walks=self._walks)
        self.report.views = list(map(str, task.views(self._connection)))
        return task

    def begin(self, work: UnitOfWork, actor: str) -> int:
        """Change the mappings, clear the row events that wait for Kafka, and begin the job."""
        report = self.report
        self.ignore_in_reviews()
        if topic := row_topics.find(self._connection, report.source, report.source_table):
            clean = partial(without_fields, fields=topic.fields, names=report.device_columns)

            def without_values(batch: RowEventBatch) -> None:
                batch.before, batch.after = [*map(clean, batch.before)], [*map(clean, batch.after)]

            outbox.rewrite_rows(self._connection, topic.name, without_values)
        job_id = begin(self._connection, self.scope, self.task(), actor, work)
        assert job_id  # It always has steps for after this commit.
        return job_id

    def ignore_in_reviews(self) -> None:
        """Stop the mirror taking new values, and take the column out of sample files' rows."""
        connection, names = self._connection, self.report.device_columns
        for review in self._places.reviews:
            if samples := reviews.kept_samples(connection, review):
                rows = [{n: v for n, v in row.items() if n not in names} for row in samples]
                reviews.keep_samples(connection, review, rows)
            if mapping := review.mapping:
                kept = tuple(each for each in mapping.columns if each.source not in names)
                sent = [each.source for each in mapping.columns if each.source in names]
                record_held_columns(connection, self._source_id, held_columns(mapping))
                mapping = replace(mapping, columns=kept, ignored=(*mapping.ignored, *sent))
                reviews.remap(connection, review.id, mapping)
        publish_left_out(connection, self._source_id)

    def _find_likely_renames(self) -> list[str]:
        """Compare each schema with the one before it, for a rename that no mapping follows."""
        names, found = set(self.report.device_columns), set[str]()
        for old, new in pairwise(sorted(self._places.reviews, key=lambda review: review.id)):
            for pair in likely_renames(old.schema, new.schema).items():
                if names.intersection(pair):
                    found.update(pair)
        return sorted(found - names)

    def _refuse_keys(self) -> None:
        for column in (each for review in self._places.reviews for each in review.schema.columns):
            if column.pk_ordinal and column.name in self.report.device_columns:
                raise Conflict(
                    f"{column.name!r} is part of the key, by which rows are told apart. To be rid "
                    "of it, exclude the table on the devices and delete its lineages"
                )

    def _is_held_unlisted(self) -> bool:
        """Return whether rows or dead letters have the column, though no schema lists it."""
        report, connection = self.report, self._connection
        names = report.device_columns
        in_rows = any(
            count_rows(connection, quoted(report.source, each.table), (), names, "true")
            for each in report.tables
        )
        letters = erasure.letters(connection, self._source_id, report.source_table)
        return in_rows or any(mentions(each.payload or b"", names) for each in letters)
