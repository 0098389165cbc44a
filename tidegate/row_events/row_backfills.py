"""The lineages whose mirrored rows are still to be published as row events."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from tidegate.db.connections import Connection, load_queries
from tidegate.db.notifications import Signal, notify

_SQL = load_queries(__name__)


class Progress(NamedTuple):
    requested_at: datetime
    after_key: str


def request(connection: Connection, source_id: int, table: str) -> list[int]:
    """Begin a backfill of each of the table's lineages, or begin it again. Returns their ids."""
    notify(connection, Signal.OUTBOX)
    return [number for (number,) in connection.execute(_SQL["request"], [source_id, table])]


def among(connection: Connection, lineage_ids: Collection[int]) -> set[int]:
    """Return those of the lineages that have a backfill."""
    return {number for (number,) in connection.execute(_SQL["among"], [list(lineage_ids)])}


def next_due(connection: Connection) -> tuple[str, int] | None:
    """Return the source and the id of the lineage whose turn it is."""
    return connection.execute(_SQL["next"]).fetchone()


def lock(connection: Connection, lineage_id: int) -> Progress | None:
    found = connection.execute(_SQL["lock"], [lineage_id]).fetchone()
    return Progress(*found) if found else None


def advance(connection: Connection, lineage_id: int, after_key: str) -> None:
    connection.execute(_SQL["advance"], [after_key, lineage_id])


def postpone(connection: Connection, lineage_id: int) -> None:
    connection.execute(_SQL["postpone"], [lineage_id])


def finish(connection: Connection, lineage_id: int) -> None:
    connection.execute(_SQL["finish"], [lineage_id])
