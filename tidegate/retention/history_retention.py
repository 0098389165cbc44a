"""Expires the versions that `history = "all"` wrote, and never a row that was displaced.

The table can still be read as it was at any moment since the cutoff. So a version goes only once it
had been replaced by then, or if the mirror says as much.
"""

from datetime import datetime
from typing import NamedTuple

from tidegate.db.connections import Connection
from tidegate.db.queries import load_queries
from tidegate.mirror.store import MirrorTable
from tidegate.mirror.tables import quoted, run
from tidegate.retention.expiry import delete_in_pages, in_pages

_SQL = load_queries(__name__)


class ExpiredVersions(NamedTuple):
    """The entries of a mirror's history table that no reading since `cutoff` needs."""

    source: str
    table: MirrorTable
    history: str
    mirrored_at: str | None
    cutoff: datetime

    @property
    def relation(self) -> str:
        return quoted(self.source, self.history)

    def delete(self, connection: Connection, first_page: int) -> int | None:
        """Delete them from some pages of the history table. Returns the next page, if any."""
        # A write that has found a row's last version must not lose it before adding the next.
        lock = self._statement("lock_writers", pages=in_pages(first_page))
        found = run(connection, lock, [self.cutoff, self.table.source_id, self.table.source_table])
        busy = [device for (device,) in found]
        written = quoted("mirror", self.mirrored_at) if self.mirrored_at else "NULL::timestamptz"
        condition = self._statement("is_expired", written=written)
        return delete_in_pages(
            connection, self.relation, condition, [self.cutoff, busy], first_page
        )

    def _statement(self, name: str, **parts: str) -> str:
        mirror, is_version = quoted(self.source, self.table.name), _SQL["is_version"].decode()
        return (
            _SQL[name]
            .decode()
            .format(history=self.relation, mirror=mirror, is_version=is_version, **parts)
        )
