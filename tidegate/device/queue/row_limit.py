"""Learns how large a row the link can carry, from the connections that end on one. No I/O."""

from __future__ import annotations

import math

from .stream import InFlightBatch

# A large change is skipped after this many connections, if they lasted this long together. With
# `every_change`, skipping loses the change, so it is tried for longer.
_MAX_ATTEMPTS, _MAX_SECONDS, _EVERY_CHANGE_SECONDS = 3, 30, 600


class RowLimit:
    """One table's limits on the size of a change. They last until the agent stops."""

    def __init__(self) -> None:
        # The largest message that the broker takes.
        self.broker_payload = math.inf
        self._reset()

    def _reset(self) -> None:
        # Larger changes are skipped.
        self.max_bytes: float = math.inf
        # The change that is being tried, and the connections that have ended on it.
        self._seq = self._attempts = 0
        self._total_age = self._max_age = 0.0

    def note_failure(self, batch: InFlightBatch, age: float, *, every_change: bool) -> bool:
        """Count a connection that ended on an oversized batch. Returns whether to give it up."""
        if self._seq != batch.last_seq:
            self._seq, self._attempts, self._total_age = batch.last_seq, 0, 0.0
        self._attempts, self._total_age = self._attempts + 1, self._total_age + age
        self._max_age = max(self._max_age, age)
        seconds = _EVERY_CHANGE_SECONDS if every_change else _MAX_SECONDS
        return self._attempts >= _MAX_ATTEMPTS and self._total_age >= seconds

    def lower_below(self, size: int) -> None:
        self.max_bytes = min(self.max_bytes, size * 3 // 4)

    def note_connection(self, max_payload: float, age: float) -> bool:
        """Note the connection's limit and age. Returns whether skipped rows may be tried again.

        They may if the broker takes more now, or this connection has outlasted those that failed.
        """
        has_risen, self.broker_payload = max_payload > self.broker_payload, max_payload
        if self.max_bytes == math.inf or age <= 2 * self._max_age + 10:
            return has_risen
        self._reset()
        return True
