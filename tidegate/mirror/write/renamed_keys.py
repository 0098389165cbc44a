"""Prevents duplicate rows in a `keep_history` table when the device renames a key column.

A row's `_key` has the device's column names in it. An ordinary table's snapshot removes the rows
under the old keys, but a `keep_history` table would have each row under both.
"""

from collections.abc import Iterable

from tidegate.db.connections import Connection, load_queries
from tidegate.lineages.rules.changes import Upserts
from tidegate.lineages.rules.versions import Rekeyed
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.tables import array_literal, quoted, run
from tidegate.mirror.write.writes import KeyNames, Target
from tidegate.reviews.store import Review
from tidegate.schemas.rows import row_key

_SQL = load_queries(__name__)


def key_columns(review: Review) -> set[str]:
    """Return the device's names for the columns of a schema's key."""
    return {column.name for column in review.schema.columns if column.pk_ordinal}


def other_key_names(review: Review, approved: Iterable[Review]) -> tuple[KeyNames, ...]:
    """Return how other schemas name the same key, which they write to the same mirror columns."""
    own = _mirrored_key(review)
    found = {
        tuple(sorted((own[place], name) for place, name in other.items()))
        for other in map(_mirrored_key, approved)
        if other.keys() == own.keys() and other != own
    }
    return tuple(sorted(found))


def adopt_rows(connection: Connection, target: Target, upserts: Upserts) -> list[Rekeyed]:
    """Give their new keys to the rows that these upserts are about to write again."""
    statement = _SQL["adopt"].decode().format(table=quoted(target.source, target.mapping.table))
    lineage, table, was = upserts.segment.lineage, target.mapping.table, dict[str, str]()
    for names in map(dict, target.other_key_names):
        old = [row_key({names.get(n, n): v for n, v in row.pk.items()}) for row in upserts.rows]
        arrays = array_literal(old), array_literal(upserts.keys)
        was.update(run(connection, statement, [lineage.device, *arrays]).fetchall())
    if not was:
        return []
    mappings = reads.mappings_of(connection, lineage)
    moved = reads.rows_with_keys(connection, lineage, table, mappings, list(was))
    return [Rekeyed(lineage.id, was[row.key], image_of(row), row.key) for row in moved]


def _mirrored_key(review: Review) -> dict[tuple[str, str], str]:
    """Return the device's name for each column of the key, by its mirror table and column."""
    mapping, key = review.mapping, key_columns(review)
    if mapping is None:
        return {}
    return {(mapping.table, c.name): c.source for c in mapping.columns if c.source in key}
