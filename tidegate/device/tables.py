"""The tables that the agent knows, kept in step with the database's schema."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from .capture import Capture
from .config import Config
from .errors import DeviceError
from .lineage import DROPPED, Lineage, Record
from .protocol import messages
from .protocol.stream import Progress
from .schema_discovery import Discovery, Waiting, discover_schema
from .selection import Chosen, Refused, Seen
from .sqlite.catalog import Skipped
from .sqlite.database import Database, change_stamp, is_busy
from .state import State, StateError

log = logging.getLogger(__name__)

DEFAULT_MAX_PAYLOAD = 10_000_000
_DROPPED_KEPT = 50
_RETRY_SECONDS = 10.0
_LOCKED_SECONDS = 60.0
_LOCKED = "the application keeps it locked, as with PRAGMA locking_mode = EXCLUSIVE"
_WAITING = "its triggers wait for a moment when the application has no transaction open"


def load_seen(state: State) -> dict[str, Seen]:
    return {name: Seen(**seen) for name, seen in state.note("seen", {}).items()}


def _announce(table: Chosen | Skipped | Refused | Waiting) -> None:
    """Say what stays on the device, since some of it does so only in doubt."""
    if isinstance(table, Skipped):
        log.info("%r is not synced: %s", table.name, table.reason)
    elif isinstance(table, Chosen):
        for column, reason in table.withheld.items():
            log.info("%r: the column %r is not synced: %s", table.name, column, reason)


class Tables:
    def __init__(self, config: Config, database: Database, state: State) -> None:
        self.lineages = Lineage.load_all(state)
        # Of the lineages whose table exists and has its triggers.
        self.captures: dict[str, Capture] = {}
        self.max_payload: int = state.note("max_payload_bytes", DEFAULT_MAX_PAYLOAD)
        # Why the database as a whole cannot be read.
        self.error: str | None = None
        self.is_surveyed = False
        self._config, self._database, self._state = config, database, state
        self._survey: Discovery | None = None
        self._stamp: object = None
        self._incomplete_since: float | None = None
        self._locked_since: float | None = None
        self._failed_at: dict[str, float] = {}
        self._purge_excluded()

    def look(self, now: float) -> None:
        """Notice writes, and tables that came, went or changed."""
        stamp = change_stamp(self._config.db)
        if stamp == self._stamp and self.is_surveyed:
            return
        try:
            known = self._survey.schema_version if self._survey and self.is_surveyed else None
            if self._database.schema_version() != known:
                self.is_surveyed = False
                self._apply(
                    discover_schema(self._database, self._config, load_seen(self._state)), now
                )
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            if not is_busy(error):
                self._fail(error)
            elif self._locked_since is None:
                self._locked_since = now
            elif now - self._locked_since > _LOCKED_SECONDS:
                self._fail(_LOCKED)
            return
        self._stamp, self.error, self._locked_since = stamp, None, None
        for capture in self.captures.values():
            capture.notice_write()

    def set_max_payload(self, size: int) -> None:
        if size != self.max_payload:
            self.max_payload = size
            self._state.set_note("max_payload_bytes", size)
            self._survey, self.is_surveyed = None, False  # Skipped rows may fit now.

    def readable(self, name: str, now: float) -> Capture | None:
        """The table's capture, unless reading it has just failed."""
        failed = name in self._failed_at and now - self._failed_at[name] < _RETRY_SECONDS
        return None if failed or self.error else self.captures.get(name)

    @contextmanager
    def guard(self, lineage: Lineage, now: float) -> Iterator[None]:
        """Make a failure to read one table that table's problem alone."""
        try:
            yield
        except StateError:
            raise
        except (sqlite3.Error, DeviceError) as error:
            if is_busy(error):
                self.is_surveyed &= not isinstance(error, DeviceError)
            else:
                lineage.record.error = f"it cannot be read: {error}"
                self._failed_at[lineage.name] = now
        else:
            if self._failed_at.pop(lineage.name, None) is not None:
                lineage.record.error = None

    def _fail(self, error: Exception | str) -> None:
        text = str(error)
        if not isinstance(error, DeviceError):
            text = f"cannot read the database {self._config.db}: {error}"
        if text != self.error:
            log.error("%s", text)
        self.error, self.is_surveyed = text, False

    def _apply(self, found: Discovery, now: float) -> None:
        changed = self._survey is None or self._survey.schema_version != found.schema_version
        noticed = self._survey.tables if self._survey else []
        self._survey, self.is_surveyed = found, found.is_final
        self._state.set_note("seen", {name: vars(seen) for name, seen in found.seen.items()})
        if found.is_final or self._incomplete_since is None:
            self._incomplete_since = None if found.is_final else now
        is_late = now - (self._incomplete_since or now) > _RETRY_SECONDS
        captures = {}
        for table in found.tables:
            if table not in noticed:
                _announce(table)
            if isinstance(table, Skipped):
                if table.name in self.lineages:
                    self.lineages.pop(table.name).remove()
                continue
            lineage = self._lineage(table.name)
            if isinstance(table, Refused):
                lineage.record.error = table.reason
            elif isinstance(table, Waiting):
                lineage.record.error = table.error or (_WAITING if is_late else None)
            else:
                captures[table.name] = self._capture(lineage, table, found, changed)
        self.captures = captures
        self._note_dropped({table.name for table in found.tables})

    def _capture(self, lineage: Lineage, table: Chosen, found: Discovery, changed: bool) -> Capture:
        known = self.captures.get(table.name)
        capture = known or Capture(self._config, self._database, lineage)
        if changed or not known:
            capture.adopt(table, found.schema_version, self.max_payload)
            lineage.record.error = None
            self._failed_at.pop(table.name, None)
        return capture

    def _lineage(self, name: str) -> Lineage:
        if name not in self.lineages:
            id = 1 + max((lineage.id for lineage in self.lineages.values()), default=0)
            progress = Progress(messages.uuid7())
            self.lineages[name] = Lineage(self._state, id, name, progress, Record())
        return self.lineages[name]

    def _note_dropped(self, present: set[str]) -> None:
        dropped = [lineage for name, lineage in self.lineages.items() if name not in present]
        dropped.sort(key=lambda lineage: -lineage.id)
        for rank, lineage in enumerate(dropped):
            lineage.record.error = DROPPED
            is_worth_telling = lineage.record.heading and rank < _DROPPED_KEPT
            if not is_worth_telling and not lineage.record.buffered_rows:
                self.lineages.pop(lineage.name).remove()

    def _purge_excluded(self) -> None:
        """Rules may have changed since the last run, and bind what is already queued too."""
        rules = self._config.rules
        for name, lineage in list(self.lineages.items()):
            if rules.excludes_table(name):
                self.lineages.pop(name).remove()
            elif any(rules.excludes_column(name, column) for column in lineage.record.columns):
                lineage.discard("a column is now excluded")
