"""Fetches the recent log of a device's agent, over the device's own link."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tidegate.access.audit import record_action
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection, storable
from tidegate.errors import Conflict, Unavailable
from tidegate.fleet import requests
from tidegate.fleet import store as devices
from tidegate.fleet.models import DeviceLog, LogLine
from tidegate.fleet.store import Device
from tidegate.schemas.envelope import UNREADABLE, without_bom
from tidegate.sources.store import Source
from tidegate.wire.requests import LOG, MAX_LINE_LENGTH, MAX_LOG_BYTES

DEFAULT_LINES = 100
PATIENCE_SECONDS = 30

_EPOCH = datetime.fromtimestamp(0, UTC)
_YEAR_9999_MS = 253_370_764_800_000


class _Line(Struct):
    at_ms: Annotated[int, Meta(ge=0, le=_YEAR_9999_MS)]
    level: Annotated[str, Meta(max_length=20)]
    text: str


class _Answer(Struct):
    lines: list[_Line] = []
    has_older: bool = False
    error: str | None = None


def fetch_log(
    connection: Connection,
    broker: RabbitMQ | None,
    source: Source,
    name: str,
    actor: str,
    *,
    lines: int = DEFAULT_LINES,
    timeout: float = PATIENCE_SECONDS,
) -> DeviceLog:
    """Return up to so many of the newest lines.

    Raises `Conflict` if the device is offline or cannot tell, and `Unavailable` if it is silent.
    """
    device = devices.get_device(connection, source, name)
    _check_reachable(connection, broker, device)
    room, request_id = min(MAX_LOG_BYTES, source.policy.in_flight_bytes), uuid.uuid4().hex
    request = requests.encode(LOG, request_id, lines=lines, max_bytes=room)
    with requests.waiting_slot():
        payload = requests.ask(
            connection, source.name, name, device.id, request_id, request, timeout
        )
    log = read_log(source.name, name, payload, lines)
    record_action(connection, actor, "device.read_log", source.name, name)
    return log


def read_log(source: str, device: str, payload: bytes, lines: int) -> DeviceLog:
    """Read a device's answer, and hold it to the bounds whatever the device has sent."""
    if len(payload) > MAX_LOG_BYTES:
        raise Conflict(f"the device's answer has more than {MAX_LOG_BYTES:,} bytes")
    try:
        answer = msgspec.json.decode(without_bom(payload), type=_Answer)
    except UNREADABLE as error:
        raise Conflict(f"the device's answer cannot be read: {error}") from None
    if answer.error is not None:
        raise Conflict(f"the device gives no log: {storable(answer.error[:MAX_LINE_LENGTH])}")
    newest = [
        LogLine(
            _EPOCH + timedelta(milliseconds=each.at_ms), each.level, each.text[:MAX_LINE_LENGTH]
        )
        for each in answer.lines[-lines:]
    ]
    return DeviceLog(source, device, newest, answer.has_older or len(answer.lines) > lines)


def _check_reachable(connection: Connection, broker: RabbitMQ | None, device: Device) -> None:
    name = f"{device.source}/{device.name}"
    if device.revoked_at:
        raise Conflict(f"{name} is revoked, so it has no link to send its log over")
    if device.last_seen_at is None:
        raise Conflict(f"{name} has never been heard from: see `tidegate why {name}`")
    if LOG not in requests.kinds_answered(connection, device.id):
        raise Conflict(
            f"the agent of {name} cannot send its log: read it on the device, or upgrade the agent"
        )
    is_offline = bool(devices.offline_among(connection, [device.id]))
    with suppress(Unavailable):
        if broker and device.username:
            is_offline = not broker.is_connected(device.username)
    if is_offline:
        raise Conflict(
            f"{name} is not connected, and was last heard at"
            f" {device.last_seen_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}: see `tidegate why {name}`"
        )
