"""The tables that the agent knows, kept in step with the database's schema.

A table with nothing to do *rests*, and steps pass over it. It is woken by an entry in the journal,
a message that names it or a comparison that is due. Anything rarer wakes all tables.
"""

from __future__ import annotations

import logging
import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tidegate.wire.messages import DROPPED

from ..errors import (
    DATABASE_UNREADABLE,
    TWO_PATHS,
    Behind,
    Busy,
    DeviceError,
    TwoPaths,
    public_text,
)
from ..queue import gaps
from ..queue.changes import uuid7
from ..queue.continuity import UNKNOWN
from ..queue.lineage import LocalLineage, awake, wake
from ..queue.record import CaptureRecord
from ..queue.state import State, StateError
from ..queue.stream import Progress, ServerState
from ..queue.timeline import TimelineStore
from ..settings.config import Config
from ..settings.selection import Chosen, Refused, rule_warnings
from ..sqlite import change_journal, journal
from ..sqlite.catalog import Skipped
from ..sqlite.database import Database, change_stamp, is_busy
from ..sqlite.renames import names_after
from . import forks
from .capture import Capture, Found
from .change_capture import ChangeCapture
from .conditions import Condition, withheld_conditions
from .cuts import Cuts
from .limits import READ_ROWS, fill_limit
from .remembered import SEEN_WITH_CLOUD, keep_back, load_seen, load_trace, purge_excluded
from .schema_discovery import Discovery, Past, Waiting, discover_schema, unreadable

log = logging.getLogger(__name__)

DEFAULT_MAX_PAYLOAD = 10_000_000
_DROPPED_KEPT = 50
_RETRY_SECONDS = 10.0
_LOCKED_SECONDS = 60.0
_LOCKED = "the application keeps it locked, as with PRAGMA locking_mode = EXCLUSIVE"
_DROPPED_UNSENT = "the table was dropped or renamed before all its rows were sent"
_NOT_CAPTURED = "the table was made again, and had no triggers at first"
_WAITING = "its triggers wait for a moment when the application has no transaction open"


def _log_exclusions(table: Chosen | Skipped | Refused | Waiting) -> None:
    """Log what stays on the device, since some of it is withheld only as a precaution."""
    if isinstance(table, Skipped):
        public = public_text("a table is not synced. Only the log on the device names it")
        log.info("%r is not synced: %s", table.name, table.reason, extra=public)
    elif isinstance(table, Chosen):
        public = public_text(
            f"{table.name!r}: a column is not synced. Only the log on the device names it"
        )
        for column, reason in table.withheld.items():
            level = logging.ERROR if column in table.suspected else logging.INFO
            text = "%r: the column %r is not synced: %s"
            log.log(level, text, table.name, column, reason, extra=public)


def _has_unsent_changes(lineage: LocalLineage) -> bool:
    record = lineage.record
    return bool(record.change_position or (record.every_change and record.buffered_rows))


