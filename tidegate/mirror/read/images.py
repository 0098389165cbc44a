"""Reads a lineage's rows as they are before a write, for row events and the history table.

A lineage may have written several mirror tables. A row is then the newest version in any of them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from collections.abc import Mapping as Lookup
from typing import NamedTuple

from tidegate.db.connections import Connection
from tidegate.lineages.rules.versions import Image
from tidegate.mirror.read import reads
from tidegate.mirror.read.reads import MirrorRow
from tidegate.mirror.rules.exact import to_column
from tidegate.mirror.rules.mapping import Mapping
from tidegate.schemas.rows import SampleRow
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import canonical

PAGE_ROWS = 1000
UNMAPPED = Mapping("", ())


class Wanted(NamedTuple):
    """Keys of one device, and the tables that may have them, the one written last at the end."""

    device: str
    tables: Sequence[str]
    keys: Collection[str]


class Images:
    """Reads and compares the rows of one of a source's tables. `mappings` is by review."""

    def __init__(self, connection: Connection, source: str, mappings: Lookup[int, Mapping]) -> None:
        self._connection, self._source, self.mappings = connection, source, dict(mappings)

    def with_keys(self, wanted: Sequence[Wanted]) -> dict[str, dict[str, Image]]:
        """Return the rows that exist, by device and key. It is one query for each table."""
        found: defaultdict[tuple[str, str], list[MirrorRow]] = defaultdict(list)
        for table in sorted({table for each in wanted for table in each.tables}):
            keys = {each.device: each.keys for each in wanted if table in each.tables}
            for row in reads.rows_at(self._connection, self._source, table, self.mappings, keys):
                found[table, row.device].append(row)
        return {
            each.device: _newest([found[table, each.device] for table in each.tables])
            for each in wanted
        }

    def pages(
        self, device: str, tables: Sequence[str], after: str = "", below_rank: int | None = None
    ) -> Iterator[list[tuple[str, Image]]]:
        """Yield the device's rows in order of key: all, or those of epochs below a rank."""
        where = (self._connection, self._source)
        # With several tables, an old row may have a newer version in another.
        rank = below_rank if len(tables) == 1 else None
        while True:
            pages = [
                reads.rows_after(*where, table, self.mappings, device, after, rank, PAGE_ROWS)
                for table in tables
            ]
            end = min((page[-1].key for page in pages if len(page) == PAGE_ROWS), default=None)
            rows = [
                (key, image)
                for key, image in sorted(_newest(pages).items(), key=lambda each: each[0])
                if (end is None or key <= end) and (not below_rank or image.epoch_rank < below_rank)
            ]
            if rows:
                yield rows
            if end is None:
                return
            after = end

    def is_same(self, one: Image, other: Image) -> bool:
        """Return whether the mirror would hold the same values for both."""
        first, second = one.row.row or {}, other.row.row or {}
        is_equal = one.review_id == other.review_id and first == second
        if is_equal and all(type(value) is type(second[name]) for name, value in first.items()):
            return True
        return self._as_stored(one) == self._as_stored(other)

    def _as_stored(self, image: Image) -> tuple[str, dict[str, str], dict[str, str]]:
        """Return the row's table, its columns that are not NULL, and what is in its `_exact`."""
        mapping, columns = self.mappings.get(image.review_id, UNMAPPED), {}
        inexact = {n: v for n, v in (image.row.row or {}).items() if n not in mapping.ignored}
        for column in mapping.columns:
            value = inexact.pop(column.source, image.row.pk.get(column.source))
            text, fits = to_column(value, column)
            if text is not None:
                columns[column.name] = text
            if not fits:
                inexact[column.source] = value
        return mapping.table, columns, {name: repr(canonical(v)) for name, v in inexact.items()}


def image_of(row: MirrorRow) -> Image:
    sent = Row(row.commit_seq, "update", {}, row.values)
    if row.ts is not None:
        sent = SampleRow(row.commit_seq, "insert", {}, row.values, ts=row.ts, row_id=row.row_id)
    return Image(row.review_id, row.epoch_rank, row.generation, sent)


def _newest(by_table: Sequence[Sequence[MirrorRow]]) -> dict[str, Image]:
    newest: dict[str, Image] = {}
    for rows in by_table:
        for row in rows:
            image = image_of(row)
            if row.key not in newest or image.version >= newest[row.key].version:
                newest[row.key] = image
    return newest
