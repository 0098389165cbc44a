"""The rules for when to send a status, and what its answer settles. No I/O and no clock."""

from __future__ import annotations

import math
from collections.abc import Mapping

from .stream import Mark, Stream, Word

STATUS_INTERVAL = 60.0
FIRST_PATIENCE = 3.0
_REMEMBERED = 16


class StatusRequests:
    """The statuses of one connection."""

    def __init__(self) -> None:
        self.answered = False
        self._open: dict[str, dict[str, Mark]] = {}
        self._named: set[str] = set()
        self._asked_at = -math.inf
        self._patience = FIRST_PATIENCE

    def is_due(self, streams: Mapping[str, Stream], now: float) -> bool:
        if now - self._asked_at >= STATUS_INTERVAL or not self._named.issuperset(streams):
            return True
        return now - self._asked_at >= self._patience and (
            bool(self._open)
            or any(
                not stream.answered
                or (stream.flights and now - stream.waiting_since >= self._patience)
                for stream in streams.values()
            )
        )

    def ask(self, request_id: str, streams: Mapping[str, Stream], now: float) -> None:
        if self._open:
            self._patience = min(2 * self._patience, STATUS_INTERVAL)
        self._open[request_id] = {name: stream.mark() for name, stream in streams.items()}
        # A slow cloud answers an old status first, so several stay open.
        if len(self._open) > _REMEMBERED:
            del self._open[next(iter(self._open))]
        self._named, self._asked_at = set(streams), now

    def hear(
        self, request_id: str | None, words: list[Word], streams: Mapping[str, Stream], now: float
    ) -> None:
        """Pass a receipt's words to their streams."""
        marks: dict[str, Mark] = {}
        if request_id in self._open:
            while request_id in self._open:  # This answer also settles the statuses before it.
                marks = self._open.pop(next(iter(self._open)))
            self.answered, self._patience = True, FIRST_PATIENCE
        for word in words:
            if word.table in streams:
                streams[word.table].hear(word, now, marks.get(word.table))
        for name in marks.keys() & streams.keys():
            streams[name].answered = True
