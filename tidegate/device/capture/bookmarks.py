"""Tells whether the database is still the same one, by looking for a bookmark in its journal.

An entry has a random nonce, so only this database, and its copies from after that entry, have it.
"""

from __future__ import annotations

import logging
import re
import sqlite3
from collections.abc import Iterable, Mapping

from ..errors import Busy, DeviceError
from ..queue import gaps
from ..queue.continuity import REPLACED, SAME, UNKNOWN, LastAccepted, worst
from ..queue.lineage import LocalLineage
from ..sqlite import change_journal, journal
from ..sqlite.database import Database, is_busy
from ..sqlite.journal import START, Position

log = logging.getLogger(__name__)

BROKEN = "the database was restored or replaced, or the table was rebuilt"
_BOOKMARK = re.compile(r"([0-9]{1,18}):(-?[0-9]{1,19})")


def follow_bookmark(connection: sqlite3.Connection, lineage: LocalLineage) -> bool:
    """Move the bookmark to the journal's end. Returns False if the database may be another one.

    Call it in each transaction that reads rows: a file can be restored between any two.
    """
    continuity = lineage.record.continuity
    _record_verdict(lineage, _judge_own(connection, lineage))
    if continuity.bookmark and (end := journal.end_of(connection, lineage.name)):
        continuity.move_bookmark(list(end))
    return continuity.verdict == SAME


def judge_cloud_rows(database: Database, lineage: LocalLineage, accepted: LastAccepted) -> None:
    """Decide how the database follows rows that the cloud has, if this state file never sent them.

    Raises Busy if the application has the database locked.
    """
    continuity, progress = lineage.record.continuity, lineage.progress
    if continuity.knows(accepted, progress.epoch, progress.published):
        return
    verdict = UNKNOWN
    try:
        with database.reading():
            follow_bookmark(database.connection, lineage)
            if found := _BOOKMARK.fullmatch(accepted.bookmark or ""):
                bookmark = Position(int(found[1]), int(found[2]))
                verdict = _judge(database.connection, lineage.name, bookmark)
            elif continuity.began_without_journal and not continuity.ancestors:
                verdict = REPLACED  # The agent that sent those rows would have left a journal.
            if end := journal.end_of(database.connection, lineage.name):
                continuity.move_bookmark(list(end))  # The verdict must hold until a snapshot.
    except (sqlite3.Error, DeviceError) as error:
        if is_busy(error):
            raise Busy(str(error)) from None
    if verdict == REPLACED and continuity.verdict != REPLACED:
        log.warning("%r: the cloud has rows from another database, and keeps them", lineage.name)
    if lineage.record.every_change and (progress.published or continuity.ancestors):
        _skip_sent_changes(lineage)
    continuity.adopt(accepted, verdict)


def _skip_sent_changes(lineage: LocalLineage) -> None:
    """Forget the position in the journal of changes, or some changes would be sent twice."""
    reason = "the cloud is ahead of the state file, which was restored or copied"
    lineage.note_gap(gaps.STATE_RESTORED, reason)
    lineage.discard_queue(reason)
    lineage.record.change_position = []


class JournalWatch:
    """Keeps bookmarks valid while triggers are installed, which may replace or remove journals."""

    def __init__(self, lineages: Mapping[str, LocalLineage]) -> None:
        self._lineages = lineages
        self._verdicts: dict[str, str] = {}
        self._before: dict[str, Position | None] = {}
        self._after: dict[str, Position | None] = {}

    def before_install(self, connection: sqlite3.Connection, chosen: Iterable[str]) -> None:
        """Judge the journals as they are. Call it in the installation's transaction."""
        self._verdicts = {name: _judge_own(connection, it) for name, it in self._lineages.items()}
        self._before = {n: journal.end_of(connection, n) for n in {*chosen, *self._lineages}}

    def after_install(self, connection: sqlite3.Connection) -> None:
        """Note the new journals. Call it in the same transaction."""
        for name, before in self._before.items():
            if (after := journal.end_of(connection, name)) != before:
                if before and after:
                    # Continue the numbers, so an old bookmark looks trimmed and not replaced.
                    after = journal.renumber_new(connection, name, before.seq + 1)
                self._after[name] = after

    def apply_to(self, lineage: LocalLineage) -> None:
        """Update a lineage, which may be new, once the installation has committed."""
        continuity, name = lineage.record.continuity, lineage.name
        _record_verdict(lineage, self._verdicts.get(name, SAME))
        if name not in self._after:
            return
        after = self._after[name]
        continuity.removed_journal = after is None
        if not continuity.bookmark:
            continuity.began_without_journal |= self._before[name] is None
        elif after:
            continuity.move_bookmark(list(after))
            lineage.require_snapshot(BROKEN)


def _judge_own(connection: sqlite3.Connection, lineage: LocalLineage) -> str:
    verdict, position = _judge_bookmark(connection, lineage), lineage.record.change_position
    if verdict == UNKNOWN and position:  # The journal of changes may reach further back.
        is_there = change_journal.has_position(connection, lineage.name, Position(*position))
        return SAME if is_there else UNKNOWN
    return verdict


def _judge_bookmark(connection: sqlite3.Connection, lineage: LocalLineage) -> str:
    continuity, name = lineage.record.continuity, lineage.name
    if not continuity.bookmark:  # Nothing has been read yet.
        return SAME
    bookmark = Position(*continuity.bookmark)
    if bookmark == START and (end := journal.end_of(connection, name)):
        # An emptied journal has no nonce to look for, which matters only if there are rows to lose.
        return SAME if end == START or not lineage.sent_rows.count else UNKNOWN
    if continuity.removed_journal and not journal.end_of(connection, name):
        return UNKNOWN
    return _judge(connection, name, bookmark)


def _judge(connection: sqlite3.Connection, name: str, bookmark: Position) -> str:
    found = None if bookmark == START else journal.has_entry(connection, name, bookmark)
    return UNKNOWN if found is None else SAME if found else REPLACED


def _record_verdict(lineage: LocalLineage, verdict: str) -> None:
    continuity = lineage.record.continuity
    if verdict == REPLACED != continuity.verdict:
        log.warning("%r: the database was replaced or restored: a generation begins", lineage.name)
    continuity.verdict = worst(continuity.verdict, verdict)
