"""Pauses and resumes that were sent to devices. A table has at most one that is open."""

from collections.abc import Collection, Sequence

import msgspec
from psycopg.abc import Params

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries, transaction
from tidegate.holds.models import SentControl
from tidegate.outbox import store as outbox
from tidegate.schemas.downlink import Control, Downlink
from tidegate.schemas.events import ControlRequested, Event
from tidegate.topics.mqtt import Down

_SQL = load_queries(__name__)


def record(connection: Connection, source_id: int, events: Sequence[Event]) -> None:
    """Open and send a control for each one requested, and close those that they supersede."""
    if requested := [event for event in events if isinstance(event, ControlRequested)]:
        values = {"source_id": source_id, "controls": as_json(requested)}
        connection.execute(_SQL["supersede"], values)
        connection.execute(_SQL["open"], values)
        outbox.post(connection, downlinks=[_downlink(control) for control in requested])


def find(connection: Connection, control_ids: Collection[str]) -> dict[str, SentControl]:
    found = _select(connection, "by_id", [list(control_ids)]) if control_ids else []
    return {control.control_id: control for control in found}


def acknowledge(connection: Connection, control: SentControl) -> bool:
    """Close a control. Returns whether the device has already acknowledged a newer one."""
    if connection.execute(_SQL["acknowledge"], [control.id]).rowcount:
        return False
    newest = connection.execute(_SQL["newest"], [control.device_id, control.source_table])
    return any(number != control.id and closed for number, closed in newest)


def open_tables(connection: Connection, device_ids: Collection[int]) -> set[tuple[int, str]]:
    """Return the tables of these devices that have an open control, each with its device's id."""
    return set(connection.execute(_SQL["open_tables"], [list(device_ids)]))


def take_overdue(connection: Connection) -> list[SentControl]:
    """Return the open controls that are due to be sent again, and schedule their next attempt."""
    ids = [number for (number,) in connection.execute(_SQL["take_overdue"])]
    return _select(connection, "by_number", [ids]) if ids else []


def list_controls(
    connection: Connection,
    *,
    source: str | None,
    device: str | None,
    lineage_id: int | None,
    is_open: bool | None,
    after: int,
    limit: int,
    newest_first: bool = False,
) -> list[SentControl]:
    values = {"source": source, "device": device, "lineage_id": lineage_id, "open": is_open}
    beyond, direction = (b"<", b"DESC") if newest_first else (b">", b"ASC")
    page = _SQL["page"].replace(b"{beyond}", beyond).replace(b"{direction}", direction)
    values |= {"after": after, "limit": limit}
    return fetch_as(connection, SentControl, _SQL["select"] + b"\n" + page, values)


def oldest_open(connection: Connection) -> dict[str, float]:
    """Return, by source, the age in seconds of the oldest unacknowledged control."""
    return dict(connection.execute(_SQL["oldest_open"]).fetchall())


def _select(connection: Connection, condition: str, values: Params) -> list[SentControl]:
    query = _SQL["select"] + b"\n" + _SQL[condition]
    return fetch_as(connection, SentControl, query, values)


def resend_overdue(connection: Connection) -> int:
    """Put the overdue controls in the outbox as downlinks, and return how many there were."""
    with transaction(connection):
        overdue = take_overdue(connection)
        outbox.post(connection, downlinks=[_downlink(control) for control in overdue])
    return len(overdue)


def _downlink(control: SentControl | ControlRequested) -> Downlink:
    payload = msgspec.json.encode(msgspec.convert(control, Control, from_attributes=True))
    return Downlink(control.source, control.device, Down.CONTROL, payload)
