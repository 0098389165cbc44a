"""Composes the agent's status: where each table stands, and all that is known to be wrong."""

from __future__ import annotations

import logging
import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.wire.messages import DROPPED

from .. import __version__
from ..capture.conditions import (
    BRIEF_ROWS,
    BUDGET_SPENT,
    ROWS_SKIPPED,
    Condition,
    encode_conditions,
)
from ..capture.tables import Tables
from ..queue.gaps import DELETED_UNSENT, VALUES_MISSED
from ..queue.lineage import LocalLineage
from . import messages
from .messages import Message

log = logging.getLogger(__name__)

# A table that keeps deleting rows unsent has a new gap at every poll. Those are spaced out.
_GAP_REPORT_SECONDS = 10.0

# A count that only grows is brought up to date this often, since a new one costs a whole status.
_COUNT_SECONDS = 600.0

# A shorter snapshot is not worth a status. A longer stall does not count toward the rate.
_LONG_SECONDS, _STALL_SECONDS = 5.0, 120.0


class Reporter:
    """Keeps what the next status has to say, in memory, so that it works on a full disk."""

    def __init__(self, status_interval: float) -> None:
        self.status_interval = status_interval
        self.problems: dict[str, str] = {}
        self.snapshots = SnapshotProgress()
        # Why the state file cannot be written, if it cannot.
        self.state_fault: Condition | None = None
        # The id of the last report on publications, if the agent receives any.
        self.report_id: str | None = None
        # The settings in force, once the agent knows them.
        self.settings: Mapping[str, Any] | None = None
        # The kinds of request that this agent answers, beside verify's.
        self.answers: Sequence[str] = ()
        # This is not in the state file, so the cloud can tell clones apart by it.
        self._instance_id = uuid.uuid4().hex
        self._started_at: float | None = None
        self._uptime_ms = 0
        self._conditions: list[Condition] = []
        self._later_names: list[list[str]] = []
        self._entries: list[dict[str, Any]] = []
        self._through: int | None = None
        # Whether the database may have tables that the entries leave out.
        self._is_partial = True
        self._reported_gaps: set[tuple[str, str, bool]] = set()
        self._gaps_reported_at = -math.inf
        # By table: the brief rows as last counted, with the time, and the unsent rows reported.
        self._brief_rows: dict[str, tuple[int, float, str]] = {}
        self._unsent_rows: dict[str, int] = {}

    def update_problems(self, tables: Tables, spent_budget: int | None, now: float) -> bool:
        """Refresh what is wrong, log the new problems, and return whether anything changed."""
        spent = Condition(BUDGET_SPENT, f"it is ahead of its monthly_bytes ({spent_budget})")
        if spent_budget and spent not in self._conditions:
            log.warning("only urgent tables are sent for now: %s", spent.detail)
        before, others = self.problems, (self._conditions, self._later_names)
        self._later_names = [n for e in tables.lineages.values() if (n := e.record.later_names)]
        awake = {lineage.name: lineage for lineage in tables.awake}
        self.problems = {
            name: problem
            for name, lineage in awake.items()
            if (problem := tables.error or lineage.problem())
        }
        self._conditions = [
            *([Condition(tables.error_kind, tables.error)] if tables.error else ()),
            *(
                Condition(ROWS_SKIPPED, detail, name)
                for name, lineage in sorted(awake.items())
                if (detail := lineage.skipped_rows())
            ),
            *self._count_brief_rows(tables.lineages, now),
            *([spent] if spent_budget else ()),
            *tables.conditions,
        ]
        for name, problem in self.problems.items() - before.items():
            if not tables.error:
                level = logging.INFO if problem == DROPPED else logging.ERROR
                log.log(level, "%r: %s", name, problem)
        return (self.problems, self._conditions, self._later_names) != (before, *others)

    def _count_brief_rows(
        self, lineages: Mapping[str, LocalLineage], now: float
    ) -> list[Condition]:
        for name, lineage in lineages.items():
            brief, stale = lineage.record.brief_rows, lineage.record.stale_rows
            if not (rows := brief + stale):
                continue
            count, counted_at, _ = self._brief_rows.get(name, (0, -math.inf, ""))
            if rows > count and (rows >= 2 * count or now - counted_at >= _COUNT_SECONDS):
                counts = {"came and went": brief, "were changed and then deleted": stale}
                said = ", and ".join(f"{n:,} rows {what}" for what, n in counts.items() if n)
                self._brief_rows[name] = rows, now, f"{said} between two reads"
        return [
            Condition(BRIEF_ROWS, detail, name)
            for name, (_, _, detail) in sorted(self._brief_rows.items())
            if name in lineages and not lineages[name].record.every_change
        ]

    def has_gap_to_report(
        self, lineages: Mapping[str, LocalLineage], now: float, *, hurry: bool
    ) -> bool:
        """Return whether a gap, or rows that may become one, call for a status. Then send one."""
        new = _gaps_of(lineages) - self._reported_gaps
        if hurry or any(cause not in (DELETED_UNSENT, VALUES_MISSED) for _, cause, _ in new):
            return bool(new)
        has_more_unsent = _unsent_rows(lineages) != self._unsent_rows
        if not (new or has_more_unsent) or now - self._gaps_reported_at < _GAP_REPORT_SECONDS:
            return False
        self._gaps_reported_at = now
        return True

    def note_tables(self, tables: Tables, through: Mapping[str, int]) -> None:
        """Note where the tables stand, and through when each is sent, for the next status."""
        lineages, self._is_partial = tables.lineages, not tables.has_discovered
        self._reported_gaps, self._unsent_rows = _gaps_of(lineages), _unsent_rows(lineages)
        self._through = latest = max(through.values(), default=0)
        self._entries = [
            {
                **self._describe_table(lineage),
                "behind_ms": latest - through[name] if name in through else None,
            }
            for name, lineage in lineages.items()
        ]

    def compose_status(self, request_id: str, now: float) -> Message:
        if self._started_at is None:
            self._started_at = now
        self._uptime_ms = max(self._uptime_ms + 1, round((now - self._started_at) * 1000))
        conditions = encode_conditions(
            [*([self.state_fault] if self.state_fault else ()), *self._conditions]
        )
        return messages.compose(
            messages.STATUS,
            request_kind="status",
            request_id=request_id,
            instance_id=self._instance_id,
            agent_version=__version__,
            uptime_ms=self._uptime_ms,
            status_interval=self.status_interval,
            through=self._through or 0,
            tables=self._entries,
            **({"partial": True} if self._is_partial else {}),
            **({"conditions": conditions} if conditions else {}),
            **({"answers": list(self.answers)} if self.answers else {}),
            **({"report_id": self.report_id} if self.report_id else {}),
            **({} if self.settings is None else {"settings": self.settings}),
        )

    def _describe_table(self, lineage: LocalLineage) -> dict[str, Any]:
        progress, record = lineage.progress, lineage.record
        snapshot = self.snapshots.reports.get(lineage.name)
        return {
            "source_table": lineage.name,
            "journal_epoch": progress.epoch,
            "published_commit_seq": progress.published,
            "buffered_rows": record.buffered_rows,
            "buffered_bytes": record.buffered_bytes,
            "capture_error": self.problems.get(lineage.name),
            **({"unsent_rows": n} if (n := self._unsent_rows.get(lineage.name)) else {}),
            **({"renamed_to": record.later_names[-1]} if record.later_names else {}),
            **({"gap": record.gap} if record.gap else {}),
            **({"snapshot": snapshot} if snapshot else {}),
        }


