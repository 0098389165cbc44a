"""One table's share of the state file: its queue, its ledger and its place in the stream."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import uuid
from dataclasses import dataclass, field
from typing import Any

from tidegate.wire.keys import MAX_KEY_LENGTH, mirror_key
from tidegate.wire.values import dumps, to_wire

from ..sqlite.rows import Row
from . import gaps
from .changes import ENVELOPE_BYTES, encode_change, key_of, uuid7
from .continuity import REPLACED, SAME, UNKNOWN, Continuity, worst
from .state import State
from .stream import Progress, Stream

log = logging.getLogger(__name__)

# A large change is skipped after this many connections, if they lasted this long together. With
# `every_change` that loses it, so it gets longer.
_OUTSIZE_ATTEMPTS, _OUTSIZE_SECONDS, _EVERY_CHANGE_SECONDS = 3, 30, 600
_TOO_LARGE_FOR_LINK = "a change was too large for the broker or the link"
# In `unproven_to`, while the comparison is under way.
_OPEN_END = 2**62
_INSERT, _UPDATE = b'"op":"insert"', b'"op":"update"'


def _digest(body: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(body, digest_size=8).digest(), "big", signed=True)


@dataclass
class _Outsize:
    """A change that is much larger than a batch, and how sending it has gone."""

    seq: int = 0
    attempts: int = 0
    total_age: float = 0.0
    longest_age: float = 0.0
    # Larger changes are skipped.
    limit: float = math.inf


@dataclass
class CaptureRecord:
    """What capture has to remember of a table across a restart."""

    # The schema of the epoch's rows, as `headings.heading` gives it, and its columns' names.
    heading: str = ""
    columns: list[str] = field(default_factory=list)
    # How many of the last columns were added within the epoch. The change that first had the
    # newest of them, and the `schema_hash` before.
    added_columns: int = 0
    extended_at: int = 0
    extended_hash: str = ""
    # The changes up to this number may be from another database than the rows that they replace.
    unproven_to: int = 0
    # Whether a comparison that stands in for a snapshot is under way.
    is_comparing: bool = False
    keep_history: bool = False
    every_change: bool = False
    journal_position: list[int] = field(default_factory=list)
    # With `every_change`: the place in the journal of changes, and the names that its keys have.
    change_position: list[int] = field(default_factory=list)
    identity: list[str] = field(default_factory=list)
    # The database's `schema_version` when that journal was last read to its end.
    indexes_version: int = 0
    # The first and last number of each queued run of rows that came from a scan, not that journal.
    scanned: list[list[int]] = field(default_factory=list)
    # The place, in wire values, up to which a snapshot has read. None when none is under way.
    snapshot_after: list[Any] | None = None
    ledger_rows: int = 0
    buffered_rows: int = 0
    buffered_bytes: int = 0
    error: str | None = None
    # The id, cause and detail of a gap that the cloud has not recorded yet.
    gap: dict[str, str] | None = None
    continuity: Continuity = field(default_factory=Continuity)
    # The fields of an `emptying.Numbering`, for a table with `keep_history`.
    numbering: list[Any] = field(default_factory=list)

    @property
    def can_have_gaps(self) -> bool:
        """Whether the queue may hold changes that no snapshot could bring back."""
        return self.keep_history or self.every_change

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> CaptureRecord:
        # A file of format 1 has only the place up to which the journal was read.
        before = dict.fromkeys(("bookmark", "rows_bookmark"), fields["journal_position"])
        return cls(
            **{**fields, "continuity": Continuity.from_json(fields.get("continuity", before))}
        )


class LocalLineage:
    """The device's side of a lineage: queues a table's changes until they are receipted.

    Changes go to the open transaction of the state file. Call `save` before it commits.
    """

    def __init__(self, state: State, id: int, name: str, progress: Progress, record: CaptureRecord):
        self.id, self.name, self.progress, self.record = id, name, progress, record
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
        self._outsize = _Outsize()
        # The largest message that the broker takes.
        self.broker_payload = math.inf
        self._state = state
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
            self._state.run("save_lineage", self.id, self.name, *map(json.dumps, fields))
            self._saved = fields

    def remove(self) -> None:
        """Delete the lineage from the state file, with its queue and its ledger."""
        self.dequeue_through(self.progress.queued)
        self._state.run("clear_ledger", self.id)
        self._state.run("clear_unique_values", self.id)
        self._state.run("remove_lineage", self.id)

    @property
    def state(self) -> State:
        return self._state

    @property
    def unsent_bytes(self) -> int:
        return self.record.buffered_bytes - sum(batch.size for batch in self.stream.in_flight)

    @property
    def is_in_snapshot(self) -> bool:
        """Whether the cloud has yet to receipt the end of the epoch's snapshot."""
        return not 0 < self.progress.complete_at <= self.progress.receipted

    @property
    def may_compare(self) -> bool:
        """Whether the ledger says what the mirror will hold, so that only differences need go."""
        progress, record = self.progress, self.record
        is_whole = progress.complete_at and not (progress.abandoned or progress.rejection)
        is_same = record.continuity.verdict != REPLACED and not record.continuity.seals
        return bool(is_whole and is_same and not record.every_change)

    def problem(self) -> str | None:
        """Return what keeps the mirror from being equal, for people to read, or None."""
        return self.record.error or self.progress.rejection or self.skipped_rows()

    def skipped_rows(self) -> str | None:
        """Describe the rows that cannot be sent, if there are any."""
        keys = [key[:200] for (key,) in self._state.run("unsent_keys", self.id)]
        where = "" if self._outsize.limit == math.inf else " before the connection is cut"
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

    def ledger_keys(self, after: str, limit: int) -> list[str]:
        return [key for (key,) in self._state.run("ledger_keys", self.id, after, limit)]

    def last_change(self, key: str) -> int:
        """The number of the row's last change, or 0 if it is gone or could not be sent."""
        digest, seq = self._state.run("ledger_entry", self.id, key).fetchone() or (None, 0)
        return 0 if digest is None else int(seq)

    def oldest_change(self) -> int:
        """Return the lowest sequence number under which a row still in the table was last sent."""
        (oldest,) = self._state.run("oldest_change", self.id).fetchone()
        return self.progress.queued + 1 if oldest is None else int(oldest)

    def whole_keys(self, shortened: set[str]) -> dict[str, str]:
        """Map keys that the mirror has shortened to the whole keys, where the ledger has them."""
        keys = self._state.run("long_keys", self.id, MAX_KEY_LENGTH) if shortened else ()
        return {short: key for (key,) in keys if (short := mirror_key(key)) in shortened}

    def has_row(self, key: str) -> bool:
        """Return whether the ledger has this key."""
        return self._state.run("ledger_entry", self.id, key).fetchone() is not None

    def has_values(self, row: Row) -> bool:
        """Return whether the ledger has this row as it is."""
        entry = self._state.run("ledger_entry", self.id, row.key).fetchone()
        return entry is not None and entry[0] == self._encode(row)[1]

    def observe(self, key: str, row: Row | None, max_payload: int, *, force: bool = False) -> None:
        """Queue the change that makes the mirror hold `row` under `key`. None is a deleted row.

        Nothing is queued if the ledger already has this row, except with `force`.
        """
        first = self.progress.queued + 1
        self._queue(key, row, max_payload, force=force)
        if self.record.every_change and self.progress.queued == first:
            runs = self.record.scanned
            if runs and runs[-1][1] == first - 1:
                self.record.scanned = [*runs[:-1], [runs[-1][0], first]]
            else:
                self.record.scanned = [*runs, [first, first]]

    def queue_change(self, op: str, key: str, row: Row | None, max_payload: int) -> None:
        """Queue a change that the application made, whatever the ledger has."""
        queued = self.progress.queued
        self._queue(key, row, max_payload, force=True, op=op)
        if row and self.progress.queued == queued:
            self.note_gap(gaps.VALUES_MISSED, "a change was too large to send")

    def _queue(
        self, key: str, row: Row | None, max_payload: int, *, force: bool, op: str | None = None
    ) -> None:
        run, record = self._state.run, self.record
        entry = run("ledger_entry", self.id, key).fetchone()
        if row is None:
            if entry:
                run("remove_ledger_entry", self.id, key)
                record.ledger_rows -= 1
                if record.keep_history:
                    self.deleted_rows.note_removed(key)
                if entry[0] is None:
                    self.note_gap(gaps.DELETED_UNSENT, "a row too large to send was deleted")
            if (entry or force) and not record.keep_history:
                self._drop_superseded(entry)
                self._enqueue(encode_change(self.progress.queued + 1, "delete", key, b"null"))
            return
        digest: int | None
        body, digest = self._encode(row)
        if entry and entry[0] == digest and not force:
            return
        op = op or ("update" if entry else "insert")
        body = encode_change(self.progress.queued + 1, op, key, body)
        room = self.room_for_rows(int(min(max_payload, self.broker_payload)))
        if row.too_large or len(body) > min(room, self.row_limit):
            digest = None
        else:
            was_insert = self._drop_superseded(entry)
            self._enqueue(body.replace(_UPDATE, _INSERT, 1) if was_insert else body)
        run("set_ledger_entry", self.id, key, digest, self.progress.queued)
        record.ledger_rows += entry is None

    def require_snapshot(self, reason: str) -> None:
        if not self.progress.snapshot_due:
            log.warning("%r is out of step: %s", self.name, reason)
            self.progress.snapshot_due = reason

    def begin_comparison(self) -> None:
        """Go on in this epoch, where a snapshot was due. The caller compares all rows."""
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
        """Start a new epoch at `record.journal_position`. What is still queued goes along into it.

        If that may be from another database, the snapshot's own rows follow in one more epoch.
        """
        record, self.snapshot_rows = self.record, None
        if record.unproven_to:  # The cloud may have been restored to before those changes.
            record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)
        record.added_columns = record.extended_at = record.unproven_to = 0
        record.is_comparing = False
        self._state.run("clear_ledger", self.id)
        self.record.buffered_rows -= self._state.run("remove_markers", self.id).rowcount
        self.record.ledger_rows, self.record.snapshot_after = 0, []
        self.record.continuity.seal(self.progress.queued, self.record.journal_position)
        self._begin_epoch(self._pass_seals(), renumber=not self.record.buffered_rows)
        self.flush_to = self.progress.queued

    def end_snapshot(self) -> None:
        """Mark the last queued change as the one that completes the snapshot."""
        queued = self.progress.queued
        if queued <= self.progress.published or self._first_queued(queued - 1) is None:
            self._enqueue(b"")  # No row is left to carry the end mark, so it gets its own number.
        self.progress.complete_at = self.flush_to = self.progress.queued
        self.record.snapshot_after = None

    def dequeue_through(self, through: int) -> None:
        """Delete the queued changes up to and including this sequence number."""
        rows, size = self._state.run("measure_queue", self.id, through).fetchone()
        if rows:
            self._state.run("dequeue", self.id, through)
            self.record.buffered_rows -= rows
            self.record.buffered_bytes -= size
            self.record.scanned = [run for run in self.record.scanned if run[1] > through]

    def discard_queue(self, reason: str) -> None:
        """Empty the queue and abandon the epoch, so that a snapshot is sent instead."""
        if self.record.buffered_bytes:
            self.note_gap(gaps.QUEUE_DISCARDED, f"unsent changes were discarded: {reason}")
        self.stream.abandon(reason)
        self.dequeue_through(self.progress.queued)

    def thin_queue(self, reason: str) -> bool:
        """Drop the changes that have not left, for a comparison to find again. Returns whether so.

        That needs a table whose present rows are all that matters, and a complete snapshot.
        """
        progress, record, run = self.progress, self.record, self._state.run
        keep_through = max(progress.published, progress.complete_at)
        rows, size = run("measure_queue_after", self.id, keep_through).fetchone()
        if record.can_have_gaps or not (rows and self.may_compare):
            return False
        for (body,) in run("queued_deletes", self.id, keep_through):
            record.ledger_rows += run("add_unknown_entry", self.id, key_of(body)).rowcount
        run("forget_digests", self.id, keep_through)
        run("remove_changes_after", self.id, keep_through)
        record.buffered_rows -= rows
        record.buffered_bytes -= size
        self.require_snapshot(reason)
        return True

    def note_connection_lost(self, age: float) -> None:
        """Go back to the last receipt. A row that no connection lasts for is skipped for now."""
        first = self.stream.in_flight[0] if self.stream.in_flight else None
        self.stream.disconnect()
        if not (first and first.is_outsize):
            return
        outsize, every_change = self._outsize, self.record.every_change
        if outsize.seq != first.last_seq:
            outsize.seq, outsize.attempts, outsize.total_age = first.last_seq, 0, 0.0
        outsize.attempts, outsize.total_age = outsize.attempts + 1, outsize.total_age + age
        outsize.longest_age = max(outsize.longest_age, age)
        patience = _EVERY_CHANGE_SECONDS if every_change else _OUTSIZE_SECONDS
        is_hopeless = outsize.attempts >= _OUTSIZE_ATTEMPTS and outsize.total_age >= patience
        if is_hopeless and self.skip_change(first.last_seq):
            outsize.limit = min(outsize.limit, first.size * 3 // 4)

    @property
    def row_limit(self) -> float:
        """The size above which the link is not even tried with a change."""
        return math.inf if self.record.every_change else self._outsize.limit

    def lifts_row_limit(self, max_payload: float, age: float) -> bool:
        """Take in the link's limit, and return whether skipped rows may be tried again.

        They may if the broker takes more now, or this connection has outlasted those that failed.
        """
        has_risen, outsize = max_payload > self.broker_payload, self._outsize
        self.broker_payload = max_payload
        if outsize.limit == math.inf or age <= 2 * outsize.longest_age + 10:
            return has_risen
        self._outsize = _Outsize()
        return True

    def pass_seals(self) -> None:
        """Begin another epoch, once all that was queued from an earlier database has gone."""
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
        run, record = self._state.run, self.record
        if self._first_queued(0) != seq:
            return False
        is_latest = run("mark_unsent", self.id, seq).rowcount
        if record.every_change or not is_latest:
            self.note_gap(gaps.VALUES_MISSED, _TOO_LARGE_FOR_LINK)
        self.dequeue_through(seq)
        if seq == self.progress.complete_at:
            run("enqueue", self.id, seq, b"")
            record.buffered_rows += 1
        return True

    def _encode(self, row: Row) -> tuple[bytes, int]:
        """Return a row's JSON and its digest. A column that was added as NULL changes no digest."""
        columns, added = self.record.columns, self.record.added_columns
        values = dict(zip(columns, map(to_wire, row.values)))
        body = digested = dumps(values)
        if added and (empty := [n for n in columns[-added:] if values.get(n) is None]):
            digested = dumps({name: value for name, value in values.items() if name not in empty})
        return body, _digest(digested)

    def _drop_superseded(self, entry: tuple[int | None, int] | None) -> bool:
        """Take a row's last change out of the queue, if it never left, as a newer one is queued.

        `entry` is the row's in the ledger. Returns whether an insert was taken out.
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
        queued = self._state.run("queued_change", self.id, entry[1]).fetchone()
        if queued is None:
            return False
        size, start = queued
        self._state.run("remove_change", self.id, entry[1])
        self.record.buffered_rows -= 1
        self.record.buffered_bytes -= size
        return bool(start.partition(b",")[2].startswith(_INSERT))

    def _begin_epoch(self, verdict: str, *, renumber: bool) -> None:
        self.record.continuity.end_epoch(self.progress.epoch, self.progress.published, verdict)
        self.stream.begin_epoch(uuid7(), renumber=renumber)
        self.awaited_to = 0

    def _pass_seals(self) -> str:
        return self.record.continuity.pass_seals(self._first_queued(0))

    def _first_queued(self, after: int) -> int | None:
        first: int | None = self._state.run("first_queued", self.id, after).fetchone()[0]
        return first

    def _enqueue(self, body: bytes) -> None:
        self.progress.queued += 1
        self._state.run("enqueue", self.id, self.progress.queued, body)
        self.record.buffered_rows += 1
        self.record.buffered_bytes += len(body)

    def _fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        record = {**vars(self.record), "continuity": dict(vars(self.record.continuity))}
        return dict(vars(self.progress)), record
