"""Decides when each table's changes are due, whose batch goes next, and cuts that batch.

Tables share the link by start-time fair queuing, weighted by priority. A table that has been quiet
starts level with the busiest, so its rows go next.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice, repeat
from typing import Any

from tidegate.wire.stamps import pack_stamps
from tidegate.wire.values import dumps

from ..queue.changes import BATCH_BYTES, BATCH_ROWS, STAMP_BYTES, Queued
from ..queue.continuity import Part
from ..queue.lineage import LocalLineage
from ..queue.stream import InFlightBatch
from ..settings.config import Config
from . import messages
from .cutter import Cutter, Schedule
from .left_out import GROWTH_BYTES, blank, columns_left_out
from .messages import ROWS, Batch, Message
from .pacing import Link

_WEIGHTS = {"urgent": 16, "normal": 4, "low": 1}
_URGENT_FLUSH_SECONDS = 1.0
# A batch says when its rows were read only if one has waited this long.
_MIN_AGE_SECONDS = 10
# What a batch that begins no epoch leaves unused of `ENVELOPE_BYTES`.
_SPARE_BYTES = 300


@dataclass
class _TableSchedule:
    """One table's priority, its flush interval, and its place in the fair queue."""

    priority: str
    flush_interval: float
    # The virtual time at which its last batch ended.
    finish: float = 0.0
    # Its bytes on the wire for each byte of JSON.
    ratio: float = 1.0


class Scheduler:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._schedules: dict[str, _TableSchedule] = {}
        # By interval, so that tables with the same one share a message.
        self._flush_at: dict[float, float] = {config.flush_interval: -math.inf}
        self._virtual_time = 0.0
        # What urgent tables have sent out of turn since the link last had room.
        self._out_of_turn = 0.0
        self._last_batches: list[tuple[str, int]] = []

    @property
    def flush_at(self) -> float:
        return min(self._flush_at.values())

    def is_urgent(self, table: str) -> bool:
        return self._schedule(table).priority == "urgent"

    def schedule_of(self, table: str) -> Schedule:
        schedule = self._schedule(table)
        return schedule.flush_interval, schedule.priority

    def batch_size(self, table: str, link: Link) -> int:
        """Return how much JSON makes one batch of this table on the link."""
        return int(min(link.batch_bytes / self._schedule(table).ratio, BATCH_BYTES))

    def flush(self, lineages: Collection[LocalLineage], now: float) -> None:
        """Mark a table's queued changes as due, if its flush interval has passed."""
        due = {interval for interval, at in self._flush_at.items() if now >= at}
        for lineage in lineages:
            if self._schedule(lineage.name).flush_interval in due:
                lineage.flush_to = lineage.progress.queued
        self._flush_at.update({interval: now + interval for interval in due})

    def take_batches(
        self,
        sendable: Collection[LocalLineage],
        cutter: Cutter,
        now: float,
        link: Link,
        max_payload: int,
    ) -> list[Batch]:
        """Make at most one batch of each table, for as long as the link has room."""
        lineages = [each for each in sendable if each.record.buffered_rows]
        batches, room = [], float(link.room)
        self._last_batches = []
        if room > 0:
            self._out_of_turn = 0.0
        for lineage in sorted(lineages, key=lambda each: self._send_order(each, link)):
            schedule, size = self._schedule(lineage.name), self.batch_size(lineage.name, link)
            goes_first = (
                self._is_live_urgent(lineage, link) and self._out_of_turn < link.batch_bytes
            )
            may_send = (room > 0 or goes_first) and cutter.is_turn_of(lineage, sendable)
            limits = max_payload, size, link
            if may_send and (batch := next_batch(self._config, lineage, cutter, now, *limits)):
                on_wire = batch.size * schedule.ratio
                if goes_first:
                    self._out_of_turn += on_wire
                else:
                    room -= on_wire
                    self._virtual_time = max(self._virtual_time, schedule.finish)
                    schedule.finish = self._virtual_time + on_wire / _WEIGHTS[schedule.priority]
                batches.append(batch)
                self._last_batches.append((lineage.name, batch.size))
        return batches

    def note_published(self, wire: Sequence[Message]) -> dict[str, int]:
        """Note the encoded size of the last batches, and return each table's share of it."""
        batches, self._last_batches = self._last_batches, []
        on_wire = sum(len(message.payload) for message in wire if message.channel == ROWS)
        ratio = on_wire / max(sum(size for _, size in batches), 1)
        for table, _ in batches:
            self._schedule(table).ratio = ratio or 1.0
        return {table: round(size * ratio) for table, size in batches}

    def _is_live_urgent(self, lineage: LocalLineage, link: Link) -> bool:
        """Return whether the table is urgent, and has only live rows: no backlog of its own."""
        is_small = lineage.unsent_bytes < self.batch_size(lineage.name, link)
        return self.is_urgent(lineage.name) and is_small and not lineage.is_in_snapshot

    def _send_order(self, lineage: LocalLineage, link: Link) -> tuple[bool, float, bool, int]:
        schedule = self._schedule(lineage.name)
        start = max(self._virtual_time, schedule.finish)
        weight = _WEIGHTS[schedule.priority]
        return not self._is_live_urgent(lineage, link), start, lineage.is_in_snapshot, -weight

    def _schedule(self, table: str) -> _TableSchedule:
        if table not in self._schedules:
            rules = self._config.rules.by_precedence(table)
            priority = next((rule.priority for rule in rules if rule.priority), "normal")
            default = self._config.flush_interval
            if priority == "urgent":
                default = min(default, _URGENT_FLUSH_SECONDS)
            interval = next((r.flush_interval for r in rules if r.flush_interval), default)
            self._schedules[table] = _TableSchedule(priority, interval)
            self._flush_at.setdefault(interval, -math.inf)
        return self._schedules[table]


