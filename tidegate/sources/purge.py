"""The job that purges a deleted source. It publishes a delete for each row, and then drops all."""

import psycopg

from tidegate.corrections.corrector import Corrector
from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient
from tidegate.errors import Conflict
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task, begin
from tidegate.lineages.removal import mirrors_of
from tidegate.lineages.rules.versions import Reason
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.history.view import drop_records
from tidegate.mirror.pages import Walk, by_index
from tidegate.mirror.tables import quoted, run
from tidegate.publications.erasure import erase_copies
from tidegate.sources import store as sources
from tidegate.sources.store import Source


class Purge(Task, tag="purge"):
    """The job is deleted with its source, by its own last step."""

    walks: list[tuple[str, Walk]]
    """The mirrors that are left to publish, each with the device's name for the table."""

    def count(self, step: Step) -> int:
        return sum(walk.rows_left(step.connection, step.scope.source) for _, walk in self.walks)

    def advance(self, step: Step) -> bool:
        connection = step.connection
        source = sources.get_source(connection, step.scope.source, deleted=True)
        if not self.walks:
            sources.lock_source(connection, source.name)
            locks.fence_source(connection, source.id)
            erase_copies(connection, source.name, _drop_mirrors(connection, source))
            sources.purge_source(connection, source)
            return False
        table, walk = self.walks[0]
        corrector = Corrector(connection, source, table, Reason.OPERATOR)
        if not step.is_first:  # That one is bounded, and purges a small source with Kafka down.
            step.wait_for_lane(*corrector.lane)
        with by_index(connection):
            if corrector.publishes and (page := walk.next_page(connection, source.name)):
                corrector.before_purge(walk.table, page.where)
                step.rows += page.rows
            else:
                del self.walks[0]
        return True


def running_purge(connection: Connection, source: Source) -> int | None:
    return next(
        (job.id for job in jobs.running(connection, source.id) if job.kind == "purge"), None
    )


def begin_purge(connection: Connection, source: Source, actor: str) -> int | None:
    """Purge a source whose lineages are removed, and return the job if work is left.

    Raises `Conflict` if something of a user's depends on the mirror.
    """
    jobs.cancel_all(connection, source.id)
    walks = [
        (table, Walk(name))
        for table, names in sorted(mirrors_of(connection, source.id).items())
        if source.policy.recording(table).row_events
        for name in names
    ]
    if walks:  # Learn now, before any delete is published, what Postgres would refuse at the end.
        with connection.transaction(force_rollback=True):
            _drop_mirrors(connection, source)
    return begin(connection, Scope(source.id, source.name, None), Purge(walks), actor)


def _drop_mirrors(connection: Connection, source: Source) -> list[str]:
    """Drop Tidegate's tables, views and schema, but nothing that users made. Returns the tables."""
    tables = [name for each in mirrors_of(connection, source.id).values() for name in each]
    views = sources.own_views(connection, source)
    try:
        drop_records(connection, source.name, tables)
        tables += history_tables(connection, source.name, tables)
        for kind, names in (("VIEW", views), ("TABLE", tables)):
            if listed := ", ".join(quoted(source.name, name) for name in names):
                run(connection, f"DROP {kind} IF EXISTS {listed}")
        if views or tables:
            run(connection, f"DROP SCHEMA IF EXISTS {quoted(source.name)}")
    except psycopg.errors.DependentObjectsStillExist as error:
        others = "; ".join((error.diag.message_detail or "").splitlines())
        raise Conflict(
            f"{source.name} is deleted, but its mirror cannot be dropped, since Tidegate never"
            f" drops what others have made: {others}. Drop those, or move such a table with"
            " ALTER TABLE ... SET SCHEMA, and purge again"
        ) from None
    except psycopg.Error as error:
        if is_transient(error):
            raise
        detail = f"{describe(error)}. {error.diag.message_detail or ''}".strip()
        raise Conflict(f"the mirror cannot be dropped: {detail}") from None
    return tables
