"""Routes for devices and their broker accounts."""

from collections.abc import Sequence
from contextlib import suppress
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
    bytes_this_month: int = Field(description="Of its messages and their receipts, over MQTT")
    bytes_last_month: int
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


def _views(broker: RabbitMQ | None, listed: Sequence[Device]) -> list[DeviceView]:
    """Describe the devices, with one call to the broker to learn which are connected."""
    usernames = [device.username for device in listed if device.username]
    connected: dict[str | None, bool] = {}
    with suppress(Unavailable):
        if broker and len(usernames) == 1:
            connected = {usernames[0]: broker.is_connected(usernames[0])}
        elif broker and usernames:
            present = broker.connected_usernames()
            connected = {username: username in present for username in usernames}
    return [_view(device, connected.get(device.username)) for device in listed]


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
    return paging.page(_views(context.broker, listed), lambda device: device.id)


@router.get("/{device}")
def get_device(found: ReadableSource, device: Name, connection: Db, context: App) -> DeviceView:
    return _views(context.broker, [devices.get_device(connection, found, device)])[0]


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
