"""Erases one column's values from all that Postgres holds of a device's table."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import pairwise

import psycopg
from msgspec.structs import replace

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient, transaction
from tidegate.erasure import erased_columns
from tidegate.erasure import store as erasure
from tidegate.erasure.models import ErasedTable, Erasure
from tidegate.erasure.rules import (
    device_names,
    may_quote,
    mentions,
    mirror_names,
    without_any_trace,
    without_columns,
)
from tidegate.erasure.store import (
    ERASED,
    ERASED_REASON,
    QUOTING_REASON,
    count_rows,
    erase_values,
    forget_statistics,
)
from tidegate.errors import Conflict, NotFound
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View, views_of
from tidegate.mirror.history.table import history_column, history_table
from tidegate.mirror.layout import layouts
from tidegate.mirror.store import (
    HeldColumn,
    load_held_columns,
    record_held_columns,
    tables_written_from,
)
from tidegate.mirror.tables import column_types, generation_column, quoted, run
from tidegate.outbox import store as outbox
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import held_columns, refusal_as_conflict
from tidegate.reviews.rules.renames import likely_renames
from tidegate.reviews.store import Review
from tidegate.row_events import store as row_topics
from tidegate.row_events.rules import without_fields

log = logging.getLogger(__name__)


def erase_column(
    connection: Connection, source: str, table: str, column: str, actor: str, *, dry_run: bool
) -> Erasure:
    """Erase a column in one transaction, and keep its values out from then on.

    `column` is a device's name for it, or the mirror's. Raises `NotFound` if it is neither, and
    `Conflict` if it is part of a key or Postgres refuses.
    """
    with unit_of_work(connection, source) as work:
        eraser = _Eraser(work, Erasure(source, table, dry_run))
        locked = [] if dry_run else _lock(work, table)
        eraser.find(column)
        eraser.clear(locked)
        if dry_run:
            return eraser.report
        names = eraser.report.device_columns
        erased_columns.add(connection, source, table, names, actor, work.out.now)
        subject = f"{table}.{column}"
        record_action(connection, actor, "column.erase", source, subject, asdict(eraser.report))
    # Ingest that was under way did not know of the erasure. Wait for it, and clear what it stored.
    with transaction(connection):
        locks.fence_source(connection, work.source.id)
    with unit_of_work(connection, source) as work:
        late, known = _Eraser(work, Erasure(source, table, False, names)), {e.id for e in locked}
        late.clear_staging(work.lock({each.id for each in _lineages(work, table)} - known))
        late.clear_dead_letters()
    return eraser.report


def erase_again(connection: Connection, source: str, table: str, names: list[str]) -> None:
    """Erase a column under all these device names from a database that was restored."""
    with unit_of_work(connection, source) as work:
        eraser, locked = _Eraser(work, Erasure(source, table, False, names)), _lock(work, table)
        eraser.locate()
        eraser.clear(locked)
    for warning in eraser.report.warnings:
        log.error("%s", warning, extra={"source": source, "table": table})


def readmit_column(connection: Connection, source: str, table: str, name: str, actor: str) -> None:
    """Let an erased column's new values in again. Mappings ignore it until they are amended."""
    with unit_of_work(connection, source):
        if not erased_columns.remove(connection, source, table, [name]):
            raise NotFound(f"{source} has no erased column {name!r} in {table!r}")
        detail = {"source_table": table, "device_columns": [name]}
        record_action(connection, actor, "column.readmit", source, f"{table}.{name}", detail)


