"""Queues a page of a snapshot or comparison with a few statements, not several for each row.

Nearly all of a page's rows are unchanged, or new to the agent. Only those two cases are handled
here. Every other row goes to `LocalLineage.observe`, and a test holds the two ways equal.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, count, groupby, repeat

from tidegate.wire.stamps import KEY_WAS_FREE, stamp_at

from ..sqlite.rows import Row
from .changes import encode_change
from .lineage import LocalLineage

_NEW, _SAME, _OTHER = range(3)


def observe_rows(
    lineage: LocalLineage, rows: Sequence[Row], max_payload: int, size: float = math.inf
) -> int:
    """Do what `lineage.observe` would do for each row in turn, and return for how many.

    It stops early once the rows that may have changed add up to `size`.
    """
    keys = [row.key for row in rows]
    values, digests = lineage.sent_rows.encode_all(rows)
    sent, apart = lineage.sent_rows.digests(keys), lineage.changed.among(keys)
    if len(set(keys)) < len(keys):  # As with invalid text in a UTF-16 database.
        apart = set(keys)
    kinds = [
        _OTHER if key in apart or sent.get(key, now) != now else _SAME if key in sent else _NEW
        for key, now in zip(keys, digests)
    ]
    totals = list(accumulate([0 if kind == _SAME else r.size for kind, r in zip(kinds, rows)]))
    end = 0
    for kind, run in groupby(kinds[: bisect_left(totals, size) + 1]):
        part = slice(end, end := end + len(list(run)))
        if kind == _SAME:
            continue
        if kind == _NEW and _insert(lineage, rows[part], values[part], digests[part], max_payload):
            continue
        for row in rows[part]:
            lineage.observe(row.key, row, max_payload)
    return end


def _insert(
    lineage: LocalLineage,
    rows: Sequence[Row],
    values: Sequence[bytes],
    digests: Sequence[int],
    max_payload: int,
) -> bool:
    """Queue rows that are neither sent nor marked. If one is too large, return False instead."""
    record, timeline, first = lineage.record, lineage.timeline, lineage.progress.queued + 1
    keys = [row.key for row in rows]
    bodies = list(map(encode_change, count(first), repeat("insert"), keys, values))
    room = lineage.room_for_rows(int(min(max_payload, lineage.row_limit.broker_payload)))
    is_too_long = max(map(len, bodies)) > min(room, lineage.max_change_bytes)
    if is_too_long or any(row.too_large for row in rows):
        return False
    born = 0
    if record.snapshot_after is None:
        born = stamp_at(record.blind_at or timeline.seq) | KEY_WAS_FREE
    lineage.queue.extend(bodies, born, int(timeline.seconds))
    lineage.sent_rows.add_all(keys, digests, first, born)
    record.first_read_at = record.first_read_at or timeline.seq
    if record.every_change:
        lineage.queue.mark_scanned(first)
    return True
