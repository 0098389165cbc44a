"""The way of an erasure through every place that Postgres has values, and that of a column."""

import re
from typing import Literal

import psycopg
from msgspec.structs import replace

from tidegate.corrections.corrector import Corrector
from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient
from tidegate.erasure import store as erasure
from tidegate.erasure.models import Erasure, RowErasure
from tidegate.erasure.rules import may_quote, without_any_trace, without_columns
from tidegate.erasure.store import ERASED, ERASED_REASON, QUOTING_REASON
from tidegate.errors import Conflict
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Hold
from tidegate.lineages.rules.versions import Reason
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View, views_of
from tidegate.mirror.history.view import record_views
from tidegate.mirror.pages import Page, Walk, by_index
from tidegate.mirror.rules.mapping import RESIDUE
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.publications.erasure import erase_copies
from tidegate.reviews.approval import refusal_as_conflict
from tidegate.sources.store import get_source

Stage = Literal["tables", "fence", "staging", "dead_letters", "lineages", "events", "copies"]


class Clearing(Task):
    """An erasure's job. It adds what it clears to `report`, and in a dry run only counts."""

    report: Erasure | RowErasure
    walks: list[Walk]
    """Those that are left: one for each of the report's last tables."""
    stage: Stage = "tables"
    after: int = 0
    """How far it has come among the ids of staged batches, or of dead letters."""
    lineage_id: int = 0

    def clear_page(self, step: Step, place: int, page: Page) -> None:
        """Clear a page of the table at this place in the report."""
        raise NotImplementedError

    def clear_staged(self, step: Step) -> bool:
        """Clear the next staged batches. Returns False if there are none."""
        raise NotImplementedError

    def cleaned(self, step: Step, letter: erasure.Letter) -> erasure.Letter:
        """Return a dead letter without what is erased, in its payload or its reason."""
        raise NotImplementedError

    def reads_erased(self, view: View) -> bool:
        raise NotImplementedError

    def count(self, step: Step) -> int:
        return sum(each.rows_left(step.connection, self.report.source) for each in self.walks)

    def advance(self, step: Step) -> bool:
        match self.stage:
            case "tables" if self.walks:
                self._walk_on(step)
            case "tables":
                self._go_to("staging" if self.report.dry_run else "fence", step)
            case "fence":
                # Ingest that was under way did not know of the erasure. Wait for what it stores.
                locks.fence_source(step.connection, step.scope.source_id)
                self._go_to("staging", step)
            case "staging":
                if not self.clear_staged(step):
                    self._go_to("dead_letters", step)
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
                tables = [each.table for each in self.report.tables]
                erase_copies(step.connection, self.report.source, tables)
                return False
        return True

    def views(self, connection: Connection) -> list[View]:
        """List the views that read the erased values."""
        source, names = self.report.source, [each.table for each in self.report.tables]
        found = views_of(connection, source, *names, *record_views(connection, source, names))
        return list(filter(self.reads_erased, found))

    def _corrector(self, step: Step) -> Corrector:
        source = get_source(step.connection, self.report.source, deleted=True)
        return Corrector(step.connection, source, self.report.source_table, Reason.OPERATOR)

    def _go_to(self, stage: Stage, step: Step) -> None:
        self.stage, self.after = stage, 0
        step.end()

    def _walk_on(self, step: Step) -> None:
        walk, connection = self.walks[0], step.connection
        # The first step is bounded, and clears a small table even while Kafka is down.
        if not (self.report.dry_run or step.is_first or walk.is_history):
            step.wait_for_lane(*self._corrector(step).lane)
        with refusal_as_conflict(walk.table), by_index(connection):
            if page := walk.next_page(connection, self.report.source):
                self.clear_page(step, len(self.report.tables) - len(self.walks), page)
                step.rows += page.rows
            else:
                del self.walks[0]

    def _clear_dead_letters(self, step: Step) -> bool:
        report, where = self.report, (step.scope.source_id, self.report.source_table)
        if not (page := erasure.letters_after(step.connection, *where, self.after)):
            self._go_to("lineages", step)
        for letter in page:
            if (cleaned := self.cleaned(step, letter)) != letter:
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
        erasure.forget_own_statistics(connection)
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


class Erase(Clearing, tag="erasure"):
    """Clears a column's values."""

    report: Erasure

    def clear_page(self, step: Step, place: int, page: Page) -> None:
        report, own = self.report, self.report.tables[place]
        connection, names = step.connection, report.device_columns
        if report.dry_run:
            table = quoted(report.source, own.table)
            own.rows += erasure.count_rows(connection, table, own.columns, names, page.where)
            return
        corrector, rows = (
            self._corrector(step),
            f"{page.where} AND ({erasure.has_value(own.columns)})",
        )
        has_residue = RESIDUE in column_types(connection, report.source, own.table)
        changes = erasure.erasing(own.columns, has_residue=has_residue)
        own.rows += corrector.update(own.table, rows, [names], changes)

    def clear_staged(self, step: Step) -> bool:
        report, where = self.report, (step.scope.source_id, self.report.source_table)
        page = erasure.staged_payloads(step.connection, *where, self.lineage_id, self.after)
        for staged in page:
            cleaned = without_columns(staged.payload, report.device_columns)
            if cleaned is None:
                raise Conflict(f"a staged batch of lineage {staged.lineage_id} cannot be read")
            if cleaned != without_columns(staged.payload, ()):
                report.staged_batches += 1
                if not report.dry_run:
                    erasure.replace_staged(step.connection, staged._replace(payload=cleaned))
            self.lineage_id, self.after = staged.lineage_id, staged.id
        return bool(page)

    def cleaned(self, step: Step, letter: erasure.Letter) -> erasure.Letter:
        names = self.report.device_columns
        payload = letter.payload and without_any_trace(letter.payload, names)
        if may_quote(letter.code, letter.detail, names):
            return letter._replace(payload=payload, detail=ERASED)
        return letter._replace(payload=payload)

    def reads_erased(self, view: View) -> bool:
        columns = (name for each in self.report.tables for name in each.columns)
        return view.uses({"_exact", RESIDUE, *columns})


def count_only(connection: Connection, scope: Scope, task: Clearing) -> None:
    """Take all the steps of a dry run, which locks nothing."""
    step = Step(connection, scope, "")
    while task.advance(step):
        pass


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
