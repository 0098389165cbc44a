"""The outbox's lanes. Each topic has one, so a topic that refuses writes holds back only itself."""

from datetime import datetime
from enum import Enum, auto

from msgspec import Struct

from tidegate.topics.kafka import CONTROLS, DOWNLINK

UNSORTED = ""
"""The lane in which a transaction posts its events, all in one entry.

The relay adds them to the history, which has one order across all types, and then moves each to the
lane of its topic.
"""
TO_DEVICES = (CONTROLS.name, DOWNLINK.name)

STUCK_SECONDS = 15
DEVICE_MESSAGE_SECONDS = 300
"""How long a message for a device may wait. By then it has been resent, or is out of date."""
# As long as a topic keeps its events by default.
DROPS_REPORTED_SECONDS = 7 * 86_400


class Traffic(Enum):
    """The groups of lanes. Each has a thread of the relay, and so never waits for another."""

    DEVICES = auto()
    """Controls and receipts, which must not wait behind megabytes of rows."""
    EVENTS = auto()
    FAILING = auto()
    """Any lane whose last delivery failed, since each attempt may last until its timeout."""


class Lane(Struct, frozen=True, kw_only=True):
    """A lane that has entries, or has dropped some lately. Its age is by Postgres's clock."""

    topic: str
    oldest_at: datetime | None = None
    waiting_seconds: float = 0
    error: str | None = None
    """Why the oldest entry could not be published."""
    is_due: bool = True
    """False for a moment after a failure."""
    dropped_events: int = 0
    last_dropped_at: datetime | None = None

    @property
    def name(self) -> str:
        return self.topic or "the history of events"

    @property
    def traffic(self) -> Traffic:
        if self.error:
            return Traffic.FAILING
        return Traffic.DEVICES if self.topic in TO_DEVICES else Traffic.EVENTS

    @property
    def is_stuck(self) -> bool:
        return bool(self.error) or self.waiting_seconds > STUCK_SECONDS
