"""The job that clears an erased column's values out of every place that Postgres has them."""

import re
from collections.abc import Collection
from typing import Literal

import psycopg
from msgspec.structs import replace

from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient
from tidegate.erasure import store as erasure
from tidegate.erasure.models import Erasure
from tidegate.erasure.rules import may_quote, without_any_trace, without_columns
from tidegate.erasure.store import ERASED, ERASED_REASON, QUOTING_REASON
from tidegate.errors import Conflict
from tidegate.jobs.steps import Step, Task
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Hold
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View, views_of
from tidegate.mirror.history.view import record_views
from tidegate.mirror.pages import Walk, by_index
from tidegate.mirror.tables import existing, quoted, run
from tidegate.reviews.approval import refusal_as_conflict
from tidegate.sources.store import get_source

Stage = Literal["tables", "fence", "staging", "dead_letters", "lineages", "events", "copies"]


class Erase(Task, tag="erasure"):
    """Adds what it clears to `report`. In a dry run it only counts."""

    report: Erasure
    walks: list[Walk]
    """Those that are left: one for each of the report's last tables."""
    stage: Stage = "tables"
    after: int = 0
    """The id of the last staged batch or dead letter that was cleared."""
    lineage_id: int = 0

    def count(self, step: Step) -> int:
        return sum(each.rows_left(step.connection, self.report.source) for each in self.walks)

    def advance(self, step: Step) -> bool:
        match self.stage:
            case "tables" if self.walks:
                self._clear_page(step)
            case "tables":
                self._go_to("staging" if self.report.dry_run else "fence", step)
            case "fence":
                # Ingest that was under way did not know of the erasure. Wait for what it stores.
                locks.fence_source(step.connection, step.scope.source_id)
                self._go_to("staging", step)
            case "staging":
                self._clear_staged(step)
            case "dead_letters":
                return self._clear_dead_letters(step) or not self.report.dry_run
            case "lineages":
                _erase_errors(step, self.report.source_table)
                self._go_to("events", step)
            case "events":
                source = get_source(step.connection, self.report.source)
                erasure.erase_errors(step.connection, source, self.report.source_table)
                self._go_to("copies", step)
            case "copies":
                self._clear_copies(step)
                return False
        return True

    def views(self, connection: Connection) -> list[View]:
        """List the views that read the erased values."""
        tables = self.report.tables
        read = {"_exact", *(name for each in tables for name in each.columns)}
        source, names = self.report.source, [each.table for each in tables]
        found = views_of(connection, source, *names, *record_views(connection, source, names))
        return [view for view in found if view.uses(read)]

    def _go_to(self, stage: Stage, step: Step) -> None:
        self.stage, self.after = stage, 0
        step.end()

    def _clear_page(self, step: Step) -> None:
        report, walk, connection = self.report, self.walks[0], step.connection
        place = len(report.tables) - len(self.walks)
        clear = erasure.count_rows if report.dry_run else erasure.erase_values
        with refusal_as_conflict(walk.table), by_index(connection):
            if not (page := walk.next_page(connection, report.source)):
                del self.walks[0]
                return
            table, columns = quoted(report.source, walk.table), report.tables[place].columns
            rows = clear(connection, table, columns, report.device_columns, page.where)
        report.tables[place].rows += rows
        step.rows += page.rows

    def _clear_staged(self, step: Step) -> None:
        report, where = self.report, (step.scope.source_id, self.report.source_table)
        if not (
            page := erasure.staged_payloads(step.connection, *where, self.lineage_id, self.after)
        ):
            self._go_to("dead_letters", step)
        for staged in page:
            cleaned = without_columns(staged.payload, report.device_columns)
            if cleaned is None:
                raise Conflict(f"a staged batch of lineage {staged.lineage_id} cannot be read")
            if cleaned != without_columns(staged.payload, ()):
                report.staged_batches += 1
                if not report.dry_run:
                    erasure.replace_staged(step.connection, staged._replace(payload=cleaned))
            self.lineage_id, self.after = staged.lineage_id, staged.id

    def _clear_dead_letters(self, step: Step) -> bool:
        report, where = self.report, (step.scope.source_id, self.report.source_table)
        if not (page := erasure.letters_after(step.connection, *where, self.after)):
            self._go_to("lineages", step)
        for letter in page:
            if (cleaned := _cleaned(letter, report.device_columns)) != letter:
                report.dead_letters += 1
                if not report.dry_run:
                    erasure.replace_letter(step.connection, cleaned)
            self.after = letter.id
        return bool(page)

    def _clear_copies(self, step: Step) -> None:
        """Replace the planner's statistics and the materialized views, which copy values."""
        connection, report = step.connection, self.report
        # Autovacuum has the tables by now, and takes a second to give way.
        connection.execute("SET LOCAL lock_timeout = '3s'")
        for table in sorted(existing(connection, report.source, [e.table for e in report.tables])):
            with refusal_as_conflict(table):
                erasure.forget_statistics(connection, quoted(report.source, table))
        for view in (
            each for each in self.views(connection) if each.materialized and each.populated
        ):
            try:
                with connection.transaction():
                    run(connection, view.refresh)
                    erasure.forget_statistics(connection, quoted(view.schema, view.name))
            except psycopg.Error as error:
                if is_transient(error):
                    raise
                report.warnings.append(
                    f"the materialized view {view} still holds the values: have {view.owner!r} "
                    f"refresh it, and then the materialized views on it ({describe(error)})"
                )


def _cleaned(letter: erasure.Letter, names: Collection[str]) -> erasure.Letter:
    """Return a dead letter without the columns' values, in its payload or its reason."""
    payload = letter.payload and without_any_trace(letter.payload, names)
    if may_quote(letter.code, letter.detail, names):
        return letter._replace(payload=payload, detail=ERASED)
    return letter._replace(payload=payload)


def _erase_errors(step: Step, table: str) -> None:
    """Replace the errors of mirror writes, since Postgres may quote a value in them."""
    found = list(
        lineages.all_lineages(step.connection, LineageFilter(step.scope.source, None, table))
    )
    failing = [
        e.id for e in found if e.materialization_last_error or Hold.MATERIALIZATION in e.holds
    ]
    for lineage in step.work.lock(failing):
        if lineage.materialization_last_error is not None:
            lineage.materialization_last_error = ERASED
        if note := lineage.holds.get(Hold.MATERIALIZATION):
            reason = re.sub(QUOTING_REASON, ERASED_REASON, note.reason)
            lineage.holds[Hold.MATERIALIZATION] = replace(note, reason=reason)
    erasure.delete_replies(step.connection, [lineage.device_id for lineage in found])
