"""Routes for devices and their broker accounts, and to find and import many."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tidegate.api.auth import Reader
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, LabelPatch, Moment, Name, Selector, Text
from tidegate.api.paging import Page, Paging
from tidegate.diagnosis.rules.facts import Cause
from tidegate.enrolment import service as enrolment
from tidegate.fleet import store as devices
from tidegate.fleet.health import DeviceFilter, Health, find_devices
from tidegate.fleet.rules import label_changes, parse_selector
from tidegate.fleet.service import ImportedDevice, WantedDevice, import_devices, label_device
from tidegate.fleet.views import (
    DeviceView,
    IssuedDevice,
    view_devices,
    view_disconnected,
    view_issued,
)
from tidegate.sources.routes import Deleted, Purge, ReadableSource, SourceProvisioning

router = APIRouter(prefix="/sources/{source}/devices", tags=["devices"])

search_router = APIRouter(tags=["devices"])

_Amount = Annotated[int | None, Query(ge=0, le=2**53)]
_SORT = (
    "`created`, `name`, `health` (worst first), `last_seen`, `backlog`, `agent_version`, `bytes` or"
    " `label:KEY`. A leading `-` reverses it"
)


class NewDevice(Body):
    name: Name


class DevicePatch(Body):
    labels: LabelPatch


@router.post("", status_code=201)
def create_device(source: Name, body: NewDevice, provisioning: SourceProvisioning) -> IssuedDevice:
    """Add a device, with an account that is good for MQTT and AMQP."""
    return view_issued(provisioning.connection, *provisioning.create_device(source, body.name))


@router.get("")
def list_devices(
    found: ReadableSource, connection: Db, context: App, paging: Paging, deleted: Deleted = False
) -> Page[DeviceView]:
    listed = devices.list_devices(
        connection, found, deleted=deleted, after=paging.after, limit=paging.fetch
    )
    return paging.page(view_devices(connection, listed, context.broker), lambda device: device.id)


@router.get("/{device}")
def get_device(found: ReadableSource, device: Name, connection: Db, context: App) -> DeviceView:
    return view_devices(
        connection, [devices.get_device(connection, found, device)], context.broker
    )[0]


@router.patch("/{device}")
def change_device(
    source: Name, device: Name, body: DevicePatch, provisioning: SourceProvisioning
) -> DeviceView:
    """Set or remove labels."""
    changed = label_device(provisioning, source, device, label_changes(body.labels))
    return view_devices(provisioning.connection, [changed])[0]


@router.post("/{device}/rotate")
def rotate_device(source: Name, device: Name, provisioning: SourceProvisioning) -> IssuedDevice:
    """Give a device a new password and disconnect it. A revoked device is let in again."""
    return view_issued(provisioning.connection, *provisioning.rotate_device(source, device))


@router.post("/{device}/revoke")
def revoke_device(source: Name, device: Name, provisioning: SourceProvisioning) -> DeviceView:
    """Disconnect a device and remove its account. Its lineages and rows stay."""
    return view_disconnected(provisioning.connection, provisioning.revoke_device(source, device))


@router.post("/{device}/replace")
def replace_device(source: Name, device: Name, provisioning: SourceProvisioning) -> DeviceView:
    """Shut a device's unit out, and let the next one enrol under its name. Its rows stay."""
    replaced = enrolment.replace_device(provisioning, source, device)
    return view_disconnected(provisioning.connection, replaced)


@router.delete("/{device}", status_code=204)
def delete_device(
    source: Name, device: Name, provisioning: SourceProvisioning, purge: Purge = False
) -> None:
    """Remove a device's account and staged rows. Its mirror rows stay until it is purged."""
    provisioning.delete_device(source, device, purge=purge)


class DevicePage(Page[DeviceView]):
    total: int = Field(description="How many pass the filters, on all pages")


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


class ImportResult(BaseModel):
    devices: list[ImportedDevice]


@search_router.get("/devices")
def search_devices(
    caller: Reader,
    connection: Db,
    context: App,
    paging: Paging,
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
    sort: Annotated[Text, Query(description=_SORT)] = "created",
    deleted: Deleted = False,
    connected: Annotated[bool, Query(description="Ask the broker which are connected")] = False,
) -> DevicePage:
    """Find devices in all the sources that the token covers. A cursor is a count of devices."""
    wanted = DeviceFilter(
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
    total, ids = find_devices(connection, wanted, sort, paging.after, paging.limit)
    listed, end = devices.find_by_ids(connection, ids), paging.after + paging.limit
    items = view_devices(connection, listed, context.broker if connected else None)
    return DevicePage(items=items, next=str(end) if end < total else None, total=total)


@search_router.post("/sources/{source}/device-imports")
def import_source_devices(
    source: Name, body: Import, provisioning: SourceProvisioning
) -> ImportResult:
    """Add the devices that are new, and set the labels of all. If one is refused, none changes."""
    wanted = [WantedDevice(d.name, label_changes(d.labels), d.reissue) for d in body.devices]
    done = import_devices(
        provisioning, source, wanted, with_accounts=body.with_accounts, dry_run=body.dry_run
    )
    return ImportResult(devices=done)