def next_batch(
    config: Config,
    lineage: LocalLineage,
    cutter: Cutter,
    now: float,
    max_payload: int,
    size: int,
    link: Link,
) -> Batch | None:
    """Return the next batch and note it as sent, if one is due and the stream allows it.

    It has about `size` bytes of rows, or one row that is larger. `max_payload` is the cloud's
    limit. A row that the link cannot carry is skipped, and the lineage then reports it.
    """
    stream, progress = lineage.stream, lineage.progress
    if not stream.may_send(now) or not lineage.record.buffered_rows:
        return None
    share, part = lineage.shares.next, lineage.sending
    is_due = bool(share) if lineage.shares.are_used else lineage.is_flush_due
    if share:
        part = part._replace(last_seq=min(part.last_seq, share.last_seq))
    room = lineage.room_for_rows(int(min(max_payload, link.max_payload)), part.heading)
    named = max(len(dumps(cutter.fields(lineage, 0))) - _SPARE_BYTES, 0)
    usual = min(room, lineage.room_for_rows(BATCH_BYTES, part.heading)) - named
    left_out = columns_left_out(config, lineage, part.heading) if is_due else []
    extra = STAMP_BYTES + GROWTH_BYTES * len(left_out)
    while True:
        if not (changes := _unsent_changes(lineage, part, size, usual, extra) if is_due else []):
            return None
        first, body = changes[0].seq, changes[0].body
        if not (body or stream.sent or first == part.complete_at):
            lineage.queue.remove_marker(first)  # It ended a share of an abandoned epoch.
            continue
        if len(body) > max(lineage.room_for_rows(max_payload, part.heading), 0):
            lineage.discard_queue("a queued row no longer fits the cloud's largest payload")
            return None
        if len(body) <= min(max(room, 0), lineage.max_change_bytes):
            break
        if not lineage.skip_change(first):  # Earlier changes still wait for their receipt.
            return None
    last, previous = changes[-1].seq, stream.sent
    weight = sum(len(each.body) for each in changes)
    left = room - weight - extra * (len(changes) - 1)
    fields = _batch_fields(lineage, part, previous, first, last)
    fields.update(_record_fields(lineage, part, [each for each in changes if each.body]))
    fields.update(_within(cutter.fields(lineage, last), left + _SPARE_BYTES))
    stream.record_sent(InFlightBatch(last, weight, is_oversized=weight > 2 * size), now)
    if part.heading == lineage.record.heading and (not previous or "extends" in fields):
        # These are only advice, so they are left out if the rows need the room.
        advice = {"indexes": lineage.indexes, "references": lineage.references}
        if len(dumps(advice)) <= left:
            fields.update({name: listed for name, listed in advice.items() if listed})
    complete = last == part.complete_at
    if complete and lineage.skipped_rows():  # The cloud would remove them as if they were deleted.
        fields["unproven"] = True
    bodies = [(each.seq, each.body) for each in changes]
    if left_out:
        bodies = blank(lineage, part.heading, left_out, bodies)
    return messages.batch(part.heading, progress.epoch, previous, bodies, complete, **fields)


