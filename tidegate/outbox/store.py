"""The outbox: what has committed with its change, and waits in a lane for the relay."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.db.connections import Connection, fetch_as, load_queries, storable
from tidegate.db.notifications import Signal
from tidegate.outbox.rules import (
    DEVICE_MESSAGE_SECONDS,
    DROPS_REPORTED_SECONDS,
    TO_DEVICES,
    UNSORTED,
    Lane,
)
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import AnyEvent, Event
from tidegate.schemas.row_events import RowEventBatch
from tidegate.topics.kafka import CONTROLS, DOWNLINK, is_row_topic
from tidegate.topics.mqtt import Down

_SQL = load_queries(__name__)
_MAX_ENTRIES, _MAX_BYTES = 500, 2_000_000
# A batch of rows counts as at least this, so that the bound on bytes also bounds their number.
_MIN_BATCH_BYTES = 8192


class Messages(Struct):
    """An entry of any lane but a row topic's, which has `RowEventBatch`. Both are MessagePack."""

    format_version: Literal[1] = 1
    events: list[AnyEvent] = []
    downlinks: list[Downlink] = []


decode_messages = msgspec.msgpack.Decoder(Messages).decode
decode_rows = msgspec.msgpack.Decoder(RowEventBatch).decode


def post(
    connection: Connection,
    *,
    events: Sequence[Event] = (),
    downlinks: Sequence[Downlink] = (),
    in_history: bool = False,
) -> None:
    """Add events and messages for devices, and wake the relay when the transaction commits.

    Events go to their topics' lanes only once they are `in_history`.
    """
    entries = defaultdict[str, Messages](Messages)
    for event in events:
        entries[event.TYPE if in_history else UNSORTED].events.append(event)  # type: ignore[arg-type]
    for message in downlinks:
        topic = CONTROLS if message.channel == Down.CONTROL else DOWNLINK
        entries[topic.name].downlinks.append(message)
    if entries:
        counts = [len(each.events) + len(each.downlinks) for each in entries.values()]
        _insert(connection, entries, counts)


def post_rows(connection: Connection, topic: str, batch: RowEventBatch) -> None:
    """Add a batch of row events, and wake the relay when the transaction commits."""
    _insert(connection, {topic: batch}, [len(batch.keys)])


def _insert(connection: Connection, entries: Mapping[str, Struct], counts: list[int]) -> None:
    signals = {Signal.DOWNLINKS if topic in TO_DEVICES else Signal.OUTBOX for topic in entries}
    parcels = [msgspec.msgpack.encode(entry) for entry in entries.values()]
    connection.execute(_SQL["post"], [list(entries), counts, parcels, [s.value for s in signals]])


def lanes(connection: Connection) -> list[Lane]:
    """List the lanes that have entries, or have dropped some lately."""
    return fetch_as(connection, Lane, _SQL["lanes"], [DROPS_REPORTED_SECONDS])


def take(connection: Connection, topic: str, most: int = _MAX_ENTRIES) -> tuple[list[bytes], bool]:
    """Remove a lane's oldest entries, and return them with whether there may be more."""
    values = {"topic": topic, "entries": most, "size": _MAX_BYTES}
    stored = [entry for (entry,) in connection.execute(_SQL["take"], values, binary=True)]
    return stored, len(stored) == most or sum(map(len, stored)) >= _MAX_BYTES


def record_failure(connection: Connection, topic: str, error: str, retry_seconds: float) -> None:
    connection.execute(_SQL["failed"], [topic, storable(error), retry_seconds])


def last_failure(connection: Connection, topic: str) -> str | None:
    """Return why a topic takes nothing, or None if it is well."""
    return next((error for (error,) in connection.execute(_SQL["failure"], [topic])), None)


def record_recovery(connection: Connection, topic: str) -> None:
    connection.execute(_SQL["recovered"], [topic])


def is_full(connection: Connection, topic: str, limit: int) -> bool:
    """Return whether a row topic's batches have reached a number of bytes."""
    ((size,),) = connection.execute(_SQL["size"], [_MIN_BATCH_BYTES, topic]).fetchall()
    return bool(size >= limit)


def rewrite_rows(
    connection: Connection, topic: str, change: Callable[[RowEventBatch], None]
) -> None:
    """Change each batch of a row topic's waiting events in place."""
    after = 0
    while found := connection.execute(_SQL["next_entry"], [topic, after], binary=True).fetchone():
        after, batch = found[0], decode_rows(found[1])
        change(batch)
        if (parcel := msgspec.msgpack.encode(batch)) != found[1]:
            connection.execute(_SQL["replace"], [parcel, topic, after])


def enforce_bounds(connection: Connection, max_bytes: int) -> bool:
    """Drop the oldest entries of each stuck lane beyond `max_bytes`. Nothing is left to do after.

    Dropped events are counted. Messages for devices are not, since those are sent again. Row events
    are never dropped: a full lane of them stages its table's rows instead.
    """
    for lane in lanes(connection):
        if lane.is_stuck and not is_row_topic(lane.topic):
            seconds = DEVICE_MESSAGE_SECONDS if lane.topic in TO_DEVICES else None
            values = {"topic": lane.topic, "size": max_bytes, "seconds": seconds}
            ((dropped,),) = connection.execute(_SQL["drop_oldest"], values).fetchall()
            if dropped and lane.topic not in TO_DEVICES:
                connection.execute(_SQL["count_dropped"], [lane.topic, dropped])
    return False
