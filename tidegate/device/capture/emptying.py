"""Notices a table that was emptied in place, which leaves the journal's bookmark where it was.

SQLite numbers the rows of an emptied table from 1 again, so they would overwrite kept history.
"""

from __future__ import annotations

import logging
import sqlite3
import zlib
from typing import NamedTuple

from ..queue import gaps
from ..queue.continuity import REPLACED
from ..queue.lineage import LocalLineage
from ..sqlite.database import quote
from ..sqlite.rows import Reader

log = logging.getLogger(__name__)

RENUMBERED = "the table was emptied or renumbered, and its keys began again from 1"
_SAMPLED_KEYS = 100


class Numbering(NamedTuple):
    """What a table with an integer key looked like when it was last read."""

    highest: int = 0
    is_empty: bool = False
    # A checksum for each column of the row with the key 1, if there is such a row.
    first_row: dict[str, int] | None = None

    def restarts_in(self, now: Numbering) -> bool:
        """Return whether the newest rows have gone since, and another row has taken the key 1."""
        if now.first_row is None or not self.highest:
            return False
        is_another = self.first_row is None or any(
            now.first_row.get(name, checksum) != checksum
            for name, checksum in self.first_row.items()
        )
        return is_another and (self.is_empty or now.highest < self.highest)


def note_renumbering(connection: sqlite3.Connection, reader: Reader, lineage: LocalLineage) -> bool:
    """Begin a generation if the table's keys have begun again from 1, and return whether so."""
    if not follow_numbering(connection, reader, lineage):
        return False
    if lineage.record.continuity.verdict != REPLACED:
        log.warning("%r: %s: a generation begins", lineage.name, RENUMBERED)
        lineage.record.continuity.verdict = REPLACED
        lineage.note_gap(gaps.TABLE_EMPTIED, RENUMBERED)
        lineage.require_snapshot(RENUMBERED)
    return True


def follow_numbering(connection: sqlite3.Connection, reader: Reader, lineage: LocalLineage) -> bool:
    """Note how the table's rows are numbered. Returns whether they have begun again from 1."""
    table, before = reader.table, Numbering(*lineage.record.numbering)
    integers = [column.name for column in table.columns if column.affinity == "INTEGER"]
    if len(table.key) > 1 or (table.key and table.key[0].name not in integers):
        return False
    query = f"SELECT max({quote(table.identity[0])}) FROM {quote(table.name)}"
    (highest,) = connection.execute(query).fetchone()
    now = Numbering(before.highest, is_empty=highest is None)
    if isinstance(highest, int):
        row = reader.find(connection, reader.key([1] * len(table.identity)))
        checksums = (zlib.crc32(ascii(value).encode()) for value in row.values) if row else ()
        now = Numbering(highest, False, dict(zip(reader.columns, checksums)) if row else None)
    lineage.record.numbering = list(now)
    return before.restarts_in(now)


def has_lost_its_rows(
    connection: sqlite3.Connection, reader: Reader, lineage: LocalLineage, heading: str
) -> bool:
    """Return whether a table that was made again has none of a sample of the rows that were sent.

    `heading` is its schema now. Rows of two schemas cannot be compared, so after a change of schema
    only an empty table counts.
    """
    if not (keys := lineage.sent_rows.keys_after("", _SAMPLED_KEYS)):
        return False
    if heading != lineage.record.heading:
        return not reader.page(connection, [], rows=1, size=1)[0]
    rows = (reader.find(connection, key) for key in keys)
    return not any(row and lineage.sent_rows.has_values(row) for row in rows)
