"""Puts NULL in place of the values that the cloud does not want, as a batch leaves. No I/O.

The queue, the sent rows and verify keep the real values, and the schema stays the same. So leaving
a column out loses no row and opens no review. Bringing it back takes a snapshot.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache

from tidegate.wire.values import dumps

from ..queue.lineage import LocalLineage
from ..settings.config import Config

# `null` is this much longer than the shortest value.
GROWTH_BYTES = 3


def columns_left_out(config: Config, lineage: LocalLineage, heading: str) -> list[str]:
    """Return the columns whose values stay, of rows that were queued under this heading."""
    if not (config.rules.has_cloud_exclusions or lineage.name in config.left_out):
        return []
    schema_hash, columns = _beside_key(heading)
    return [name for name in columns if _is_left_out(config, lineage, schema_hash, name)]


def is_kept_back(config: Config, lineage: LocalLineage) -> bool:
    """Return whether the cloud's exclusions keep the whole queue, as one of a key does."""
    if not (config.rules.has_cloud_exclusions and (heading := lineage.record.heading)):
        return False
    key = set(lineage.record.columns).difference(_beside_key(heading)[1])
    return lineage.record.is_kept_back or any(_is_excluded(config, lineage, name) for name in key)


def blank(
    lineage: LocalLineage, heading: str, columns: list[str], changes: Sequence[tuple[int, bytes]]
) -> list[tuple[int, bytes]]:
    """Return the changes without these columns' values, and note that the epoch lacks some."""
    record, schema_hash = lineage.record, _beside_key(heading)[0]
    lacking = sorted({*record.left_out.get(schema_hash, ()), *columns})
    record.left_out = {**record.left_out, schema_hash: lacking}
    nulls = dict.fromkeys(columns)
    return [(seq, _with(body, nulls)) for seq, body in changes]


def resend_if_wanted(config: Config, lineage: LocalLineage) -> None:
    """Have a table sent again if its epoch lacks values that are no longer left out."""
    for schema_hash, columns in lineage.record.left_out.items():
        if not all(_is_left_out(config, lineage, schema_hash, name) for name in columns):
            lineage.stream.abandon("a column that was left out is wanted again")


def _with(body: bytes, values: dict[str, None]) -> bytes:
    if not (body and (change := json.loads(body))["row"]):  # A marker, or a delete.
        return body
    change["row"].update(values)
    return dumps(change)


def _is_left_out(config: Config, lineage: LocalLineage, schema_hash: str, column: str) -> bool:
    is_ignored = column in config.left_out.get(lineage.name, {}).get(schema_hash, ())
    return is_ignored or _is_excluded(config, lineage, column)


def _is_excluded(config: Config, lineage: LocalLineage, column: str) -> bool:
    record = lineage.record
    if config.rules.has_cloud_exclusions and not record.is_kept_back and column in record.kept_back:
        return True
    names = (lineage.name, *record.later_names)
    return any(config.rules.excludes_column(name, column) for name in names)


@lru_cache(maxsize=64)
def _beside_key(heading: str) -> tuple[str, list[str]]:
    """Return a heading's `schema_hash`, and its columns that are no part of the key."""
    fields = json.loads(heading)
    columns = fields["schema_columns"]["columns"]
    return fields["schema_hash"], [each["name"] for each in columns if not each["pk_ordinal"]]
