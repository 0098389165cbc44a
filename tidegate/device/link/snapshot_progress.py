"""Works out how far each long snapshot or comparison has come, and how long it still needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..queue.lineage import LocalLineage

# A shorter snapshot is not worth a status. A longer stall does not count toward the rate.
_LONG_SECONDS, _STALL_SECONDS = 5.0, 120.0


@dataclass
class _Pace:
    """When the measurement began, and when rows last arrived, with the rows done by then."""

    epoch: str
    since: float
    rows_then: int
    moved_at: float
    rows_done: int


class SnapshotProgress:
    def __init__(self) -> None:
        # By table, what a status says of its snapshot.
        self.reports: dict[str, dict[str, int | None]] = {}
        self._paces: dict[str, _Pace] = {}

    def update(self, lineages: Mapping[str, LocalLineage], now: float) -> bool:
        """Refresh `reports`. Returns whether one has begun, ended or got its first estimate."""
        before = self._outline()
        running = {
            name: lineage
            for name, lineage in lineages.items()
            if (lineage.is_in_snapshot or lineage.record.is_comparing)
            and not (lineage.progress.snapshot_due or lineage.record.error)
        }
        self._paces = {name: self._follow(lineage, now) for name, lineage in running.items()}
        self.reports = {
            name: _report(running[name], pace)
            for name, pace in self._paces.items()
            if now - pace.since >= _LONG_SECONDS or name in self.reports
        }
        return self._outline() != before

    def _outline(self) -> dict[str, bool]:
        return {name: each["seconds_left"] is None for name, each in self.reports.items()}

    def _follow(self, lineage: LocalLineage, now: float) -> _Pace:
        record = lineage.record
        read = lineage.compared_rows if record.is_comparing else lineage.sent_rows.count
        done = max(min(read, lineage.sent_rows.count) - record.buffered_rows, 0)
        pace = self._paces.get(lineage.name)
        if pace is None or pace.epoch != lineage.progress.epoch:
            return _Pace(lineage.progress.epoch, now, done, now, done)
        if done > pace.rows_done:
            if now - pace.moved_at > _STALL_SECONDS:
                pace.since, pace.rows_then = now, done
            pace.moved_at, pace.rows_done = now, done
        return pace


def _report(lineage: LocalLineage, pace: _Pace) -> dict[str, int | None]:
    record, seconds_left = lineage.record, None
    rows = lineage.sent_rows.count if record.snapshot_after is None else lineage.snapshot_rows
    if rows is not None:
        rows = max(rows, pace.rows_done)
        if moved := pace.rows_done - pace.rows_then:
            seconds_left = round((rows - pace.rows_done) * (pace.moved_at - pace.since) / moved)
    return {"rows_done": pace.rows_done, "rows": rows, "seconds_left": seconds_left}
