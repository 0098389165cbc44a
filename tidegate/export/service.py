"""Reads a source's relations from one snapshot, and yields what a caller's files lack."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from psycopg.errors import UndefinedTable

from tidegate.completeness.store import Selection, tally
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, Unavailable
from tidegate.export import store
from tidegate.export.models import End, Line, Relation, Rows, Snapshot
from tidegate.export.rules import Exportable, Held, choose, layout_of
from tidegate.jobs.rules import CHANGE_THE_MIRROR
from tidegate.jobs.store import running
from tidegate.sources.store import Source

_ATTEMPTS = 5


def export(
    connection: Connection, source: Source, table: str | None, held: Mapping[str, Held]
) -> Generator[Line, None, None]:
    """Yield an export's lines. The connection is in a transaction until the last."""
    with _snapshot(connection, source, table, held) as (locked, present):
        ((now,),) = connection.execute("SELECT statement_timestamp()")
        tables = {None, *(relation.source_table for relation, _ in locked)}
        jobs = [
            job.purpose
            for job in running(connection, source.id)
            if job.kind in (*CHANGE_THE_MIRROR, "sweep") and job.source_table in tables
        ]
        through = tally(connection, Selection(source.id, {})).complete_through
        yield Snapshot(now, through, jobs, sorted(held.keys() - present))
        for relation, lock in locked:
            with lock:
                had = held.get(relation.name, Held("", {}))
                yield from _differences(connection, source, relation, had)
    yield End()


def _differences(
    connection: Connection, source: Source, relation: Exportable, held: Held
) -> Iterator[Line]:
    reading = store.Reading(connection, source.name, relation, held.digests)
    survey = reading.survey()
    layout, total = layout_of(survey.columns), sum(survey.rows.values())
    kept = {
        start
        for start, digest in held.digests.items()
        if held.layout == layout and survey.digests[start] == digest
    }
    left = total - sum(survey.rows[start] for start in kept)
    yield Relation(relation.name, survey.columns, layout, sorted(kept), total, left)
    if left:
        yield from map(Rows, reading.rows(kept))


@contextmanager
def _snapshot(
    connection: Connection, source: Source, table: str | None, held: Collection[str]
) -> Iterator[tuple[list[tuple[Exportable, ExitStack]], set[str]]]:
    """Give the chosen relations, each with its lock, and the names of all that exist.

    The locks come before the snapshot, in which a table that is rewritten later would look empty.
    Each has a savepoint, the first relation's innermost, so that it can be released once read.
    """
    for _ in range(_ATTEMPTS):
        chosen = choose(store.exportable(connection, source), table, held)
        _check_lock_room(connection, chosen)
        with connection.transaction(), ExitStack() as savepoints:
            store.begin(connection)
            locked: list[tuple[Exportable, ExitStack]] = []
            with suppress(UndefinedTable):
                for relation in reversed(chosen):
                    lock = savepoints.enter_context(ExitStack())
                    lock.enter_context(connection.transaction(force_rollback=True))
                    store.lock(connection, source.name, relation.tables)
                    locked.append((relation, lock))
            if len(locked) == len(chosen):
                found = store.exportable(connection, source)
                if choose(found, table, held) == chosen:
                    yield locked[::-1], {each.name for each in found}
                    return
    raise Unavailable("the source's tables keep changing: try again")


def _check_lock_room(connection: Connection, chosen: Sequence[Exportable]) -> None:
    """Refuse to take so many locks that ingest might find none."""
    partitions = {each.mirror: each.partitions for each in chosen}
    needed = len({name for each in chosen for name in each.tables}) + sum(partitions.values())
    if len(partitions) > 1 and needed > store.lock_room(connection) // 2:
        raise Conflict(
            f"one snapshot would lock {needed:,} tables and partitions: export one table at a"
            " time, or raise max_locks_per_transaction in Postgres"
        )
