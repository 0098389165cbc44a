"""The capture of an `every_change` table: its journal of changes, and scans that keep in step.

A scan reads present rows, so it may only run where the journal ends. Otherwise it would send a row
ahead of the changes that led to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Busy
from ..sqlite.change_journal import Stretch
from ..sqlite.rows import Row
from .capture import Capture
from .change_reader import ChangeReader
from .evictions import UniqueValues, predictable_indexes
from .headings import layout_of


class ChangeCapture:
    """The `JournalCapture` of an `every_change` table. It queues each change with its values."""

    def __init__(self, capture: Capture) -> None:
        self._capture, self._lineage, self._database = capture, capture.lineage, capture.database

    @property
    def may_scan(self) -> bool:
        return not self._capture.behind

    def apply_schema(self) -> None:
        """Start a new reader. It begins a snapshot when it reaches the journal's new layout."""
        capture, self._knows_indexes = self._capture, False
        self._changes = ChangeReader(
            capture.config,
            capture.database,
            capture.lineage,
            capture.schema_version,
            capture.max_payload,
            layout_of(capture.chosen),
            capture.reader,
        )

    def read_journal(self, now: float) -> bool:
        capture, lineage, epoch = self._capture, self._lineage, self._lineage.progress.epoch
        if not (capture.behind or lineage.progress.snapshot_due):
            return False
        if not self._knows_indexes:
            self._read_indexes()
        position = lineage.record.change_position
        has_more = self._changes.advance()
        if lineage.progress.epoch != epoch:
            capture.restart_scans()
        capture.behind = not self._changes.is_at_end
        if capture.chosen.table.evicts and position != lineage.record.change_position:
            capture.suspect_deletes()
        return has_more

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open a read transaction, and afterwards queue the changes that came before it.

        Raises Busy if more changes are unread than one read can take.
        """
        capture = self._capture
        with self._database.reading(capture.schema_version):
            stretch = self._read_to_end()
            if stretch is None:
                capture.behind = True
                raise Busy("changes are waiting in the journal")
            yield
        self._changes.queue(stretch)
        if capture.chosen.table.evicts and stretch.changes:
            capture.suspect_deletes()

    def note_row(self, key: str, row: Row | None) -> None:
        if row:
            self._changes.unique_values.claim(row, self._lineage.record.columns)
        else:
            self._changes.unique_values.forget(key)

    def _read_to_end(self) -> Stretch | None:
        connection = self._database.connection
        if not (self._lineage.record.change_position and self._changes.is_continuous(connection)):
            return None
        stretch = self._changes.read(connection)
        return stretch if stretch.is_last else None

    def _read_indexes(self) -> None:
        chosen, lineage = self._capture.chosen, self._lineage
        with self._database.reading(self._capture.schema_version):
            indexes = predictable_indexes(self._database.connection, chosen.table, chosen.columns)
        self._changes.unique_values = UniqueValues(lineage.state, lineage.id, indexes)
        self._knows_indexes = True
