"""When to send a report, and how much to ask for. No I/O and no clock.

What one report asks for is sized to take about a second. So nothing piles up at the broker, and a
receipt never waits long behind a download.
"""

from __future__ import annotations

import math

from tidegate.wire.releases import MAX_CHUNK_BYTES, MAX_CHUNKS, MIN_CHUNK_BYTES

_FIRST_CHUNK_BYTES = 8000
_QUICK_SECONDS, _SLOW_SECONDS = 1.0, 3.0
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 3.0, 300.0


class Pace:
    def __init__(self, max_rate: float | None) -> None:
        self._max_rate = max_rate or math.inf
        self._chunk_bytes = _FIRST_CHUNK_BYTES
        self._retry_delay = _FIRST_RETRY_DELAY
        self._asked_at: float | None = None
        self._opens_at = -math.inf
        # When a report is due even if nothing has changed.
        self.due_at = -math.inf

    @property
    def awaits_answer(self) -> bool:
        return self._asked_at is not None

    def limit(self, max_rate: float | None) -> None:
        if (max_rate or math.inf) != self._max_rate:
            self._max_rate, self._opens_at = max_rate or math.inf, -math.inf

    def chunk_bytes(self, budget: float) -> int:
        """Return the size to ask for. `budget` is what the link may still carry."""
        size = min(self._chunk_bytes, self._max_rate * _QUICK_SECONDS, budget)
        return int(max(size, MIN_CHUNK_BYTES)) if budget > 0 else 0

    def is_due(self, now: float, *, has_news: bool) -> bool:
        return now >= self._opens_at and (has_news or now >= self.due_at)

    def wake_at(self, *, has_news: bool) -> float:
        return self._opens_at if has_news else max(self._opens_at, self.due_at)

    def note_connection(self) -> None:
        self._asked_at, self._retry_delay, self.due_at = None, _FIRST_RETRY_DELAY, -math.inf

    def note_sent(self, now: float) -> None:
        if self._asked_at is not None and now >= self.due_at:
            self._retry_delay = min(2 * self._retry_delay, _MAX_RETRY_DELAY)
            self._chunk_bytes = max(min(self._chunk_bytes, MAX_CHUNK_BYTES) // 2, MIN_CHUNK_BYTES)
        self._asked_at, self.due_at = now, now + self._retry_delay

    def note_part(self, now: float) -> None:
        """A chunk has come, and another follows it."""
        self.due_at = now + self._retry_delay

    def note_answer(self, size: int, now: float, again_in: float) -> None:
        """Learn from an answer with chunks of this size, and ask again after `again_in`."""
        if self._asked_at is not None and size > self._chunk_bytes / 8:
            if now - self._asked_at < _QUICK_SECONDS:
                self._chunk_bytes = min(4 * self._chunk_bytes, MAX_CHUNKS * MAX_CHUNK_BYTES)
            elif now - self._asked_at > _SLOW_SECONDS:
                self._chunk_bytes = max(self._chunk_bytes // 2, MIN_CHUNK_BYTES)
        self._opens_at = (self._asked_at or now) + size / self._max_rate
        self._asked_at, self._retry_delay, self.due_at = None, _FIRST_RETRY_DELAY, now + again_in

    def note_nudge(self, now: float) -> None:
        """The cloud has asked for a report. One that is on its way will do."""
        if self._asked_at is None:
            self.due_at = min(self.due_at, now)
