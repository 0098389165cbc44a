"""Reads the journal for all tables, and then the rows that it names.

A delete is queued at once. Any other entry marks its key, and the row is read later, in a
transaction in which the journal has been read to its end. So the values under a key always belong
to the row whose birth the agent knows, however quickly keys are used again. Once no marked row is
left, the queues hold a *cut*: the database as it stood between two of its transactions.
"""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from tidegate.wire.stamps import KEY_WAS_FREE, seq_of, stamp_at, stamp_of_insert

from ..errors import Behind, Busy
from ..queue import gaps
from ..queue.changed_rows import FREE
from ..queue.continuity import REPLACED, UNKNOWN, worst
from ..queue.lineage import LocalLineage, awake, wake
from ..queue.timeline import TimelineStore
from ..sqlite import journal
from ..sqlite.database import Database
from ..sqlite.journal import DELETE, EMPTY, INSERT, NEW, RENEWED, Entry, Extent
from .forks import follow_database

_PAGE_ENTRIES, _PAGES_AT_ONCE = 2048, 8
# A replay looks through this many entries in one transaction.
_REPLAY_SPAN = 50_000
_CAME_AND_WENT = "rows were inserted and deleted before the agent could read them"
_NO_TRIGGERS = "the table had no triggers for a while, as after a rebuild"


