"""Tells whether the database is still the same one, and if not, where its history forked.

A journal entry has a random nonce, so only this database has it, and its copies from after that
entry. The state file remembers entries as landmarks, and the cloud as bookmarks.
"""

from __future__ import annotations

import logging
import re
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from ..queue import gaps
from ..queue.continuity import REPLACED, SAME, UNKNOWN, LastAccepted, worst
from ..queue.lineage import LocalLineage
from ..queue.timeline import TimelineStore
from ..sqlite import change_journal, first_format, journal
from ..sqlite.journal import Extent, Position

log = logging.getLogger(__name__)

BROKEN = "the database was restored or replaced"
_OVERFLOWED = "more rows changed than the journal holds (journal_rows), or the journal was dropped"
_FORK_UNKNOWN = (
    "the database was restored, and its journal does not reach back to the backup, so some rows"
    " may be in the record twice, or be taken for others"
)
_UNCAPTURED = (
    "the table had no triggers for a while, so its rows may be other rows under the same keys."
    " The versions that they replace are in the history table"
)
TIMELINES_UNKNOWN = (
    "a restored state file has unsent rows from before another restore or a replacement, so they"
    " may not join to the rows of other tables"
)
_STATE_RESTORED = "the cloud is ahead of the state file, which was restored or copied"
_BOOKMARK = re.compile(r"([0-9]{1,18})\.([0-9a-f]{1,8})(?:\.([0-9]{1,18}))?")
_FIRST_FORMAT_BOOKMARK = re.compile(r"([0-9]{1,18}):(-?[0-9]{1,19})")


def follow_database(
    connection: sqlite3.Connection,
    extent: Extent,
    store: TimelineStore,
    lineages: Mapping[str, LocalLineage],
) -> bool:
    """Return whether the journal goes on from the last entry read. If not, tell the lineages.

    Call it in each transaction that reads rows: a file can be restored between any two.
    """
    timeline = store.timeline
    is_ours = extent.database == timeline.database
    if is_ours and journal.nonce_at(connection, timeline.seq) == timeline.position[1]:
        return True
    read = [lineage for lineage in lineages.values() if lineage.record.heading]
    position = extent.end
    if not timeline.position:
        timeline.first_seq = position.seq
        _take_over(connection, extent, read)
    elif is_ours and timeline.seq < extent.oldest:
        position = Position(extent.oldest, journal.nonce_at(connection, extent.oldest) or 0)
        for lineage in read:
            _note_overflow(connection, lineage, position.seq)
    else:
        log.warning("%s: a generation begins", BROKEN)
        fork, is_found = _find_fork(connection, extent, store)
        # A backup from before this format has no id, and so looks like another database.
        is_lost = (is_ours and not is_found) or (extent.is_upgraded and not fork)
        for lineage in read:
            _cut_off(lineage, fork or position.seq, is_fork_lost=is_lost)
        store.begin_next(fork if is_found else 0)
    timeline.database, timeline.oldest, timeline.position = (*extent[:2], list(position))
    for lineage in read:
        lineage.record.origin = lineage.record.origin or timeline.origin()
    return False


