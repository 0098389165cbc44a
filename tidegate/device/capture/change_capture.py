"""Captures an `every_change` table: queues each entry of its journal of changes, once and in order.

A scan reads present rows, so it may run only when the journal is read to its end. Otherwise it
would send a row ahead of the changes that led to it.

A new epoch begins only when it is known how much of the old one reached the cloud. A change that
was sent in both would have two identities, and reach consumers twice.
"""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Busy
from ..queue import gaps
from ..queue.continuity import UNKNOWN, worst
from ..queue.lineage import LocalLineage
from ..settings.config import Config
from ..sqlite import change_journal, journal
from ..sqlite.change_journal import Change, ChangePage, Layout
from ..sqlite.database import Database
from ..sqlite.journal import START, Position
from ..sqlite.rows import Reader, Row
from .bookmarks import BROKEN, follow_bookmark
from .capture import READ_ROWS, Capture, read_bytes
from .emptying import has_lost_its_rows, note_renumbering
from .evictions import UniqueValues, predictable_indexes
from .headings import layout_of

log = logging.getLogger(__name__)

_VALUES_UNKNOWN = (
    "changes were made between a migration and the renewal of the triggers, or another trigger"
    " ran first, so some of their values are unknown"
)
_MAY_BE_EVICTED = "a row may have been removed by REPLACE, close to a change of schema"
_SKIPPED = "the table was not captured for a while"


