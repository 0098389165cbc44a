"""Routes for devices and their broker accounts, and to find and import many."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Operator
from tidegate.api.context import App, Db
from tidegate.api.fields import Name
from tidegate.api.paging import Paging
from tidegate.enrolment import service as enrolment
from tidegate.fleet import store as devices
from tidegate.fleet.logs import fetch_log
from tidegate.fleet.models import DeviceLog, DevicePage, DeviceView, ImportResult, IssuedDevice
from tidegate.fleet.rules import label_changes, parse_selector
from tidegate.fleet.service import WantedDevice, import_devices, label_device
from tidegate.fleet.views import (
    DevicePatch,
    FoundDevices,
    Import,
    LogOptions,
    NewDevice,
    WantedRotations,
    view_devices,
    view_disconnected,
    view_issued,
)
from tidegate.jobs.views import ACCEPTED, Waiting
from tidegate.rotation.models import Rotations
from tidegate.rotation.service import request_rotations
from tidegate.sources.store import get_source
from tidegate.sources.views import Deleted, Purge, SourceProvisioning, WatchedSource

router = APIRouter(prefix="/sources/{source}/devices", tags=["devices"])

search_router = APIRouter(tags=["devices"])


@router.post("", status_code=201)
def create_device(source: Name, body: NewDevice, provisioning: SourceProvisioning) -> IssuedDevice:
    """Add a device, with an account that is good for MQTT and AMQP."""
    return view_issued(provisioning.connection, *provisioning.create_device(source, body.name))


@router.get("")
def list_devices(
    found: WatchedSource, connection: Db, context: App, paging: Paging, deleted: Deleted = False
) -> Page[DeviceView]:
    listed = devices.list_devices(
        connection, found, deleted=deleted, after=paging.after, limit=paging.fetch
    )
    return paging.page(view_devices(connection, listed, context.broker), lambda device: device.id)


@router.get("/{device}")
def get_device(found: WatchedSource, device: Name, connection: Db, context: App) -> DeviceView:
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
    """End a device's password at once, and issue a new one. A revoked device is let in again."""
    return view_issued(provisioning.connection, *provisioning.rotate_device(source, device))


@router.post("/{device}/log")
def fetch_device_log(
    source: Name,
    device: Name,
    caller: Operator,
    connection: Db,
    context: App,
    body: LogOptions | None = None,
) -> DeviceLog:
    """Ask the device's agent for its recent log, and wait for the answer."""
    caller.require(source)
    found, options = get_source(connection, source), body or LogOptions()
    lines, timeout = options.lines, options.patience_seconds
    return fetch_log(
        connection, context.broker, found, device, caller.name, lines=lines, timeout=timeout
    )


@router.post("/{device}/revoke")
def revoke_device(source: Name, device: Name, provisioning: SourceProvisioning) -> DeviceView:
    """Disconnect a device and remove its account. Its lineages and rows stay."""
    return view_disconnected(provisioning.connection, provisioning.revoke_device(source, device))


@router.post("/{device}/replace")
def replace_device(source: Name, device: Name, provisioning: SourceProvisioning) -> DeviceView:
    """Shut a device's unit out, and let the next one enrol under its name. Its rows stay."""
    replaced = enrolment.replace_device(provisioning, source, device)
    return view_disconnected(provisioning.connection, replaced)


@router.delete("/{device}", status_code=204, responses=ACCEPTED)
def delete_device(
    source: Name,
    device: Name,
    provisioning: SourceProvisioning,
    wait: Waiting,
    purge: Purge = False,
) -> None:
    """Remove a device's account and staged rows. Its mirror rows stay until it is purged."""
    provisioning.delete_device(source, device, purge=purge, wait=wait)


@search_router.get("/devices")
def search_devices(page: FoundDevices) -> DevicePage:
    """Find devices in all the sources that the token covers. A cursor is a count of devices."""
    return page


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


@search_router.post("/sources/{source}/rotations")
def request_source_rotations(
    source: Name, body: WantedRotations, provisioning: SourceProvisioning
) -> Rotations:
    """Have enrolled devices change their own passwords. An old one works until then."""
    return request_rotations(provisioning, source, body.device, parse_selector(body.labels))
