"""What a request for new passwords does to each device."""

from typing import Literal

from tidegate.answers import Model, about


class DeviceRotation(Model):
    name: str
    outcome: Literal["requested", "pending", "unable"] = about(
        "`pending` was requested before. `unable` changes nothing"
    )
    reason: str | None = about("Why it is unable", default=None)


class Rotations(Model):
    source: str
    devices: list[DeviceRotation]
