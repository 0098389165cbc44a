"""Devices, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model, Page
from tidegate.terminal import command_line

BROKER_PLACEHOLDER = "mqtts://BROKER:8883"


class Device(Model):
    source: str
    name: str
    root_topic: str
    connected: bool | None
    created_at: datetime
    last_seen_at: datetime | None
    revoked_at: datetime | None
    deleted_at: datetime | None
    bytes_this_month: int
    bytes_last_month: int
    labels: dict[str, str]
    health: str
    causes: list[str]
    backlog: int
    agent_version: str | None

    @property
    def label_texts(self) -> list[str]:
        return [f"{key}={value}" for key, value in sorted(self.labels.items())]


class IssuedDevice(Device):
    username: str
    password: str

    def start_commands(self, broker_url: str) -> list[str]:
        """The lines for a shell on the device that sync its `app.db`."""
        run = ["tidegate-device", "run", "--db=app.db", "--state=app.tidegate"]
        run += [
            f"--mqtt-url={broker_url}",
            f"--root={self.root_topic}",
            f"--username={self.username}",
        ]
        return [
            command_line(["export", f"TIDEGATE_DEVICE_PASSWORD={self.password}"]),
            command_line(run),
        ]


class DevicePage(Page[Device]):
    total: int


class ImportedDevice(Model):
    name: str
    outcome: str
    reason: str | None = None
    username: str | None = None
    password: str | None = None


class ImportResult(Model):
    devices: list[ImportedDevice]
