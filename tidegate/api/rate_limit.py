"""Token buckets, which each API process keeps for itself."""

import threading
import time
from collections.abc import Callable, Hashable


class RateLimit:
    """Allows each key `burst` attempts at once, and then `per_second`. Threads may share one.

    Keys are kept for good, so a caller must not be able to choose them.
    """

    def __init__(
        self, burst: int, per_second: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._burst, self._interval, self._clock = burst, 1 / per_second, clock
        self._full_at: dict[Hashable, float] = {}
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> float:
        """Count an attempt and return 0, or return the seconds until one will be allowed."""
        with self._lock:
            now = self._clock()
            full_at = max(self._full_at.get(key, now), now) + self._interval
            wait = full_at - now - self._burst * self._interval
            if wait > 1e-6:
                return wait
            self._full_at[key] = full_at
            return 0
