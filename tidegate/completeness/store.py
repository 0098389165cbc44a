"""Reads how far devices are complete, and keeps `settled_through`."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from tidegate.completeness.models import Lag, Laggard
from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.fleet.rules import Labels

_SQL = load_queries(__name__)


class Selection(NamedTuple):
    """A source's devices: all, those with some labels, or one."""

    source_id: int
    labels: Labels
    device: str | None = None


class Tally(NamedTuple):
    complete_through: datetime | None
    devices: int
    never_seen: int
    unproven: int
    settled_through: datetime | None
    behind: int


def tally(connection: Connection, chosen: Selection, through: datetime | None = None) -> Tally:
    return fetch_as(connection, Tally, *_query("tally", chosen, through))[0]


def laggards(connection: Connection, chosen: Selection, through: datetime) -> list[Laggard]:
    return fetch_as(connection, Laggard, *_query("laggards", chosen, through))


def lag(connection: Connection, source_id: int, least: timedelta) -> Lag:
    """Find the devices whose `complete_through` is more than `least` behind."""
    return fetch_as(connection, Lag, _SQL["lag"], {"source_id": source_id, "least": least})[0]


def devices_to_ask(connection: Connection, chosen: Selection, through: datetime) -> list[str]:
    """Note that the devices that are behind and may answer are being asked, and return them."""
    return [name for (name,) in connection.execute(*_query("ask", chosen, through))]


def _query(name: str, chosen: Selection, at: datetime | None) -> tuple[bytes, dict[str, object]]:
    values = chosen._asdict() | {"labels": as_json(chosen.labels), "through": at}
    return _SQL["chosen"] + b"\n" + _SQL[name], values


def reports_of(
    connection: Connection, device_ids: Collection[int]
) -> dict[int, tuple[list[str] | None, list[str]]]:
    """Return the tables that each device last said it syncs, and those with a fault."""
    found = connection.execute(_SQL["reports"], [as_json(list(device_ids))])
    return {number: (listed, faulty) for number, listed, faulty in found}


def settle(connection: Connection) -> None:
    connection.execute(_SQL["settle"])


def note_announced(connection: Connection, source_id: int, through: datetime | None) -> bool:
    """Store what an event says of a source. Returns False if that is no news, or too soon."""
    return bool(connection.execute(_SQL["announce"], {"id": source_id, "at": through}).rowcount)


def sources_to_announce(connection: Connection) -> list[str]:
    return [name for (name,) in connection.execute(_SQL["unannounced"])]
