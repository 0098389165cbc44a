"""What a transaction has to say. It commits with the change, and the relay takes it to Kafka."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import AnyEvent, Event
from tidegate.store import events as history
from tidegate.store import locks
from tidegate.store.database import Connection, transaction
from tidegate.store.notifications import Signal
from tidegate.store.queries import load_queries

_SQL = load_queries("outbox")
_MOST_PARCELS, _MOST_BYTES = 500, 2_000_000


class Parcel(Struct):
    """Stored as MessagePack."""

    format_version: Literal[1]
    events: Sequence[AnyEvent]
    downlinks: Sequence[Downlink]


_decode = msgspec.msgpack.Decoder(Parcel).decode


def post(
    connection: Connection, *, events: Sequence[Event] = (), downlinks: Sequence[Downlink] = ()
) -> None:
    if events or downlinks:
        parcel = {"format_version": 1, "events": events, "downlinks": downlinks}
        connection.execute(_SQL["post"], [msgspec.msgpack.encode(parcel), Signal.OUTBOX.value])


def relay(
    connection: Connection, deliver: Callable[[Sequence[Event], Sequence[Downlink]], None]
) -> bool:
    """Hand the oldest parcels to `deliver`, and return whether there may be more.

    They stay in the outbox unless `deliver` returns. One relay runs at a time, so that a lineage's
    events keep their order.
    """
    if oldest_age(connection) is None:
        return False
    with transaction(connection):
        locks.lock_relay(connection)
        limits = {"parcels": _MOST_PARCELS, "size": _MOST_BYTES}
        stored = [row[0] for row in connection.execute(_SQL["take"], limits, binary=True)]
        parcels = [_decode(each) for each in stored]
        events = [event for parcel in parcels for event in parcel.events]
        deliver(events, [downlink for parcel in parcels for downlink in parcel.downlinks])
        history.append(connection, events)
    return len(stored) == _MOST_PARCELS or sum(map(len, stored)) >= _MOST_BYTES


def oldest_age(connection: Connection) -> float | None:
    """In seconds, or None if the outbox is empty."""
    row = connection.execute(_SQL["oldest_age"]).fetchone()
    return row[0] if row else None
