"""The rules for sending one table: when to send, resend, wait and start over.

No I/O and no clock. Any word from the cloud may come twice, late or never.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

WINDOW = 4
_LONGEST_RETRY = 300.0


@dataclass(frozen=True)
class Word:
    """What the cloud says of a table, in a control or a receipt."""

    table: str
    epoch: str | None
    watermark: int
    paused: bool
    version: int | None
    next: str = "continue"
    reason: str | None = None
    rejection: str | None = None


class Flight(NamedTuple):
    last_seq: int
    size: int


class Mark(NamedTuple):
    """Where a stream stood when a status was sent."""

    version: int
    rewinds: int


@dataclass
class Progress:
    """The part of a stream that survives a restart."""

    epoch: str
    # Sequence numbers: the last given to a change, the highest that has ever left the device, and
    # the last that the cloud holds. The device forgets changes up to `receipted`.
    queued: int = 0
    published: int = 0
    receipted: int = 0
    # The number that ends the epoch's snapshot, once that is all queued.
    complete_at: int = 0
    # Why a new epoch has to begin, if it has to.
    snapshot_due: str | None = "it has not been sent yet"
    # Whether the cloud will take no more of this epoch.
    abandoned: bool = False
    paused: bool = False
    pause_reason: str | None = None
    server_watermark: int = 0
    state_version: int = 0
    rejection: str | None = None


@dataclass
class Stream:
    progress: Progress
    # Whether the cloud has answered a status since the connection was made.
    answered: bool = False
    sent: int = 0
    flights: list[Flight] = field(default_factory=list)
    waiting_since: float = 0.0
    _rewinds: int = 0
    _gap_at: int | None = None
    _retry_at: float = 0.0
    _retry_delay: float = 1.0

    def is_open(self, now: float) -> bool:
        """Whether the cloud is taking this table."""
        return self.answered and not self.progress.paused and now >= self._retry_at

    def may_drain(self, now: float) -> bool:
        """Whether what is queued can go, as the window allows."""
        return self.is_open(now) and not self.progress.abandoned

    def may_send(self, now: float) -> bool:
        return self.may_drain(now) and len(self.flights) < WINDOW

    def mark(self) -> Mark:
        return Mark(self.progress.state_version, self._rewinds)

    def publish(self, flight: Flight, now: float) -> None:
        """Note a batch. `progress` must be durable before it leaves."""
        if not self.flights:
            self.waiting_since = now
        self.flights.append(flight)
        self.sent = flight.last_seq
        self.progress.published = max(self.progress.published, flight.last_seq)

    def begin_epoch(self, epoch: str, *, renumber: bool) -> None:
        progress = self.progress
        progress.epoch, progress.snapshot_due, progress.abandoned = epoch, None, False
        progress.published = progress.receipted = progress.complete_at = 0
        if renumber:
            progress.queued = 0
        self._gap_at = None
        self._rewind()

    def abandon(self, reason: str) -> None:
        """Send no more of this epoch, and a snapshot when sending is allowed."""
        if not self.progress.abandoned:
            self.progress.snapshot_due, self.progress.abandoned = reason, True
        self._rewind()

    def disconnect(self) -> None:
        self.answered = False
        self._rewind()

    def hear(self, word: Word, now: float, asked: Mark | None = None) -> None:
        """Obey a word, unless a newer one has been heard. `asked` is set if it answers a status."""
        progress = self.progress
        # An answer is newer than all that was heard before the question, even if the cloud's clock,
        # and so its versions, went back.
        newest = asked is not None and asked.version == progress.state_version
        if word.version is not None:
            if word.version < progress.state_version and not newest:
                return
            progress.state_version = word.version
        resumed = progress.paused and not word.paused
        progress.pause_reason = (word.reason or progress.pause_reason) if word.paused else None
        progress.paused, progress.server_watermark = word.paused, word.watermark
        if word.epoch == progress.epoch and not progress.abandoned:
            self._take_watermark(word, now)
            self._take_advice(word, now, asked)
        if resumed:
            self._retry_at = 0.0
            self._rewind()

    def _take_watermark(self, word: Word, now: float) -> None:
        progress = self.progress
        if word.watermark > progress.published:
            self.abandon("the cloud is ahead of the state file, which must have been restored")
        elif word.next == "snapshot" and progress.published:
            # An epoch of which nothing has left yet is as good as the new one that is asked for.
            self.abandon("the cloud asked for one")
        elif word.watermark < progress.receipted:
            self.abandon("the cloud has lost rows that it had receipted")
        elif word.watermark > progress.receipted:
            progress.receipted, progress.rejection = word.watermark, None
            self.sent = max(self.sent, word.watermark)
            self.flights = [flight for flight in self.flights if flight.last_seq > word.watermark]
            self.waiting_since, self._retry_delay = now, 1.0

    def _take_advice(self, word: Word, now: float, asked: Mark | None) -> None:
        if word.rejection:
            self.progress.rejection = word.rejection
            if self.flights:
                self._retry_at = now + self._retry_delay
                self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
                self._rewind()
        elif word.next != "continue":
            # Every batch behind a gap is refused, and every status sent meanwhile reports it too.
            # One resend serves them all.
            news = asked.rewinds == self._rewinds if asked else self._gap_at != word.watermark
            if news:
                self._gap_at = word.watermark
                self._rewind()

    def _rewind(self) -> None:
        self.sent, self.flights = self.progress.receipted, []
        self._rewinds += 1
