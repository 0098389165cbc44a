"""Removes lineages, with their rows and everything else that refers to them."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from tidegate.db import locks
from tidegate.db.connections import Connection, describe, fetch_named, is_transient, load_queries
from tidegate.db.notifications import Signal, notify
from tidegate.errors import Conflict, Unavailable
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.store import tables_written_from
from tidegate.mirror.tables import existing, quoted, run, short_lock_timeout
from tidegate.mirror.write import writes
from tidegate.row_events import store as row_topics
from tidegate.row_events.service import publish_removal
from tidegate.sources.store import Source, get_source

_SQL = load_queries(__name__)


def remove_lineage(connection: Connection, lineage: Lineage) -> None:
    """Remove a lineage with its mirror rows and their history. The caller holds its lock."""
    if not locks.pin_mappings(connection, lineage.source_id, [lineage.source_table]):
        raise Conflict("an approval is changing the mirror just now: try again")
    source = get_source(connection, lineage.source)
    _publish_removal(
        connection, source, lineage.device, lineage.source_table, lineage.mirror_tables
    )
    _empty_mirrors(connection, lineage.source, lineage.mirror_tables, lineage.device)
    connection.execute(_SQL["lineages"], {"ids": [lineage.id]})


def remove_lineages(
    connection: Connection, source_id: int, device_id: int | None = None, *, keep_mirror: bool
) -> None:
    """Remove the lineages of a device, or of a whole source. Call it in a transaction."""
    locks.fence_source(connection, source_id)
    scope = {"source_id": source_id, "device_id": device_id}
    (found,) = fetch_named(connection, _SQL["find"], scope)
    connection.execute(_SQL["lineages"], {"ids": found.lineage_ids})
    connection.execute(_SQL["controls"], scope)
    notify(connection, Signal.LINEAGES)
    if keep_mirror:
        return
    if device_id is None:
        _drop_mirrors(connection, found.source, found.tables, found.views)
    else:
        source = get_source(connection, found.source)
        for table in row_topics.approved_tables(connection, source_id):
            mirrors = tables_written_from(connection, source_id, table)
            _publish_removal(connection, source, found.device, table, mirrors)
        _empty_mirrors(connection, found.source, found.tables, found.device)
        connection.execute(_SQL["dead_letters"], [source_id, found.device])


def _empty_mirrors(connection: Connection, source: str, tables: list[str], device: str) -> None:
    for table in sorted(
        existing(connection, source, tables) | history_tables(connection, source, tables)
    ):
        with _removing_from(connection, table):
            writes.delete_device(connection, source, table, device)


def _publish_removal(
    connection: Connection, source: Source, device: str, table: str, mirrors: list[str]
) -> None:
    with _removing_from(connection, table):
        publish_removal(connection, source, device, table, mirrors)


@contextmanager
def _removing_from(connection: Connection, table: str) -> Iterator[None]:
    """Wait only briefly for a table's locks, and say what Postgres's refusal means."""
    try:
        with short_lock_timeout(connection):  # Ingest waits for the locks that we hold.
            yield
    except psycopg.errors.LockNotAvailable:
        raise Unavailable(f"somebody has locked the rows in {table}: try again") from None
    except psycopg.Error as error:
        if is_transient(error):
            raise
        raise Conflict(f"the rows in {table} cannot be removed: {describe(error)}") from None


def _drop_mirrors(connection: Connection, source: str, tables: list[str], views: list[str]) -> None:
    """Drop Tidegate's tables and views and their schema, but nothing that users made."""
    tables = [*tables, *history_tables(connection, source, tables)]
    try:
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
