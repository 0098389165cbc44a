"""One table's share of the state file: which changes are queued, and when an epoch begins."""

from __future__ import annotations

import json
import logging
import math
import uuid
from typing import Any

from ..sqlite.rows import Row
from . import gaps
from .changes import ENVELOPE_BYTES, ChangeQueue, encode_change, uuid7
from .continuity import REPLACED, SAME, UNKNOWN, worst
from .record import CaptureRecord
from .row_limit import RowLimit
from .sent_rows import SentRows
from .state import State
from .stream import Progress, Stream

log = logging.getLogger(__name__)

_TOO_LARGE_FOR_LINK = "a change was too large for the broker or the link"
# In `unproven_to`, while the comparison is under way.
_OPEN_END = 2**62


class LocalLineage:
    """The device's side of a lineage: queues a table's changes until they are receipted.

    Changes go to the open transaction of the state file. Call `save` before it commits.
    """

    def __init__(self, state: State, id: int, name: str, progress: Progress, record: CaptureRecord):
        self.id, self.name, self.progress, self.record = id, name, progress, record
        self.state = state
        self.queue = ChangeQueue(state, id, progress, record)
        self.sent_rows = SentRows(state, id, record)
        self.row_limit = RowLimit()
        self.stream = Stream(progress, sent=progress.receipted)
        # Changes up to this number are due to be sent, even in a small batch.
        self.flush_to = progress.queued
        # Verify waits for the changes up to this number, so a newer change replaces none of them.
        self.awaited_to = 0
        self.deleted_rows = gaps.DeletedRows()
        # Whether a gap was noted since the last snapshot began.
        self.has_missed_rows = False
        # For the cloud to offer in a review. An epoch's first batch carries them.
        self.indexes: list[dict[str, Any]] = []
        # How many rows the snapshot has in all, once they are counted.
        self.snapshot_rows: int | None = None
        # How many rows the comparison has read.
        self.compared_rows = 0
        self._saved: object = None

    @classmethod
    def load_all(cls, state: State) -> dict[str, LocalLineage]:
        """Read every lineage from the state file, by table name."""
        found = {}
        for row in state.fetch_rows("lineages"):
            progress = Progress(**json.loads(row["progress"]))
            record = CaptureRecord.from_json(json.loads(row["record"]))
            lineage = found[row["name"]] = cls(state, row["id"], row["name"], progress, record)
            lineage._saved = lineage._fields()
        return found

    def save(self) -> None:
        """Write `progress` and `record` to the state file, if they have changed."""
        fields = self._fields()
        if fields != self._saved:
            self.state.run("save_lineage", self.id, self.name, *map(json.dumps, fields))
            self._saved = fields

    def remove(self) -> None:
        """Delete the lineage from the state file, with its queue and its sent rows."""
        self.queue.remove_through(self.progress.queued)
        self.sent_rows.clear()
        self.state.run("clear_unique_values", self.id)
        self.state.run("remove_lineage", self.id)

    @property
    def unsent_bytes(self) -> int:
        return self.record.buffered_bytes - sum(batch.size for batch in self.stream.in_flight)

    @property
    def is_in_snapshot(self) -> bool:
        """Whether the cloud has yet to receipt the end of the epoch's snapshot."""
        return not 0 < self.progress.complete_at <= self.progress.receipted

    @property
    def may_compare(self) -> bool:
        """Whether `sent_rows` is what the mirror will hold, so that differences are enough."""
        progress, record = self.progress, self.record
        is_whole = progress.complete_at and not (progress.abandoned or progress.rejection)
        is_same = record.continuity.verdict != REPLACED and not record.continuity.seals
        return bool(is_whole and is_same and not record.every_change)

    def problem(self) -> str | None:
        """Return what keeps the mirror from being equal, for people to read, or None."""
        return self.record.error or self.progress.rejection or self.skipped_rows()

    def skipped_rows(self) -> str | None:
        """Describe the rows that cannot be sent, if there are any."""
        keys = [key[:200] for key in self.sent_rows.oversized_keys()]
        where = "" if self.row_limit.max_bytes == math.inf else " before the connection is cut"
        return f"rows too large to send{where}, among them {', '.join(keys)}" if keys else None

    def note_gap(self, cause: str, detail: str) -> None:
        """Note for the cloud that changes may be lost, unless a snapshot makes up for them."""
        if not self.record.can_have_gaps:
            return
        pending = self.record.gap
        if pending and pending["cause"] != gaps.STATE_LOST:  # The first cause explains the rest.
            cause, detail = pending["cause"], pending["detail"]
        elif cause != gaps.STATE_LOST:
            log.warning("%r has a gap: %s", self.name, detail)
        self.record.gap = {"id": uuid.uuid4().hex, "cause": cause, "detail": detail}
        self.has_missed_rows = True

    def forget_gap(self, gap_id: str) -> None:
        """Stop reporting a gap that the cloud has recorded, unless it has grown since."""
        if self.record.gap and self.record.gap["id"] == gap_id:
            self.record.gap = None

    def forget_cloud(self, reason: str) -> None:
        """Drop all that the cloud has said of this table, and require a snapshot."""
        progress = self.progress
        progress.paused, progress.pause_reason, progress.rejection = False, None, None
        progress.state_version = progress.server_watermark = 0
        if self.record.gap and self.record.gap["cause"] == gaps.CLOUD_LOST_ROWS:
            self.record.gap = None
        self.stream.abandon(reason)
        progress.snapshot_due = reason

    def observe(self, key: str, row: Row | None, max_payload: int, *, force: bool = False) -> None:
        """Queue the change that makes the mirror hold `row` under `key`. None is a deleted row.

        Nothing is queued if the row was last sent with these values, except with `force`.
        """
        first = self.progress.queued + 1
        self._queue(key, row, max_payload, force=force)
        if self.record.every_change and self.progress.queued == first:
            self.queue.mark_scanned(first)

    def queue_change(self, op: str, key: str, row: Row | None, max_payload: int) -> None:
        """Queue a change that the application made, even if the row's values are the same."""
        queued = self.progress.queued
        self._queue(key, row, max_payload, force=True, op=op)
        if row and self.progress.queued == queued:
            self.note_gap(gaps.VALUES_MISSED, "a change was too large to send")

    def _queue(
        self, key: str, row: Row | None, max_payload: int, *, force: bool, op: str | None = None
    ) -> None:
        record, sent_rows = self.record, self.sent_rows
        entry = sent_rows.get(key)
        if row is None:
            if entry:
                sent_rows.remove(key)
                if record.keep_history:
                    self.deleted_rows.note_removed(key)
                if entry[0] is None:
                    self.note_gap(gaps.DELETED_UNSENT, "a row too large to send was deleted")
            if (entry or force) and not record.keep_history:
                self._drop_superseded(entry)
                self.queue.append(encode_change(self.progress.queued + 1, "delete", key, b"null"))
            return
        digest: int | None
        body, digest = sent_rows.encode(row)
        if entry and entry[0] == digest and not force:
            return
        op = op or ("update" if entry else "insert")
        body = encode_change(self.progress.queued + 1, op, key, body)
        room = self.room_for_rows(int(min(max_payload, self.row_limit.broker_payload)))
        if row.too_large or len(body) > min(room, self.max_change_bytes):
            digest = None
        else:
            self.queue.append(body, as_insert=self._drop_superseded(entry))
        sent_rows.put(key, digest, self.progress.queued, is_new=entry is None)

    def require_snapshot(self, reason: str) -> None:
        if not self.progress.snapshot_due:
            log.warning("%r is out of step: %s", self.name, reason)
            self.progress.snapshot_due = reason

    def begin_comparison(self) -> None:
        """Cancel the snapshot that is due, and stay in this epoch. The caller compares all rows."""
        record, continuity = self.record, self.record.continuity
        if continuity.verdict != SAME or record.unproven_to > self.progress.published:
            record.unproven_to = _OPEN_END
        continuity.verdict, self.progress.snapshot_due = SAME, None
        record.is_comparing, self.compared_rows = True, 0
        continuity.seal(self.progress.queued, record.journal_position)

    def end_comparison(self) -> None:
        self.record.is_comparing = False
        self.record.unproven_to = min(self.record.unproven_to, self.progress.queued)

    def add_columns(self, heading: str, columns: list[str]) -> None:
        """Use a heading that only adds columns. The queue must be empty."""
        record = self.record
        record.added_columns += len(columns) - len(record.columns)
        record.extended_at = self.progress.queued + 1
        record.extended_hash = json.loads(record.heading)["schema_hash"]
        record.heading, record.columns = heading, columns

    def begin_snapshot(self) -> None:
        """Start a new epoch at `record.journal_position`. Queued changes move into it.

        If they may be from another database, the snapshot's own rows follow in one more epoch.
        """
        record, self.snapshot_rows = self.record, None
        if record.unproven_to:  # The cloud may have been restored to before those changes.
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)
        record.added_columns = record.extended_at = record.unproven_to = 0
        record.is_comparing = False
        self.sent_rows.clear()
        self.queue.remove_markers()
        record.snapshot_after = []
        self.record.continuity.seal(self.progress.queued, self.record.journal_position)
        self._begin_epoch(self._pass_seals(), renumber=not self.record.buffered_rows)
        self.flush_to = self.progress.queued

    def end_snapshot(self) -> None:
        """Mark the last queued change as the one that completes the snapshot."""
        queued = self.progress.queued
        if queued <= self.progress.published or self.queue.first_after(queued - 1) is None:
            self.queue.append(b"")  # No row is left to carry the end, so a marker does.
        self.progress.complete_at = self.flush_to = self.progress.queued
        self.record.snapshot_after = None

    def discard_queue(self, reason: str) -> None:
        """Empty the queue and abandon the epoch, so that a snapshot is sent instead."""
        if self.record.buffered_bytes:
            self.note_gap(gaps.QUEUE_DISCARDED, f"unsent changes were discarded: {reason}")
        self.stream.abandon(reason)
        self.queue.remove_through(self.progress.queued)

    def drop_unsent_changes(self, reason: str) -> bool:
        """Drop the changes that were never published, for a comparison to find again.

        Returns False, and drops nothing, unless the snapshot is complete and only the table's
        present rows matter.
        """
        keep_through = max(self.progress.published, self.progress.complete_at)
        has_unsent = self.queue.first_after(keep_through) is not None
        if self.record.can_have_gaps or not (has_unsent and self.may_compare):
            return False
        self.sent_rows.invalidate_after(keep_through, self.queue.deleted_keys_after(keep_through))
        self.queue.remove_after(keep_through)
        self.require_snapshot(reason)
        return True

    def note_connection_lost(self, age: float) -> None:
        """Go back to the last receipt, and skip a row on which too many connections have ended."""
        first = self.stream.in_flight[0] if self.stream.in_flight else None
        self.stream.disconnect()
        if not (first and first.is_oversized):
            return
        gives_up = self.row_limit.note_failure(first, age, every_change=self.record.every_change)
        if gives_up and self.skip_change(first.last_seq):
            self.row_limit.lower_below(first.size)

    @property
    def max_change_bytes(self) -> float:
        """The size above which a change is skipped without an attempt to send it."""
        return math.inf if self.record.every_change else self.row_limit.max_bytes

    def pass_seals(self) -> None:
        """Begin another epoch, once no change from an earlier database is left in the queue."""
        progress = self.progress
        is_sealed = self.record.continuity.seals and not progress.abandoned
        if is_sealed and (verdict := self._pass_seals()) != SAME:
            due = progress.snapshot_due
            self._begin_epoch(verdict, renumber=False)
            progress.snapshot_due = due

    def room_for_rows(self, payload: int) -> int:
        heading = self.record.heading
        return payload - ENVELOPE_BYTES - len(heading if heading.isascii() else heading.encode())

    def skip_change(self, seq: int) -> bool:
        """Take a change out of the queue if it is the first, and note its row as too large."""
        if self.queue.first_after(0) != seq:
            return False
        is_latest = self.sent_rows.mark_oversized(seq)
        if self.record.every_change or not is_latest:
            self.note_gap(gaps.VALUES_MISSED, _TOO_LARGE_FOR_LINK)
        self.queue.remove_through(seq)
        if seq == self.progress.complete_at:
            self.queue.put(seq, b"")
        return True

    def _drop_superseded(self, entry: tuple[int | None, int] | None) -> bool:
        """Remove a row's previous change from the queue, if it was never published.

        `entry` is from `SentRows.get`. Returns whether an insert was removed.
        """
        if self.record.every_change:
            return False
        progress = self.progress
        # A snapshot that lacked the row at its end would have the cloud remove it.
        keep_through = max(
            progress.published, progress.complete_at, self.awaited_to, self.record.unproven_to
        )
        if entry is None or entry[0] is None or entry[1] <= keep_through:
            return False
        return self.queue.remove(entry[1])

    def _begin_epoch(self, verdict: str, *, renumber: bool) -> None:
        self.record.continuity.end_epoch(self.progress.epoch, self.progress.published, verdict)
        self.stream.begin_epoch(uuid7(), renumber=renumber)
        self.awaited_to = 0

    def _pass_seals(self) -> str:
        return self.record.continuity.pass_seals(self.queue.first_after(0))

    def _fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        record = {**vars(self.record), "continuity": dict(vars(self.record.continuity))}
        return dict(vars(self.progress)), record
