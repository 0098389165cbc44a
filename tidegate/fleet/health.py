"""Each device's health, for whole fleets at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from tidegate.db.connections import Connection, as_json, fetch_named, load_queries
from tidegate.diagnosis.models import Cause, Health
from tidegate.diagnosis.rules.completeness import CONDITION_CAUSES
from tidegate.diagnosis.rules.diagnose import UNACKNOWLEDGED_SECONDS, WINDOW_ROWS
from tidegate.errors import Invalid
from tidegate.fleet.rules import Labels, label_key
from tidegate.lineages.rules.gaps import STATE_LOST
from tidegate.wire.messages import DROPPED

_SQL = load_queries(__name__)

NAMED_DEVICES = 20


# Causes that lose or mix up data come first, then those that stop it, then operators' choices.
WORST_FIRST = (
    *(Cause.DATA_GAP, Cause.DUPLICATE_IDENTITY, Cause.TWO_PATHS, Cause.CANNOT_RUN),
    *(Cause.CAPTURE_BROKEN, Cause.DISK_FULL),
    *(Cause.DEVICE_FAULT, Cause.BREAKER_TRIPPED, Cause.DEAD_LETTERS, Cause.ROWS_SKIPPED),
    *(Cause.TABLE_WITHHELD, Cause.COLUMN_WITHHELD, Cause.MIRROR_FAILING, Cause.MIRROR_BLOCKED),
    *(Cause.NO_ROOM, Cause.VALUES_DO_NOT_FIT, Cause.TIMES_UNREAD, Cause.PASSWORD_LOST),
    *(Cause.LOCKED_OUT, Cause.ENROLMENT_REFUSED, Cause.CANNOT_ROTATE),
    *(Cause.RELEASE_FAILED, Cause.RELEASE_DRIFTED),
    *(Cause.OFFLINE, Cause.REVIEW_REJECTED, Cause.IN_REVIEW, Cause.AT_CAP, Cause.BUDGET_SPENT),
    *(Cause.CONTROL_UNACKNOWLEDGED, Cause.NOTHING_SENT, Cause.OPERATOR_PAUSED, Cause.REVOKED),
    *(Cause.NOT_ENROLLED, Cause.NEVER_SEEN),
)

_SORTS = {
    "created": "id",
    "name": "tidegate.natural_order(name)",
    "health": f"array_position('{{{','.join(Health)}}}'::text[], health)",
    "last_seen": "coalesce(last_seen_at, '-infinity')",
    "backlog": "backlog",
    "agent_version": r"ARRAY(SELECT (regexp_matches(agent_version, '[0-9]+', 'g'))[1]::numeric)",
    "bytes": "bytes",
}
_BY_LABEL = "label:"


@dataclass(frozen=True)
class DeviceFilter:
    source: str | None = None
    labels: Labels = field(default_factory=dict)
    search: str | None = None
    """Text in SOURCE/NAME or in a label's value, or a whole KEY=VALUE, in any case."""
    health: list[Health] | None = None
    cause: Cause | None = None
    agent_version: str | None = None
    seen_before: datetime | None = None
    seen_after: datetime | None = None
    min_backlog: int | None = None
    min_bytes: int | None = None
    deleted: bool = False


class Assessment(NamedTuple):
    health: Health
    causes: list[Cause]
    """Its problems, the worst first."""
    backlog: int
    """The rows that are staged, and those that the device last said it has buffered."""


@dataclass
class CauseGroup:
    """The devices that have one cause: how many, and the first few by name."""

    cause: Cause
    devices: int = 0
    names: list[str] = field(default_factory=list)


@dataclass
class Census:
    """A source's devices, counted by health and by cause."""

    health: dict[Health, int] = field(default_factory=lambda: dict.fromkeys(Health, 0))
    groups: list[CauseGroup] = field(default_factory=list)
    """The worst first."""


def assess(connection: Connection, ids: Collection[int]) -> dict[int, Assessment]:
    rows = _query(connection, _SQL["each"], DeviceFilter(deleted=True), ids=list(ids))
    return {
        row.id: Assessment(Health(row.health), _problems(row.causes), row.backlog) for row in rows
    }


def causes_by_device(connection: Connection, wanted: DeviceFilter) -> dict[str, list[Cause]]:
    """Return the problems of each device that may have any, by its name."""
    return {row.name: _problems(row.causes) for row in _query(connection, _SQL["causes"], wanted)}


def find_devices(
    connection: Connection, wanted: DeviceFilter, sort: str, offset: int, limit: int
) -> tuple[int, list[int]]:
    """Count the devices that pass the filter, and return one page of their ids with that count."""
    name, label = sort.removeprefix("-"), None
    if name.startswith(_BY_LABEL):
        order, label = "labels ->> %(label)s::text", label_key(name.removeprefix(_BY_LABEL))
    elif not (order := _SORTS.get(name, "")):
        said = f"sort by one of {', '.join(_SORTS)} or label:KEY, with - to reverse it"
        raise Invalid(said, field="sort")
    order += " DESC NULLS LAST" if sort.startswith("-") else ""
    query = _SQL["page"].replace(b"{order}", order.encode())
    ((total, ids),) = _query(connection, query, wanted, offset=offset, limit=limit, label=label)
    return total, ids


def take_census(connection: Connection, wanted: DeviceFilter) -> defaultdict[int, Census]:
    """Count the devices of each source, by the source's id."""
    censuses, counts = defaultdict[int, Census](Census), Counter[tuple[int, Cause]]()
    names = defaultdict[tuple[int, Cause], list[str]](list)
    for row in _query(connection, _SQL["groups"], wanted, named=NAMED_DEVICES):
        censuses[row.source_id].health[Health(row.health)] += row.devices
        for cause in _problems(row.causes):
            counts[row.source_id, cause] += row.devices
            names[row.source_id, cause] += row.names
    for source_id, census in censuses.items():
        census.groups = [
            CauseGroup(cause, count, sorted(names[source_id, cause])[:NAMED_DEVICES])
            for cause in WORST_FIRST
            if (count := counts[source_id, cause])
        ]
    return censuses


def _problems(causes: Collection[str]) -> list[Cause]:
    return [cause for cause in WORST_FIRST if cause in causes]


def _query(connection: Connection, query: bytes, wanted: DeviceFilter, **more: object) -> list[Any]:
    values = vars(wanted) | {
        "ids": None,
        "labels": as_json(wanted.labels),
        "health": [each.value for each in wanted.health] if wanted.health else None,
        "cause": wanted.cause and wanted.cause.value,
        "condition_causes": as_json(CONDITION_CAUSES),
        "dropped": DROPPED,
        "state_lost": STATE_LOST,
        "unacknowledged_seconds": UNACKNOWLEDGED_SECONDS,
        "window_rows": WINDOW_ROWS,
    }
    return fetch_named(connection, _SQL["assessed"] + b"\n" + query, values | more)
