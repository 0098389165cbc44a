"""Pending rotations, and the age of each device's password."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from msgspec import convert

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries, storable
from tidegate.fleet.rules import Labels
from tidegate.rotation.rules import Offer, Password
from tidegate.sources.store import Source

_SQL = load_queries(__name__)


@dataclass(frozen=True)
class Due:
    """A pending rotation whose next step can be taken now."""

    step: Literal["ask", "take", "apply"]
    id: str
    source: str
    device: str
    device_id: int
    requested_by: str
    username: str = field(repr=False)
    password_hash: str = field(repr=False)
    next_hash: str | None = field(repr=False)


def passwords(connection: Connection, ids: Collection[int]) -> dict[int, Password]:
    """Return the password of each of these devices that has an account in force."""
    rows = connection.execute(_SQL["passwords"], [list(ids)])
    return {number: convert(row, Password) for number, row in rows}


def selected(connection: Connection, source: Source, labels: Labels) -> list[int]:
    """Return the ids of the devices that have these labels and are not revoked, by name."""
    return [each for (each,) in connection.execute(_SQL["selected"], [source.id, as_json(labels)])]


def too_old(connection: Connection, source: Source, limit: int) -> list[int]:
    """Return the ids of devices that can rotate, and by the source's policy should."""
    return [each for (each,) in connection.execute(_SQL["old"], [source.id, limit])]


def count_pending(
    connection: Connection, source: Source, labels: Labels
) -> tuple[int, datetime | None]:
    """Count the pending rotations of the devices with these labels, and say since when."""
    ((count, since),) = connection.execute(_SQL["count_pending"], [source.id, as_json(labels)])
    return count, since


def begin(connection: Connection, device_id: int, actor: str) -> None:
    connection.execute(_SQL["begin"], [device_id, actor])


def due(connection: Connection, limit: int, device_id: int | None = None) -> list[Due]:
    return fetch_as(connection, Due, _SQL["due"], {"limit": limit, "device_id": device_id})


def note_asked(connection: Connection, device_id: int) -> None:
    connection.execute(_SQL["note_asked"], [device_id])


def note_offer(connection: Connection, device_id: int, offer: Offer) -> None:
    error = offer.error and storable(offer.error)
    connection.execute(_SQL["note_offer"], [offer.password_hash, error, device_id])


def finish(connection: Connection, device_id: int) -> None:
    """Make the offered password the device's own."""
    connection.execute(_SQL["finish"], [device_id])


def offered(connection: Connection, source: Source) -> dict[str, str]:
    """Return each hash that the broker may already have been given, by the device's name."""
    return dict(connection.execute(_SQL["offered"], [source.id]).fetchall())
