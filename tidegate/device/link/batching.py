"""Cuts a table's queue into batches."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from tidegate.wire.values import dumps

from ..queue.lineage import LocalLineage
from ..queue.stream import InFlightBatch
from . import messages
from .messages import BATCH_BYTES, BATCH_ROWS, Message
from .pacing import Link

Changes = list[tuple[int, bytes]]


def next_batch(
    lineage: LocalLineage, now: float, max_payload: int, size: int, link: Link
) -> Message | None:
    """Return the next batch and note it as sent, if one is due and the stream allows it.

    It has about `size` bytes of rows, or one row that is larger. `max_payload` is the cloud's
    limit. A row that the link cannot carry is skipped, and the lineage then reports it.
    """
    stream, progress = lineage.stream, lineage.progress
    if not stream.may_send(now) or not lineage.record.buffered_rows:
        return None
    is_due = stream.sent < lineage.flush_to or lineage.unsent_bytes >= BATCH_BYTES // 2
    room = lineage.room_for_rows(int(min(max_payload, link.max_payload)))
    usual = min(room, size, lineage.room_for_rows(BATCH_BYTES))
    while True:
        if not (changes := _unsent(lineage, usual) if is_due else []):
            return None
        first, body = changes[0]
        if len(body) > max(lineage.room_for_rows(max_payload), 0):
            lineage.discard_queue("a queued row no longer fits the cloud's largest payload")
            return None
        if len(body) <= min(max(room, 0), lineage.max_change_bytes):
            break
        if not lineage.skip_change(first):  # Earlier changes still wait for their receipt.
            return None
    last, previous = changes[-1][0], stream.sent
    weight = sum(len(body) for _, body in changes)
    stream.record_sent(InFlightBatch(last, weight, is_outsize=weight > 2 * size), now)
    fields = _fields(lineage, previous, changes[0][0])
    if lineage.indexes and (not previous or "extends" in fields):
        # They are only advice, so they never crowd out a row.
        fits = len(dumps({"indexes": lineage.indexes})) + weight + len(changes) <= room
        fields.update({"indexes": lineage.indexes} if fits else {})
    complete = last == progress.complete_at
    if complete and lineage.skipped_rows():  # The cloud would remove them as if they were deleted.
        fields["unproven"] = True
    heading = lineage.record.heading
    return messages.batch(heading, progress.epoch, previous, changes, complete, **fields)


def _fields(lineage: LocalLineage, previous: int, first: int) -> dict[str, Any]:
    record = lineage.record
    fields = dict(record.continuity.batch_fields(is_first=not previous))
    if lineage.queue.scanned_run(first)[0]:
        fields["scanned"] = True
    if lineage.progress.complete_at <= previous < record.unproven_to:
        fields["unproven"] = True
    if previous < record.extended_at:
        fields["extends"] = record.extended_hash
    return fields


def _unsent(lineage: LocalLineage, room: int) -> Changes:
    changes: Changes = []
    seals = lineage.record.continuity.seals
    with closing(lineage.queue.read_after(lineage.stream.sent)) as queue:
        for seq, body in queue:
            if (changes and (len(body) > room or not body)) or (seals and seq > seals[0].last_seq):
                break
            changes.append((seq, body))
            room -= len(body) + 1
            if len(changes) == 1:
                run_end = lineage.queue.scanned_run(seq)[1]
            if seq in (lineage.progress.complete_at, run_end) or len(changes) == BATCH_ROWS:
                break
    return changes
