"""The rules for when to send a status, and what its answer settles. No I/O and no clock."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..queue.stream import ServerState, StatusMark, Stream

STATUS_INTERVAL = 60.0
FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 3.0, 60.0
# While two agents share a name, the cloud counts by their statuses how long one has been alone.
DUPLICATE_INTERVAL = 5.0
_MAX_OPEN = 16


class StatusRequests:
    """Tracks the status requests of one connection, and decides when the next is due."""

    def __init__(self, interval: float = STATUS_INTERVAL, *, is_duplicate: bool = False) -> None:
        self.interval = interval
        self.answered = False
        # Whether the last answer said that another agent runs under this name.
        self.is_duplicate = is_duplicate
        self._open: dict[str, dict[str, StatusMark]] = {}
        self._named: set[str] = set()
        self._asked_at = -math.inf
        self._retry_delay = FIRST_RETRY_DELAY

    @property
    def awaits_answer(self) -> bool:
        return bool(self._open)

    def is_open(self, request_id: str | None) -> bool:
        return request_id in self._open

    def is_periodic_due(self, now: float) -> bool:
        return now - self._asked_at >= (DUPLICATE_INTERVAL if self.is_duplicate else self.interval)

    def is_due(self, streams: Mapping[str, Stream], now: float, latency: float = 0.0) -> bool:
        """Return whether to send a status. An answer gets more time on a link with `latency`."""
        delay = self._retry_delay + 2 * latency
        if self.is_periodic_due(now) or not self._named.issuperset(streams):
            return True
        return now - self._asked_at >= delay and (
            bool(self._open)
            or any(
                not stream.answered or (stream.in_flight and now - stream.waiting_since >= delay)
                for stream in streams.values()
            )
        )

    def record_request(self, request_id: str, streams: Mapping[str, Stream], now: float) -> None:
        """Note that a status is being sent, and where each stream stands now."""
        if self._open:
            self._retry_delay = min(2 * self._retry_delay, _MAX_RETRY_DELAY)
        self._open[request_id] = {name: stream.mark() for name, stream in streams.items()}
        # A slow cloud answers an old status first, so several stay open.
        if len(self._open) > _MAX_OPEN:
            del self._open[next(iter(self._open))]
        self._named, self._asked_at = set(streams), now

    def apply_receipt(
        self,
        request_id: str | None,
        server_states: list[ServerState],
        streams: Mapping[str, Stream],
        now: float,
    ) -> None:
        """Close the status that a receipt answers, and pass each table's state to its stream."""
        marks: dict[str, StatusMark] = {}
        if request_id in self._open:
            while request_id in self._open:  # This answer also settles the statuses before it.
                marks = self._open.pop(next(iter(self._open)))
            self.answered, self._retry_delay = True, FIRST_RETRY_DELAY
        for server in server_states:
            if server.table in streams:
                streams[server.table].apply_server_state(server, now, marks.get(server.table))
        for name in marks.keys() & streams.keys():
            streams[name].answered = True
