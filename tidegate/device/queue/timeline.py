"""What the agent remembers of the database as a whole: its place in the journal, and its clock.

A *timeline* is one unbroken history of the database. A restore or a replacement begins the next,
for all tables at once. Landmarks are entries that were read, by which a restore's fork is found.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from ..sqlite.journal import Position
from .state import State

# A batch names the timelines before its own, so that the cloud numbers them in order.
_TIMELINES_NAMED = 16
# A longer stop is more likely a wall clock that has been set.
_MAX_STOP_SECONDS = 366 * 86_400
_THIN_EVERY = 1000


@dataclass
class Timeline:
    """The fields are stored, as JSON, and only ever replaced."""

    database: int = 0
    # The last entry that was read, and the oldest that the journal had then.
    position: list[int] = field(default_factory=list)
    oldest: int = 0
    # Where this state file began to read, and how far it had read at the cloud's last answer.
    first_seq: int = 0
    answered_seq: int = 0
    number: int = 1
    # The cloud's names for the timelines, by number. Each is drawn when it is first sent.
    names: dict[str, str] = field(default_factory=dict)
    first_named: int = 1
    # A clock that nobody sets, and the wall clock at that time.
    seconds: float = 0.0
    wall_time: float = 0.0

    @property
    def seq(self) -> int:
        return self.position[0] if self.position else 0

    @property
    def bookmark(self) -> str:
        return f"{self.seq}.{self.position[1] % 2**32:x}" if self.position else ""

    def origin(self) -> dict[str, Any]:
        """Describe where the rows of an epoch that begins now come from."""
        database = f"{self.database % 2**64:016x}"
        return {"number": self.number, "database": database, "oldest": self.oldest, "at": self.seq}

    def named(self, origin: dict[str, Any]) -> dict[str, Any]:
        """Return an origin as a batch carries it."""
        fields = dict(origin)
        last = fields.pop("number")
        numbers = map(
            str, range(min(max(last + 1 - _TIMELINES_NAMED, self.first_named), last), last + 1)
        )
        names = {n: self.names.get(n) or secrets.token_hex(6) for n in numbers}
        later = {n: name for n, name in self.names.items() if int(n) > last}
        self.names = {**self.names, **names} if last < self.number else {**names, **later}
        return {"timelines": list(names.values()), **fields}

    def pass_time(self, seconds: float | None, wall_time: float) -> None:
        """Move the clock on. After a start, with None, only the wall clock knows how far."""
        if seconds is None:
            seconds = wall_time - self.wall_time
            seconds = seconds if 0 <= seconds <= _MAX_STOP_SECONDS else 0
        self.seconds, self.wall_time = self.seconds + seconds, wall_time


class TimelineStore:
    """Loads and saves the timeline, and keeps its landmarks."""

    def __init__(self, state: State) -> None:
        self._state = state
        with state.decoding():
            self.timeline = Timeline(**state.note("timeline", {}))
        self._saved = dict(vars(self.timeline))

    def save(self) -> None:
        """Write the timeline if more than its clock has moved. A new position is a landmark."""
        fields, saved = dict(vars(self.timeline)), self._saved
        if {**fields, "seconds": saved["seconds"], "wall_time": saved["wall_time"]} == saved:
            return
        self._state.set_note("timeline", fields)
        self._saved = fields
        if fields["position"] != saved["position"]:
            added = self._state.run("add_landmark", *fields["position"], fields["number"])
            if (newest := added.lastrowid or 0) % _THIN_EVERY == 0:
                self._state.run("thin_landmarks", newest)

    def landmarks(self, oldest: int, newest: int) -> Iterator[tuple[Position, int]]:
        """Yield the landmarks between two numbers, highest first, each with its timeline."""
        with closing(self._state.run("landmarks", oldest, newest)) as found:
            yield from ((Position(seq, nonce), number) for seq, nonce, number in found)

    def begin_next(self, shared_to: int) -> None:
        """Begin a timeline that has this one's entries up to a number."""
        number = self.timeline.number
        self._state.run("pass_on_landmarks", number + 1, number, shared_to)
        self.timeline.number = number + 1