class Cuts:
    """Follows the journal, and lets rows be read only when it has reached the end."""

    def __init__(
        self, database: Database, store: TimelineStore, lineages: Mapping[str, LocalLineage]
    ) -> None:
        self._database, self._store, self._lineages = database, store, lineages
        self._timeline = store.timeline
        # Whether the journal may have entries that have not been read.
        self.behind = True
        # Whether the last read stopped short of the end.
        self.is_overdue = False
        # Whether it has been read up to the end of one of the application's transactions.
        self.is_between = False
        # The entries after this one were made while the agent was polling.
        self._watched_after: int | None = None
        self._tags: dict[tuple[str, ...], int] = {}

    def catch_up(self, schema_version: tuple[int, int]) -> bool:
        """Read some of the journal, and return whether that reached its end."""
        try:
            with self.reading(schema_version):
                return True
        except Behind:
            return False

    @contextmanager
    def reading(self, schema_version: tuple[int, int]) -> Iterator[None]:
        """Open a read transaction that has no unread entry. Raises Behind if there are too many."""
        self.behind, self.is_overdue = True, False
        for _ in range(_PAGES_AT_ONCE):
            with self._database.reading(schema_version):
                connection = self._database.connection
                if (extent := journal.extent(connection)) is None:
                    raise Busy("the journal has to be installed")
                if self._watched_after is None:
                    self._watched_after = extent.end.seq
                if not follow_database(connection, extent, self._store, self._lineages):
                    self._watched_after = extent.end.seq
                    wake(self._lineages.values())
                if self._replay(connection):
                    continue
                entries = journal.read(
                    connection, self._timeline.seq, extent.end.seq, _PAGE_ENTRIES
                )
                if len(entries) < _PAGE_ENTRIES:
                    self._advance(entries, extent)
                    self.behind, self.is_between = False, True
                    yield
                    return
            self.is_between = False
            self._advance(entries, extent)
        self.is_overdue = True
        raise Behind("changes are waiting in the journal")

    def _advance(self, entries: list[Entry], extent: Extent) -> None:
        if entries:
            self._apply(entries, self._by_tag(self._lineages.values()))
            self._timeline.position = [entries[-1].seq, entries[-1].nonce]
        self._timeline.oldest = extent.oldest

    def _replay(self, connection: sqlite3.Connection) -> bool:
        """Read earlier entries again for the tables that begin a snapshot, if there are any."""
        waiting = self._by_tag(e for e in awake(self._lineages) if e.record.replayed_to is not None)
        if not waiting:
            return False
        places = [lineage.record.replayed_to or 0 for lineage in waiting.values()]
        after = max(min(places), self._timeline.oldest - 1)
        through = min(after + _REPLAY_SPAN, self._timeline.seq)
        entries = journal.read(connection, after, through, _PAGE_ENTRIES, waiting)
        through = entries[-1].seq if len(entries) == _PAGE_ENTRIES else through
        self._apply(entries, waiting)
        for record in (lineage.record for lineage in waiting.values()):
            record.replayed_to = max(through, record.replayed_to or 0)
            if through == self._timeline.seq:
                record.replayed_to = record.live_after = None
        return True

    def _by_tag(self, lineages: Iterable[LocalLineage]) -> dict[int, LocalLineage]:
        """Return the lineages whose rows are from this database, by the tags of their entries."""
        found = {}
        for lineage in lineages:
            if lineage.record.identity and lineage.record.continuity.verdict != REPLACED:
                name = (lineage.name, *lineage.record.identity)
                if name not in self._tags:
                    self._tags[name] = journal.tag_of(name[0], name[1:])
                found[self._tags[name]] = lineage
        return found

    def _apply(self, entries: list[Entry], lineages: Mapping[int, LocalLineage]) -> None:
        missed: Counter[LocalLineage] = Counter()
        for entry in entries:
            if (lineage := lineages.get(entry.tag)) is None or entry.op == NEW:
                continue
            record, is_live, lineage.is_resting = lineage.record, True, False
            if record.replayed_to is not None:
                if entry.seq <= record.replayed_to:
                    continue
                is_live = record.live_after is not None and entry.seq > record.live_after
                is_live &= not record.every_change
            elif record.every_change:  # Its journal of changes has all that this one has.
                if entry.op == DELETE and 0 < record.changes_ended_at < entry.seq:
                    # Not since `every_change` is off, and its last changes are still being sent.
                    key = journal.key_of(record.identity, entry.slots)
                    if not lineage.sent_rows.has_key(key):
                        missed[lineage] += 1
                continue
            if entry.op in (EMPTY, RENEWED):
                _note_renewal(lineage, entry, is_live)
            elif entry.op != DELETE:
                _note_write(lineage, entry, is_live)
            elif _note_delete(lineage, entry, is_live):
                is_watched = self._watched_after is not None and entry.seq > self._watched_after
                # A queue misses a good share of its rows. One quick void does not make one.
                is_queue = record.brief_rows >= max(lineage.progress.queued // 10, 10)
                is_brief = is_queue or (is_watched and lineage.has_room)
                if is_brief and not record.keep_history:  # That asks for every row.
                    record.brief_rows += 1
                else:
                    missed[lineage] += 1
        for lineage, count in missed.items():
            lineage.note_gap(gaps.DELETED_UNSENT, _CAME_AND_WENT, count)


def _note_write(lineage: LocalLineage, entry: Entry, is_live: bool) -> None:
    """Mark an inserted or updated row. If its key was in use, an insert is a REPLACE."""
    if not (is_live or entry.op == INSERT):
        return
    lineage.was_written |= is_live
    key = journal.key_of(lineage.record.identity, entry.slots)
    born, due = (mark := lineage.changed.get(key)) or (0, None)
    if entry.op == INSERT and (born <= 0 or seq_of(born) < lineage.record.renewed_at):
        was_free = born == FREE or (lineage.knows_all_keys and not mark)
        born = stamp_of_insert(entry.seq, entry.nonce) | KEY_WAS_FREE * was_free
    lineage.changed.put(key, born, due or (entry.seq if is_live else None), mark)


def _note_delete(lineage: LocalLineage, entry: Entry, is_live: bool) -> bool:
    """Queue a delete. Returns whether its row is gone without ever having been read."""
    key = journal.key_of(lineage.record.identity, entry.slots)
    mark, sent = lineage.changed.get(key), lineage.sent_rows.get(key) if is_live else None
    is_snapshot, was_born_unread = lineage.record.snapshot_after is not None, False
    if mark:
        was_born_unread = bool(mark[0] > 0 and mark[1] and mark[0] & KEY_WAS_FREE)
    if not lineage.knows_all_keys:
        lineage.changed.put(key, FREE, mark[1] if mark and not is_live else None, mark)
    elif mark:
        lineage.changed.take(key)
    # Until a snapshot has passed the key, only the cloud knows whether it has the row.
    if is_live and (sent or (is_snapshot and not was_born_unread)):
        lineage.queue_delete(key, stamp_at(entry.seq), sent)
        lineage.record.stale_rows += bool(sent and mark and mark[1])
        return False
    return is_live


def _note_renewal(lineage: LocalLineage, entry: Entry, is_live: bool) -> None:
    """Note that a table has triggers again. Without them, any of its rows may have changed."""
    record, installed_at = lineage.record, entry.slots[0]
    record.renewed_at = entry.seq
    if entry.op == EMPTY and is_live:
        lineage.give_up_unread_rows(_CAME_AND_WENT)
    elif entry.op == EMPTY:
        lineage.changed.clear()
    if record.replayed_to is not None or not is_live or not isinstance(installed_at, int):
        return
    if entry.op == EMPTY:
        while keys := lineage.sent_rows.keys_after("", _PAGE_ENTRIES):
            for key in keys:
                lineage.queue_delete(key, stamp_at(installed_at), lineage.sent_rows.get(key))
    if entry.op == RENEWED or record.snapshot_after is not None:
        record.blind_at = record.blind_at or installed_at
        record.continuity.verdict = worst(record.continuity.verdict, UNKNOWN)
        lineage.require_snapshot(_NO_TRIGGERS)