class _Eraser:
    def __init__(self, work: UnitOfWork, report: Erasure) -> None:
        self._work, self.report = work, report
        self._connection, self._source_id = work.connection, work.source.id
        self._columns: dict[str, list[str]] = {}
        """The columns to clear, by table."""

    @cached_property
    def _reviews(self) -> list[Review]:
        ids = erasure.review_ids(self._connection, self._source_id, self.report.source_table)
        return [reviews.get_review(self._connection, number) for number in ids]

    @cached_property
    def _held(self) -> list[HeldColumn]:
        connection, source_id = self._connection, self._source_id
        tables = tables_written_from(connection, source_id, self.report.source_table)
        held = load_held_columns(connection, source_id, tables)
        return held + [each for review in self._reviews for each in held_columns(review.mapping)]

    def find(self, column: str) -> None:
        """Work out the devices' names for the column, and the columns that have held it."""
        report = self.report
        known = {name for review in self._reviews for name in review.schema.names}
        names = device_names(column, known, [(each.device_name, each.name) for each in self._held])
        # It may be only in `_exact`, or in dead letters, or be a column that no mapping recalls.
        report.device_columns = sorted(names or [column])
        report.likely_renames = self._find_likely_renames()
        self._refuse_keys()
        self.locate()
        if not (names or any(self._columns.values()) or self._is_held_unlisted()):
            raise NotFound(f"{report.source} has no column {column!r} in {report.source_table!r}")

    def locate(self) -> None:
        """Find the columns of the mirror and history tables that have held the device's."""
        connection, source_id, report = self._connection, self._source_id, self.report
        held = self._held
        for table, layout in sorted(layouts(connection, source_id, [report.source_table]).items()):
            links = [(each.device_name, each.name) for each in held if each.mirror_table == table]
            if present := column_types(connection, report.source, table):
                own = (generation_column(present), layout.mirrored_at)
                columns = [name for name in present if name not in own]
                self._columns[table] = mirror_names(report.device_columns, links, columns)
            if history := history_table(connection, report.source, table):
                links = [(name, history_column(mirrored)) for name, mirrored in links]
                kept = column_types(connection, report.source, history)
                columns = [
                    name for name in kept if history_column(name) == name != layout.mirrored_at
                ]
                self._columns[history] = mirror_names(report.device_columns, links, columns)

    def clear(self, locked: Sequence[Lineage]) -> None:
        """Clear every place, or in a dry run only count."""
        report = self.report
        self.clear_tables()
        self.clear_staging(locked or _lineages(self._work, report.source_table))
        self.clear_dead_letters()
        if report.dry_run:
            return
        self.ignore_in_reviews()
        _erase_errors(self._work, report.source_table, locked)
        if topic := row_topics.find(self._connection, report.source, report.source_table):
            names = report.device_columns
            clean = partial(without_fields, fields=topic.fields, names=names)
            outbox.rewrite_rows(self._connection, topic.name, clean)

    def clear_tables(self) -> None:
        report = self.report
        clear = count_rows if report.dry_run else erase_values
        for table, columns in self._columns.items():
            with refusal_as_conflict(table):
                name = quoted(report.source, table)
                rows = clear(self._connection, name, columns, report.device_columns)
            report.tables.append(ErasedTable(table, columns, rows))
        read = {"_exact", *(name for columns in self._columns.values() for name in columns)}
        views = [
            v for v in views_of(self._connection, report.source, *self._columns) if v.uses(read)
        ]
        report.views = list(map(str, views))
        for view in views:
            if view.materialized and view.populated and not report.dry_run:
                self._refresh(view)

    def clear_staging(self, of: Sequence[Lineage]) -> None:
        report = self.report
        for lineage in (each for each in of if each.staged_batches):
            for staged in erasure.staged_payloads(self._connection, lineage.id):
                cleaned = without_columns(staged.payload, report.device_columns)
                if cleaned is None:
                    raise Conflict(f"a staged batch of lineage {lineage.id} cannot be read")
                if cleaned != without_columns(staged.payload, ()):
                    report.staged_batches += 1
                    if not report.dry_run:
                        cleared = staged._replace(payload=cleaned)
                        erasure.replace_staged(self._connection, lineage.id, cleared)

    def clear_dead_letters(self) -> None:
        report = self.report
        for letter in erasure.letters(self._connection, self._source_id, report.source_table):
            if (cleaned := _cleaned(letter, report.device_columns)) != letter:
                report.dead_letters += 1
                if not report.dry_run:
                    erasure.replace_letter(self._connection, cleaned)

    def ignore_in_reviews(self) -> None:
        """Stop the mirror taking new values, and take the column out of sample files' rows."""
        connection, names = self._connection, self.report.device_columns
        for review in self._reviews:
            if samples := reviews.kept_samples(connection, review):
                rows = [{n: v for n, v in row.items() if n not in names} for row in samples]
                reviews.keep_samples(connection, review, rows)
            if mapping := review.mapping:
                kept = tuple(each for each in mapping.columns if each.source not in names)
                sent = [each.source for each in mapping.columns if each.source in names]
                record_held_columns(connection, self._source_id, held_columns(mapping))
                mapping = replace(mapping, columns=kept, ignored=(*mapping.ignored, *sent))
                reviews.remap(connection, review.id, mapping)

    def _find_likely_renames(self) -> list[str]:
        """Compare each schema with the one before it, for a rename that no mapping follows."""
        names, found = set(self.report.device_columns), set[str]()
        for old, new in pairwise(sorted(self._reviews, key=lambda review: review.id)):
            for pair in likely_renames(old.schema, new.schema).items():
                if names.intersection(pair):
                    found.update(pair)
        return sorted(found - names)

    def _refuse_keys(self) -> None:
        for column in (each for review in self._reviews for each in review.schema.columns):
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
            count_rows(connection, quoted(report.source, table), (), names)
            for table in self._columns
        )
        letters = erasure.letters(connection, self._source_id, report.source_table)
        return in_rows or any(mentions(each.payload or b"", names) for each in letters)

    def _refresh(self, view: View) -> None:
        try:
            with self._connection.transaction():
                run(self._connection, view.refresh)
                forget_statistics(self._connection, quoted(view.schema, view.name))
        except psycopg.Error as error:
            if is_transient(error):
                raise
            self.report.warnings.append(
                f"the materialized view {view} still holds the values: have {view.owner!r} "
                f"refresh it, and then the materialized views on it ({describe(error)})"
            )


def _lineages(work: UnitOfWork, table: str) -> list[Lineage]:
    wanted = LineageFilter(work.source.name, None, table)
    return list(lineages.all_lineages(work.connection, wanted))


def _lock(work: UnitOfWork, table: str) -> list[Lineage]:
    locks.lock_mappings(work.connection, work.source.id, table)
    return work.lock([lineage.id for lineage in _lineages(work, table)])


def _cleaned(letter: erasure.Letter, names: Collection[str]) -> erasure.Letter:
    """Return a dead letter without the columns' values, in its payload or its reason."""
    payload = letter.payload and without_any_trace(letter.payload, names)
    if may_quote(letter.code, letter.detail, names):
        return letter._replace(payload=payload, detail=ERASED)
    return letter._replace(payload=payload)


def _erase_errors(work: UnitOfWork, table: str, locked: Sequence[Lineage]) -> None:
    """Replace the errors of mirror writes, since Postgres may quote a value in them."""
    for lineage in locked:
        if lineage.materialization_last_error is not None:
            lineage.materialization_last_error = ERASED
        if note := lineage.holds.get(Hold.MATERIALIZATION):
            reason = re.sub(QUOTING_REASON, ERASED_REASON, note.reason)
            lineage.holds[Hold.MATERIALIZATION] = replace(note, reason=reason)
    erasure.erase_errors(work.connection, work.source, table)
    erasure.delete_replies(work.connection, [lineage.device_id for lineage in locked])
