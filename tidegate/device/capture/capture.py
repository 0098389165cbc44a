"""Queues one table's changes and keeps its ledger equal to its rows, a short read at a time.

The journal names nearly every change. The rest fire no trigger: rows that REPLACE evicts, rowids
that VACUUM renumbers, BLOBs written in place, and whatever happens around DDL. Those are found by
comparing the table with the ledger, which sends only what differs.
"""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tidegate.wire.values import Value, from_wire, to_wire

from ..errors import Busy
from ..queue import gaps
from ..queue.continuity import REPLACED, SAME, UNKNOWN, worst
from ..queue.lineage import LocalLineage
from ..settings.config import Config
from ..settings.selection import Chosen
from ..sqlite import journal
from ..sqlite.database import Database
from ..sqlite.rows import ROW_OVERHEAD, Reader, Row, RowCount
from . import headings
from .bookmarks import BROKEN, follow_bookmark
from .emptying import has_lost_its_rows, note_renumbering

log = logging.getLogger(__name__)

READ_ROWS = 2048
READ_BYTES = 384 * 1024

# A comparison is followed by a rest in proportion to the table's weight, in rows. These are the
# rows allowed for each second of rest: when a missed change is suspected, and as a routine.
_SUSPECTED_PACE = 10_000
_ROUTINE_PACE = 100
_BYTES_PER_ROW = 1000
_BLOB_RESCAN_INTERVAL = 30.0
# A count cannot be done in pieces, and in rollback mode the application waits for it.
_LARGEST_BLOCKING_COUNT = 50_000
_COUNTS_PER_SCAN = 4


