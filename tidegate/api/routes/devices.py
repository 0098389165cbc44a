"""Routes for devices and their broker accounts."""

from collections.abc import Callable
from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tidegate.api.context import App, Db
from tidegate.api.fields import Body, Name
from tidegate.api.paging import Page, Paging
from tidegate.api.routes.sources import Deleted, Purge, ReadableSource, SourceProvisioning
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.errors import Unavailable
from tidegate.store import devices
from tidegate.store.devices import Device

router = APIRouter(prefix="/sources/{source}/devices", tags=["devices"])


class NewDevice(Body):
    name: Name


class DeviceView(BaseModel):
    id: int
    source: str
    name: str
    root_topic: str
    created_at: datetime
    revoked_at: datetime | None
    deleted_at: datetime | None
    last_seen_at: datetime | None = Field(description="Its newest batch or status")
    connected: bool | None = Field(description="Null where the broker cannot say")


class IssuedDevice(DeviceView):
    """A device with its credentials, which only this answer has.

    The username is the MQTT client id too.
    """

    username: str
    password: str


def _view(device: Device, connected: bool | None) -> DeviceView:
    return DeviceView(
        **vars(device), root_topic=f"{device.source}/{device.name}", connected=connected
    )


def _issued(device: Device, password: str) -> IssuedDevice:
    assert device.username
    view = _view(device, connected=False).model_dump()
    return IssuedDevice(**view, username=device.username, password=password)


def _presence(broker: RabbitMQ | None) -> Callable[[Device], bool | None]:
    """Return a function that says whether a device is connected, or None if that is unknown.

    After the broker has failed once, it is not asked again.
    """

    def connected(device: Device) -> bool | None:
        nonlocal broker
        try:
            if broker and device.username:
                return broker.is_connected(device.username)
        except Unavailable:
            broker = None
        return None

    return connected


@router.post("", status_code=201)
def create_device(source: Name, body: NewDevice, provisioning: SourceProvisioning) -> IssuedDevice:
    """Add a device, with an account that is good for MQTT and AMQP."""
    return _issued(*provisioning.create_device(source, body.name))


@router.get("")
def list_devices(
    found: ReadableSource, connection: Db, context: App, paging: Paging, deleted: Deleted = False
) -> Page[DeviceView]:
    listed = devices.list_devices(
        connection, found, deleted=deleted, after=paging.after, limit=paging.fetch
    )
    connected = _presence(context.broker)
    return paging.page([_view(d, connected(d)) for d in listed], lambda device: device.id)


@router.get("/{device}")
def get_device(found: ReadableSource, device: Name, connection: Db, context: App) -> DeviceView:
    known = devices.get_device(connection, found, device)
    return _view(known, _presence(context.broker)(known))


@router.post("/{device}/rotate")
def rotate_device(source: Name, device: Name, provisioning: SourceProvisioning) -> IssuedDevice:
    """Give a device a new password and disconnect it. A revoked device is let in again."""
    return _issued(*provisioning.rotate_device(source, device))


@router.post("/{device}/revoke")
def revoke_device(source: Name, device: Name, provisioning: SourceProvisioning) -> DeviceView:
    """Disconnect a device and remove its account. Its lineages and rows stay."""
    return _view(provisioning.revoke_device(source, device), connected=False)


@router.delete("/{device}", status_code=204)
def delete_device(
    source: Name, device: Name, provisioning: SourceProvisioning, purge: Purge = False
) -> None:
    """Remove a device's account and staged rows. Its mirror rows stay until it is purged."""
    provisioning.delete_device(source, device, purge=purge)
