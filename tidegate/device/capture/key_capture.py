"""Captures a table by its journal of keys: the default, which sends each row's latest values.

The journal says which rows changed, and the rows are then read from the table itself. This module
also decides how a snapshot that is due begins, or whether a comparison can take its place.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Busy
from ..queue import gaps
from ..queue.continuity import REPLACED, UNKNOWN, worst
from ..sqlite import journal
from ..sqlite.rows import ROW_OVERHEAD, Row
from . import headings
from .bookmarks import BROKEN, follow_bookmark
from .capture import READ_ROWS, Capture, read_bytes
from .emptying import has_lost_its_rows, note_renumbering

log = logging.getLogger(__name__)


class KeyCapture:
    """The `JournalCapture` of a table without `every_change`."""

    may_scan = True

    def __init__(self, capture: Capture) -> None:
        self._capture, self._lineage, self._database = capture, capture.lineage, capture.database

    def apply_schema(self) -> None:
        """Require a snapshot if the table's columns have changed."""
        if self._capture.heading != self._lineage.record.heading:
            self._lineage.require_snapshot("its schema changed")

    def note_row(self, key: str, row: Row | None) -> None:
        """Do nothing: a comparison finds the rows that REPLACE evicts from such a table."""

    def read_journal(self, now: float) -> bool:
        capture = self._capture
        if self._lineage.progress.snapshot_due and not self._begin_snapshot(now):
            return False
        if not capture.behind:
            return False
        record, connection = self._lineage.record, self._database.connection
        position = journal.Position(*record.journal_position)
        found: dict[str, Row | None] = {}
        missing: Counter[str] = Counter()
        with self._database.reading(capture.schema_version):
            is_same = self._is_continuous()
            try:
                entries = journal.read(connection, capture.chosen.table, position, READ_ROWS)
            except journal.Broken as error:
                self._lineage.note_gap(gaps.JOURNAL_BROKEN, str(error))
                self._lineage.require_snapshot(str(error))
                return True
            if not is_same:  # It was restored to a moment between two reads.
                self._lineage.note_gap(gaps.JOURNAL_BROKEN, BROKEN)
                self._lineage.require_snapshot(BROKEN)
                return True
            room, behind = read_bytes(capture.config), len(entries) == READ_ROWS
            for position, identity in entries:  # noqa: B007 - the last one read is saved below
                key = capture.reader.key(identity)
                if key not in found:
                    row = found[key] = capture.reader.find(connection, key)
                    room -= row.size if row else len(key) + ROW_OVERHEAD
                if record.keep_history and found[key] is None:
                    missing[key] += 1
                if room <= 0:
                    behind = True
                    break
        self._note_missed_rows(missing)
        for key, row in found.items():
            capture.observe(key, row)
        if not behind:
            self._lineage.deleted_rows.note_journal_end(in_snapshot=capture.in_snapshot)
        # An empty journal had no nonce to prove that the file is the same, so compare all rows.
        if found and record.journal_position == list(journal.START):
            capture.suspect_rows()
        record.journal_position, capture.behind = list(position), behind
        if behind:  # There is a backlog, so no reason to wait for more.
            self._lineage.flush_to = self._lineage.progress.queued
        if found and capture.chosen.table.evicts:
            capture.suspect_deletes()
        return behind

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open a read transaction. Raises Busy if rows read now could be from another database."""
        with self._database.reading(self._capture.schema_version):
            if not self._is_continuous():
                self._capture.behind = True  # `read_journal` then asks for the snapshot.
                raise Busy("the database may have been replaced")
            yield

    def _is_continuous(self) -> bool:
        """Return whether rows read in this transaction continue those that were read before."""
        capture, lineage, connection = self._capture, self._lineage, self._database.connection
        is_same = follow_bookmark(connection, lineage)
        if capture.chosen.keep_history and note_renumbering(connection, capture.reader, lineage):
            return False
        return is_same

    def _judge_rebuilt_table(self) -> None:
        """Have the cloud keep the rows of a table that was made again without them."""
        lineage, connection = self._lineage, self._database.connection
        record = lineage.record
        if not record.journal_position:
            return
        # A table that is made again gets a new journal.
        read_to = journal.Position(*record.journal_position)
        if not journal.has_entry(connection, lineage.name, read_to) and has_lost_its_rows(
            connection, self._capture.reader, lineage, self._capture.heading
        ):
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)

    def _note_missed_rows(self, missing: Counter[str]) -> None:
        """Note a gap if a row that the journal names was deleted before it could be read."""
        lineage = self._lineage
        if any(
            not lineage.sent_rows.has_key(key) and lineage.deleted_rows.was_missed(key, entries)
            for key, entries in missing.items()
        ):
            lineage.note_gap(gaps.DELETED_UNSENT, "rows were deleted before they could be sent")

    def _begin_snapshot(self, now: float) -> bool:
        """Begin the snapshot that is due, or a comparison. Returns False if it has to wait."""
        capture = self._capture
        lineage, record, chosen = self._lineage, self._lineage.record, capture.chosen
        if capture.behind:  # Keep moving the bookmark, or the journal's trimming would drop it.
            with self._database.reading(capture.schema_version):
                follow_bookmark(self._database.connection, lineage)
            capture.behind = False
        if lineage.may_compare and headings.only_adds_columns(record.heading, capture.heading):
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
        elif record.heading != capture.heading and record.buffered_rows:
            if not lineage.progress.abandoned:
                return False
            lineage.discard_queue("they have an older schema, and the cloud takes no more of it")
        with self._database.reading(capture.schema_version):
            self._is_continuous()
            self._judge_rebuilt_table()
            position = journal.end(self._database.connection, chosen.table)
            resume_from = self._resume_position()
        was_complete = lineage.progress.complete_at > 0 and not lineage.has_missed_rows
        lineage.deleted_rows.begin_snapshot(all_were_sent=was_complete)
        is_first = not record.heading
        log.info("%r begins a snapshot: %s", lineage.name, lineage.progress.snapshot_due)
        record.heading, record.columns = capture.heading, chosen.columns
        record.keep_history, record.journal_position = chosen.keep_history, list(position)
        record.every_change = False
        if is_first:
            lineage.note_gap(gaps.STATE_LOST, "the agent's state file is new, so its queue is lost")
        lineage.begin_snapshot()
        record.journal_position = list(resume_from or position)
        lineage.has_missed_rows, capture.behind = False, True
        capture.restart_scans()
        return True

    def _compare_instead(self, now: float) -> bool:
        """Stay in the epoch, and send only the rows that differ from those sent."""
        capture = self._capture
        lineage, record, database = self._lineage, self._lineage.record, self._database
        is_wider = record.heading != capture.heading
        lineage.flush_to = lineage.progress.queued
        may_queue = capture.chosen.keep_history or lineage.stream.is_open(now)
        if not may_queue or (is_wider and record.buffered_rows):
            return False
        with database.reading(capture.schema_version):
            self._is_continuous()
            self._judge_rebuilt_table()
            end = journal.end(database.connection, capture.chosen.table)
            resume_from = self._resume_position()
            first, _ = capture.reader.page(database.connection, [], rows=1, size=1)
        if is_wider and not (first and first[0].size < capture.max_payload // 8):
            lineage.stream.abandon(lineage.progress.snapshot_due or "")
        if not lineage.may_compare:
            return self._begin_snapshot(now)
        log.info(
            "%r is compared with what was sent: %s", lineage.name, lineage.progress.snapshot_due
        )
        record.journal_position = list(end)
        lineage.begin_comparison()
        record.journal_position, capture.behind = list(resume_from or end), True
        capture.restart_scans()
        capture.suspect_rows()
        if is_wider:  # The cloud learns of a schema from a batch, so one row goes in any case.
            lineage.add_columns(capture.heading, capture.chosen.columns)
            capture.observe(first[0].key, first[0], force=True)
            lineage.flush_to = lineage.progress.queued
        return True

    def _resume_position(self) -> journal.Position | None:
        """Return where a `keep_history` table resumes in the journal. Notes a gap if it cannot.

        Any other table skips the unread entries, since its snapshot covers them.
        """
        lineage, record = self._lineage, self._lineage.record
        if not (record.keep_history and self._capture.chosen.keep_history):
            return None
        position = journal.Position(*record.journal_position)
        try:
            journal.read(self._database.connection, self._capture.chosen.table, position, 0)
        except journal.Broken as error:
            is_new = (
                record.continuity.verdict == REPLACED or lineage.progress.snapshot_due == BROKEN
            )
            lineage.note_gap(gaps.JOURNAL_BROKEN, BROKEN if is_new else str(error))
            return None
        return position