def read_bytes(config: Config) -> int:
    """Return how much one read may queue."""
    return min(READ_BYTES, config.local_retention_bytes // 16 + 1)


class Capture:
    """Finds one table's changes, from its journal and by scans, and queues them in its lineage.

    Methods raise what reading the database raises. The lineage is then still consistent.
    """

    def __init__(self, config: Config, database: Database, lineage: LocalLineage) -> None:
        self.lineage = lineage
        # Whether the journal may have entries that have not been read.
        self.behind = True
        self._config, self._database = config, database
        self._read_bytes = read_bytes(config)
        # A comparison reads the table's rows and then the ledger's keys. These say how far it is.
        self._rows_after: list[Value] | None = None
        self._keys_after: str | None = None
        self._check_rows = self._check_keys = self._written = self._has_blobs = False
        self._rows_read_at = self._scanned_at = -math.inf
        self._weight = 0.0
        self._scan_bytes = self._read_bytes
        self._counting: RowCount | None = None

    def apply_schema(
        self, chosen: Chosen, schema_version: tuple[int, int], max_payload: int
    ) -> None:
        """Use this definition of the table, and require a snapshot if its columns changed.

        Call it first, and after any change of schema.
        """
        self._use_schema(chosen, schema_version, max_payload)
        if self._heading != self.lineage.record.heading:
            self.lineage.require_snapshot("its schema changed")

    def _use_schema(
        self, chosen: Chosen, schema_version: tuple[int, int], max_payload: int
    ) -> None:
        self.chosen, self._schema_version, self._max_payload = chosen, schema_version, max_payload
        self.reader = Reader(chosen.table, chosen.columns, max_payload)
        self._heading = headings.heading(chosen)
        self.lineage.indexes = headings.indexes(chosen)
        self._check_rows = self.behind = True

    def suspect_rows(self) -> None:
        """Have all rows compared with the ledger."""
        self._check_rows = True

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
        if self.lineage.progress.snapshot_due and not self._begin_snapshot(now):
            return False
        if not self.behind:
            return False
        record, connection = self.lineage.record, self._database.connection
        position = journal.Position(*record.journal_position)
        found: dict[str, Row | None] = {}
        missing: Counter[str] = Counter()
        with self._database.reading(self._schema_version):
            is_same = self._is_continuous()
            try:
                entries = journal.read(connection, self.chosen.table, position, READ_ROWS)
            except journal.Broken as error:
                self.lineage.note_gap(gaps.JOURNAL_BROKEN, str(error))
                self.lineage.require_snapshot(str(error))
                return True
            if not is_same:  # It was restored to a moment between two reads.
                self.lineage.note_gap(gaps.JOURNAL_BROKEN, BROKEN)
                self.lineage.require_snapshot(BROKEN)
                return True
            room, behind = self._read_bytes, len(entries) == READ_ROWS
            for position, identity in entries:  # noqa: B007 - the last one read is saved below
                key = self.reader.key(identity)
                if key not in found:
                    row = found[key] = self.reader.find(connection, key)
                    room -= row.size if row else len(key) + ROW_OVERHEAD
                if record.keep_history and found[key] is None:
                    missing[key] += 1
                if room <= 0:
                    behind = True
                    break
        self._note_missed_rows(missing)
        for key, row in found.items():
            self._observe(key, row)
        if not behind:
            self.lineage.deleted_rows.note_journal_end(in_snapshot=self.in_snapshot)
        # With no entry to go on from, there was no nonce to show that the file is the same.
        self._check_rows |= bool(found) and record.journal_position == list(journal.START)
        record.journal_position, self.behind = list(position), behind
        if behind:  # There is a backlog, so no reason to wait for more.
            self.lineage.flush_to = self.lineage.progress.queued
        self._check_keys |= bool(found) and self.chosen.table.evicts
        return behind

    def scan(self, now: float, size: int, *, hurry: bool) -> bool:
        """Read about `size` bytes of a snapshot or comparison. Returns whether there was one."""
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
            self._keys_after = self._sweep_keys(self._keys_after)
            if self._keys_after is None and not self._check_rows:
                lineage.end_comparison()
        else:
            return False
        self._scanned_at = now
        if lineage.progress.queued > queued:
            lineage.flush_to = lineage.progress.queued
        return True

    def observe_page(
        self, after: list[Value], size: int = 0
    ) -> tuple[list[Row], list[Value] | None]:
        """Read a page of rows and queue those that changed.

        Returns the rows, and the place to continue from, which is None at the end of the table.
        """
        connection = self._database.connection
        with self._reading():
            rows, ended = self.reader.page(connection, after, READ_ROWS, size or self._read_bytes)
        for row in rows:
            self._observe(row.key, row)
        return rows, None if ended else list(rows[-1].place)

    def refresh_row(self, key: str, *, force: bool) -> Row | None:
        """Read one row, and queue it or its deletion if it has changed, or with `force`."""
        with self._reading():
            row = self.reader.find(self._database.connection, key)
        self._observe(key, row, force=force)
        return row

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Open a read transaction. Raises Busy if rows read now could be from another database."""
        with self._database.reading(self._schema_version):
            if not self._is_continuous():
                self.behind = True  # `read_journal` then asks for the snapshot.
                raise Busy("the database may have been replaced")
            yield

    def _is_continuous(self) -> bool:
        """Return whether rows read in this transaction continue those that were read before."""
        lineage, connection = self.lineage, self._database.connection
        is_same = follow_bookmark(connection, lineage)
        if self.chosen.keep_history and note_renumbering(connection, self.reader, lineage):
            return False
        return is_same

    def _judge_rebuilt_table(self) -> None:
        """Have the cloud keep the rows of a table that was made again without them."""
        lineage, connection = self.lineage, self._database.connection
        record = lineage.record
        if not record.journal_position:
            return
        # A table that is made again gets a new journal.
        read_to = journal.Position(*record.journal_position)
        if not journal.has_entry(connection, lineage.name, read_to) and has_lost_its_rows(
            connection, self.reader, lineage, self._heading
        ):
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)

    def _note_missed_rows(self, missing: Counter[str]) -> None:
        """Note a gap if a row that the journal names was deleted before it could be read."""
        lineage = self.lineage
        if any(
            not lineage.sent_rows.has_key(key) and lineage.deleted_rows.was_missed(key, entries)
            for key, entries in missing.items()
        ):
            lineage.note_gap(gaps.DELETED_UNSENT, "rows were deleted before they could be sent")

    def _begin_snapshot(self, now: float) -> bool:
        lineage, record, chosen = self.lineage, self.lineage.record, self.chosen
        if self.behind:  # While the snapshot waits, the bookmark keeps ahead of the trimming.
            with self._database.reading(self._schema_version):
                follow_bookmark(self._database.connection, lineage)
            self.behind = False
        if lineage.may_compare and headings.only_adds_columns(record.heading, self._heading):
            return self._compare_instead(now)
        # A snapshot replaces the queue, except where that may hold rows that the device has since
        # pruned. Those move into the new epoch, or go out first if their schema is the old one.
        if not chosen.keep_history or not record.keep_history:
            if record.buffered_rows:
                is_refused = lineage.progress.abandoned or lineage.progress.rejection
                if record.continuity.verdict == REPLACED and not is_refused:
                    return False  # The queue is all that is left of the old database's changes.
                lineage.discard_queue(lineage.progress.snapshot_due or "")
            if not (chosen.keep_history or lineage.stream.is_open(now)):
                return False
        elif record.heading != self._heading and record.buffered_rows:
            if not lineage.progress.abandoned:
                return False
            lineage.discard_queue("they have an older schema, and the cloud takes no more of it")
        with self._database.reading(self._schema_version):
            self._is_continuous()
            self._judge_rebuilt_table()
            position = journal.end(self._database.connection, chosen.table)
            resume_from = self._resume_position()
        was_complete = lineage.progress.complete_at > 0 and not lineage.has_missed_rows
        lineage.deleted_rows.begin_snapshot(all_were_sent=was_complete)
        is_first = not record.heading
        log.info("%r begins a snapshot: %s", lineage.name, lineage.progress.snapshot_due)
        record.heading, record.columns = self._heading, chosen.columns
        record.keep_history, record.journal_position = chosen.keep_history, list(position)
        record.every_change = False
        if is_first:
            lineage.note_gap(gaps.STATE_LOST, "the agent's state file is new, so its queue is lost")
        lineage.begin_snapshot()
        record.journal_position = list(resume_from or position)
        lineage.has_missed_rows, self.behind = False, True
        self._restart_scans()
        return True

    def _compare_instead(self, now: float) -> bool:
        """Stay in the epoch, and send only the rows that differ from the ledger."""
        lineage, record, database = self.lineage, self.lineage.record, self._database
        is_wider = record.heading != self._heading
        lineage.flush_to = lineage.progress.queued
        is_taken = self.chosen.keep_history or lineage.stream.is_open(now)
        if not is_taken or (is_wider and record.buffered_rows):
            return False
        with database.reading(self._schema_version):
            self._is_continuous()
            self._judge_rebuilt_table()
            end = journal.end(database.connection, self.chosen.table)
            resume_from = self._resume_position()
            first, _ = self.reader.page(database.connection, [], rows=1, size=1)
        if is_wider and not (first and first[0].size < self._max_payload // 8):
            lineage.stream.abandon(lineage.progress.snapshot_due or "")
        if not lineage.may_compare:
            return self._begin_snapshot(now)
        log.info(
            "%r is compared with what was sent: %s", lineage.name, lineage.progress.snapshot_due
        )
        record.journal_position = list(end)
        lineage.begin_comparison()
        record.journal_position, self.behind = list(resume_from or end), True
        self._restart_scans()
        self._check_rows = True
        if is_wider:  # The cloud learns of a schema from a batch, so one row goes in any case.
            lineage.add_columns(self._heading, self.chosen.columns)
            self._observe(first[0].key, first[0], force=True)
            lineage.flush_to = lineage.progress.queued
        return True

    def _restart_scans(self) -> None:
        """Drop any scan that is under way."""
        self._counting = None
        self._rows_after, self._keys_after, self._weight = None, None, 0.0
        self._check_rows = self._check_keys = self._written = False

    def _resume_position(self) -> journal.Position | None:
        """Return where kept history goes on in the journal, or note a gap if it cannot.

        Any other table passes over the unread entries, since its snapshot covers them.
        """
        lineage, record = self.lineage, self.lineage.record
        if not (record.keep_history and self.chosen.keep_history):
            return None
        position = journal.Position(*record.journal_position)
        try:
            journal.read(self._database.connection, self.chosen.table, position, 0)
        except journal.Broken as error:
            is_new = (
                record.continuity.verdict == REPLACED or lineage.progress.snapshot_due == BROKEN
            )
            lineage.note_gap(gaps.JOURNAL_BROKEN, BROKEN if is_new else str(error))
            return None
        return position

    def _continue_snapshot(self, after: list[Value]) -> None:
        lineage, place = self.lineage, self._scan_page(after)
        if place is None:
            lineage.end_snapshot()
            log.info("%r: snapshot of %d rows queued", lineage.name, lineage.sent_rows.count)
        else:
            lineage.record.snapshot_after = [to_wire(value) for value in place]
            self._count_rows(place)

    def _count_rows(self, place: list[Value]) -> None:
        """Count some more of the snapshot's rows, in reads that the application can wait for."""
        lineage, database = self.lineage, self._database
        count = self._counting or RowCount(lineage.sent_rows.count, place)
        for _ in range(_COUNTS_PER_SCAN if lineage.snapshot_rows is None else 0):
            with database.reading(self._schema_version):
                count = self.reader.count_on(database.connection, count, _LARGEST_BLOCKING_COUNT)
            self._counting = count
            if count.after is None:
                lineage.snapshot_rows, self._counting = count.rows, None
                return

    def _begin_comparison(self, now: float, hurry: bool) -> None:
        unread = now - self._rows_read_at
        interval = self._config.rescan_interval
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
        """Return whether the table and the ledger have as many rows, which rules out evictions.

        That holds only once the journal is read, since the ledger then has every row.
        """
        record, database = self.lineage.record, self._database
        with database.reading(self._schema_version):
            if (
                self.lineage.sent_rows.count > _LARGEST_BLOCKING_COUNT
                and not database.in_wal_mode()
            ):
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

    def _sweep_keys(self, after: str) -> str | None:
        """Delete what the ledger has and the table has not. Returns the key to go on from."""
        keys, connection = (
            self.lineage.sent_rows.keys_after(after, READ_ROWS),
            self._database.connection,
        )
        with self._reading():
            missing = [key for key in keys if not self.reader.has(connection, key)]
        for key in missing:
            self._observe(key, None)
        return keys[-1] if len(keys) == READ_ROWS else None

    def _observe(self, key: str, row: Row | None, *, force: bool = False) -> None:
        self.lineage.observe(key, row, self._max_payload, force=force)
        if row and not self._has_blobs:
            self._has_blobs = bytes in map(type, row.values)
