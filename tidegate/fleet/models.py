"""Devices, and what an import does to them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from tidegate.answers import Model, Page, about
from tidegate.diagnosis.models import Cause, Health
from tidegate.enrolment.models import Enrolment
from tidegate.terminal import command_line

BROKER_PLACEHOLDER = "mqtts://BROKER:8883"


def selector_of(labels: Mapping[str, str]) -> list[str]:
    """Return labels as `--label` takes them, each as KEY=VALUE."""
    return [f"{key}={value}" for key, value in sorted(labels.items())]


class DeviceView(Model):
    id: int
    source: str
    name: str
    root_topic: str
    labels: dict[str, str]
    health: Health
    causes: list[Cause] = about("Its problems as `why` names them, the worst first")
    backlog: int = about("Rows that are staged, or that it last said it has buffered")
    agent_version: str | None = about("Null for a device that does not say")
    enrolment: Enrolment | None = about("Null unless it was imported or has enrolled")
    created_at: datetime
    revoked_at: datetime | None
    deleted_at: datetime | None
    last_seen_at: datetime | None = about("Its newest batch or status")
    complete_through: datetime | None = about("The mirrors have all that it committed before")
    bytes_this_month: int = about("Of its messages and their receipts, over MQTT")
    bytes_last_month: int
    connected: bool | None = about("Null where the broker cannot say, or is not asked")
    password_set_at: datetime | None = about("Null without an account in force")
    can_rotate: bool = about("Whether it can change its own password")
    rotation_requested_at: datetime | None = about("Null unless a new password is pending")

    @property
    def label_texts(self) -> list[str]:
        return selector_of(self.labels)


class IssuedDevice(DeviceView):
    """A device with its credentials, which only this answer has.

    The username is the MQTT client id too.
    """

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


class DevicePage(Page[DeviceView]):
    items: list[DeviceView]
    total: int = about("How many pass the filters, on all pages")


class ImportedDevice(Model):
    """What an import does to one device. Only this answer has the password."""

    name: str
    outcome: Literal["created", "reissued", "relabelled", "unchanged", "refused"]
    reason: str | None = None
    username: str | None = None
    password: str | None = None


class ImportResult(Model):
    devices: list[ImportedDevice]


class LogLine(Model):
    at: datetime = about("By the device's clock")
    level: str
    text: str


class DeviceLog(Model):
    """The newest lines of an agent's log, oldest first. They are a device's text."""

    source: str
    device: str
    lines: list[LogLine]
    has_older: bool = about("Whether the agent has older lines than these")
