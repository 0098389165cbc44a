"""Removes lineages, with their rows and everything else that refers to them."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from tidegate.corrections.corrector import Corrector
from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient, load_queries
from tidegate.db.notifications import Signal, notify
from tidegate.errors import Conflict, Unavailable
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task, begin
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Reason
from tidegate.mirror import pages
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.tables import existing, quoted, run
from tidegate.publications.erasure import erase_copies
from tidegate.sources.store import Source, get_source

_SQL = load_queries(__name__)


class Removal(Task, tag="removal"):
    """The job that removes a device's rows from mirrors and their history tables."""

    mirrors: dict[str, list[str]]
    """Those that are left, by the device's name for the table."""
    in_history: bool = False
    after: str = ""

    def count(self, step: Step) -> int:
        connection, source = step.connection, step.scope.source
        names = [name for each in self.mirrors.values() for name in each]
        tables = existing(connection, source, names) | history_tables(connection, source, names)
        return pages.count_rows(connection, source, list(tables), step.scope.device)

    def advance(self, step: Step) -> bool:
        if not self.mirrors:
            return False
        step.pin(table := min(self.mirrors))
        with _removing_from(table), pages.by_index(step.connection):
            remove = self._remove_history if self.in_history else self._remove_rows
            rows = remove(step, table)
        step.rows += rows
        if not rows:
            if self.in_history:
                self._leave(step, self.mirrors.pop(table))
            self.in_history, self.after = not self.in_history, ""
        return bool(self.mirrors)

    def _leave(self, step: Step, mirrors: list[str]) -> None:
        """A purge is for good. The rows of a deleted lineage come back with its next snapshot."""
        connection, source = step.connection, step.scope.source
        if step.scope.source_table is None:
            histories = history_tables(connection, source, mirrors)
            erase_copies(connection, source, [*mirrors, *histories])

    def _remove_rows(self, step: Step, table: str) -> int:
        connection, source, device = step.connection, step.scope.source, step.scope.device or ""
        present = existing(connection, source, self.mirrors[table])
        tables = [name for name in self.mirrors[table] if name in present]
        if not (page := pages.device_page(connection, source, tables, device, self.after)):
            return 0
        corrector = self._corrector(step, table)
        step.wait_for_lane(*corrector.lane)
        corrector.delete(tables, page.where, device=device)
        self.after = page.last_key
        return page.rows

    def _remove_history(self, step: Step, table: str) -> int:
        connection, source = step.connection, step.scope.source
        device, corrector = step.scope.device, self._corrector(step, table)
        total, ends = 0, []
        for name in sorted(history_tables(connection, source, self.mirrors[table])):
            query = _SQL["history"].decode().format(history=quoted(source, name))
            ((ids, last),) = run(connection, query, [device, self.after, pages.PAGE_ROWS])
            if ids:
                entries = "_history_id = ANY ($1::bigint[])"
                total += corrector.delete([name], entries, [ids], device=device)
                ends.append(last)
        self.after = min(ends, default="")
        return total

    def _corrector(self, step: Step, table: str) -> Corrector:
        source = get_source(step.connection, step.scope.source, deleted=True)
        return Corrector(step.connection, source, table, Reason.OPERATOR)


def remove_lineage(connection: Connection, lineage: Lineage, actor: str) -> int | None:
    """Remove a locked lineage with its mirror rows and their history. Returns the job, if any."""
    connection.execute(_SQL["lineages"], {"ids": [lineage.id]})
    scope = Scope(lineage.source_id, lineage.source, lineage.source_table, lineage.device)
    task = Removal({lineage.source_table: lineage.mirror_tables})
    return begin(connection, scope, task, actor)


def remove_lineages(connection: Connection, source_id: int, device_id: int | None = None) -> None:
    """Remove the lineages of a device, or of a whole source, and keep their mirrored rows.

    Call it in a transaction.
    """
    locks.fence_source(connection, source_id)
    scope = {"source_id": source_id, "device_id": device_id}
    ids = [each for (each,) in connection.execute(_SQL["find"], scope)]
    connection.execute(_SQL["lineages"], {"ids": ids})
    connection.execute(_SQL["controls"], scope)
    notify(connection, Signal.LINEAGES)


def remove_device_rows(
    connection: Connection, source: Source, device: str, actor: str
) -> int | None:
    """Remove a device's rows and dead letters, after its lineages. Returns the job, if any."""
    connection.execute(_SQL["dead_letters"], [source.id, device])
    task = Removal(mirrors_of(connection, source.id))
    return begin(connection, Scope(source.id, source.name, None, device), task, actor)


def mirrors_of(connection: Connection, source_id: int) -> dict[str, list[str]]:
    """Return a source's mirror tables, by the device's name for the table."""
    return dict(connection.execute(_SQL["mirrors"], [source_id]).fetchall())


@contextmanager
def _removing_from(table: str) -> Iterator[None]:
    """Say what Postgres's refusal means."""
    try:
        yield
    except psycopg.errors.LockNotAvailable:
        raise Unavailable(f"somebody has locked the rows in {table}: try again") from None
    except psycopg.Error as error:
        if is_transient(error):
            raise
        raise Conflict(f"the rows in {table} cannot be removed: {describe(error)}") from None
