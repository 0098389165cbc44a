"""Removes lineages, with their rows and everything else that refers to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import psycopg

from tidegate.db import clock, locks
from tidegate.db.connections import Connection, describe, fetch_named, is_transient, load_queries
from tidegate.db.notifications import Signal, notify
from tidegate.errors import Conflict, Unavailable
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task, Wait, begin
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Origin, Reason, removals
from tidegate.mirror import pages
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.history.view import drop_records
from tidegate.mirror.read.images import Images, Wanted
from tidegate.mirror.tables import existing, quoted, run
from tidegate.reviews import store as reviews
from tidegate.row_events.publisher import publisher_for
from tidegate.sources.store import get_source

_SQL = load_queries(__name__)


class Removal(Task, tag="removal"):
    """The job that removes a device's rows from mirrors and their history tables."""

    mirrors: dict[str, list[str]]
    """Those that are left, by the device's name for the table."""
    requested_at: datetime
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
                del self.mirrors[table]
            self.in_history, self.after = not self.in_history, ""
        return bool(self.mirrors)

    def _remove_rows(self, step: Step, table: str) -> int:
        connection, source, device = step.connection, step.scope.source, step.scope.device or ""
        present = existing(connection, source, self.mirrors[table])
        tables = [name for name in self.mirrors[table] if name in present]
        if not (page := pages.device_page(connection, source, tables, device, self.after)):
            return 0
        self._publish(step, table, tables, page)
        for name in tables:
            run(connection, f"DELETE FROM {quoted(source, name)} WHERE {page.where}")
        self.after = page.last_key
        return page.rows

    def _remove_history(self, step: Step, table: str) -> int:
        connection, source = step.connection, step.scope.source
        values = [step.scope.device, self.after, pages.PAGE_ROWS]
        found: list[tuple[int, str]] = []
        for name in sorted(history_tables(connection, source, self.mirrors[table])):
            statement = _SQL["history"].decode().format(history=quoted(source, name))
            found += [(rows, last) for rows, last in run(connection, statement, values) if rows]
        self.after = min((last for _, last in found), default="")
        return sum(rows for rows, _ in found)

    def _publish(self, step: Step, table: str, tables: list[str], page: pages.Page) -> None:
        """Publish a delete for each row of a page, if the table has row events."""
        connection, scope = step.connection, step.scope
        source, device = get_source(connection, scope.source), scope.device or ""
        if not source.policy.recording(table).row_events:
            return
        if not (approved := reviews.of_table(connection, source.id, table, "approved")):
            return
        publisher = publisher_for(connection, approved, clock.now())
        if publisher.is_behind(source.policy.row_outbox_bytes) and not step.is_urgent:
            raise Wait
        images = Images(connection, source.name, {r.id: r.mapping for r in approved if r.mapping})
        keys = pages.keys_where(connection, source.name, tables, page.where)
        rows = images.with_keys([Wanted(device, tables, keys)])[device]
        # The lineage has gone by now.
        owner = Lineage(
            id=0,
            source_id=source.id,
            device_id=0,
            source=source.name,
            device=device,
            source_table=table,
        )
        origin = Origin(owner, Reason.OPERATOR, self.requested_at.isoformat(), 0, 0, 0)
        publisher.publish([removals(origin, ((key, rows[key]) for key in sorted(rows)))])


def remove_lineage(connection: Connection, lineage: Lineage, actor: str) -> int | None:
    """Remove a locked lineage with its mirror rows and their history. Returns the job, if any."""
    connection.execute(_SQL["lineages"], {"ids": [lineage.id]})
    scope = Scope(lineage.source_id, lineage.source, lineage.source_table, lineage.device)
    task = Removal({lineage.source_table: lineage.mirror_tables}, clock.now())
    return begin(connection, scope, task, actor)


def remove_lineages(
    connection: Connection,
    source_id: int,
    device_id: int | None = None,
    *,
    keep_mirror: bool,
    actor: str = jobs.OWN_ACTOR,
) -> int | None:
    """Remove the lineages of a device, or of a whole source. Call it in a transaction.

    Returns the job that removes the rest of a device's rows, if there is one.
    """
    locks.fence_source(connection, source_id)
    scope = {"source_id": source_id, "device_id": device_id}
    (found,) = fetch_named(connection, _SQL["find"], scope)
    connection.execute(_SQL["lineages"], {"ids": found.lineage_ids})
    connection.execute(_SQL["controls"], scope)
    notify(connection, Signal.LINEAGES)
    if keep_mirror:
        return None
    if device_id is None:
        tables = [name for each in found.mirrors.values() for name in each]
        _drop_mirrors(connection, found.source, tables, found.views)
        return None
    connection.execute(_SQL["dead_letters"], [source_id, found.device])
    task = Removal(found.mirrors, clock.now())
    return begin(connection, Scope(source_id, found.source, None, found.device), task, actor)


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


def _drop_mirrors(connection: Connection, source: str, tables: list[str], views: list[str]) -> None:
    """Drop Tidegate's tables and views and their schema, but nothing that users made."""
    try:
        drop_records(connection, source, tables)
        tables = [*tables, *history_tables(connection, source, tables)]
        for kind, names in (("VIEW", views), ("TABLE", tables)):
            if listed := ", ".join(quoted(source, name) for name in names):
                run(connection, f"DROP {kind} IF EXISTS {listed}")
        if views or tables:
            run(connection, f"DROP SCHEMA IF EXISTS {quoted(source)}")
    except psycopg.Error as error:
        if is_transient(error):
            raise
        detail = f"{describe(error)}. {error.diag.message_detail or ''}".strip()
        raise Conflict(f"the mirror cannot be dropped: {detail}") from None
