"""What a forwarder has to report about its source. No I/O: the time is passed in."""

from typing import NamedTuple


class Period(NamedTuple):
    """A source's figures since the previous report."""

    messages: int
    bytes: int
    peak_in_flight_bytes: int
    halted_seconds: float
    dropped: int
    """QoS 0 messages that had no room here. The broker keeps no copy of them."""


class SourceStats:
    """Counts a source's traffic, and the time that it is halted at its in-flight limit."""

    def __init__(self) -> None:
        self.messages = self.bytes = self.peak_in_flight_bytes = self.dropped = 0
        self.halted_at: float | None = None
        self._halted_seconds = 0.0

    def end_halt(self, now: float) -> None:
        self._halted_seconds += self.halted_for(now) or 0
        self.halted_at = None

    def halted_for(self, now: float) -> float | None:
        return None if self.halted_at is None else now - self.halted_at

    def close_period(self, now: float, in_flight_bytes: int) -> Period:
        """Return the figures since the previous call, and start a new period."""
        ongoing = self.halted_for(now) or 0
        peak = max(self.peak_in_flight_bytes, in_flight_bytes)
        period = Period(
            self.messages, self.bytes, peak, self._halted_seconds + ongoing, self.dropped
        )
        self.messages = self.bytes = self.dropped = 0
        # This much of a halt that goes on is reported now, and must not be again.
        self.peak_in_flight_bytes, self._halted_seconds = in_flight_bytes, -ongoing
        return period