def judge_cloud_rows(
    connection: sqlite3.Connection,
    store: TimelineStore,
    lineages: Mapping[str, LocalLineage],
    foreign: Mapping[str, LastAccepted],
) -> None:
    """Decide how the database follows the cloud's rows of tables that this state file never sent.

    Call it inside `Cuts.reading`.
    """
    timeline, extent = store.timeline, journal.extent(connection)
    assert extent
    found = {name: _judge(connection, extent, name, it.bookmark) for name, it in foreign.items()}
    verdicts = {verdict for verdict, _ in found.values()}
    # A quiet table's bookmark is soon trimmed. Any table's shows the way that the database came.
    verdict = REPLACED if REPLACED in verdicts else SAME if SAME in verdicts else UNKNOWN
    if verdict == REPLACED:
        log.warning("the cloud has rows from another history of the database, and keeps them")
    is_found = SAME in verdicts or extent.oldest <= max(timeline.answered_seq, 1)
    is_restored = any(_has_published(lineages[name]) for name in foreign)
    earlier = _earlier_origins(lineages.values(), timeline.number)
    # Rows that were read before the cloud's are sent first, and take the table back in time.
    goes_back = any(0 < lineages[n].record.first_read_at < seq for n, (_, seq) in found.items())
    if goes_back or (is_restored and earlier):  # If one table does that, all have to.
        verdict = REPLACED
    # Their rows are sent first, and what this journal reaches back to says nothing of them.
    is_blind = any(origin["oldest"] > 1 for origin in earlier)
    for name, accepted in foreign.items():
        lineage, (_, seq), own = lineages[name], found[name], verdict
        if seq and verdict != REPLACED and not _has_published(lineage):
            sent_to = (accepted.bookmark or "").split(".")[2:]
            _count_lost_rows(connection, lineage, int(sent_to[0]) if sent_to else seq)
            if _was_uncaptured(connection, lineage, seq):
                lineage.note_gap(gaps.JOURNAL_BROKEN, _UNCAPTURED)
                own = UNKNOWN
        if is_blind or (verdict != SAME and not is_found):
            lineage.note_gap(gaps.FORK_UNKNOWN, _FORK_UNKNOWN)
        if lineage.record.every_change and _has_published(lineage):
            _skip_sent_changes(lineage)
        lineage.record.continuity.adopt(accepted, own)
    if is_restored:  # Its other self has used these timelines, for all tables.
        origins = [each.sending.origin for each in lineages.values() if each.record.buffered_rows]
        numbers = [origin["number"] for origin in origins if origin]
        timeline.names, timeline.first_named = {}, min([timeline.number, *numbers])
        for lineage in lineages.values():
            if earlier:
                lineage.note_gap(gaps.FORK_UNKNOWN, TIMELINES_UNKNOWN)
            progress = lineage.progress
            lineage.record.continuity.end_epoch(progress.epoch, progress.published, verdict)
            lineage.stream.abandon(_STATE_RESTORED)


def _earlier_origins(lineages: Iterable[LocalLineage], number: int) -> list[dict[str, Any]]:
    """Return the origins of the queued rows that were read before this timeline began."""
    queued = (each for each in lineages if each.record.buffered_rows)
    parts = (part for each in queued for part in (each.sending, *each.record.continuity.seals))
    return [part.origin for part in parts if part.origin and part.origin["number"] < number]


def _has_published(lineage: LocalLineage) -> bool:
    return bool(lineage.progress.published or lineage.record.continuity.ancestors)


def _count_lost_rows(connection: sqlite3.Connection, lineage: LocalLineage, after: int) -> None:
    """Count the rows that came and went between the cloud's bookmark and a new state file."""
    tag = journal.tag_of(lineage.name, lineage.record.identity)
    if count := journal.count_short_lived(connection, tag, after, lineage.timeline.first_seq):
        detail = "rows were inserted and deleted since the last batch that the cloud has"
        lineage.note_gap(gaps.DELETED_UNSENT, detail, count)


def _was_uncaptured(connection: sqlite3.Connection, lineage: LocalLineage, after: int) -> bool:
    """Return whether a table that the cloud has was given triggers as a new one since then."""
    tag = journal.tag_of(lineage.name, lineage.record.identity)
    return journal.has_new_triggers(connection, tag, after)


def _skip_sent_changes(lineage: LocalLineage) -> None:
    """Forget the position in the journal of changes, or some changes would be sent twice."""
    lineage.note_gap(gaps.STATE_RESTORED, _STATE_RESTORED)
    lineage.discard_queue(_STATE_RESTORED)
    lineage.record.change_position = []


