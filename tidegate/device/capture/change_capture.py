"""Captures an `every_change` table: queues each entry of its journal of changes, once and in order.

A scan reads present rows, so it may run only when the journal is read to its end. Otherwise it
would send a row ahead of the changes that led to it.

A new epoch begins only when it is known how much of the old one reached the cloud. A change that
was sent in both would have two identities, and reach consumers twice.
"""

from __future__ import annotations

import logging
import sqlite3

from tidegate.wire.stamps import KEY_WAS_FREE, seq_of, stamp_at

from ..queue import gaps
from ..queue.changed_rows import FREE
from ..queue.continuity import UNKNOWN, worst
from ..queue.lineage import LocalLineage
from ..settings.config import Config
from ..settings.selection import Chosen
from ..sqlite import change_journal
from ..sqlite.change_journal import START, Change, ChangePage, Layout
from ..sqlite.database import Database
from ..sqlite.journal import Position
from ..sqlite.rows import Row
from .cuts import Cuts
from .evictions import UniqueValues, predictable_indexes
from .headings import layout_of
from .limits import READ_ROWS, fill_limit, read_bytes

log = logging.getLogger(__name__)

_VALUES_UNKNOWN = (
    "changes were made between a migration and the renewal of the triggers, or another trigger"
    " ran first, so some of their values are unknown"
)
_MAY_BE_EVICTED = "a row may have been removed by REPLACE, close to a change of schema"
_SKIPPED = "the table was not captured for a while"


