"""What compact messages refer to: each table's heading, and each device's last status."""

from collections.abc import Collection

import msgspec
from msgspec import Struct

from tidegate.db.connections import Connection, as_json, fetch_named, load_queries
from tidegate.schemas.uplink import Status

_SQL = load_queries(__name__)


class Reference(Struct, frozen=True):
    """A heading, as one device names it."""

    device: str
    handle: int


class Heading(Struct):
    device_id: int
    source_table: str
    handle: int
    heading: bytes


def load_headings(
    connection: Connection, source_id: int, wanted: Collection[Reference]
) -> dict[Reference, bytes]:
    """Return those of the headings that are stored."""
    values = {"source_id": source_id, "wanted": as_json(list(wanted))}
    rows = fetch_named(connection, _SQL["headings"], values) if wanted else []
    return {Reference(row.device, row.handle): row.heading for row in rows}


def save_headings(connection: Connection, headings: Collection[Heading]) -> None:
    """Store headings, each in place of its table's last. No table may come twice."""
    if headings:
        connection.execute(_SQL["save_headings"], [as_json(list(headings))])


def load_last_statuses(
    connection: Connection, source_id: int, devices: Collection[str]
) -> dict[str, Status]:
    """Return the devices' last statuses by name, where those asked for the compact format."""
    values = {"source_id": source_id, "wanted": as_json(list(devices))}
    rows = fetch_named(connection, _SQL["last_statuses"], values) if devices else []
    return {row.device: msgspec.json.decode(row.status, type=Status) for row in rows}
