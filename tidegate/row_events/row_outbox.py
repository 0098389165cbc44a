"""The row outbox: row events that have committed with their mirror write, and wait for Kafka."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from tidegate.db.connections import Connection, load_queries
from tidegate.db.notifications import Signal
from tidegate.schemas.row_events import RowEventBatch

_SQL = load_queries(__name__)
_MAX_BATCHES, _MAX_BYTES = 500, 2_000_000
# A batch counts as at least this, so that the bound on bytes also bounds their number.
_MIN_BYTES = 8192

_decode = msgspec.msgpack.Decoder(RowEventBatch).decode


class Waiting(NamedTuple):
    """A topic that has batches, and why they last could not be delivered."""

    topic: str
    error: str | None


def post(connection: Connection, topic: str, batch: RowEventBatch) -> None:
    """Add a batch, and wake the relay when the transaction commits."""
    stored = msgspec.msgpack.encode(batch)
    values = [topic, len(batch.keys), len(stored), stored, Signal.ROW_OUTBOX.value]
    connection.execute(_SQL["post"], values)


def rewrite_rows(connection: Connection, topic: str, change: Callable[[bytes], bytes]) -> None:
    """Change each encoded row of the topic's waiting events."""
    after = 0
    while found := connection.execute(_SQL["next_batch"], [topic, after], binary=True).fetchone():
        after, batch = found[0], _decode(found[1])
        batch.before, batch.after = [*map(change, batch.before)], [*map(change, batch.after)]
        stored = msgspec.msgpack.encode(batch)
        connection.execute(_SQL["replace"], [stored, len(stored), topic, after])


def is_full(connection: Connection, topic: str, limit: int) -> bool:
    """Return whether the topic's batches have reached a number of bytes."""
    return bool(connection.execute(_SQL["size"], [_MIN_BYTES, topic]).fetchall()[0][0] >= limit)


def next_topic(connection: Connection) -> Waiting | None:
    """Return the topic with the oldest batch, skipping those that have just failed."""
    found = connection.execute(_SQL["next_topic"]).fetchone()
    return Waiting(*found) if found else None


def take(connection: Connection, topic: str) -> list[RowEventBatch]:
    """Remove and return the topic's oldest batches."""
    values = {"topic": topic, "batches": _MAX_BATCHES, "size": _MAX_BYTES}
    return [_decode(batch) for (batch,) in connection.execute(_SQL["take"], values, binary=True)]
