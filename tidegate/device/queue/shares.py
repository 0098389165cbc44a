"""One table's shares of cuts, and how far they make it complete. `link/cutter.py` ends them."""

from __future__ import annotations

from .record import CaptureRecord, Share
from .stream import Stream


class Shares:
    def __init__(self, stream: Stream, record: CaptureRecord) -> None:
        self._stream, self._progress, self._record = stream, stream.progress, record
        # The cloud's time before which every change is published, once that is known.
        self.through: int | None = None

    @property
    def are_used(self) -> bool:
        """Whether the table's changes go in cuts. Those of a snapshot go as they are read."""
        progress = self._progress
        is_due = progress.snapshot_due or progress.abandoned or self._record.is_comparing
        return 0 < progress.complete_at <= progress.receipted and not is_due

    @property
    def next(self) -> Share | None:
        """The first share that is not wholly sent."""
        shares = self._record.shares if self.are_used else ()
        return next((each for each in shares if each.last_seq > self._stream.sent), None)

    @property
    def end(self) -> int:
        """The last change that is in a share, or receipted."""
        shares, receipted = self._record.shares, self._progress.receipted * self.are_used
        return max(shares[-1].last_seq if shares else 0, receipted)

    @property
    def uncut_rows(self) -> int:
        """About how many changes are in no share yet. It is 0 only if none is."""
        count = self._progress.queued - self.end if self._record.buffered_rows else 0
        return count and max(count - self._record.superseded, 1)

    def note_through(self, read_at: int | None) -> None:
        """Move `through` on, and forget receipted shares. `read_at` is as in `Cutter.cut`."""
        record, progress = self._record, self._progress
        if not self.are_used or record.is_ahead:
            self.through = None
            return
        times = [each.through for each in record.shares if each.last_seq <= progress.published]
        if progress.queued <= progress.published or not record.buffered_rows:
            times.append(read_at)
        self.through = next(filter(None, reversed(times)), self.through)
        record.shares = [each for each in record.shares if each.last_seq > progress.receipted]
