"""The record's entries, and the rules that say what each applies to.

Entries refer to names and digests, not ids, since a restored database reuses its ids. They are
ordered by `position`. Their times are only for display.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from tidegate.erasure.rows.rules import ErasedValue
from tidegate.schemas.ingress import Uplink

FORMAT_VERSION = 1

Cause = Literal["restore", "failover"]


class Entry(Struct, frozen=True):
    """One audited change. Without `facts` it cannot be made again, and is only reported."""

    id: UUID
    position: int
    at: datetime
    actor: str
    action: str
    source: str | None
    subject: str
    facts: dict[str, Any] | None
    format_version: int = FORMAT_VERSION


class Fence(Struct, frozen=True):
    """How far a source's records were ingested when a change was made that Postgres then lost.

    Those records come again after a restore, and must not undo the change.
    """

    action: str
    positions: dict[int, tuple[int, int]]
    """The next offset and Kafka's newest append time, by partition."""
    device: str | None = None
    table: str | None = None
    columns: tuple[str, ...] = ()
    erased: ErasedValue | None = None

    def covers(self, uplink: Uplink) -> bool:
        """Return whether the record had been ingested when the change was made."""
        next_offset, appended_at = self.positions.get(uplink.partition, (0, 0))
        # The time counts too, since offsets begin again when Kafka loses its data.
        return uplink.offset < next_offset and 0 < uplink.appended_at <= appended_at

    def removes(self, uplink: Uplink, table: str | None) -> bool:
        """Return whether the change removed what this record, of this table, had brought."""
        return (
            self.action in ("source.delete", "device.purge", "lineage.delete")
            and self.device in (None, uplink.device)
            and self.table in (None, table)
            and self.covers(uplink)
        )


def is_overtaken(lost: Entry, later: Iterable[Entry]) -> bool:
    """Return whether the database already has a later change that a lost entry must not undo.

    That happens when an old primary's entry reaches Kafka late, or a newer dump is restored.
    """
    return any(
        each.position > lost.position and each.source == lost.source and _overtakes(each, lost)
        for each in later
    )


def _overtakes(later: Entry, lost: Entry) -> bool:
    kind, later_kind = (each.action.partition(".")[0] for each in (lost, later))
    if kind.endswith("token"):  # A digest names one token for ever.
        return False
    if later.action == "source.create" or (kind == later_kind and kind in ("webhook", "settings")):
        return True
    if not (later.facts and lost.facts):
        return False
    if kind == later_kind == "column":
        same_table = later.facts["table"] == lost.facts["table"]
        shared = set(later.facts["columns"]) & set(lost.facts["columns"])
        return later.action != lost.action and same_table and bool(shared)
    if kind == later_kind == "rows":
        one, other = later.facts["erased"], lost.facts["erased"]
        is_same = all(one[name] == other[name] for name in ("source_table", "device", "digest"))
        return later.action != lost.action and is_same
    if later.action == "device.label":
        return lost.action == later.action and later.facts["device"] == lost.facts["device"]
    if later_kind == "device":
        # Each has the device's whole state. A lineage lasts as long as its device.
        is_new = later.action in ("device.create", "device.enrol")
        same_device = later.facts["device"] == lost.facts.get("device")
        return same_device and (kind == "device" or is_new)
    return False


class Run(Struct, frozen=True):
    """One run of one Postgres server, on one copy of the data. None stands for not known."""

    started_at: datetime | None
    copy: str | None
    timeline: str | None


def cause_of_setback(checked: Run, now: Run, *, lacks_entries: bool) -> Cause | None:
    """Say how the database went back since it was last checked. None for a plain restart."""
    if checked.copy not in (None, now.copy):
        return "restore"
    if checked.timeline and now.timeline and checked.timeline != now.timeline:
        return "failover"
    return "restore" if lacks_entries else None
