"""Keeps the rows that a write is about to displace, by the rules of generations.

Call each function before the write that it names, and only for lineages that have protected rows.
The rules are in `tidegate.lineages.rules.generations`.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tidegate.db.connections import Connection, load_queries
from tidegate.lineages.rules.changes import Upserts
from tidegate.lineages.rules.generations import Era, Fate, Values, era_of, fate_of, is_unchanged
from tidegate.lineages.rules.versions import Rekeyed
from tidegate.mirror.history.table import record_displaced
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import array_literal, quoted, run
from tidegate.mirror.write.writes import Target
from tidegate.schemas.uplink import Row

_SQL = load_queries(__name__)


class _Keys(NamedTuple):
    """Keys that one device is about to write or delete."""

    device: str
    era: Era
    keys: Collection[str]


def before_upsert(
    connection: Connection, target: Target, upserts: Sequence[Upserts]
) -> list[Rekeyed]:
    """Keep the protected rows that these upserts would change. With none, it is one statement."""
    rekeyed = []
    wanted = [_Keys(e.segment.lineage.device, era_of(e.segment), e.keys) for e in upserts]
    found = _find_protected(connection, target.source, target.mapping.table, wanted)
    for each, (device, _, keys) in zip(upserts, wanted, strict=True):
        met = {key: held for key in keys if key in (held := found.get((device, key), []))}
        if met:
            rekeyed += _keep_changed(connection, target, each, met)
    return rekeyed


def before_delete(
    connection: Connection, source: str, table: str, device: str, era: Era, keys: Collection[str]
) -> None:
    """Keep the protected rows that have these keys."""
    if _find_protected(connection, source, table, [_Keys(device, era, keys)]):
        record_displaced(connection, source, table, device, era, "delete", keys)


def before_delete_older(
    connection: Connection,
    source: str,
    table: str,
    device: str,
    era: Era,
    keys: Sequence[str] | None,
) -> None:
    """Keep the protected rows that a snapshot has not sent again: these, or for None all."""
    values = [device, era.protected_below, None if keys is None else array_literal(keys)]
    if run(connection, _on(source, table, "any_protected"), values).rowcount:
        record_displaced(connection, source, table, device, era, "delete", keys)


def _find_protected(
    connection: Connection, source: str, table: str, wanted: Sequence[_Keys]
) -> dict[tuple[str, str], list[str]]:
    """Return, by device and key, the `_key` of each protected row that has or had that key."""
    devices = [each.device for each in wanted for _ in each.keys]
    keys = [key for each in wanted for key in each.keys]
    ranks = [each.era.protected_below for each in wanted for _ in each.keys]
    arrays = [array_literal(devices), array_literal(keys), array_literal(ranks)]
    found = defaultdict(list)
    for device, key, held in run(connection, _on(source, table, "protected"), arrays):
        found[device, key].append(held)
    return found


def _keep_changed(
    connection: Connection, target: Target, upserts: Upserts, met: dict[str, list[str]]
) -> list[Rekeyed]:
    segment, source, table = upserts.segment, target.source, target.mapping.table
    lineage, era = segment.lineage, era_of(segment)
    mappings = reads.mappings_of(connection, lineage)
    wanted = [key for keys in met.values() for key in keys]
    rows = {r.key: r for r in reads.rows_with_keys(connection, lineage, table, mappings, wanted)}
    held: dict[str, tuple[int, Values]] = {
        key: (row.generation, _by_column(row.values, mappings.get(row.review_id)))
        for key, row in rows.items()
    }
    by_fate: defaultdict[Fate, list[str]] = defaultdict(list)
    returning: list[str] = []
    for key, row in zip(upserts.keys, upserts.rows, strict=True):
        if key in held:
            (generation, values), sent = held[key], _as_written(row, target.mapping)
            may_stay = segment.batch.keep_history and generation < era.generation
            by_fate[fate_of(values, sent, may_stay=may_stay)].append(key)
            retired = (other for other in met[key] if other != key and other in held)
            # The database that a retired row came from is back, and so the row is written anew.
            returning += [other for other in retired if is_unchanged(held[other][1], sent)]
    if keys := by_fate[Fate.KEPT_IN_HISTORY]:
        record_displaced(connection, source, table, lineage.device, era, "update", keys)
    for statement, keys in (("delete", returning), ("retire", by_fate[Fate.KEPT_IN_MIRROR])):
        if keys:
            run(connection, _on(source, table, statement), [lineage.device, array_literal(keys)])
    moves = {key: f"{key}@{rows[key].epoch_rank}" for key in by_fate[Fate.KEPT_IN_MIRROR]}
    return [
        Rekeyed(lineage.id, key, image_of(rows[key]), moves.get(key))
        for key in (*returning, *moves)
    ]


def _as_written(row: Row, mapping: Mapping) -> Values:
    from_key = {column.source: row.pk.get(column.source) for column in mapping.columns}
    return _by_column(from_key | (row.row or {}), mapping)


def _by_column(values: Values, mapping: Mapping | None) -> Values:
    """Name values as the mirror does, so that a column is the same after a rename on the device."""
    if mapping is None:
        return {}
    names = {column.source: column.name for column in mapping.columns}
    return {
        names.get(name, f"_exact.{name}"): value
        for name, value in values.items()
        if name not in mapping.ignored
    }


def _on(source: str, table: str, statement: str) -> str:
    return _SQL[statement].decode().format(table=quoted(source, table))
