"""A lineage's mirror rows in the order that people expect, with 3 before 10."""

import re
from bisect import bisect_right
from decimal import Decimal

from tidegate.db.connections import Connection
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror.read.reads import MirrorRow, mirror_rows
from tidegate.mirror.tables import existing, quoted, run

MAX_SORTED = 20_000
_NUMBER = re.compile(r"((?<=:)-?[0-9]+(?:\.[0-9]+)?|[0-9]+)")


def browse_rows(
    connection: Connection, lineage: Lineage, *, after: str, limit: int
) -> tuple[list[MirrorRow], int | None]:
    """Return the rows after a key, and how many there are in all.

    No index has this order. So a lineage with more than `MAX_SORTED` rows is read in the order of
    its keys as text, and is not counted.
    """
    for table in existing(connection, lineage.source, lineage.mirror_tables[-1:]):
        query = f"SELECT _key FROM {quoted(lineage.source, table)} WHERE _device = $1"
        found = run(connection, f"{query} LIMIT {MAX_SORTED + 1}", [lineage.device]).fetchall()
        if len(found) <= MAX_SORTED:
            keys = sorted((key for (key,) in found), key=_natural)
            start = bisect_right(keys, _natural(after), key=_natural)
            rows = mirror_rows(connection, lineage, keys=keys[start : start + limit])
            return sorted(rows, key=lambda row: _natural(row.key)), len(keys)
    return mirror_rows(connection, lineage, after=after, limit=limit), None


def _natural(key: str) -> tuple[list[str | Decimal], str]:
    parts = _NUMBER.split(key)
    return [Decimal(part) if place % 2 else part for place, part in enumerate(parts)], key
