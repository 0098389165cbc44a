"""The catalogue of Kafka topics, and the names of those that row events go to."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from tidegate.schemas.events import (
    EVENT_TYPES,
    AccessChanged,
    CompletenessChanged,
    DeliveryChanged,
    DeviceEvent,
    LineageEvent,
    ReleaseChanged,
    ReviewEvent,
)

__all__ = [
    "ALL",
    "BACKLOG_CHANGELOG",
    "BACKLOG_TABLE",
    "CONTROLS",
    "DOWNLINK",
    "EVENTS",
    "INGRESS",
    "REVOCATIONS",
    "WORKER_GROUP",
    "Topic",
]

WORKER_GROUP = "tidegate"
BACKLOG_TABLE = "backlog"
SESSION_TIMEOUT_SECONDS = 6
"""A dead worker's partitions move once its session has run out."""


@dataclass(frozen=True)
class Topic:
    """A Kafka topic. `key` says in words what its records are keyed by."""

    name: str
    key: str
    summary: str
    retention: timedelta | None
    """None for a compacted topic."""
    partitions: int | None = None
    """None for as many as the ingress topic has."""


INGRESS = Topic(
    "edge.ingress.v1", "source/device", "What devices published, untouched", timedelta(days=3)
)
CONTROLS = Topic("edge.controls.v1", "source", "Pauses and resumes for devices", timedelta(hours=1))
DOWNLINK = Topic(
    "edge.downlink.v1", "source", "Receipts and other messages for devices", timedelta(hours=1)
)
# Faust derives this name from the app's and the table's.
BACKLOG_CHANGELOG = Topic(
    f"{WORKER_GROUP}-{BACKLOG_TABLE}-changelog", "lineage id", "Staged rows and bytes", None
)
REVOCATIONS = Topic(
    "edge.revocations.v1", "entry id", "What operators did, for a restored Postgres", None, 1
)
_EVENT_KEYS = {
    LineageEvent: "source/device/table",
    DeviceEvent: "source/device",
    AccessChanged: "source/device",
    ReviewEvent: "review id",
    CompletenessChanged: "source",
    ReleaseChanged: "source/publication",
    DeliveryChanged: "source/device/publication",
}
EVENTS = tuple(
    Topic(
        event.TYPE,
        next(key for kind, key in _EVENT_KEYS.items() if issubclass(event, kind)),
        (event.__doc__ or "").strip(),
        timedelta(days=7),
    )
    for event in EVENT_TYPES
)
ALL = (INGRESS, CONTROLS, DOWNLINK, BACKLOG_CHANGELOG, REVOCATIONS, *EVENTS)

ROW_PREFIX = "integration.rows."
_LONGEST_NAME = 249
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")


def is_row_topic(name: str) -> bool:
    return name.startswith(ROW_PREFIX)


def topic_named(name: str) -> Topic:
    """Return one of `ALL`, or else a topic of row events."""
    rows = Topic(name, "device/the row's key", "Each change to a table's rows", timedelta(days=7))
    return next((topic for topic in ALL if topic.name == name), rows)


def row_topic_names(source: str, table: str) -> Iterator[str]:
    """Yield the names that a table's topic may have, best first. They depend on nothing else."""
    name, digest = f"{ROW_PREFIX}{source}.{_REFUSED.sub('_', table)}", f"{source}/{table}".encode()
    if table and not _REFUSED.search(table) and len(name) <= _LONGEST_NAME:
        yield name
    while True:
        digest = hashlib.sha256(digest).digest()
        yield f"{name[: _LONGEST_NAME - 9]}_{digest.hex()[:8]}"
