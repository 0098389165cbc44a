"""The offers of more useful types that no operator has seen, as after an empty approval."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.mirror.rules.evidence import Offer
from tidegate.reviews.store import Review

_SQL = load_queries(__name__)


class Watched(NamedTuple):
    """The columns of a table whose values have yet to be looked at."""

    source: str
    source_id: int
    source_table: str
    review_id: int
    unshown: list[str]


class Offered(NamedTuple):
    source_table: str
    review_id: int
    offered: dict[str, str]
    """A type by the device's name for the column."""


def watch(
    connection: Connection, review: Review, columns: Collection[str], found: Iterable[Offer]
) -> None:
    """Add the columns of a schema that has just been approved, and the offers that they have."""
    connection.execute(_SQL["watch"], _values(review, found) | {"columns": list(columns)})


def due(connection: Connection) -> list[Watched]:
    return fetch_as(connection, Watched, _SQL["due"], [])


def note_look(
    connection: Connection,
    review: Review,
    looked_at: Collection[str],
    found: Iterable[Offer],
    *,
    is_last: bool,
) -> None:
    """Replace the offers of these columns."""
    values = {"columns": list(looked_at), "is_last": is_last}
    connection.execute(_SQL["looked"], _values(review, found) | values)


def forget_offered(connection: Connection, review: Review) -> None:
    connection.execute(_SQL["forget_offered"], [review.source_id, review.source_table])


def of_tables(connection: Connection, source_id: int, tables: Collection[str]) -> list[Offered]:
    return fetch_as(connection, Offered, _SQL["of_tables"], [source_id, list(tables)])


def _values(review: Review, found: Iterable[Offer]) -> dict[str, object]:
    return {
        "source_id": review.source_id,
        "table": review.source_table,
        "review_id": review.id,
        "offered": as_json({each.column: each.type for each in found}),
    }
