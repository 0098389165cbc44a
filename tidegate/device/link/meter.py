"""Counts the link's bytes, and keeps them within `monthly_bytes`. No I/O and no clock.

The budget is a token bucket that fills with the agent's running time. The wall clock only credits
the time for which the agent was stopped, and for a day at most, in case that clock has jumped.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

_DAY = 86_400
# The bucket holds one share and gains one a day, so no 31 days can use more than all of them.
_SHARES = 32
# Sending resumes with this part of a share, so that it comes in batches that compress well.
_RESUME_PART = 1 / 8
# A clock that is before 2025 has not been set.
_MIN_PLAUSIBLE_TIME = 1_735_689_600


@dataclass
class Meter:
    """The bytes of this calendar month, and what is left of the budget. It is kept as JSON."""

    month: str = ""
    bytes: int = 0
    table_bytes: dict[str, int] = field(default_factory=dict)
    # The previous month and its counts, in case the clock was wrong and returns to it.
    left: list[Any] = field(default_factory=list)
    # How far below full the bucket is.
    used: float = 0.0
    is_spent: bool = False
    # The wall-clock time up to which the bucket has been filled.
    filled_at: float = 0.0

    def restart(self, wall: float, monthly_bytes: int | None) -> None:
        """Credit the time since the agent last ran."""
        stopped = wall - self.filled_at if min(wall, self.filled_at) > _MIN_PLAUSIBLE_TIME else 0
        self.advance(min(max(stopped, 0), _DAY), wall, monthly_bytes)

    def advance(self, seconds: float, wall: float, monthly_bytes: int | None) -> None:
        """Let time pass. `seconds` is by a clock that does not jump."""
        if wall > _MIN_PLAUSIBLE_TIME:
            self.filled_at = wall
            self._enter(time.strftime("%Y-%m", time.gmtime(wall)))
        if monthly_bytes is None:
            self.used, self.is_spent = 0.0, False
            return
        share = monthly_bytes / _SHARES
        self.used = min(max(self.used - share * seconds / _DAY, 0.0), monthly_bytes)
        self.is_spent = self.used >= (share * (1 - _RESUME_PART) if self.is_spent else share)

    def count(self, size: int) -> None:
        self.bytes += size
        self.used += size

    def count_for(self, table: str, size: int) -> None:
        """Note that some of the counted bytes carry this table's rows."""
        self.table_bytes[table] = self.table_bytes.get(table, 0) + size

    def room(self, monthly_bytes: int | None) -> float:
        """Return the bytes that are left for now."""
        return monthly_bytes / _SHARES - self.used if monthly_bytes else float("inf")

    def _enter(self, month: str) -> None:
        if month != self.month:
            entered: list[Any] = self.left if month in self.left[:1] else [month, 0, {}]
            self.left = [self.month, self.bytes, self.table_bytes]
            self.month, self.bytes, self.table_bytes = entered
