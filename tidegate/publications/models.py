"""A publication, its releases, and where each device stands with it."""

from datetime import datetime
from typing import Literal

from tidegate.answers import Json, Model, about

State = Literal["pending", "downloading", "applied", "failed", "drifted"]
ReleaseState = Literal["active", "halted", "forced", "withdrawn"]
Waiting = Literal["manual", "canary", "removal", "rollback"]


class ReleaseView(Model):
    """One immutable version of a publication's tables."""

    number: int
    state: ReleaseState = about("`forced` is active, and never halts. Nobody gets one `withdrawn`")
    canaries: int | None = about("How many devices it is for, unless it is for all")
    rows: dict[str, int] = about("By the table's name on the device")
    created_by: str
    created_at: datetime


class Delivery(Model):
    """Where one device stands with one publication."""

    device: str
    publication: str
    wanted_release: int | None
    applied_release: int | None
    state: State
    error: str | None
    can_receive: bool
    drifts: int = about("How often its agent has repaired a local edit")
    settings: Json | None = about("For `_settings`: those in force that are no defaults")


class DeviceSettings(Model):
    """The settings of one device's agent."""

    device: str
    wanted: Json = about("What the policy sets for it now")
    in_force: Json | None = about(
        "As it last said, with its own and the defaults, but without its own exclusions."
        " Null if its agent has not said, or is too old"
    )
    reported_at: datetime | None
    state: State | None = about("Of the publication `_settings`. Null if there never were any")
    wanted_release: int | None
    applied_release: int | None
    error: str | None


class PublicationView(Model):
    source: str
    name: str
    release: Literal["auto", "manual"]
    halt_percent: int
    tables: list[Json] = about("As they were given")
    created_at: datetime
    checked_at: datetime | None = about("All that was committed before it has been read")
    error: str | None = about("Why the tables cannot be read")
    waiting: Waiting | None = about("Why there are changes that are not released")
    releases: list[ReleaseView] = about("Those that are kept, newest first")
    devices: dict[str, int] = about("How many are in each state")


class Progress(Model):
    """Whether devices have applied a release, or all that was committed before a time."""

    publication: PublicationView
    through: datetime
    release: int | None = about("The release to wait for. Null while that is not known")
    devices: int = about("How many were asked about, without those that were never seen")
    behind: int
    laggards: list[Delivery] = about("The first few of those that are behind")
    is_complete: bool
