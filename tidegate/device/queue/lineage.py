"""One table's share of the state file: which changes are queued, and when an epoch begins."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any

from tidegate.wire.stamps import KEY_WAS_FREE, stamp_at

from ..sqlite.rows import Row
from . import gaps
from .changed_rows import FREE, ChangedRows
from .changes import BATCH_BYTES, ENVELOPE_BYTES, STAMP_BYTES, ChangeQueue, encode_change, uuid7
from .continuity import REPLACED, SAME, UNKNOWN, Part, worst
from .record import CaptureRecord
from .row_limit import RowLimit
from .sent_rows import SentRow, SentRows
from .shares import Shares
from .state import State
from .stream import Progress, Stream
from .timeline import Timeline

log = logging.getLogger(__name__)

_TOO_LARGE_FOR_LINK = "a change was too large for the broker or the link"
# In `unproven_to`, while the comparison is under way.
_OPEN_END = 2**62


class LocalLineage:
    """The device's side of a lineage: queues a table's changes until they are receipted.

    Changes go to the open transaction of the state file. Call `save` before it commits.
    """

    def __init__(
        self,
        state: State,
        timeline: Timeline,
        id: int,
        name: str,
        progress: Progress,
        record: CaptureRecord,
    ) -> None:
        self.id, self.name, self.progress, self.record = id, name, progress, record
        self.state, self.timeline = state, timeline
        self.changed = ChangedRows(state, id, record)
        self.queue = ChangeQueue(state, id, progress, record)
        self.sent_rows = SentRows(state, id, record)
        self.row_limit = RowLimit()
        self.stream = Stream(progress, sent=progress.receipted)
        self.shares = Shares(self.stream, record)
        # Changes up to this number are due to be sent, even in a small batch.
        self.flush_to = progress.queued
        # Verify waits for the changes up to this number, so a newer change replaces none of them.
        self.awaited_to = 0
        # Whether the buffer has room for more of its rows.
        self.has_room = True
        # Whether the journal has named a write, which may have evicted another row.
        self.was_written = False
        # For the cloud to offer in a review. An epoch's first batch carries them.
        self.indexes: list[dict[str, Any]] = []
        self.references: list[str] = []
        # How many rows the snapshot has in all, once they are counted.
        self.snapshot_rows: int | None = None
        # How many rows the comparison has read.
        self.compared_rows = 0
        # A step passes over a resting table, and does not save it. Wake it before changing it.
        self.is_resting = False
        self._saved: object = None

    @classmethod
    def load_all(cls, state: State, timeline: Timeline | None = None) -> dict[str, LocalLineage]:
        """Read every lineage from the state file, by table name."""
        found = {}
        for row in state.fetch_rows("lineages"):
            progress = Progress(**json.loads(row["progress"]))
            record = CaptureRecord.from_json(json.loads(row["record"]))
            lineage = cls(state, timeline or Timeline(), row["id"], row["name"], progress, record)
            found[lineage.name] = lineage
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
        self.changed.clear()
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
    def is_idle(self) -> bool:
        """Whether it has nothing to queue, cut, send or report."""
        record, progress = self.record, self.progress
        has_rows = record.buffered_rows or record.changed_rows or record.replayed_to is not None
        is_in_cut = record.shares or record.partners or record.is_ahead
        is_uncut = progress.queued != record.cut_at or record.promised > progress.queued
        has_news = record.gap or progress.paused or self.was_written or self.problem()
        is_limited = not self.has_room or self.row_limit.max_bytes != math.inf
        is_pending = record.continuity.seals or record.every_change or not self.shares.are_used
        return not (has_rows or is_in_cut or is_uncut or has_news or is_limited or is_pending)

    @property
    def is_flush_due(self) -> bool:
        is_large, shares = self.unsent_bytes >= BATCH_BYTES // 2, self.shares
        return is_large or self.flush_to > max(self.stream.sent, shares.end * shares.are_used)

    @property
    def may_compare(self) -> bool:
        """Whether `sent_rows` is what the mirror will hold, so that differences are enough."""
        progress, record = self.progress, self.record
        is_whole = progress.complete_at and not (progress.abandoned or progress.rejection)
        return bool(is_whole and record.continuity.verdict != REPLACED and not record.every_change)

    @property
    def knows_all_keys(self) -> bool:
        """Whether a key that is neither sent nor marked is one that the table does not have."""
        record = self.record
        return record.snapshot_after is None and not (record.is_comparing or record.blind_at)

    @property
    def sending(self) -> Part:
        """The part of the queue that is sent now."""
        seals = self.record.continuity.seals
        return seals[0] if seals else self._open_part(None)

    def problem(self) -> str | None:
        """Return what keeps the mirror from being equal, for people to read, or None."""
        return self.record.error or self.progress.rejection or self.skipped_rows()

    def skipped_rows(self) -> str | None:
        """Describe the rows that cannot be sent, if there are any."""
        keys = [key[:200] for key in self.sent_rows.oversized_keys()]
        where = "" if self.row_limit.max_bytes == math.inf else " before the connection is cut"
        return f"rows too large to send{where}, among them {', '.join(keys)}" if keys else None

    def note_gap(self, cause: str, detail: str, rows: int = 0) -> None:
        """Note for the cloud that changes may be lost, and how many rows are known to be."""
        pending = self.record.gap
        if cause != gaps.STATE_LOST and (not pending or pending["cause"] == gaps.STATE_LOST):
            log.warning("%r has a gap: %s", self.name, detail)
        self.record.gap = gaps.widened(pending, cause, detail, rows)

    def note_lost_changes(self, cause: str, detail: str) -> None:
        """Note a gap if the table has `every_change`. Any other table loses no row by it."""
        if self.record.every_change:
            self.note_gap(cause, detail)

    def give_up_unread_rows(self, detail: str) -> None:
        """Unmark all keys, since their rows are gone, and count those that were never sent."""
        keys = self.changed.due(-1) if self.record.changed_rows else []
        if unread := sum(not self.sent_rows.has_key(key) for key in keys):
            self.note_gap(gaps.DELETED_UNSENT, detail, unread)
        self.changed.clear()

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
        first, record = self.progress.queued + 1, self.record
        mark, entry = self.changed.get(key), self.sent_rows.get(key)
        born = max(self.changed.take(key), 0) if mark else 0
        unseen = stamp_at(record.blind_at or self.timeline.seq)
        if row is None:
            if entry or force:
                self.queue_delete(key, unseen, entry)
            elif mark and record.blind_at and mark[0] != FREE:
                self.note_gap(gaps.DELETED_UNSENT, "rows were deleted before they were read", 1)
            elif born & KEY_WAS_FREE:  # REPLACE has evicted it, which fires no trigger.
                record.brief_rows += 1
        else:
            if not born and record.snapshot_after is None:
                born = unseen | KEY_WAS_FREE
            self._queue_row(row, entry, born, max_payload, force=force)
        if self.progress.queued < first:
            return
        if record.every_change:
            self.queue.mark_scanned(first)
        elif entry and not (mark or force) and record.unproven_to == _OPEN_END:
            self.note_gap(gaps.JOURNAL_BROKEN, gaps.CHANGED_UNSEEN)

    def queue_change(self, op: str, row: Row, born: int, max_payload: int) -> None:
        """Queue a write of the application's, even if the row's values are the same."""
        queued, entry = self.progress.queued, self.sent_rows.get(row.key)
        self._queue_row(row, entry, born, max_payload, force=True, op=op)
        if self.progress.queued == queued:
            self.note_gap(gaps.VALUES_MISSED, "a change was too large to send")

    def queue_delete(self, key: str, stamp: int, entry: SentRow | None) -> None:
        """Queue a delete, behind any change of its row. `entry` is from `SentRows.get`."""
        if entry:
            self.sent_rows.remove(key)
            if entry.digest is None:
                self.note_gap(gaps.DELETED_UNSENT, "a row too large to send was deleted", rows=1)
        body = encode_change(self.progress.queued + 1, "delete", key, b"null")
        self.queue.append(body, stamp, int(self.timeline.seconds))
        self.record.deleted_at = self.progress.queued

    def _queue_row(
        self,
        row: Row,
        entry: SentRow | None,
        born: int,
        max_payload: int,
        *,
        force: bool,
        op: str | None = None,
    ) -> None:
        digest: int | None
        values, digest = self.sent_rows.encode(row)
        if entry and entry.digest == digest and not force:
            return
        op = op or ("update" if entry and entry.digest is not None else "insert")
        born, seq = entry.born if entry else born, self.progress.queued + 1
        body = encode_change(seq, op, row.key, values)
        room = self.room_for_rows(int(min(max_payload, self.row_limit.broker_payload)))
        if row.too_large or len(body) > min(room, self.max_change_bytes):
            digest = None
        else:
            seen: int | None = int(self.timeline.seconds)
            if (dropped := self._drop_superseded(entry)) and dropped[0] == "insert":
                body, seen = encode_change(seq, "insert", row.key, values), dropped[1]
            self.queue.append(body, born, seen)
            self.record.first_read_at = self.record.first_read_at or self.timeline.seq
        sent = SentRow(digest, self.progress.queued, born)
        self.sent_rows.put(row.key, sent, is_new=entry is None)

    def require_snapshot(self, reason: str) -> None:
        if not self.progress.snapshot_due:
            log.warning("%r is out of step: %s", self.name, reason)
            self.progress.snapshot_due = reason

    def begin_comparison(self) -> None:
        """Cancel the snapshot that is due, and stay in this epoch. The caller compares all rows."""
        record, continuity = self.record, self.record.continuity
        if continuity.verdict != SAME or record.unproven_to > self.progress.published:
            if record.buffered_rows:
                self.seal(None)
            record.unproven_to = _OPEN_END
        continuity.verdict, continuity.rows_bookmark = SAME, ""
        record.is_comparing, self.compared_rows, self.progress.snapshot_due = True, 0, None

    def end_comparison(self) -> None:
        self.record.is_comparing, self.record.blind_at = False, 0
        self.record.unproven_to = min(self.record.unproven_to, self.progress.queued)

    def add_columns(self, heading: str, columns: list[str]) -> None:
        """Go on in this epoch with a heading that only adds columns."""
        record = self.record
        self.seal(None)
        record.added_columns += len(columns) - len(record.columns)
        record.extended_at = self.progress.queued + 1
        record.extended_hash = json.loads(record.heading)["schema_hash"]
        record.heading, record.columns = heading, columns

    def seal(self, verdict: str | None) -> None:
        """Have what is queued sent as it is. With a `verdict`, later changes get a new epoch."""
        self.record.continuity.seal(self._open_part(verdict))
        self.record.continuity.rows_bookmark = ""
        self.flush_to = self.progress.queued

    def begin_snapshot(self, heading: str, columns: list[str]) -> None:
        """Start to queue every row again, behind what is queued."""
        record, progress, continuity = self.record, self.progress, self.record.continuity
        if progress.rejection:  # The cloud would refuse them again.
            self.discard_queue(progress.rejection)
        # The cloud may have been restored to before the unproven changes.
        verdict = worst(continuity.verdict, UNKNOWN if record.unproven_to else SAME)
        may_share = record.every_change or not any(seal.verdict for seal in continuity.seals)
        self.seal(verdict)
        is_shared = progress.abandoned and self._move_to_new_epoch(heading, may_share=may_share)
        if verdict != SAME or record.deleted_at:
            record.deleted_at = progress.queued if record.buffered_rows else 0
        self.changed.keep_due(with_births=False)
        # The snapshot removes no row of its own epoch, so those stay known: one may have gone with
        # no trigger. With `every_change` another snapshot follows.
        keeps_queued = is_shared and not record.every_change
        self.sent_rows.clear(self.queue.first_after(0) if keeps_queued else None)
        record.heading, record.columns, record.snapshot_after = heading, columns, []
        record.origin, record.origin_at, record.replayed_to = self.timeline.origin(), 0, 0
        record.added_columns = record.extended_at = record.unproven_to = record.blind_at = 0
        record.is_comparing, continuity.verdict, self.snapshot_rows = False, SAME, None
        record.leave_cuts(self.name)
        record.promised = record.changes_ended_at = 0
        progress.complete_at, progress.snapshot_due = 0, None
        record.shared_entry = self.timeline.seq
        self.pass_seals()
        if not record.buffered_rows:
            progress.queued = self.flush_to = 0

    def end_snapshot(self) -> None:
        """Mark the last queued change as the one that completes the snapshot."""
        queued = self.progress.queued
        if queued <= self._fixed_to() or self.queue.first_after(queued - 1) is None:
            self.queue.append(b"")  # No row is left to carry the end, so a marker does.
        self.progress.complete_at = self.flush_to = self.progress.queued
        self.record.snapshot_after, self.record.blind_at = None, 0
        self.changed.keep_due(with_births=True)

    def discard_queue(self, reason: str) -> None:
        """Empty the queue and abandon the epoch, so that a snapshot is sent instead."""
        if self.record.buffered_bytes:
            self.note_gap(gaps.QUEUE_DISCARDED, f"unsent changes were discarded: {reason}")
        self.stream.abandon(reason)
        self.queue.remove_through(self.progress.queued)

    def discard_first_snapshot(self, reason: str) -> None:
        """Empty the queue if the cloud has none of it, and a snapshot would bring it all back."""
        progress, record = self.progress, self.record
        is_unsent = not (progress.published or progress.server_watermark)
        if is_unsent and record.deleted_at is None and not record.every_change:
            self.stream.abandon(reason)
            self.queue.remove_through(progress.queued)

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
        """Begin another epoch, once no change of the sealed one is left in the queue."""
        continuity = self.record.continuity
        is_sealed = continuity.seals and not self.progress.abandoned
        if is_sealed and (verdict := continuity.pass_seals(self.queue.first_after(0))):
            self._begin_epoch(verdict)

    def room_for_rows(self, payload: int, heading: str = "") -> int:
        heading = heading or self.record.heading
        size = len(heading if heading.isascii() else heading.encode())
        return payload - ENVELOPE_BYTES - STAMP_BYTES - size

    def skip_change(self, seq: int) -> bool:
        """Take a change out of the queue if it is the first, and note its row as too large."""
        if self.queue.first_after(0) != seq:
            return False
        is_latest = self.sent_rows.mark_oversized(seq)
        if self.record.every_change or not is_latest:
            self.note_gap(gaps.VALUES_MISSED, _TOO_LARGE_FOR_LINK)
        self.queue.remove_through(seq)
        self.shares.through = None  # It moved on when the change was first published.
        self.record.shares = [each._replace(through=None) for each in self.record.shares]
        if seq == self.sending.complete_at or (self.shares.are_used and seq <= self.shares.end):
            self.queue.put(seq, b"")
        return True

    def _drop_superseded(self, entry: SentRow | None) -> tuple[str, int | None] | None:
        """Remove a row's previous change from the queue, if it was never published."""
        if self.record.every_change or entry is None or entry.digest is None:
            return None
        # A snapshot that lacked the row at its end would have the cloud remove it.
        kept = (self.progress.complete_at, self.awaited_to, self.record.unproven_to)
        if entry.seq <= max(self._fixed_to(), self.shares.end, *kept):
            return None
        self.record.superseded += self.shares.are_used
        return self.queue.remove(entry.seq)

    def _fixed_to(self) -> int:
        """Return the last change that is published or sealed."""
        seals = self.record.continuity.seals
        return max(self.progress.published, seals[-1].last_seq if seals else 0)

    def _open_part(self, verdict: str | None) -> Part:
        record = self.record
        return Part(
            self.progress.queued,
            verdict,
            record.continuity.rows_bookmark or self.timeline.bookmark,
            record.heading,
            record.origin,
            record.origin_at,
            self.progress.complete_at,
            record.unproven_to,
            record.extended_at,
            record.extended_hash,
        )

    def _move_to_new_epoch(self, heading: str, *, may_share: bool) -> bool:
        """Leave an abandoned epoch. Its queued changes go on in a new one, but end no snapshot.

        Returns whether the snapshot shares their epoch.
        """
        continuity, seals = self.record.continuity, self.record.continuity.seals
        last = next(place for place, seal in enumerate(seals) if seal.verdict)
        for seal in seals[: last + 1]:
            self.queue.remove_marker(seal.complete_at)
        unfinished = [seal._replace(complete_at=0, extended_at=0) for seal in seals[: last + 1]]
        continuity.seals = [*unfinished, *seals[last + 1 :]]
        is_alike = len(seals) == 1 and (seals[0].verdict, seals[0].heading) == (SAME, heading)
        if is_shared := may_share and is_alike:
            continuity.seals = []
        self._begin_epoch(continuity.pass_seals(self.queue.first_after(0)) or SAME)
        self.progress.abandoned = False
        return is_shared

    def _begin_epoch(self, verdict: str) -> None:
        self.record.continuity.end_epoch(self.progress.epoch, self.progress.published, verdict)
        self.stream.begin_epoch(uuid7())
        self.awaited_to, self.record.left_out = 0, {}

    def _fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        record = {**vars(self.record), "continuity": dict(vars(self.record.continuity))}
        return dict(vars(self.progress)), record


def wake(lineages: Iterable[LocalLineage]) -> None:
    for lineage in lineages:
        lineage.is_resting = False


def awake(lineages: Mapping[str, LocalLineage]) -> list[LocalLineage]:
    return [each for each in lineages.values() if not each.is_resting]