class Tables:
    """Holds each table's lineage and capture, and updates them when the schema changes."""

    def __init__(self, config: Config, database: Database, state: State) -> None:
        self.store = TimelineStore(state)
        self.timeline = self.store.timeline
        with state.decoding():
            self.lineages = LocalLineage.load_all(state, self.timeline)
        self._cuts = Cuts(database, self.store, self.lineages)
        # Of the lineages whose table exists and has its triggers.
        self.captures: dict[str, Capture] = {}
        # Of the tables that were dropped, or lost `every_change`, with changes still to be sent.
        self.last_changes: dict[str, ChangeCapture] = {}
        self.max_payload: int = state.note("max_payload_bytes", DEFAULT_MAX_PAYLOAD)
        # Why the database as a whole cannot be read.
        self.error: str | None = None
        self.error_kind = DATABASE_UNREADABLE
        self.is_schema_current = False
        # Whether the state file did not say which device had used it before this start.
        self.may_be_copied = False
        # What the last schema discovery found wrong. Every status reports it.
        self.conditions: list[Condition] = []
        self._config, self._database, self._state = config, database, state
        database.paths.trace = database.paths.trace or load_trace(state)
        self._discovery: Discovery | None = None
        self._stamp: object = None
        # The cloud's time at the last poll that had the journal read, and the agent's own.
        self._read_at, self.polled_at = 0, -math.inf
        self._incomplete_since: float | None = None
        self._locked_since: float | None = None
        self._failed_at: dict[str, float] = {}
        self._rule_warnings: list[str] = []

    @property
    def has_discovered(self) -> bool:
        """Whether the database's tables have been listed."""
        return self._discovery is not None

    @property
    def awake(self) -> list[LocalLineage]:
        return awake(self.lineages)

    def wake_all(self) -> None:
        wake(self.lineages.values())

    def wake_due(self, now: float) -> None:
        wake(each.lineage for each in self.captures.values() if each.is_routine_due(now))

    def poll_database(self, now: float, cloud_time: int | None, *, force: bool) -> None:
        """Check the database for writes, and for tables that were added, dropped or changed.

        With `force` it is read even if its files look the same, as they can during a slow commit.
        """
        stamp = change_stamp(self._config.db)
        was_written = stamp != self._stamp or not self.is_schema_current
        try:
            if not (was_written or force):
                self._database.require_one_path()  # Writes by another path leave the stamp alone.
                return
            known = (
                self._discovery.schema_version
                if self._discovery and self.is_schema_current
                else None
            )
            if self._database.schema_version() != known:
                self.is_schema_current = False
                seen = load_seen(self._state), load_seen(self._state, SEEN_WITH_CLOUD)
                self._apply_discovery(
                    discover_schema(self._database, self._config, *seen, self._past()), now
                )
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            if not is_busy(error):
                self._set_error(error)
            elif self._locked_since is None:
                self._locked_since = now
            elif now - self._locked_since > _LOCKED_SECONDS:
                self._set_error(_LOCKED)
            return
        self._stamp, self.error, self._locked_since = stamp, None, None
        self._cuts.behind, self.polled_at = True, now
        self._read_at = cloud_time or 0
        for capture in self.captures.values():
            capture.note_poll(was_written=was_written)

    def read_cut(self, now: float) -> bool:
        """Read the journal, and queue the rows that it names. Returns whether there are more."""
        if self.error or not (self._discovery and (self.captures or self.timeline.position)):
            return False
        version = self._discovery.schema_version
        is_crowded = sum(e.record.buffered_bytes for e in self.awake) > fill_limit(self._config)
        for lineage in self.awake:
            lineage.has_room = not (is_crowded and lineage.record.buffered_rows)
        try:
            if self._cuts.behind and not self._cuts.catch_up(version):
                return True
            captures = self._readable(now)
            for capture in (each for each in captures if each.lineage.progress.snapshot_due):
                with self.isolate_errors(capture.lineage, now):
                    capture.begin_snapshot()
            if self._cuts.behind or any(each.may_read_rows for each in self._readable(now)):
                self._read_changed_rows(version, now)
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            if not is_busy(error):
                self._set_error(error)
            self._note_busy(error)
            return isinstance(error, Behind)
        for lineage in (each for each in self.awake if each.record.error == DROPPED):
            lineage.give_up_unread_rows(_DROPPED_UNSENT)
        return any(each.may_read_rows for each in self._readable(now))

    def _awake_captures(self) -> list[Capture]:
        return [each for each in self.captures.values() if not each.lineage.is_resting]

    def _readable(self, now: float) -> list[Capture]:
        """Any read of the journal may wake more tables, so ask again after one."""
        return [e for e in self._awake_captures() if self.readable_capture(e.lineage.name, now)]

    def _read_changed_rows(self, version: tuple[int, int], now: float) -> None:
        """Read the marked rows of all tables in one transaction, as far as one read goes."""
        found: dict[Capture, Found] = {}
        with self._cuts.reading(version):
            waiting = [each for each in self._readable(now) if each.may_read_rows]
            for capture in waiting:
                with self.isolate_errors(capture.lineage, now):
                    found[capture] = capture.find_changed(READ_ROWS // len(waiting) + 1)
        for capture, rows in found.items():
            capture.queue_changed(rows)

    def unread_tables(self) -> dict[LocalLineage, bool] | None:
        """Return the tables whose queues lack changes, and whether those are being read.

        Returns None while the journal itself is read only up to the middle of a transaction.
        """
        found = {e: False for e in self.awake if e.record.changed_rows}
        if self.error:  # What is queued must not wait for the database.
            return found
        found |= {e.lineage: e.may_read_rows for e in self._awake_captures() if e.has_unread_rows}
        return found if self._cuts.is_between else None

    def queued_through(self) -> dict[LocalLineage, int]:
        """Return the cloud's time before which all changes are queued, where that is certain.

        A resting table has sent them all, so its `through` moves on here.
        """
        found: dict[LocalLineage, int] = {}
        if self.error or self._cuts.behind or not (self._discovery and self._read_at):
            return found
        for name, lineage in self.lineages.items():
            capture, record = self.captures.get(name), lineage.record
            if capture and lineage.is_resting:
                if lineage.shares.through != self._read_at:
                    lineage.shares.through = capture.queued_through(self._read_at)
            elif capture and not capture.has_unread_rows:
                time = capture.queued_through(self._read_at)
                if time != lineage.shares.through and not (record.gap or lineage.problem()):
                    found[lineage] = time
            elif record.error == DROPPED and not (record.gap or record.change_position):
                found[lineage] = self._read_at
        return found

    def follow(self, config: Config) -> None:
        """Take new settings. The tables are chosen again only if that could change anything."""
        before, self._config = self._config, config
        self.wake_all()
        for capture in self.captures.values():
            capture.config = config
        if config.rules.choices() != before.rules.choices():
            purge_excluded(config.rules, self._database, self._state, self.lineages)
            self.captures, self.last_changes = {}, {}
            self._discovery, self.is_schema_current = None, False

    def set_max_payload(self, size: int) -> None:
        if size != self.max_payload:
            self.max_payload = size
            self._state.set_note("max_payload_bytes", size)
            self._discovery, self.is_schema_current = None, False  # Skipped rows may fit now.

    def judge_cloud_rows(self, server_states: Sequence[ServerState]) -> None:
        """Decide how the database follows what the cloud has of the tables. May raise Busy."""
        foreign = {}
        for server in server_states:
            if not (lineage := self.lineages.get(server.table)):
                continue
            accepted, progress = server.last_accepted, lineage.progress
            knows = lineage.record.continuity.knows
            if accepted and not knows(accepted, progress.epoch, progress.published):
                foreign[server.table] = accepted
        if not foreign:
            return
        self.wake_all()
        if self.is_schema_current and not (self.captures or self.timeline.position):
            for name, accepted in foreign.items():  # No table syncs, so there is no journal.
                self.lineages[name].record.continuity.adopt(accepted, UNKNOWN)
            return
        if self.error or not (self._discovery and self.timeline.position):
            raise Busy("the database has not been read yet")
        try:
            with self._cuts.reading(self._discovery.schema_version):
                connection = self._database.connection
                forks.judge_cloud_rows(connection, self.store, self.lineages, foreign)
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            raise Busy(str(error)) from None

    def save(self, now: float) -> None:
        """End a step, and let the tables rest that have nothing to do."""
        self.store.save()
        for lineage in self.awake:
            lineage.save()
            capture = self.captures.get(lineage.name) if self.is_schema_current else None
            lineage.is_resting = bool(capture and capture.may_rest(now))

    def readable_capture(self, name: str, now: float) -> Capture | None:
        """The table's capture, unless reading it has just failed."""
        failed = name in self._failed_at and now - self._failed_at[name] < _RETRY_SECONDS
        return None if failed or self.error else self.captures.get(name)

    def read_last_changes(self, lineage: LocalLineage, now: float) -> bool:
        """Read a journal of changes that has no triggers now. Returns whether it has more."""
        has_more = False
        if not self.error and (reader := self.last_changes.get(lineage.name)):
            with self.isolate_errors(lineage, now):
                has_more = reader.advance(self._cuts)
            if not _has_unsent_changes(lineage):  # The next discovery removes the journal.
                del self.last_changes[lineage.name]
                self.is_schema_current, has_more = False, True
        return has_more

    @contextmanager
    def isolate_errors(self, lineage: LocalLineage, now: float) -> Iterator[None]:
        """Record a failure to read one table as its error, so that the others continue."""
        try:
            yield
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            if is_busy(error):
                self._note_busy(error)
            else:
                lineage.record.error = unreadable(error)
                self._failed_at[lineage.name] = now
        else:
            if self._failed_at.pop(lineage.name, None) is not None:
                lineage.record.error = None

    @property
    def is_behind(self) -> bool:
        """Whether the journal has entries that the next step can read."""
        return self._cuts.is_overdue and self.is_schema_current

    def _note_busy(self, error: Exception) -> None:
        if isinstance(error, DeviceError) and not isinstance(error, Behind):
            self.is_schema_current = False

    def _past(self) -> Past:
        timeline, lineages = self.timeline, self.lineages
        return Past(
            {n: e.record.later_names for n, e in lineages.items() if e.record.heading},
            (timeline.database, timeline.seq) if timeline.position else (),
            {
                name: journal.Position(*lineage.record.change_position)
                for name, lineage in lineages.items()
                if lineage.record.change_position
            },
            needs_first_format=not timeline.answered_seq,
        )

    def _set_error(self, error: Exception | str) -> None:
        text = str(error)
        if not isinstance(error, DeviceError):
            text = f"cannot read the database {self._config.db}: {error}"
        if text != self.error:
            log.error("%s", text)
        self.wake_all()
        self.error, self.is_schema_current = text, False
        self.error_kind = TWO_PATHS if isinstance(error, TwoPaths) else DATABASE_UNREADABLE

    def _apply_discovery(self, found: Discovery, now: float) -> None:
        changed = self._discovery is None or self._discovery.schema_version != found.schema_version
        noticed = self._discovery.tables if self._discovery else []
        self.wake_all()
        self._discovery, self.is_schema_current = found, found.is_final
        self._state.remember("seen", {name: vars(seen) for name, seen in found.seen.items()})
        with_cloud = {name: vars(seen) for name, seen in found.seen_with_cloud.items()}
        if with_cloud or self._state.recall(SEEN_WITH_CLOUD):
            self._state.remember(SEEN_WITH_CLOUD, with_cloud)
        if found.is_final or self._incomplete_since is None:
            self._incomplete_since = None if found.is_final else now
        is_late = now - (self._incomplete_since or now) > _RETRY_SECONDS
        captures = {}
        for table in found.tables:
            if table not in noticed:
                _log_exclusions(table)
            if isinstance(table, Skipped):
                if table.name in self.lineages:
                    self.lineages.pop(table.name).remove()
                continue
            lineage = self._ensure_lineage(table.name)
            if isinstance(table, Refused):
                lineage.record.error = table.reason
            elif isinstance(table, Waiting):
                lineage.record.error = table.error or (_WAITING if is_late else None)
            elif table.every_change or not _has_unsent_changes(lineage):
                captures[table.name] = self._ensure_capture(lineage, table, found, changed)
        self.captures = captures
        keep_back(self._config.rules, found, self.lineages)
        self.conditions = list(withheld_conditions(found.tables, self._config.rules))
        self._note_dropped({table.name for table in found.tables})
        self._warn_of_rules(found)
        self._follow_change_journals(found)

    def _warn_of_rules(self, found: Discovery) -> None:
        names, logged = [table.name for table in found.tables], self._rule_warnings
        names += [table.table.name for table in found.tables if isinstance(table, Chosen)]
        seen = found.seen_with_cloud or found.seen
        self._rule_warnings = rule_warnings(names, self._config.rules, seen)
        for warning in self._rule_warnings:
            if warning not in logged:
                public = public_text("a rule may be wrong. Only the log on the device quotes it")
                log.warning("%s", warning, extra=public)

    def _follow_change_journals(self, found: Discovery) -> None:
        """Start at the beginning of each new journal of changes, and finish those that ended."""
        for name in found.new_change_journals:
            lineage = self.lineages[name]
            if lineage.record.every_change and not lineage.record.change_position:
                lineage.note_gap(gaps.JOURNAL_BROKEN, _NOT_CAPTURED)
            lineage.record.change_position = list(change_journal.START)
        others = {t.name for t in found.tables if not isinstance(t, Chosen) or t.every_change}
        for name in {table.name for table in found.tables} - others:
            if (record := self.lineages[name].record).every_change:
                record.changes_ended_at = record.changes_ended_at or found.last_entry
        self.last_changes = {
            name: ChangeCapture(
                self._config, self._database, lineage, found.schema_version, self.max_payload
            )
            for name, lineage in self.lineages.items()
            if found.is_final and name not in others and _has_unsent_changes(lineage)
        }

    def _ensure_capture(
        self, lineage: LocalLineage, table: Chosen, found: Discovery, changed: bool
    ) -> Capture:
        known = self.captures.get(table.name)
        capture = known or Capture(self._config, self._database, self._cuts, lineage)
        if changed or not known:
            record = lineage.record
            record.later_names = names_after(record.later_names, table.name, table.table.name)
            capture.apply_schema(table, found.schema_version, self.max_payload)
            record.error = None
            self._failed_at.pop(table.name, None)
        return capture

    def _ensure_lineage(self, name: str) -> LocalLineage:
        if name not in self.lineages:
            id = 1 + max((lineage.id for lineage in self.lineages.values()), default=0)
            fields = (id, name, Progress(uuid7()), CaptureRecord())
            self.lineages[name] = LocalLineage(self._state, self.timeline, *fields)
        return self.lineages[name]

    def _note_dropped(self, present: set[str]) -> None:
        dropped = [lineage for name, lineage in self.lineages.items() if name not in present]
        dropped.sort(key=lambda lineage: -lineage.id)
        for rank, lineage in enumerate(dropped):
            is_partial = lineage.record.snapshot_after is not None
            if is_partial and lineage.record.error != DROPPED:
                lineage.note_gap(gaps.DELETED_UNSENT, _DROPPED_UNSENT)
            lineage.record.error = DROPPED
            is_reported = lineage.record.heading and rank < _DROPPED_KEPT
            if not (is_reported or lineage.record.buffered_rows or lineage.record.change_position):
                self.lineages.pop(lineage.name).remove()