class ChangeCapture:
    """Reads one table's journal of changes into its lineage, for one version of the schema.

    `chosen` is the table as it is now. Without it, the journal has no triggers any more, and is
    only read to its end.
    """

    def __init__(
        self,
        config: Config,
        database: Database,
        lineage: LocalLineage,
        schema_version: tuple[int, int],
        max_payload: int,
        chosen: Chosen | None = None,
    ) -> None:
        self.lineage = lineage
        # Whether the journal may have entries that have not been read.
        self.behind = True
        # The database's journal entry at the last read.
        self._read_at = 0
        # How many it has begun.
        self.snapshots = 0
        self.unique_values = UniqueValues(lineage.state, lineage.id, [])
        self._config, self._database, self._unindexed = config, database, chosen
        self._current = layout_of(chosen) if chosen else None
        self._schema_version, self._max_payload = schema_version, max_payload

    def advance(self, cuts: Cuts) -> bool:
        """Queue the next changes, or begin an epoch that is due. Returns whether to call again."""
        lineage, record, connection = self.lineage, self.lineage.record, self._database.connection
        self.behind = True
        if self._current and not record.change_position:
            lineage.require_snapshot(_SKIPPED)
        if lineage.progress.snapshot_due and not self._begin_epoch(cuts):
            return False
        if not record.change_position or not self.has_room:
            return False
        with cuts.reading(self._schema_version):
            if chosen := self._unindexed:
                indexes = predictable_indexes(connection, chosen.table, chosen.columns)
                self.unique_values = UniqueValues(lineage.state, lineage.id, indexes)
                self._unindexed = None
            if not self._is_continuous(connection):
                return True
            if self._take_layout(connection, in_new_epoch=False):
                return True
            page = self._read(connection)
        self.queue(page)
        if self.behind or not self._current:
            lineage.flush_to = lineage.progress.queued
        if not (self.behind or self._current):
            record.change_position = []
        elif not self.behind and self._current and self._current.heading != record.heading:
            self._lose_position("its journal of changes was emptied")
        return self.behind

    @property
    def is_behind_cut(self) -> bool:
        """Whether the other tables may have been read further."""
        return self.behind or self._read_at != self.lineage.timeline.seq

    @property
    def has_room(self) -> bool:
        return self.lineage.record.buffered_bytes <= fill_limit(self._config)

    @property
    def may_join_cut(self) -> bool:
        """Whether it has only changes to read. Anything else is for `advance`."""
        is_known = self._current and self._current.heading == self.lineage.record.heading
        return bool(is_known and not self._unindexed and self.lineage.record.change_position)

    def read_page(self) -> ChangePage | None:
        """Return the next changes, or None if a snapshot is due. Call it inside `Cuts.reading`."""
        connection = self._database.connection
        is_open = self.lineage.record.change_position and self._is_continuous(connection)
        return self._read(connection) if is_open else None

    def read_to_end(self) -> ChangePage | None:
        """Return the unread changes, or None if there are more than one read can take."""
        page = self.read_page()
        self.behind = not (page and page.is_last)
        return None if self.behind else page

    def note_row(self, key: str, row: Row | None) -> None:
        """Note a row that a scan has read. None is a deleted row."""
        if row:
            self.unique_values.claim(row, self.lineage.record.columns)
        else:
            self.unique_values.forget(key)

    def _is_continuous(self, connection: sqlite3.Connection) -> bool:
        """Return whether the journal goes on from the last read. If not, a snapshot is due."""
        self._check_position(connection)
        return not self.lineage.progress.snapshot_due

    def _read(self, connection: sqlite3.Connection) -> ChangePage:
        """Read the next changes. Pass them to `queue` after the read transaction has ended."""
        record, self._read_at = self.lineage.record, self.lineage.timeline.seq
        return change_journal.read(
            connection,
            self.lineage.name,
            Position(*record.change_position),
            Layout(record.heading, record.columns, record.identity, record.keep_history),
            rows=READ_ROWS,
            size=read_bytes(self._config),
            largest_value=self._max_payload,
        )

    def queue(self, page: ChangePage) -> None:
        lineage, record = self.lineage, self.lineage.record
        # A migration may have dropped a unique index for a while, and then nothing was evicted.
        knows_indexes = record.indexes_version == self._schema_version[0]
        for change in page.changes:
            self._queue_change(change, knows_indexes)
        if not all(change.is_whole for change in page.changes):
            lineage.note_gap(gaps.VALUES_MISSED, _VALUES_UNKNOWN)
            lineage.require_snapshot("its journal lacks some values")
        record.change_position, self.behind = list(page.end), not page.is_last
        if page.is_last and not knows_indexes:
            self.unique_values.clear()
            record.indexes_version = self._schema_version[0]

    def _queue_change(self, change: Change, knows_indexes: bool) -> None:
        lineage, row, old_key = self.lineage, change.row, change.old_key
        is_move = bool(row and old_key and old_key != row.key)
        died = stamp_at(change.tick + 1)
        if old_key and (row is None or is_move):
            self._queue_delete(old_key, died)
        if row is None:
            return
        for key in self.unique_values.claim(row, lineage.record.columns):
            if knows_indexes:
                self._queue_delete(key, died)
            else:
                lineage.note_gap(gaps.VALUES_MISSED, _MAY_BE_EVICTED)
        if is_move and (replaced := lineage.sent_rows.get(row.key)):
            lineage.queue_delete(row.key, died, replaced)
        # REPLACE of a row under its own key fires only the insert trigger.
        is_update = not is_move and (change.op == "update" or lineage.sent_rows.has_key(row.key))
        born = self._birth(change, row.key)
        lineage.queue_change("update" if is_update else "insert", row, born, self._max_payload)

    def _birth(self, change: Change, key: str) -> int:
        """Return the stamp of a written row, in case the epoch has not sent that row yet."""
        lineage = self.lineage
        marked = lineage.changed.take(key)
        if marked > 0 and seq_of(marked) <= change.tick:
            return marked
        was_free = lineage.knows_all_keys or marked == FREE
        born = change.born or (stamp_at(change.tick + 1) if was_free else 0)
        return born and born | KEY_WAS_FREE * was_free

    def _queue_delete(self, key: str, stamp: int) -> None:
        lineage = self.lineage
        self.unique_values.forget(key)
        lineage.queue_delete(key, stamp, lineage.sent_rows.get(key))
        if not lineage.knows_all_keys:
            lineage.changed.put(key, FREE, None, lineage.changed.get(key))

    def _begin_epoch(self, cuts: Cuts) -> bool:
        """Begin the epoch that is due, unless the old one's changes are still to be sent."""
        lineage, record = self.lineage, self.lineage.record
        lineage.flush_to = lineage.progress.queued
        with cuts.reading(self._schema_version):
            connection = self._database.connection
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
        log.info("%r begins a snapshot: %s", lineage.name, reason)
        if is_first:
            lineage.note_gap(gaps.STATE_LOST, "the agent's state file is new, so its queue is lost")
        lineage.begin_snapshot(record.heading, record.columns)
        self.snapshots, cuts.behind = self.snapshots + 1, True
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
            except change_journal.Broken as error:
                self._lose_position(str(error))

    def _lose_position(self, reason: str) -> None:
        self.lineage.note_lost_changes(gaps.JOURNAL_BROKEN, reason)
        self.lineage.require_snapshot(reason)
        self.lineage.record.change_position = []

    def _skip_to_end(self, connection: sqlite3.Connection, layout: Layout) -> None:
        self.lineage.note_lost_changes(gaps.JOURNAL_BROKEN, _SKIPPED)
        self._doubt_rows(layout)
        self._use_layout(layout, change_journal.end(connection, self.lineage.name))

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
            self._doubt_rows(layout)
        self._use_layout(layout, position)
        if layout.gap:
            lineage.note_gap(gaps.JOURNAL_BROKEN, layout.gap)
            lineage.require_snapshot(layout.gap)
        return True

    def _doubt_rows(self, layout: Layout) -> None:
        """Have the cloud keep the versions that changed while the table was not captured."""
        record = self.lineage.record
        if layout.heading == record.heading:
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)

    def _use_layout(self, layout: Layout, at: Position) -> None:
        record = self.lineage.record
        if not record.every_change:  # The snapshot that begins now reads those rows.
            self.lineage.changed.clear()
        record.heading, record.columns = layout.heading, layout.columns
        record.identity, record.keep_history = layout.identity, layout.keep_history
        record.every_change, record.change_position = True, list(at)
