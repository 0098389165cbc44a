"""The rules for how much to publish and when, from what the link delivers. No I/O and no clock.

A batch is sized to take a moment on the link, and the next is held back until that one has left.
So a cut loses little, and an urgent row never finds a long queue in the socket.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from ..queue.changes import BATCH_BYTES

_BATCH_SECONDS = 1.5
_MIN_BATCH_BYTES = 1000
# In bytes a second. The estimate rises by at most `_GROWTH` times with each acknowledgement.
_FIRST_RATE, _MIN_RATE, _MAX_RATE = 4000.0, 250.0, 1e9
_GROWTH = 4
# A message of this size is large enough to measure the rate by, even if batches are larger.
_SAMPLE_BYTES = 8192
# A broker's unannounced limit is never guessed to be lower than this, and a guess lasts this long.
_MIN_GUESS, _GUESS_SECONDS = 16_384, 3600.0
_HANG_UPS_TO_GIVE_UP = 5


class Link(NamedTuple):
    """How much the link can carry now. Sizes are bytes on the wire."""

    # How much may be published now, and how large one batch should be.
    room: int
    batch_bytes: int = BATCH_BYTES
    # How long a message takes to be acknowledged, and how long the connection has lasted.
    latency: float = 0.0
    age: float = 0.0
    # The largest message that the broker takes.
    max_payload: float = math.inf


class SizeLimits:
    """How large a message the broker takes: what it announces, or what its hanging up suggests.

    Each hang-up on a large message halves the batches. A message that stays as large is one that
    cannot be split, and is given up on if the broker goes on hanging up at once.
    """

    def __init__(self) -> None:
        self.announced = math.inf
        self._batch_bytes = self._max_payload = math.inf
        self._guessed_at = -math.inf
        self._last_size = self._hang_ups = 0

    def batch_bytes(self, now: float) -> float:
        return min(self._batch_bytes if self._is_guessing(now) else math.inf, self.announced)

    def max_payload(self, now: float) -> float:
        return min(self._max_payload if self._is_guessing(now) else math.inf, self.announced)

    def note_hang_up(self, size: int, now: float, *, is_prompt: bool) -> bool:
        """Learn from a connection that ended on a message of this size. Returns False if small."""
        if size <= 2 * _MIN_GUESS:
            return False
        if not self._is_guessing(now):
            self._batch_bytes, self._max_payload, self._hang_ups = math.inf, math.inf, 0
        self._batch_bytes = max(min(self._batch_bytes, size) / 2, _MIN_GUESS)
        earlier = self._hang_ups if abs(size - self._last_size) < size / 10 else 0
        self._hang_ups = earlier + 1 if is_prompt else 0
        self._last_size, self._guessed_at = size, now
        if self._hang_ups >= _HANG_UPS_TO_GIVE_UP:
            self._max_payload = min(self._max_payload, size * 3 // 4)
        return True

    def note_acknowledged(self, size: int) -> None:
        if size > self._last_size * 0.9:
            self._hang_ups = 0

    def _is_guessing(self, now: float) -> bool:
        return now - self._guessed_at < _GUESS_SECONDS


class _Sent(NamedTuple):
    id: int
    size: int
    at: float


class Pacer:
    """Estimates the link's rate from the broker's acknowledgements, across connections."""

    def __init__(self, max_rate: float | None = None) -> None:
        self.rate = _FIRST_RATE
        self._max_rate = max_rate or math.inf
        self._waiting: deque[_Sent] = deque()
        self.round_trip = self._latency = 0.0
        self._acknowledged_at = self._free_at = self._allowed_at = -math.inf

    def limit(self, max_rate: float | None) -> None:
        """Keep to this rate from now on. A wait that a former one has caused is forgiven."""
        if (max_rate or math.inf) != self._max_rate:
            self._max_rate, self._allowed_at = max_rate or math.inf, -math.inf

    @property
    def batch_bytes(self) -> int:
        size = min(self.rate, self._max_rate) * _BATCH_SECONDS
        return int(min(max(size, _MIN_BATCH_BYTES), BATCH_BYTES))

    @property
    def opens_at(self) -> float:
        """When the next batch may be published. Infinity means after an acknowledgement."""
        if not self._waiting:
            return self._allowed_at
        window = self.batch_bytes + self.rate * (self.round_trip + _BATCH_SECONDS / 2)
        is_full = sum(each.size for each in self._waiting) >= window
        return math.inf if is_full else max(self._free_at, self._allowed_at)

    @property
    def expected_wait(self) -> float:
        """The seconds that the oldest unacknowledged message should take on the link."""
        return self._waiting[0].size / self.rate if self._waiting else 0.0

    def latency(self, now: float) -> float:
        return max(self._latency, now - self._waiting[0].at if self._waiting else 0.0)

    def note_connection(self, round_trip: float) -> None:
        self.round_trip = self._latency = round_trip

    def note_sent(self, id: int, size: int, now: float) -> None:
        self._free_at = max(self._free_at if self._waiting else now, now) + size / self.rate
        self._allowed_at = max(self._allowed_at, now) + size / self._max_rate
        self._waiting.append(_Sent(id, size, now))

    def note_acknowledged(self, id: int, now: float) -> None:
        """Learn from an acknowledgement. Earlier messages that have had none were dropped."""
        if all(each.id != id for each in self._waiting):
            return
        while (sent := self._waiting.popleft()).id != id:
            pass
        if sent.size >= min(self.batch_bytes // 4, _SAMPLE_BYTES):
            self._set_rate(min(self._rate_of(sent, now), _GROWTH * self.rate))
        self._acknowledged_at, self._latency = now, now - sent.at
        self.round_trip = min(self.round_trip, self._latency)
        self._free_at = now - self.round_trip
        for each in self._waiting:
            self._free_at = max(self._free_at, each.at) + each.size / self.rate

    def note_loss(self, now: float) -> None:
        """Lower the estimate if a message was overdue when the connection ended."""
        if self._waiting and (at_most := self._rate_of(self._waiting[0], now)) < self.rate:
            self._set_rate(at_most / 2)
        self._waiting.clear()

    def _rate_of(self, sent: _Sent, now: float) -> float:
        on_the_link = now - max(self._acknowledged_at, sent.at + self.round_trip)
        return sent.size / max(on_the_link, 1e-6)

    def _set_rate(self, rate: float) -> None:
        self.rate = min(max(rate, _MIN_RATE), _MAX_RATE)
