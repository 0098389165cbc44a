"""Queues a page of a snapshot or comparison with a few statements, not several for each row.

Nearly all of a page's rows are unchanged, or new to the agent. Only those two cases are handled
here. Every other row goes to `LocalLineage.observe`, and a test holds the two ways equal.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, compress, count, groupby, repeat

from tidegate.wire.stamps import KEY_WAS_FREE, stamp_at

from ..sqlite.rows import Page, Row
from .changes import encode_change
from .lineage import LocalLineage
from .sent_pages import SentPage

_NEW, _SAME, _OTHER = range(3)
# A smaller page is not worth a read of its own, and so gets no digest.
_MIN_PAGE_BYTES = 128 * 1024


def observe_and_digest(
    lineage: LocalLineage, page: Page, own: SentPage | None, max_payload: int, size: float
) -> tuple[Page, SentPage | None]:
    """Like `observe_rows`. Returns the rows that it took, and their `SentPage` if they got one.

    `own` is the page of the first row. It stops where another begins, so that those stay in use.
    """
    pages, record = lineage.sent_rows.pages, lineage.record
    members: set[str] = set()
    if record.snapshot_after is None:
        ids, usual = pages.ids(page.keys), (None, own and own.id)
        page = page.head(next((n for n, each in enumerate(ids) if each not in usual), len(page)))
        members = set(compress(page.keys, ids))
    is_wanted = page.size >= _MIN_PAGE_BYTES and not record.every_change
    if own and not (is_wanted and len(members) == own.rows):  # It has rows elsewhere.
        pages.remove(own.id)
        own = None
    id = own.id if own else pages.add() if is_wanted else 0
    taken, added = observe_rows(lineage, page.rows, max_payload, size, id)
    # A row that is too large has to be tried again by each comparison.
    if not id or taken < len(page) or lineage.sent_rows.oversized_keys():
        pages.remove(id)
        return page.head(taken), None
    if added < taken:
        pages.join(id, [key for key in page.keys if not (own and key in members)])
    pages.save(sent := SentPage(id, taken, page.digest(record.heading), holds_blobs(page.values)))
    return page, sent


def holds_blobs(rows: Iterable[Iterable[object]]) -> bool:
    return bytes in set(map(type, chain.from_iterable(rows)))


def observe_rows(
    lineage: LocalLineage,
    rows: Sequence[Row],
    max_payload: int,
    size: float = math.inf,
    page: int = 0,
) -> tuple[int, int]:
    """Do what `lineage.observe` would do for each row in turn, and return for how many.

    It stops early once the rows that may have changed add up to `size`. It also returns how
    many new rows it has put in `page`.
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
    end = added = 0
    for kind, run in groupby(kinds[: bisect_left(totals, size) + 1]):
        part = slice(end, end := end + len(list(run)))
        if kind == _SAME:
            continue
        new = rows[part], values[part], digests[part]
        if kind == _NEW and _insert(lineage, *new, max_payload, page):
            added += len(new[0])
            continue
        for row in rows[part]:
            lineage.observe(row.key, row, max_payload)
    return end, added


def _insert(
    lineage: LocalLineage,
    rows: Sequence[Row],
    values: Sequence[bytes],
    digests: Sequence[int],
    max_payload: int,
    page: int,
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
    lineage.sent_rows.add_all(keys, digests, first, born, page)
    record.first_read_at = record.first_read_at or timeline.seq
    if record.every_change:
        lineage.queue.mark_scanned(first)
    return True
