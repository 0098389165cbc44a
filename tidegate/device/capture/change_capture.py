"""The capture of an `every_change` table: its journal of changes, and scans that keep in step.

A scan reads present rows, so it may only run where the journal ends. Otherwise it would send a row
ahead of the changes that led to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Busy
from ..settings.selection import Chosen
from ..sqlite.change_journal import Stretch
from ..sqlite.rows import Row
from .capture import Capture
from .change_reader import ChangeReader
from .evictions import UniqueValues, predictable_indexes
from .headings import layout_of


class ChangeCapture(Capture):
    """A `Capture` that queues each change with the values that it had."""

    def apply_schema(
        self, chosen: Chosen, schema_version: tuple[int, int], max_payload: int
    ) -> None:
        """Use this definition of the table. The journal says where its snapshot belongs."""
        self._use_schema(chosen, schema_version, max_payload)
        self._knows_indexes = False
        self._changes = ChangeReader(
            self._config,
            self._database,
            self.lineage,
            schema_version,
            max_payload,
            layout_of(chosen),
            self.reader,
        )

    def read_journal(self, now: float) -> bool:
        lineage, epoch = self.lineage, self.lineage.progress.epoch
        if not (self.behind or lineage.progress.snapshot_due):
            return False
        if not self._knows_indexes:
            self._read_indexes()
        position = lineage.record.change_position
        has_more = self._changes.advance()
        if lineage.progress.epoch != epoch:
            self._restart_scans()
        self.behind = not self._changes.is_at_end
        self._check_keys |= self.chosen.table.evicts and position != lineage.record.change_position
        return has_more

    def scan(self, now: float, size: int, *, hurry: bool) -> bool:
        return not self.behind and super().scan(now, size, hurry=hurry)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Open a read transaction, and afterwards queue the changes that came before it.

        Raises Busy if the journal is too far behind for that.
        """
        with self._database.reading(self._schema_version):
            stretch = self._read_to_end()
            if stretch is None:
                self.behind = True
                raise Busy("changes are waiting in the journal")
            yield
        self._changes.queue(stretch)
        self._check_keys |= self.chosen.table.evicts and bool(stretch.changes)

    def _read_to_end(self) -> Stretch | None:
        connection = self._database.connection
        if not (self.lineage.record.change_position and self._changes.is_continuous(connection)):
            return None
        stretch = self._changes.read(connection)
        return stretch if stretch.is_last else None

    def _read_indexes(self) -> None:
        with self._database.reading(self._schema_version):
            table, columns = self.chosen.table, self.chosen.columns
            indexes = predictable_indexes(self._database.connection, table, columns)
        self._changes.unique_values = UniqueValues(self.lineage.state, self.lineage.id, indexes)
        self._knows_indexes = True

    def _observe(self, key: str, row: Row | None, *, force: bool = False) -> None:
        super()._observe(key, row, force=force)
        if row:
            self._changes.unique_values.claim(row, self.lineage.record.columns)
        else:
            self._changes.unique_values.forget(key)