class ChangeCapture:
    """The `JournalCapture` of an `every_change` table. It queues each change with its values."""

    def __init__(self, capture: Capture) -> None:
        self._capture, self._lineage, self._database = capture, capture.lineage, capture.database

    @property
    def may_scan(self) -> bool:
        return not self._capture.behind

    def apply_schema(self) -> None:
        """Start a new reader. It begins a snapshot when it reaches the journal's new layout."""
        capture, self._knows_indexes = self._capture, False
        self._changes = ChangeReader(
            capture.config,
            capture.database,
            capture.lineage,
            capture.schema_version,
            capture.max_payload,
            layout_of(capture.chosen),
            capture.reader,
        )

    def read_journal(self, now: float) -> bool:
        capture, lineage, epoch = self._capture, self._lineage, self._lineage.progress.epoch
        if not (capture.behind or lineage.progress.snapshot_due):
            return False
        if not self._knows_indexes:
            self._read_indexes()
        position = lineage.record.change_position
        has_more = self._changes.advance()
        if lineage.progress.epoch != epoch:
            capture.restart_scans()
        capture.behind = not self._changes.is_at_end
        if capture.chosen.table.evicts and position != lineage.record.change_position:
            capture.suspect_deletes()
        return has_more

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open a read transaction, and afterwards queue the changes that came before it.

        Raises Busy if more changes are unread than one read can take.
        """
        capture = self._capture
        with self._database.reading(capture.schema_version):
            page = self._read_to_end()
            if page is None:
                capture.behind = True
                raise Busy("changes are waiting in the journal")
            yield
        self._changes.queue(page)
        if capture.chosen.table.evicts and page.changes:
            capture.suspect_deletes()

    def note_row(self, key: str, row: Row | None) -> None:
        if row:
            self._changes.unique_values.claim(row, self._lineage.record.columns)
        else:
            self._changes.unique_values.forget(key)

    def _read_to_end(self) -> ChangePage | None:
        connection = self._database.connection
        if not (self._lineage.record.change_position and self._changes.is_continuous(connection)):
            return None
        page = self._changes.read(connection)
        return page if page.is_last else None

    def _read_indexes(self) -> None:
        chosen, lineage = self._capture.chosen, self._lineage
        with self._database.reading(self._capture.schema_version):
            indexes = predictable_indexes(self._database.connection, chosen.table, chosen.columns)
        self._changes.unique_values = UniqueValues(lineage.state, lineage.id, indexes)
        self._knows_indexes = True


class ChangeReader:
    """Reads one table's journal of changes into its lineage.

    `current` and `rows` describe the table as it is now. Without them, the journal
    has no triggers any more, and is only read to its end.
    """

    def __init__(
        self,
        config: Config,
        database: Database,
        lineage: LocalLineage,
        schema_version: tuple[int, int],
        max_payload: int,
        current: Layout | None = None,
        rows: Reader | None = None,
    ) -> None:
        self.lineage = lineage
        # Whether the last read reached the journal's end.
        self.is_at_end = False
        self.unique_values = UniqueValues(lineage.state, lineage.id, [])
        self._config, self._database, self._current = config, database, current
        self._schema_version, self._max_payload, self._rows = schema_version, max_payload, rows

    def advance(self) -> bool:
        """Queue the next changes, or begin an epoch that is due. Returns whether to call again."""
        lineage, record = self.lineage, self.lineage.record
        self.is_at_end = False
        if self._current and not record.change_position:
            lineage.require_snapshot(_SKIPPED)
        if lineage.progress.snapshot_due and not self._begin_epoch():
            return False
        # Near the buffer limit, leave changes in the journal: a full queue would be discarded.
        if not record.change_position or not self.has_room:
            return False
        with self._database.reading(self._schema_version):
            if not self.is_continuous(self._database.connection):
                return True
            if self._take_layout(self._database.connection, in_new_epoch=False):
                return True
            page = self.read(self._database.connection)
        self.queue(page)
        if not self.is_at_end or not self._current:
            lineage.flush_to = lineage.progress.queued
        if self.is_at_end and not self._current:
            record.change_position = []
        elif self.is_at_end and self._current and self._current.heading != record.heading:
            self._lose_position("its journal of changes was emptied")
        return not self.is_at_end

    @property
    def has_room(self) -> bool:
        return self.lineage.record.buffered_bytes <= self._config.local_retention_bytes * 3 // 4

    def is_continuous(self, connection: sqlite3.Connection) -> bool:
        """Return whether the journal goes on from the last read. If not, a snapshot is due."""
        if not follow_bookmark(connection, self.lineage):
            self.lineage.note_gap(gaps.JOURNAL_BROKEN, BROKEN)
            self.lineage.require_snapshot(BROKEN)
        if self._rows and self.lineage.record.keep_history:
            note_renumbering(connection, self._rows, self.lineage)
        self._check_position(connection)
        return not self.lineage.progress.snapshot_due

    def read(self, connection: sqlite3.Connection) -> ChangePage:
        """Read the next changes. Pass them to `queue` after the read transaction has ended."""
        record = self.lineage.record
        page = change_journal.read(
            connection,
            self.lineage.name,
            Position(*record.change_position),
            Layout(record.heading, record.columns, record.identity, record.keep_history),
            rows=READ_ROWS,
            size=read_bytes(self._config),
            largest_value=self._max_payload,
        )
        if page.is_last:
            self._mark_key_journal_read(connection)
        return page

    def queue(self, page: ChangePage) -> None:
        lineage, record = self.lineage, self.lineage.record
        # A migration may have dropped a unique index for a while, and then nothing was evicted.
        knows_indexes = record.indexes_version == self._schema_version[0]
        for change in page.changes:
            self._queue_change(change, knows_indexes)
        if not all(change.is_whole for change in page.changes):
            lineage.note_gap(gaps.VALUES_MISSED, _VALUES_UNKNOWN)
            lineage.require_snapshot("its journal lacks some values")
        record.change_position, self.is_at_end = list(page.end), page.is_last
        if page.is_last and not knows_indexes:
            self.unique_values.clear()
            record.indexes_version = self._schema_version[0]

    def _queue_change(self, change: Change, knows_indexes: bool) -> None:
        lineage, row, old_key = self.lineage, change.row, change.old_key
        is_move = bool(row and old_key and old_key != row.key)
        if old_key and (row is None or is_move):
            self._queue_delete(old_key)
        if row is None:
            return
        for key in self.unique_values.claim(row, lineage.record.columns):
            if knows_indexes:
                self._queue_delete(key)
            else:
                lineage.note_gap(gaps.VALUES_MISSED, _MAY_BE_EVICTED)
        if is_move and lineage.sent_rows.has_key(row.key):
            lineage.queue_change("delete", row.key, None, self._max_payload)
        # REPLACE of a row under its own key fires only the insert trigger.
        is_update = not is_move and (change.op == "update" or lineage.sent_rows.has_key(row.key))
        lineage.queue_change("update" if is_update else "insert", row.key, row, self._max_payload)

    def _queue_delete(self, key: str) -> None:
        self.unique_values.forget(key)
        self.lineage.queue_change("delete", key, None, self._max_payload)

    def _begin_epoch(self) -> bool:
        """Begin the epoch that is due, unless the old one's changes are still to be sent."""
        lineage, record = self.lineage, self.lineage.record
        lineage.flush_to = lineage.progress.queued
        with self._database.reading(self._schema_version):
            connection = self._database.connection
            follow_bookmark(connection, lineage)
            self._check_position(connection)
            if not self._close_epoch():
                return False
            is_first, reason = not record.heading, lineage.progress.snapshot_due
            if not record.buffered_rows:  # Changes that stay queued need the old layout.
                if record.change_position:
                    self._take_layout(connection, in_new_epoch=True)
                elif self._current:
                    self._skip_to_end(connection, self._current)
            if not record.buffered_rows and not (record.change_position and record.heading):
                if record.change_position:
                    self._lose_position("its journal of changes was emptied")
                return False
            self._mark_key_journal_read(connection)
        log.info("%r begins a snapshot: %s", lineage.name, reason)
        if is_first:
            lineage.note_gap(gaps.STATE_LOST, "the agent's state file is new, so its queue is lost")
        is_dropped = record.continuity.removed_journal and not self._current
        lineage.begin_snapshot()
        record.continuity.removed_journal = is_dropped
        self.unique_values.clear()
        if record.buffered_rows:  # `sent_rows` lacks these, so one more snapshot must follow.
            lineage.progress.snapshot_due = reason
        return not lineage.progress.snapshot_due

    def _close_epoch(self) -> bool:
        """Return whether all that is left in the queue is known not to have reached the cloud."""
        lineage, progress, stream = self.lineage, self.lineage.progress, self.lineage.stream
        if not lineage.record.buffered_rows:
            return True
        if progress.abandoned and progress.published > progress.receipted:
            if stream.final_watermark is None:
                stream.answered = False  # So a status is sent, behind the batches in flight.
                return False
            lineage.queue.remove_through(stream.final_watermark)
        return progress.abandoned

    def _check_position(self, connection: sqlite3.Connection) -> None:
        if position := self.lineage.record.change_position:
            try:
                change_journal.check_position(connection, self.lineage.name, Position(*position))
            except journal.Broken as error:
                self._lose_position(str(error))

    def _lose_position(self, reason: str) -> None:
        self.lineage.note_gap(gaps.JOURNAL_BROKEN, reason)
        self.lineage.require_snapshot(reason)
        self.lineage.record.change_position = []

    def _skip_to_end(self, connection: sqlite3.Connection, layout: Layout) -> None:
        self.lineage.note_gap(gaps.JOURNAL_BROKEN, _SKIPPED)
        self._protect_lost_rows(connection, layout)
        self._use_layout(connection, layout, change_journal.end(connection, self.lineage.name))

    def _take_layout(self, connection: sqlite3.Connection, *, in_new_epoch: bool) -> bool:
        """Apply the next entry if it is a layout, and return whether it is one."""
        lineage, record = self.lineage, self.lineage.record
        after = Position(*record.change_position)
        found = change_journal.next_layout(connection, lineage.name, after)
        if found is None:
            return False
        layout, position = found
        if not in_new_epoch and layout.heading != record.heading:
            lineage.require_snapshot("its schema changed")
            return True
        if layout.gap or (after == START and in_new_epoch and record.every_change):
            self._protect_lost_rows(connection, layout)
        self._use_layout(connection, layout, position)
        if layout.gap:
            lineage.note_gap(gaps.JOURNAL_BROKEN, layout.gap)
            lineage.require_snapshot(layout.gap)
        return True

    def _protect_lost_rows(self, connection: sqlite3.Connection, layout: Layout) -> None:
        """Have the cloud keep the rows of a table that lost them while it was not captured."""
        continuity = self.lineage.record.continuity
        if self._rows and has_lost_its_rows(connection, self._rows, self.lineage, layout.heading):
            continuity.verdict = worst(continuity.verdict, UNKNOWN)

    def _use_layout(self, connection: sqlite3.Connection, layout: Layout, at: Position) -> None:
        lineage, record = self.lineage, self.lineage.record
        if record.keep_history and not record.every_change:
            end = journal.end_of(connection, lineage.name)
            if list(end or ()) != record.journal_position:
                lineage.note_gap(gaps.JOURNAL_BROKEN, "every_change began with changes unread")
        record.heading, record.columns = layout.heading, layout.columns
        record.identity, record.keep_history = layout.identity, layout.keep_history
        record.every_change, record.change_position = True, list(at)

    def _mark_key_journal_read(self, connection: sqlite3.Connection) -> None:
        """Skip to the end of the journal of keys, which such a table uses only for bookmarks."""
        if end := journal.end_of(connection, self.lineage.name):
            self.lineage.record.journal_position = list(end)
