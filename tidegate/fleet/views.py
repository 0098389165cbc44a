"""How the API shows a device."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, Field

from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.diagnosis.rules.facts import Cause
from tidegate.enrolment.rules import Enrolment
from tidegate.errors import Unavailable
from tidegate.fleet.health import Health, assess
from tidegate.fleet.store import Device


class DeviceView(BaseModel):
    id: int
    source: str
    name: str
    root_topic: str
    labels: dict[str, str]
    health: Health
    causes: list[Cause] = Field(description="Its problems as `why` names them, the worst first")
    backlog: int = Field(description="Rows that are staged, or that it last said it has buffered")
    agent_version: str | None = Field(description="Null for a device that does not say")
    enrolment: Enrolment | None = Field(description="Null unless it was imported or has enrolled")
    created_at: datetime
    revoked_at: datetime | None
    deleted_at: datetime | None
    last_seen_at: datetime | None = Field(description="Its newest batch or status")
    bytes_this_month: int = Field(description="Of its messages and their receipts, over MQTT")
    bytes_last_month: int
    connected: bool | None = Field(description="Null where the broker cannot say, or is not asked")


class IssuedDevice(DeviceView):
    """A device with its credentials, which only this answer has.

    The username is the MQTT client id too.
    """

    username: str
    password: str


def view_devices(
    connection: Connection, listed: Sequence[Device], broker: RabbitMQ | None = None
) -> list[DeviceView]:
    """Describe the devices. With a broker, it also says which are connected."""
    assessed, connected = (
        assess(connection, [each.id for each in listed]),
        ask_broker(broker, listed),
    )
    return [
        DeviceView(
            **vars(device),
            **assessed[device.id]._asdict(),
            root_topic=f"{device.source}/{device.name}",
            connected=connected.get(device.username),
        )
        for device in listed
        if device.id in assessed  # It may just have been purged.
    ]


def view_disconnected(connection: Connection, device: Device) -> DeviceView:
    return view_devices(connection, [device])[0].model_copy(update={"connected": False})


def view_issued(connection: Connection, device: Device, password: str) -> IssuedDevice:
    assert device.username
    view = view_disconnected(connection, device).model_dump()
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
