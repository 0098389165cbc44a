"""Rows that arrived live with an old time, which a retention keeps as if they were new."""

from collections.abc import Collection, Sequence
from datetime import datetime

from tidegate.db.connections import Connection
from tidegate.db.queries import load_queries

_SQL = load_queries(__name__)


def keep(connection: Connection, lineage_id: int, keys: Collection[str], until: datetime) -> None:
    connection.execute(_SQL["keep"], [lineage_id, until, list(keys)])


def follow(connection: Connection, moves: Sequence[tuple[int, str, str]]) -> None:
    """Go on keeping rows that got another key. A move is a lineage, the old key and the new."""
    connection.execute(_SQL["follow"], [list(each) for each in zip(*moves, strict=True)])
