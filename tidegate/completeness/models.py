"""How far a source, a label or a device is complete."""

from datetime import datetime

from tidegate.answers import Model, about


class Laggard(Model):
    """A device that is not complete through the time that was asked for."""

    device: str
    complete_through: datetime | None
    last_seen_at: datetime | None
    tables: list[str] = about("The first few of its tables that are behind")


class Lag(Model):
    """The devices that are far behind. `names` are the first few, the furthest behind first."""

    since: datetime | None
    devices: int
    names: list[str]


class Completeness(Model):
    """Every change that these devices committed before `complete_through` is in the mirrors."""

    at: datetime
    complete_through: datetime | None = about("Null if one that has been seen cannot prove it")
    devices: int
    never_seen: int = about("They do not count for `complete_through`")
    unproven: int = about("Those that have been seen, and have no `complete_through`")
    settled_through: datetime | None = about("No row with an earlier `_mirrored_at` can appear")
    through: datetime = about("The time that was asked for")
    is_complete: bool
    behind: int = about("How many devices are not complete through then")
    laggards: list[Laggard] = about("The first few of them, the furthest behind first")
