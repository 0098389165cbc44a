"""Answers, request bodies and the search for devices, which routes and pages share."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query
from pydantic import Field

from tidegate.api.auth import Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, LabelPatch, Moment, Name, Selector, Text
from tidegate.api.paging import PageRequest, Paging
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.diagnosis.models import Cause, Health
from tidegate.errors import Unavailable
from tidegate.fleet import store as devices
from tidegate.fleet.health import DeviceFilter, assess, find_devices
from tidegate.fleet.logs import DEFAULT_LINES, PATIENCE_SECONDS
from tidegate.fleet.models import DevicePage, DeviceView, IssuedDevice
from tidegate.fleet.rules import MAX_LABELS, parse_selector
from tidegate.fleet.store import Device
from tidegate.sources.views import Deleted
from tidegate.wire.requests import MAX_LOG_LINES

_Amount = Annotated[int | None, Query(ge=0, le=2**53)]
_SORT = (
    "`created`, `name`, `health` (worst first), `last_seen`, `backlog`, `agent_version`, `bytes` or"
    " `label:KEY`. A leading `-` reverses it"
)


def view_devices(
    connection: Connection, listed: Sequence[Device], broker: RabbitMQ | None = None
) -> list[DeviceView]:
    """Describe the devices. With a broker, it also says which are connected."""
    assessed, connected = (
        assess(connection, [each.id for each in listed]),
        ask_broker(broker, listed),
    )
    return [
        DeviceView.of(
            vars(device)
            | assessed[device.id]._asdict()
            | {"root_topic": f"{device.source}/{device.name}"}
            | {"connected": connected.get(device.username)}
        )
        for device in listed
        if device.id in assessed  # It may just have been purged.
    ]


def view_disconnected(connection: Connection, device: Device) -> DeviceView:
    return replace(view_devices(connection, [device])[0], connected=False)


def view_issued(connection: Connection, device: Device, password: str) -> IssuedDevice:
    assert device.username
    view = vars(view_disconnected(connection, device))
    return IssuedDevice(**view, username=device.username, password=password)


def ask_broker(broker: RabbitMQ | None, listed: Sequence[Device]) -> dict[str | None, bool]:
    """Return whether each username is connected, with one call. It is empty if that fails."""
    usernames = [device.username for device in listed if device.username]
    with suppress(Unavailable):
        if broker and len(usernames) == 1:
            return {usernames[0]: broker.is_connected(usernames[0])}
        if broker and usernames:
            present = broker.connected_usernames()
            return {username: username in present for username in usernames}
    return {}


class NewDevice(Body):
    name: Name


class DevicePatch(Body):
    labels: LabelPatch


class LogOptions(Body):
    lines: Annotated[int, Field(ge=1, le=MAX_LOG_LINES)] = DEFAULT_LINES
    patience_seconds: Annotated[float, Field(ge=0.1, le=600)] = PATIENCE_SECONDS


class WantedRotations(Body):
    """One device, or those with all of these labels. With neither, every device of the source."""

    device: Name | None = None
    labels: Annotated[list[Text], Field(max_length=MAX_LABELS)] = Field(
        default_factory=list, description="Each is KEY=VALUE"
    )


class DeviceToImport(Body):
    name: Name
    labels: LabelPatch = Field(default_factory=dict)
    reissue: bool = Field(
        default=False, description="Issue a new password if it was imported and never seen"
    )


class Import(Body):
    devices: Annotated[list[DeviceToImport], Field(max_length=1000)]
    with_accounts: bool = Field(default=True, description="False leaves that to enrolment")
    dry_run: bool = False


async def _filter(
    caller: Watcher,
    source: Name | None = None,
    health: Annotated[list[Health] | None, Query(description="Any of these")] = None,
    label: Selector = None,
    search: Annotated[Text | None, Query(description="In the name or a label, any case")] = None,
    cause: Cause | None = None,
    agent_version: Text | None = None,
    seen_before: Moment | None = None,
    seen_after: Moment | None = None,
    min_backlog: _Amount = None,
    min_bytes: _Amount = None,
    deleted: Deleted = False,
) -> DeviceFilter:
    return DeviceFilter(
        source=caller.narrow(source),
        labels=parse_selector(label or ()),
        search=search,
        health=health,
        cause=cause,
        agent_version=agent_version,
        seen_before=seen_before,
        seen_after=seen_after,
        min_backlog=min_backlog,
        min_bytes=min_bytes,
        deleted=deleted,
    )


WantedDevices = Annotated[DeviceFilter, Depends(_filter)]
"""What the query asks for, of what the caller may read."""
Sort = Annotated[Text, Query(description=_SORT)]


def device_page(
    connection: Connection,
    wanted: DeviceFilter,
    paging: PageRequest,
    sort: str,
    broker: RabbitMQ | None = None,
) -> DevicePage:
    total, ids = find_devices(connection, wanted, sort, paging.after, paging.limit)
    listed, end = devices.find_by_ids(connection, ids), paging.after + paging.limit
    items = view_devices(connection, listed, broker)
    return DevicePage(items=items, next=str(end) if end < total else None, total=total)


def _search(
    wanted: WantedDevices,
    connection: Db,
    context: App,
    paging: Paging,
    sort: Sort = "created",
    connected: Annotated[bool, Query(description="Ask the broker which are connected")] = False,
) -> DevicePage:
    return device_page(connection, wanted, paging, sort, context.broker if connected else None)


FoundDevices = Annotated[DevicePage, Depends(_search)]
"""The page that the query asks for, of what the caller may read."""
