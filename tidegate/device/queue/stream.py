"""The rules for sending one table: when to send, resend, wait and start over.

No I/O and no clock. Any message from the cloud may come twice, late or never.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from .continuity import LastAccepted

WINDOW = 4
ROWS_LOST = "the cloud has lost rows that it had receipted"
_MAX_RETRY_DELAY = 300.0


@dataclass(frozen=True)
class ServerState:
    """The cloud's state of one table, as a control or a receipt gives it."""

    table: str
    epoch: str | None
    watermark: int
    paused: bool
    version: int | None
    next: str = "continue"
    reason: str | None = None
    rejection: str | None = None
    last_accepted: LastAccepted | None = None
    # The gap that the cloud has recorded.
    gap_id: str | None = None


class InFlightBatch(NamedTuple):
    """A batch that is sent and not yet receipted."""

    last_seq: int
    size: int
    # Whether it is one row that is much larger than the link's batches.
    is_oversized: bool = False


class StatusMark(NamedTuple):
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
    """Sends one table's batches within a window, and goes back to the last receipt on a loss."""

    progress: Progress
    # Whether the cloud has answered a status since the connection was made.
    answered: bool = False
    sent: int = 0
    in_flight: list[InFlightBatch] = field(default_factory=list)
    waiting_since: float = 0.0
    # How far the cloud has an abandoned epoch, by a status that was sent after its last batch.
    final_watermark: int | None = None
    _rewinds: int = 0
    _gap_at: int | None = None
    _retry_at: float = 0.0
    _retry_delay: float = 1.0

    def is_open(self, now: float) -> bool:
        """Whether the cloud has answered, and has neither paused nor just refused this table."""
        return self.answered and not self.progress.paused and now >= self._retry_at

    def may_drain(self, now: float) -> bool:
        """Whether the queue can be sent, once the window has room."""
        return self.is_open(now) and not self.progress.abandoned

    def may_send(self, now: float) -> bool:
        """Whether another batch may be sent now."""
        return self.may_drain(now) and len(self.in_flight) < WINDOW

    def mark(self) -> StatusMark:
        return StatusMark(self.progress.state_version, self._rewinds)

    def record_sent(self, batch: InFlightBatch, now: float) -> None:
        """Note a batch as sent. `progress` must be durable before the batch leaves."""
        if not self.in_flight:
            self.waiting_since = now
        self.in_flight.append(batch)
        self.sent = batch.last_seq
        self.progress.published = max(self.progress.published, batch.last_seq)

    def begin_epoch(self, epoch: str) -> None:
        """Start sending under a new epoch."""
        progress = self.progress
        progress.epoch, progress.published, progress.receipted = epoch, 0, 0
        self._gap_at = self.final_watermark = None
        self._rewind()

    def abandon(self, reason: str) -> None:
        """Send no more of this epoch, and a snapshot when sending is allowed."""
        if not self.progress.abandoned:
            self.progress.snapshot_due, self.progress.abandoned = reason, True
        self._rewind()

    def disconnect(self) -> None:
        """Treat the batches in flight as lost, and send nothing until a status is answered."""
        self.answered = False
        self._rewind()

    def apply_server_state(
        self, server: ServerState, now: float, asked: StatusMark | None = None
    ) -> None:
        """Apply the cloud's pause, watermark and request to resend, unless they are outdated.

        `asked` is set if they came in answer to a status.
        """
        progress = self.progress
        # An answer is newer than all that came before the question, even if the cloud's clock,
        # and so its versions, went back.
        newest = asked is not None and asked.version == progress.state_version
        if server.version is not None:
            if server.version < progress.state_version and not newest:
                return
            progress.state_version = server.version
        resumed = progress.paused and not server.paused
        progress.pause_reason = (server.reason or progress.pause_reason) if server.paused else None
        progress.paused, progress.server_watermark = server.paused, server.watermark
        if progress.abandoned and asked and asked.rewinds == self._rewinds:
            self.final_watermark = server.watermark if server.epoch == progress.epoch else None
        if server.epoch == progress.epoch and not progress.abandoned:
            if server.watermark < progress.receipted and not asked and server.next != "snapshot":
                # A restored cloud answers old messages again. A status goes behind them all.
                self.answered = False
            else:
                self._apply_watermark(server, now)
                self._resend_if_asked(server, now, asked)
        if resumed:
            self._retry_at = 0.0
            self._rewind()

    def _apply_watermark(self, server: ServerState, now: float) -> None:
        progress = self.progress
        if server.watermark > progress.published:
            self.abandon("the cloud is ahead of the state file, which was restored or copied")
        elif 0 < server.watermark < progress.receipted:
            self.abandon(ROWS_LOST)
        elif server.next == "snapshot" and progress.published:
            # An epoch of which nothing has left yet is as good as the new one that is asked for.
            self.abandon("the cloud asked for one")
        elif server.watermark < progress.receipted:
            self.abandon(ROWS_LOST)
        elif server.watermark > progress.receipted:
            progress.receipted, progress.rejection = server.watermark, None
            self.sent = max(self.sent, server.watermark)
            self.in_flight = [
                batch for batch in self.in_flight if batch.last_seq > server.watermark
            ]
            self.waiting_since, self._retry_delay = now, 1.0

    def _resend_if_asked(self, server: ServerState, now: float, asked: StatusMark | None) -> None:
        if server.rejection:
            self.progress.rejection = server.rejection
            if self.in_flight:
                self._retry_at = now + self._retry_delay
                self._retry_delay = min(2 * self._retry_delay, _MAX_RETRY_DELAY)
                self._rewind()
        elif server.next != "continue":
            # Every batch behind a gap is refused, and every status sent meanwhile reports it too.
            # One resend serves them all.
            is_new = asked.rewinds == self._rewinds if asked else self._gap_at != server.watermark
            if is_new:
                self._gap_at = server.watermark
                self._rewind()

    def _rewind(self) -> None:
        """Go back to the last receipt, so that all after it is sent again."""
        self.sent, self.in_flight = self.progress.receipted, []
        self._rewinds += 1
