"""When the agent tells the cloud how far its tables are complete. No I/O and no clock.

The times are milliseconds on the cloud's clock. The device's own is never used.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from ..queue.lineage import LocalLineage

# A cheap crystal runs fast by less than a tenth of this.
_DRIFT = 0.001
# A status goes early for news of this kind at most this often, and once it is this much overdue.
_SPACING_SECONDS, _SLACK_SECONDS = 10.0, 2.0


class Proof:
    def __init__(self, status_interval: float) -> None:
        self.interval = status_interval
        # The cloud's last time, and the monotonic one at which it had come.
        self._told: tuple[int, float] | None = None
        # The time through which somebody waits for the tables.
        self._wanted: int | None = None
        self._reported: dict[str, int] = {}
        self._reported_at = -math.inf
        # Whether the database should be read, and all changes sent, at once.
        self.is_urgent = False

    def cloud_time(self, now: float) -> int | None:
        """Return a time that the cloud's clock has reached for certain, if it has told one."""
        if self._told is None:
            return None
        return self._told[0] + int(1000 * (now - self._told[1]) * (1 - _DRIFT))

    def note_time(self, time: int, now: float, *, is_wanted: bool) -> None:
        """Note the cloud's time, and whether it waits for all changes up to then."""
        self.is_urgent |= is_wanted or self._told is None
        self._told = time, now
        if is_wanted:
            self._wanted = min(time, self._wanted or time)

    def is_reported(self, lineages: Mapping[str, LocalLineage]) -> bool:
        return self._reported == _times(lineages)

    def has_news(
        self,
        lineages: Mapping[str, LocalLineage],
        is_sendable: Callable[[LocalLineage], bool],
        now: float,
    ) -> bool:
        """Return whether a status should go before its time."""
        times, clock = _times(lineages), self.cloud_time(now)
        # The cloud shows a split from a table's snapshot or comparison until its next proof.
        for name in self._reported.keys() - times.keys():
            del self._reported[name]
        if clock is None or times == self._reported:
            return False

        def are_all_through(time: int) -> bool:
            behind = (each for name, each in lineages.items() if times.get(name, 0) < time)
            return not any(is_sendable(each) and not each.record.error for each in behind)

        if self._wanted and are_all_through(self._wanted):
            self._wanted = None
            return True
        if now - self._reported_at < _SPACING_SECONDS:
            return len(times) > len(self._reported) and are_all_through(1)
        overdue = clock - 1000 * (self.interval + _SLACK_SECONDS)
        reported = self._reported
        return any(overdue > reported.get(name, 0) < time for name, time in times.items())

    def report(self, lineages: Mapping[str, LocalLineage], now: float) -> dict[str, int]:
        """Return each table's time, for a status that is being sent."""
        self._reported, self._reported_at = _times(lineages), now
        return dict(self._reported)


def _times(lineages: Mapping[str, LocalLineage]) -> dict[str, int]:
    return {name: time for name, each in lineages.items() if (time := each.shares.through)}
