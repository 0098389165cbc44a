"""The outbox: events and downlinks that commit with their change and then wait for the relay."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.db.connections import Connection, load_queries
from tidegate.db.notifications import Signal
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import AnyEvent, Event

_SQL = load_queries(__name__)
_MAX_ENTRIES, _MAX_BYTES = 500, 2_000_000


class OutboxEntry(Struct):
    """One transaction's events and downlinks, stored as MessagePack."""

    format_version: Literal[1]
    events: Sequence[AnyEvent]
    downlinks: Sequence[Downlink]


_decode = msgspec.msgpack.Decoder(OutboxEntry).decode


def post(
    connection: Connection, *, events: Sequence[Event] = (), downlinks: Sequence[Downlink] = ()
) -> None:
    """Add an entry, and wake the relay when the transaction commits."""
    if events or downlinks:
        entry = {"format_version": 1, "events": events, "downlinks": downlinks}
        connection.execute(_SQL["post"], [msgspec.msgpack.encode(entry), Signal.OUTBOX.value])


def take(connection: Connection) -> tuple[list[OutboxEntry], bool]:
    """Remove the oldest entries, and return them with whether there may be more."""
    limits = {"entries": _MAX_ENTRIES, "size": _MAX_BYTES}
    stored = [entry for (entry,) in connection.execute(_SQL["take"], limits, binary=True)]
    more = len(stored) == _MAX_ENTRIES or sum(map(len, stored)) >= _MAX_BYTES
    return [_decode(each) for each in stored], more


def oldest_age(connection: Connection) -> float | None:
    """Return the age of the oldest entry in seconds, or None if the outbox is empty."""
    row = connection.execute(_SQL["oldest_age"]).fetchone()
    return row[0] if row else None
