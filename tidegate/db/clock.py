"""Postgres's clock, by which all stored times are set and all ages are measured.

No rule may compare two machines' clocks. So a role reads no time of day from its own machine: it
takes Postgres's last reading, and adds the monotonic time since.
"""

import time
from datetime import UTC, datetime

# Until Postgres has answered, there is no stored time to compare with either.
_offset = time.time() - time.monotonic()


def note(reading: datetime) -> None:
    """Take a reading that Postgres has just given."""
    global _offset
    _offset = reading.timestamp() - time.monotonic()


def now() -> datetime:
    """Return Postgres's time, late by as long as its last answer took to arrive."""
    return datetime.fromtimestamp(_offset + time.monotonic(), UTC)
