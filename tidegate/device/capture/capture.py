"""Queues one table's changes until its sent rows equal its rows, a short read at a time.

The journal names nearly every change. The rest fire no trigger: rows that REPLACE evicts, rowids
that VACUUM renumbers, BLOBs written in place, and whatever happens around DDL. Those are found by
comparing the table with the sent rows, and only what differs is sent.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Optional, Union

from tidegate.wire.values import Value, from_wire, to_wire

from ..errors import Behind
from ..queue.continuity import SAME, UNKNOWN, worst
from ..queue.lineage import LocalLineage
from ..queue.pages import holds_blobs, observe_and_digest
from ..settings.config import Config
from ..settings.selection import Chosen
from ..sqlite import journal
from ..sqlite.change_journal import ChangePage
from ..sqlite.database import Database
from ..sqlite.rows import ROW_OVERHEAD, Page, Reader, Row, RowCount
from . import headings
from .change_capture import ChangeCapture
from .cuts import Cuts
from .limits import READ_ROWS, read_bytes

log = logging.getLogger(__name__)

# Comparisons are spaced out by the table's *weight*: its rows, plus one for each `_BYTES_PER_ROW`.
# The wait in seconds is the weight over a pace: one for a suspected change, one for routine checks.
_SUSPECTED_PACE = 10_000
_ROUTINE_PACE = 100
_BYTES_PER_ROW = 1000
_BLOB_RESCAN_INTERVAL = 30.0
# A count cannot be done in pieces, and in rollback mode the application waits for it.
_MAX_BLOCKING_COUNT = 50_000
_COUNTS_PER_SCAN = 4

Found = Union[dict[str, Optional[Row]], ChangePage]
"""What a cut has read of a table: rows by key, or the next entries of its journal of changes."""


class Capture:
    """Finds one table's changes and queues them in its lineage.

    It reads the rows that the journal has marked, and runs the snapshots and comparisons.
    Methods raise what reading the database raises. The lineage is then still consistent.
    """

    def __init__(self, config: Config, database: Database, cuts: Cuts, lineage: LocalLineage):
        self.config, self.database, self.lineage, self._cuts = config, database, lineage, cuts
        self._changes: ChangeCapture | None = None
        self._read_bytes = read_bytes(config)
        # A comparison reads the table's rows and then the sent keys. These say how far it is.
        self._rows_after: list[Value] | None = None
        self._keys_after: str | None = None
        # The pages that have been read since it began. None if it looks only for deleted keys.
        self._read_pages: set[int] | None = None
        self._check_rows = self._check_keys = self._written = self._has_blobs = False
        self._rows_read_at = self._scanned_at = -math.inf
        self._weight = 0.0
        self._scan_bytes = self._read_bytes
        self._counting: RowCount | None = None
        # The cloud's time at the last read, and up to which no change that fired no trigger is
        # suspected. A comparison that is under way for a suspicion clears it up to the third.
        self._read_at = self._cleared_to = self._clearing_to = 0
        self._is_clearing = False

    def apply_schema(
        self, chosen: Chosen, schema_version: tuple[int, int], max_payload: int
    ) -> None:
        """Use this definition of the table. Call it first, and after any change of schema."""
        is_migrated = self.lineage.record.schema_number not in (0, schema_version[0])
        self.lineage.record.schema_number = schema_version[0]
        self.chosen, self.schema_version, self.max_payload = chosen, schema_version, max_payload
        self.reader = Reader(chosen.table, chosen.columns, max_payload)
        self.heading = headings.heading(chosen)
        self.lineage.indexes = headings.indexes(chosen)
        self.lineage.references = headings.references(chosen)
        self._check_rows, record = True, self.lineage.record
        if chosen.every_change:
            self._changes = ChangeCapture(
                self.config, self.database, self.lineage, schema_version, max_payload, chosen
            )
        elif self.heading != record.heading:
            self.lineage.require_snapshot("its schema changed")
        elif not chosen.table.key and is_migrated and record.snapshot_after is None:
            # VACUUM gives the rows of such a table other keys.
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)
            self.lineage.require_snapshot("its rows may have been renumbered")
        if record.heading and not record.identity and headings.has_key(record.heading, chosen):
            record.identity = journal.identity_of(chosen.table)  # An earlier agent stored none.

    def suspect_rows(self) -> None:
        """Have the whole table compared with the sent rows."""
        self._check_rows = True

    def restart_scans(self) -> None:
        """Drop any scan that is under way."""
        self._counting = None
        self._rows_after, self._keys_after, self._weight = None, None, 0.0
        self._check_rows = self._check_keys = self._written = self._is_clearing = False

    def note_poll(self, *, was_written: bool) -> None:
        """Note that the database may have new changes."""
        self._written |= was_written
        if self._changes:
            self._changes.behind = True

    @property
    def is_current(self) -> bool:
        """Whether all that is known or suspected to have changed is queued."""
        unchecked = self._check_rows or self._check_keys or self._keys_after is not None
        is_behind = self._cuts.behind or (self._changes and self._changes.behind)
        return not (is_behind or self.lineage.record.changed_rows or unchecked or self.in_snapshot)

    def is_routine_due(self, now: float) -> bool:
        """Return whether it is time to look for changes that nothing has hinted at."""
        unread, interval = now - self._rows_read_at, self.config.rescan_interval
        if self._has_blobs:
            interval = min(interval, _BLOB_RESCAN_INTERVAL)
        return self._written and unread > interval and unread > self._weight / _ROUTINE_PACE

    def may_rest(self, now: float) -> bool:
        """Return whether a step has nothing to do for the table, until something wakes it."""
        is_due = self._changes or self._is_clearing or self.is_routine_due(now)
        return self.is_current and not is_due and self.lineage.is_idle

    @property
    def has_unread_rows(self) -> bool:
        """Whether the queue lacks changes that the journal has named."""
        return bool(
            self._changes.is_behind_cut if self._changes else self.lineage.record.changed_rows
        )

    @property
    def may_read_rows(self) -> bool:
        """Whether the next cut would read some of those."""
        lineage, changes = self.lineage, self._changes
        if lineage.progress.snapshot_due or lineage.record.error or not self.has_unread_rows:
            return False
        return changes.has_room and changes.may_join_cut if changes else lineage.has_room

    def queued_through(self, read_at: int) -> int:
        """Return the time before which all changes are queued, if the journal was read then."""
        self._read_at = read_at
        may_evict = self.lineage.was_written and self.chosen.table.evicts
        if not (self._check_rows or self._check_keys or self._is_clearing or may_evict):
            self._cleared_to = read_at
        return self._cleared_to

    @property
    def in_snapshot(self) -> bool:
        lineage = self.lineage
        return bool(lineage.progress.snapshot_due) or lineage.record.snapshot_after is not None

    def begin_snapshot(self) -> None:
        """Begin the snapshot that is due, or a comparison if that can take its place."""
        lineage, record, chosen = self.lineage, self.lineage.record, self.chosen
        if self._changes or not lineage.progress.snapshot_due:
            return
        reason, first = lineage.progress.snapshot_due, None
        may_compare = lineage.may_compare and headings.only_adds_columns(
            record.heading, self.heading
        )
        if may_compare and record.heading != self.heading:
            # The cloud learns of a schema from a batch, so one row has to go in any case.
            with self._cuts.reading(self.schema_version):
                rows = self.reader.page(self.database.connection, [], rows=1, size=1).rows
            first = next((row for row in rows if row.size < self.max_payload // 8), None)
            may_compare = bool(first) and lineage.may_compare
        self.restart_scans()
        if may_compare:
            log.info("%r is compared with what was sent: %s", lineage.name, reason)
            if first:
                lineage.add_columns(self.heading, chosen.columns)
            lineage.begin_comparison()
            self._check_rows = True
            if first:
                self.observe(first.key, first, force=True)
            lineage.flush_to = lineage.progress.queued
            return
        log.info("%r begins a snapshot: %s", lineage.name, reason)
        if record.heading != self.heading and record.continuity.verdict == UNKNOWN:
            record.continuity.verdict = SAME  # A migration may change every row.
        lineage.begin_snapshot(self.heading, chosen.columns)
        self._check_keys = bool(lineage.sent_rows.count)  # Rows that were queued may be gone.
        record.identity = journal.identity_of(chosen.table)
        record.keep_history, record.every_change = chosen.keep_history, False
        self._cuts.behind = True

    def find_changed(self, limit: int) -> Found:
        """Read up to `limit` rows that the journal has marked. Call it inside `Cuts.reading`."""
        found: dict[str, Row | None] = {}
        room = self._read_bytes
        if self._changes:
            return self._changes.read_page() or found
        for key in self.lineage.changed.due(limit):
            row = found[key] = self.reader.find(self.database.connection, key)
            if (room := room - (row.size if row else len(key) + ROW_OVERHEAD)) <= 0:
                break
        return found

    def queue_changed(self, found: Found) -> None:
        if isinstance(found, dict):
            for key, row in found.items():
                self.observe(key, row)
        else:
            self._queue_page(found)
        if self.has_unread_rows:  # There is a backlog, so no reason to wait for more.
            self.lineage.flush_to = self.lineage.progress.queued

    def _queue_page(self, page: ChangePage) -> None:
        assert self._changes
        self._changes.queue(page)
        self._check_keys |= self.chosen.table.evicts and bool(page.changes)

    def read_changes(self) -> bool:
        """Follow up a cut, and read any journal of changes. Returns whether that has more."""
        lineage, changes = self.lineage, self._changes
        self._check_keys |= lineage.was_written and self.chosen.table.evicts
        lineage.was_written = False
        if not (changes and (changes.behind or lineage.progress.snapshot_due)):
            return False
        snapshots, position = changes.snapshots, lineage.record.change_position
        has_more = changes.advance(self._cuts)
        if changes.snapshots != snapshots:
            self.restart_scans()
        self._check_keys |= self.chosen.table.evicts and position != lineage.record.change_position
        return has_more

    def scan(self, now: float, size: int, *, hurry: bool) -> bool:
        """Go on with a snapshot or comparison, if any, and queue about `size` bytes at most.

        Returns whether there was one.
        """
        lineage, self._scan_bytes = self.lineage, min(size, self._read_bytes)
        if lineage.progress.snapshot_due or (self._changes and self._changes.behind):
            return False
        queued, place = lineage.progress.queued, lineage.record.snapshot_after
        if place is None and self._keys_after is None:
            self._begin_comparison(now, hurry)
        if place is not None or self._rows_after is not None:
            self._rows_read_at = now
        if place is not None:
            self._continue_snapshot([from_wire(value) for value in place])
        elif self._rows_after is not None:
            self._rows_after = self._scan_page(self._rows_after)
            if self._rows_after is None:  # The rows of any other page may be gone.
                lineage.sent_rows.pages.keep_only(self._read_pages or ())
        elif self._keys_after is not None:
            self._keys_after = self._find_deleted_keys(self._keys_after)
            if self._keys_after is None and self._is_clearing:
                self._cleared_to, self._is_clearing = self._clearing_to, False
            if self._keys_after is None and not self._check_rows:
                lineage.end_comparison()
        else:
            return False
        self._scanned_at = now
        if lineage.progress.queued > queued:
            lineage.flush_to = lineage.progress.queued
        return True

    def observe(self, key: str, row: Row | None, *, force: bool = False) -> None:
        """Queue a row that was just read, if it has changed. None is a deleted row."""
        self.lineage.observe(key, row, self.max_payload, force=force)
        self._has_blobs |= bool(row and holds_blobs([row.values]))
        if self._changes:
            self._changes.note_row(key, row)

    def observe_page(self, after: list[Value], size: float = math.inf) -> Page:
        """Read a page and queue the rows that changed. It ends early at `size` bytes of those."""
        connection, room = self.database.connection, self._read_bytes
        lineage, record, is_same = self.lineage, self.lineage.record, False
        if self.in_snapshot:  # Every row is queued. A comparison passes over most.
            room = int(min(room, size))
        with self._reading():
            first = self.reader.first_key(connection, after)
            sent = lineage.sent_rows.pages.holding(first) if first else None
            # These two have more to do for a row than to compare it.
            if sent and sent.digest and not (self._changes or record.is_comparing):
                page = self.reader.page(connection, after, sent.rows, room)
                is_same = page.digest(record.heading) == sent.digest
            if not is_same:
                page = self.reader.page(connection, after, READ_ROWS, room)
        if not is_same:
            page, sent = observe_and_digest(lineage, page, sent, self.max_payload, size)
        self._has_blobs |= bool(sent.has_blobs if sent else holds_blobs(page.values))
        if sent and self._read_pages is not None:
            self._read_pages.add(sent.id)
        if changes := self._changes:
            for row in page.rows:
                changes.note_row(row.key, row)
        return page

    def refresh_row(self, key: str, *, force: bool) -> Row | None:
        """Read one row, and queue it or its deletion if it has changed, or with `force`."""
        with self._reading():
            row = self.reader.find(self.database.connection, key)
        self.observe(key, row, force=force)
        return row

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Open a read transaction. Raises Behind if its rows could be taken for other rows."""
        lineage, changes, page = self.lineage, self._changes, None
        with self._cuts.reading(self.schema_version):
            if changes and not (page := changes.read_to_end()):
                raise Behind("changes are waiting in the journal of changes")
            if lineage.progress.snapshot_due:
                raise Behind("a snapshot is due")
            yield
        if page:  # They came before the rows that were read.
            self._queue_page(page)

    def _continue_snapshot(self, after: list[Value]) -> None:
        lineage, place = self.lineage, self._scan_page(after)
        if place is None:
            lineage.end_snapshot()
            log.info("%r: snapshot of %d rows queued", lineage.name, lineage.sent_rows.count)
        else:
            lineage.record.snapshot_after = [to_wire(value) for value in place]
            self._count_rows(place)

    def _count_rows(self, place: list[Value]) -> None:
        """Count some more of the snapshot's rows, in reads short enough not to stall writers."""
        lineage, database = self.lineage, self.database
        count = self._counting or RowCount(lineage.sent_rows.count, place)
        for _ in range(_COUNTS_PER_SCAN if lineage.snapshot_rows is None else 0):
            with database.reading(self.schema_version):
                count = self.reader.count_more(database.connection, count, _MAX_BLOCKING_COUNT)
            self._counting = count
            if count.after is None:
                lineage.snapshot_rows, self._counting = count.rows, None
                return

    def _begin_comparison(self, now: float, hurry: bool) -> None:
        if not hurry and now - self._scanned_at < self._weight / _SUSPECTED_PACE:
            return
        if self._check_rows or (self.is_routine_due(now) and not hurry):
            self._rows_after, self._keys_after, self._read_pages = [], "", set()
            self._written, self._weight = False, 0.0
        elif self._check_keys and not self._counts_agree():
            self._keys_after, self._read_pages = "", None
        elif self._check_keys:
            self._scanned_at, self._cleared_to = now, self._read_at
        self._is_clearing = self._keys_after is not None and (self._check_rows or self._check_keys)
        self._clearing_to, self._check_rows, self._check_keys = self._read_at, False, False

    def _counts_agree(self) -> bool:
        """Return whether the table has as many rows as were sent, which rules out evictions.

        That holds only once the journal is read, since every row has then been sent.
        """
        lineage, database = self.lineage, self.database
        with self._reading():
            if lineage.sent_rows.count > _MAX_BLOCKING_COUNT and not database.in_wal_mode():
                return False
            count = self.reader.count(database.connection)
        return not lineage.record.changed_rows and count == lineage.sent_rows.count

    def _scan_page(self, after: list[Value]) -> list[Value] | None:
        """Like `observe_page`, and add the page to the weight that sets the rest between scans."""
        page = self.observe_page(after, self._scan_bytes)
        self.lineage.compared_rows += len(page)
        self._weight += len(page) + page.size / _BYTES_PER_ROW
        return page.next_after

    def _find_deleted_keys(self, after: str) -> str | None:
        """Queue a delete for each sent row that is gone. Returns the key to continue from."""
        if self._read_pages is None:
            keys = self.lineage.sent_rows.keys_after(after, READ_ROWS)
            following = keys[-1] if len(keys) == READ_ROWS else None
        else:
            keys, following = self.lineage.sent_rows.unpaged_keys(after, READ_ROWS)
        with self._reading():
            missing = self.reader.missing(self.database.connection, keys)
        for key in missing:
            self.observe(key, None)
        return following
