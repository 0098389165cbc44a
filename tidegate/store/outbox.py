"""The outbox: events and downlinks that commit with their change and then wait for the relay."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import AnyEvent, Event
from tidegate.store.database import Connection
from tidegate.store.notifications import Signal
from tidegate.store.queries import load_queries

_SQL = load_queries("outbox")
_MOST_PARCELS, _MOST_BYTES = 500, 2_000_000


class Parcel(Struct):
    """One transaction's events and downlinks, stored as MessagePack."""

    format_version: Literal[1]
    events: Sequence[AnyEvent]
    downlinks: Sequence[Downlink]


_decode = msgspec.msgpack.Decoder(Parcel).decode


def post(
    connection: Connection, *, events: Sequence[Event] = (), downlinks: Sequence[Downlink] = ()
) -> None:
    """Add a parcel, and wake the relay when the transaction commits."""
    if events or downlinks:
        parcel = {"format_version": 1, "events": events, "downlinks": downlinks}
        connection.execute(_SQL["post"], [msgspec.msgpack.encode(parcel), Signal.OUTBOX.value])


def take(connection: Connection) -> tuple[list[Parcel], bool]:
    """Remove the oldest parcels, and return them with whether there may be more."""
    limits = {"parcels": _MOST_PARCELS, "size": _MOST_BYTES}
    stored = [parcel for (parcel,) in connection.execute(_SQL["take"], limits, binary=True)]
    more = len(stored) == _MOST_PARCELS or sum(map(len, stored)) >= _MOST_BYTES
    return [_decode(each) for each in stored], more


def oldest_age(connection: Connection) -> float | None:
    """Return the age of the oldest parcel in seconds, or None if the outbox is empty."""
    row = connection.execute(_SQL["oldest_age"]).fetchone()
    return row[0] if row else None