def _unsent_rows(lineages: Mapping[str, LocalLineage]) -> dict[str, int]:
    """Count the changes of paused tables, which would be lost with the unit."""
    return {
        name: lineage.record.buffered_rows + lineage.record.changed_rows
        for name, lineage in lineages.items()
        if lineage.progress.paused
    }


def _gaps_of(lineages: Mapping[str, LocalLineage]) -> set[tuple[str, str, bool]]:
    # The cloud cannot record a gap before it has the table, so the first receipt renews the report.
    return {
        (lineage.record.gap["id"], lineage.record.gap["cause"], lineage.progress.receipted > 0)
        for lineage in lineages.values()
        if lineage.record.gap
    }


@dataclass
class _Pace:
    """When the measurement began, and when rows last arrived, with the rows done by then."""

    epoch: str
    since: float
    rows_then: int
    moved_at: float
    rows_done: int


class SnapshotProgress:
    """Estimates how far each long snapshot or comparison has come, and the time that is left."""

    def __init__(self) -> None:
        # By table, what a status says of its snapshot.
        self.reports: dict[str, dict[str, int | None]] = {}
        self._paces: dict[str, _Pace] = {}

    def update(self, lineages: Sequence[LocalLineage], now: float) -> bool:
        """Refresh `reports`. Returns whether one has begun, ended or got its first estimate."""
        before = self._outline()
        running = {
            lineage.name: lineage
            for lineage in lineages
            if (lineage.is_in_snapshot or lineage.record.is_comparing)
            and not (lineage.progress.snapshot_due or lineage.record.error)
        }
        self._paces = {name: self._follow(lineage, now) for name, lineage in running.items()}
        self.reports = {
            name: _describe_progress(running[name], pace)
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


def _describe_progress(lineage: LocalLineage, pace: _Pace) -> dict[str, int | None]:
    record, seconds_left = lineage.record, None
    rows = lineage.sent_rows.count if record.snapshot_after is None else lineage.snapshot_rows
    if rows is not None:
        rows = max(rows, pace.rows_done)
        if moved := pace.rows_done - pace.rows_then:
            seconds_left = round((rows - pace.rows_done) * (pace.moved_at - pace.since) / moved)
    return {"rows_done": pace.rows_done, "rows": rows, "seconds_left": seconds_left}