def _judge(
    connection: sqlite3.Connection, extent: Extent, table: str, bookmark: str | None
) -> tuple[str, int]:
    """Return how the database follows a bookmark, and the bookmark's number in this journal."""
    if found := _BOOKMARK.fullmatch(bookmark or ""):
        seq = int(found[1])
        if seq < extent.oldest:
            return UNKNOWN, seq
        nonce = journal.nonce_at(connection, seq)
        return SAME if nonce is not None and nonce % 2**32 == int(found[2], 16) else REPLACED, seq
    if not extent.is_upgraded:  # The agent that sent those rows would have left its journals.
        return REPLACED, 0
    found = _FIRST_FORMAT_BOOKMARK.fullmatch(bookmark or "")
    entry = Position(int(found[1]), int(found[2])) if found else Position(0, 0)
    return _verdict(first_format.has_entry(connection, table, entry)), 0


def _verdict(has_entry: bool | None) -> str:
    return UNKNOWN if has_entry is None else SAME if has_entry else REPLACED


def _find_fork(
    connection: sqlite3.Connection, extent: Extent, store: TimelineStore
) -> tuple[int, bool]:
    """Return the last entry that was read before, or 0, and whether the journal has the fork."""
    newest = 0
    for landmark, number in store.landmarks(extent.oldest, extent.end.seq):
        if journal.nonce_at(connection, landmark.seq) == landmark.nonce:
            newest = newest or landmark.seq
            if number == store.timeline.number:
                return newest, True
    return newest, extent.oldest == 1


def _cut_off(lineage: LocalLineage, fork: int, *, is_fork_lost: bool) -> None:
    """Have a table sent again, since its rows so far are from a database that is gone."""
    record, continuity = lineage.record, lineage.record.continuity
    if is_fork_lost:
        lineage.note_gap(gaps.FORK_UNKNOWN, _FORK_UNKNOWN)
    lineage.give_up_unread_rows(f"{BROKEN} before all its rows were read")
    lineage.note_lost_changes(gaps.JOURNAL_BROKEN, BROKEN)
    continuity.rows_bookmark = continuity.rows_bookmark or lineage.timeline.bookmark
    continuity.verdict, record.live_after, record.replayed_to = REPLACED, fork, None
    lineage.require_snapshot(BROKEN)


def _note_overflow(connection: sqlite3.Connection, lineage: LocalLineage, oldest: int) -> None:
    record = lineage.record
    if record.change_position and change_journal.has_position(
        connection, lineage.name, Position(*record.change_position)
    ):
        return  # Its journal of changes reaches further back.
    lineage.note_gap(gaps.JOURNAL_BROKEN, _OVERFLOWED)
    record.blind_at = record.blind_at or oldest
    record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)
    lineage.require_snapshot(_OVERFLOWED)


def _take_over(
    connection: sqlite3.Connection, extent: Extent, lineages: Iterable[LocalLineage]
) -> None:
    """Go on from where an earlier agent's state file stood in its journals, with no snapshot."""
    verdicts = {}
    for lineage in lineages:
        entry = Position(*(lineage.record.journal_position[-2:] or (0, 0)))
        is_there = extent.is_upgraded and first_format.has_entry(connection, lineage.name, entry)
        verdicts[lineage] = _verdict(is_there)
    for lineage, verdict in verdicts.items():
        record = lineage.record
        lineage.seal(None)
        record.cut_at = lineage.progress.published
        record.origin_at, record.blind_at = lineage.progress.queued + 1, extent.oldest
        if REPLACED in verdicts.values():
            _cut_off(lineage, extent.end.seq, is_fork_lost=extent.is_upgraded)
        elif verdict == UNKNOWN and record.error is None:
            _note_overflow(connection, lineage, extent.oldest)
        elif record.identity and not record.every_change:
            _mark_unread_rows(connection, lineage)
        record.journal_position = []


def _mark_unread_rows(connection: sqlite3.Connection, lineage: LocalLineage) -> None:
    """Mark the rows that an earlier agent's journal names. Those that are gone are then counted."""
    record = lineage.record
    for slots in first_format.keys_after(connection, lineage.name, record.journal_position[0]):
        key = journal.key_of(record.identity, slots)
        lineage.changed.put(key, 0, 1, lineage.changed.get(key))
