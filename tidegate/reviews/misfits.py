"""The stored counts of misfits: the values for which a typed column has NULL."""

from collections.abc import Collection
from collections.abc import Mapping as Lookup
from typing import NamedTuple

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.read.misfits import count_misfits
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import array_literal
from tidegate.reviews.store import Review

_SQL = load_queries(__name__)


class ColumnCount(NamedTuple):
    column: str
    rows: int
    devices: list[str]
    """Those that have the most."""


class MisfitColumn(NamedTuple):
    """One schema's misfits in a mirror's column."""

    source: str
    table: str
    column: str
    type: str | None
    review_id: int
    is_accepted: bool
    has_record: bool
    rows: int
    devices: int
    worst_device: str


class Table(NamedTuple):
    source: str
    source_id: int
    source_table: str


class DeviceTable(NamedTuple):
    source: str
    source_id: int
    source_table: str
    device: str
    device_id: int


def of_review(connection: Connection, review_id: int) -> list[ColumnCount]:
    return fetch_as(connection, ColumnCount, _SQL["of_review"], [review_id])


def of_columns(connection: Connection, source: str | None) -> list[MisfitColumn]:
    """List the columns that have misfits: the undecided first, and then those with the most."""
    return fetch_as(connection, MisfitColumn, _SQL["of_columns"], {"source": source})


def of_device(connection: Connection, device_id: int) -> dict[tuple[int, str], int]:
    """Return a device's counts, by review and by its name for the column."""
    found = connection.execute(_SQL["of_device"], [device_id])
    return {(review_id, column): rows for review_id, column, rows in found}


def ask_for_counts(connection: Connection, review: Review, changed: Collection[str] = ()) -> None:
    """Have every device's rows of the table counted, and forget the `changed` columns' counts."""
    table = {"source_id": review.source_id, "table": review.source_table, "review_id": review.id}
    connection.execute(_SQL["ask_for_counts"], table | {"names": list(changed)})


def due(connection: Connection) -> list[DeviceTable]:
    return fetch_as(connection, DeviceTable, _SQL["due"], [])


def recount(connection: Connection, where: DeviceTable, mappings: Lookup[int, Mapping]) -> None:
    """Correct a device's counts by the difference, so that a concurrent write's part stays."""
    ids = list(mappings)
    stored = _SQL["stored"].decode().format(device_id=where.device_id, reviews=array_literal(ids))
    holders = holders_of(connection, where.source, mappings)
    changes = count_misfits(connection, holders, where.device, stored.rstrip("; \n"))
    places = [(r, c.name, c.source) for r, mapping in mappings.items() for c in mapping.columns]
    if changed := [(*each, n) for each in places if (n := changes[each[0], each[2]])]:
        connection.execute(_SQL["correct"], [where.device_id, *_arrays(changed, 4)])
    connection.execute(_SQL["forget_others"], [where.device_id, ids, *_arrays(places, 3)])
    connection.execute(_SQL["counted"], [where.device_id, ids])


def unattended(connection: Connection) -> list[Table]:
    """List the tables with a review that asks about misfits, of which no device has a count."""
    return fetch_as(connection, Table, _SQL["unattended"], [])


def to_reread(connection: Connection) -> list[Table]:
    """List some of the tables in which an earlier release may have rounded or dropped values."""
    return fetch_as(connection, Table, _SQL["to_reread"], [])


def note_reread(connection: Connection, source_id: int, source_table: str) -> None:
    connection.execute(_SQL["was_reread"], [source_id, source_table])


def _arrays(rows: Collection[tuple[object, ...]], width: int) -> list[list[object]]:
    return [[row[n] for row in rows] for n in range(width)]