def _within(named: dict[str, dict[str, int]], room: int) -> dict[str, dict[str, int]]:
    """Leave out the last partners, if a row that nearly fills a message has no room for them."""
    for kind in ("beside", "needs"):
        while named.get(kind) and len(dumps(named)) > room:
            named[kind].popitem()
    return named


def _bookmark(lineage: LocalLineage, part: Part, last: int) -> str:
    """If more changes wait, add the entry up to which all are sent, for a lost state file."""
    record, share = lineage.record, lineage.shares.next
    is_last = last == lineage.progress.queued and not record.changed_rows
    if part.bookmark != lineage.timeline.bookmark or (is_last and record.snapshot_after is None):
        return part.bookmark
    later = [e for e in record.shares if e.last_seq > last] if share else []
    return f"{part.bookmark}.{later[0].after_entry if later else record.shared_entry}"


def _batch_fields(
    lineage: LocalLineage, part: Part, previous: int, first: int, last: int
) -> dict[str, Any]:
    fields: dict[str, Any] = {"bookmark": _bookmark(lineage, part, last)} if part.bookmark else {}
    if not previous and (follows := lineage.record.continuity.follows):
        fields["follows"] = follows
    if part.origin and (not previous or previous < part.origin_at):
        fields["origin"] = lineage.timeline.named(part.origin)
    if lineage.queue.scanned_run(first)[0]:
        fields["scanned"] = True
    if part.complete_at <= previous < part.unproven_to:
        fields["unproven"] = True
    if previous < part.extended_at:
        fields["extends"] = part.extended_hash
    return fields


def _record_fields(lineage: LocalLineage, part: Part, changes: list[Queued]) -> dict[str, object]:
    """Return the fields that say which row each change is to, and when it was read."""
    if not (part.origin and changes):
        return {}
    # Once a snapshot is complete, an update can only be to the row that the mirror has.
    is_settled = 0 < part.complete_at < changes[0].seq
    fields: dict[str, object] = {}
    if any(each.stamp for each in changes):
        ops = [each.op for each in changes]
        stamps = [0 if is_settled and op == "update" else e.stamp for op, e in zip(ops, changes)]
        fields = pack_stamps(stamps, [op == "delete" for op in ops])
    now = int(lineage.timeline.seconds)
    oldest = min([each.seen for each in changes if each.seen is not None], default=now)
    if now - oldest >= _MIN_AGE_SECONDS:
        ages = [0 if each.seen is None else max(now - each.seen, 0) for each in changes]
        runs = [(age, len(list(run))) for age, run in groupby(ages)]
        earlier = [0, *(age for age, _ in runs)]
        fields["ages"] = [n for (age, rows), was in zip(runs, earlier) for n in (age - was, rows)]
    return fields


def _unsent_changes(
    lineage: LocalLineage, part: Part, size: int, room: int, extra: int
) -> list[Queued]:
    """Return the next changes: about `size` bytes of rows, within `room` with `extra` for each."""
    changes: list[tuple[int, bytes, int, int | None]] = []
    last_seq = part.last_seq
    with closing(lineage.queue.read_after(lineage.stream.sent)) as queue:
        for change in islice(queue, BATCH_ROWS):
            seq, length = change[0], len(change[1])
            if seq > last_seq or (changes and (length > size or length > room or not length)):
                break
            if not changes:
                ends = part.complete_at, lineage.queue.scanned_run(seq)[1]
            changes.append(change)
            size, room = size - length - 1, room - length - extra
            if seq in ends or not length:
                break
    return list(map(tuple.__new__, repeat(Queued), changes))
