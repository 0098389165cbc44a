"""Queues one table's changes until its sent rows equal its rows, a short read at a time.

The journal names nearly every change. The rest fire no trigger: rows that REPLACE evicts, rowids
that VACUUM renumbers, BLOBs written in place, and whatever happens around DDL. Those are found by
comparing the table with the sent rows, and only what differs is sent.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from tidegate.wire.values import Value, from_wire, to_wire

from ..queue.continuity import SAME
from ..queue.lineage import LocalLineage
from ..settings.config import Config
from ..settings.selection import Chosen
from ..sqlite import journal
from ..sqlite.database import Database
from ..sqlite.rows import Reader, Row, RowCount
from . import headings

log = logging.getLogger(__name__)

READ_ROWS = 2048
READ_BYTES = 384 * 1024

# Comparisons are spaced out by the table's *weight*: its rows, plus one for each `_BYTES_PER_ROW`.
# The wait in seconds is the weight over a pace: one for a suspected change, one for routine checks.
_SUSPECTED_PACE = 10_000
_ROUTINE_PACE = 100
_BYTES_PER_ROW = 1000
_BLOB_RESCAN_INTERVAL = 30.0
# A count cannot be done in pieces, and in rollback mode the application waits for it.
_MAX_BLOCKING_COUNT = 50_000
_COUNTS_PER_SCAN = 4


def read_bytes(config: Config) -> int:
    """Return how much one read may queue."""
    return min(READ_BYTES, config.local_retention_bytes // 16 + 1)


class JournalCapture(Protocol):
    """The part of a `Capture` that depends on its journal: `KeyCapture` or `ChangeCapture`."""

    @property
    def may_scan(self) -> bool:
        """Whether a snapshot or a comparison may read the table now."""

    def apply_schema(self) -> None:
        """Adapt to the capture's new definition of the table."""

    def read_journal(self, now: float) -> bool:
        """Queue the journal's next changes, or begin a snapshot. Returns whether there are more."""

    def reading(self) -> AbstractContextManager[None]:
        """Open a read transaction for a scan. Raises Busy if the journal must be read first."""

    def note_row(self, key: str, row: Row | None) -> None:
        """Note a row that was read from the table. None is a deleted row."""


class Capture:
    """Finds one table's changes and queues them in its lineage.

    It runs the snapshots and comparisons itself, and leaves the journal to a `JournalCapture`.
    Methods raise what reading the database raises. The lineage is then still consistent.
    """

    def __init__(
        self,
        config: Config,
        database: Database,
        lineage: LocalLineage,
        kind: Callable[[Capture], JournalCapture],
    ) -> None:
        self.lineage = lineage
        # Whether the journal may have entries that have not been read.
        self.behind = True
        self.config, self.database = config, database
        self._read_bytes = read_bytes(config)
        # A comparison reads the table's rows and then the sent keys. These say how far it is.
        self._rows_after: list[Value] | None = None
        self._keys_after: str | None = None
        self._check_rows = self._check_keys = self._written = self._has_blobs = False
        self._rows_read_at = self._scanned_at = -math.inf
        self._weight = 0.0
        self._scan_bytes = self._read_bytes
        self._counting: RowCount | None = None
        self._journal = kind(self)

    def apply_schema(
        self, chosen: Chosen, schema_version: tuple[int, int], max_payload: int
    ) -> None:
        """Use this definition of the table. Call it first, and after any change of schema."""
        self.chosen, self.schema_version, self.max_payload = chosen, schema_version, max_payload
        self.reader = Reader(chosen.table, chosen.columns, max_payload)
        self.heading = headings.heading(chosen)
        self.lineage.indexes = headings.indexes(chosen)
        self._check_rows = self.behind = True
        self._journal.apply_schema()

    def suspect_rows(self) -> None:
        """Have the whole table compared with the sent rows."""
        self._check_rows = True

    def suspect_deletes(self) -> None:
        """Have the table checked for rows that were deleted without a trigger firing."""
        self._check_keys = True

    def restart_scans(self) -> None:
        """Drop any scan that is under way."""
        self._counting = None
        self._rows_after, self._keys_after, self._weight = None, None, 0.0
        self._check_rows = self._check_keys = self._written = False

    def note_write(self, end: journal.Position | None) -> None:
        """Note a write to the database, after which this table's journal had this `end`."""
        record, continuity = self.lineage.record, self.lineage.record.continuity
        places = (record.journal_position, continuity.bookmark, continuity.rows_bookmark)
        is_untouched = end and end != journal.START and places == (list(end),) * 3
        # A table that can have gaps is also checked for what its journal does not show.
        self.behind |= not is_untouched or record.can_have_gaps or continuity.verdict != SAME
        self._written = True

    @property
    def is_current(self) -> bool:
        """Whether all that is known or suspected to have changed is queued."""
        unchecked = self._check_rows or self._check_keys or self._keys_after is not None
        return not (self.behind or unchecked or self.in_snapshot)

    @property
    def in_snapshot(self) -> bool:
        lineage = self.lineage
        return bool(lineage.progress.snapshot_due) or lineage.record.snapshot_after is not None

    def read_journal(self, now: float) -> bool:
        """Queue the next changes that the journal names. Returns whether there are more."""
        return self._journal.read_journal(now)

    def scan(self, now: float, size: int, *, hurry: bool) -> bool:
        """Read about `size` bytes of a snapshot or comparison. Returns whether there was one."""
        if not self._journal.may_scan:
            return False
        lineage, self._scan_bytes = self.lineage, min(size, self._read_bytes)
        if lineage.progress.snapshot_due or lineage.record.continuity.seals:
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
        elif self._keys_after is not None:
            self._keys_after = self._find_deleted_keys(self._keys_after)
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
        if row and not self._has_blobs:
            self._has_blobs = bytes in map(type, row.values)
        self._journal.note_row(key, row)

    def observe_page(
        self, after: list[Value], size: int = 0
    ) -> tuple[list[Row], list[Value] | None]:
        """Read a page of rows and queue those that changed.

        Returns the rows, and the place to continue from, which is None at the end of the table.
        """
        connection = self.database.connection
        with self._journal.reading():
            rows, ended = self.reader.page(connection, after, READ_ROWS, size or self._read_bytes)
        for row in rows:
            self.observe(row.key, row)
        return rows, None if ended else list(rows[-1].place)

    def refresh_row(self, key: str, *, force: bool) -> Row | None:
        """Read one row, and queue it or its deletion if it has changed, or with `force`."""
        with self._journal.reading():
            row = self.reader.find(self.database.connection, key)
        self.observe(key, row, force=force)
        return row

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
        unread = now - self._rows_read_at
        interval = self.config.rescan_interval
        if self._has_blobs:
            interval = min(interval, _BLOB_RESCAN_INTERVAL)
        if self._written and not hurry and unread > max(interval, self._weight / _ROUTINE_PACE):
            self._check_rows = True
        if not hurry and now - self._scanned_at < self._weight / _SUSPECTED_PACE:
            return
        if self._check_rows:
            self._rows_after, self._keys_after = [], ""
            self._written, self._weight = False, 0.0
        elif self._check_keys and not self._counts_agree():
            self._keys_after = ""
        elif self._check_keys:
            self._scanned_at = now
        self._check_rows = self._check_keys = False

    def _counts_agree(self) -> bool:
        """Return whether the table has as many rows as were sent, which rules out evictions.

        That holds only once the journal is read, since every row has then been sent.
        """
        record, database = self.lineage.record, self.database
        with database.reading(self.schema_version):
            if self.lineage.sent_rows.count > _MAX_BLOCKING_COUNT and not database.in_wal_mode():
                return False
            end = journal.end(database.connection, self.chosen.table)
            is_read = list(end) == record.journal_position
            return (
                is_read and self.reader.count(database.connection) == self.lineage.sent_rows.count
            )

    def _scan_page(self, after: list[Value]) -> list[Value] | None:
        """Like `observe_page`, and add the page to the weight that sets the rest between scans."""
        rows, place = self.observe_page(after, self._scan_bytes)
        self.lineage.compared_rows += len(rows)
        self._weight += len(rows) + sum(row.size for row in rows) / _BYTES_PER_ROW
        return place

    def _find_deleted_keys(self, after: str) -> str | None:
        """Queue a delete for each sent row that is gone. Returns the key to continue from."""
        keys, connection = (
            self.lineage.sent_rows.keys_after(after, READ_ROWS),
            self.database.connection,
        )
        with self._journal.reading():
            missing = [key for key in keys if not self.reader.has(connection, key)]
        for key in missing:
            self.observe(key, None)
        return keys[-1] if len(keys) == READ_ROWS else None
