"""Reads a mirror back into the values that devices sent."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime
from itertools import chain

from msgspec import Struct
from psycopg.errors import UndefinedTable

from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror.rules.cells import from_cells, plain_rows
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import (
    array_literal,
    column_types,
    existing,
    generation_column,
    quoted,
    residue_sql,
    run,
)
from tidegate.reviews import store as reviews
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value

_PAGE = 1000


class MirrorRow(Struct, gc=False):
    device: str
    key: str
    epoch_rank: int
    commit_seq: int
    review_id: int
    values: dict[str, Value]
    """By the device's column names, without those that the mapping ignores."""
    ts: datetime | None
    row_id: str | None
    generation: int = 1
    has_exact: bool = False


def mappings_of(connection: Connection, lineage: Lineage) -> dict[int, Mapping]:
    """Return the approved mappings of the lineage's table, by review."""
    approved = reviews.of_table(connection, lineage.source_id, lineage.source_table, "approved")
    return {review.id: review.mapping for review in approved if review.mapping}


def mirror_rows(
    connection: Connection,
    lineage: Lineage,
    *,
    after: str = "",
    keys: Collection[str] | None = None,
    limit: int | None = None,
) -> list[MirrorRow]:
    """Read a lineage's rows in order of key, from the mirror table that it wrote last."""
    if not lineage.mirror_tables:
        return []
    condition = "_device = $1 AND _key > $2 AND ($3::text[] IS NULL OR _key = ANY ($3::text[]))"
    values = [lineage.device, after, None if keys is None else list(keys)]
    table, mappings = lineage.mirror_tables[-1], mappings_of(connection, lineage)
    try:
        return _read(connection, lineage.source, table, mappings, condition, values, limit)
    except UndefinedTable:
        raise Conflict(f"the mirror table {table} is gone: approve its schema again") from None


def rows_with_keys(
    connection: Connection,
    lineage: Lineage,
    table: str,
    mappings: dict[int, Mapping],
    keys: Sequence[str],
) -> list[MirrorRow]:
    """Read a lineage's rows from this table. One whose `_exact` is unreadable has no values."""
    condition, values = "_device = $1 AND _key = ANY ($2::text[])", [lineage.device, list(keys)]
    return _read(connection, lineage.source, table, mappings, condition, values, None, strict=False)


def rows_at(
    connection: Connection,
    source: str,
    table: str,
    mappings: dict[int, Mapping],
    keys: Lookup[str, Collection[str]],
) -> list[MirrorRow]:
    """Read and lock the rows with these keys, which are by device, so that none expires meanwhile.

    See `rows_with_keys` on `_exact`.
    """
    devices: list[str] = []
    for device, own in keys.items():
        devices += [device] * len(own)
    values = [array_literal(devices), array_literal(list(chain.from_iterable(keys.values())))]
    # One index lookup for each key: under stale statistics a join would read the whole table.
    found = (
        "(SELECT found.* FROM unnest($1::text[], $2::text[]) AS given (device, key), LATERAL ("
        f"SELECT * FROM {quoted(source, table)} WHERE _device = given.device AND _key = given.key "
        "OFFSET 0 FOR NO KEY UPDATE) AS found) AS found"
    )
    return _read(
        connection, source, table, mappings, "true", values, None, strict=False, among=found
    )


def rows_after(
    connection: Connection,
    source: str,
    table: str,
    mappings: dict[int, Mapping],
    device: str,
    key: str,
    below_rank: int | None,
    limit: int,
) -> list[MirrorRow]:
    """Read a device's next rows in order of key: any, or those of epochs below a rank."""
    condition = "_device = $1 AND _key > $2 AND ($3::integer IS NULL OR _epoch < $3)"
    values = [device, key, below_rank]
    return _read(connection, source, table, mappings, condition, values, limit, strict=False)


def rows_of_schema(connection: Connection, review: Review, mapping: Mapping) -> Iterator[MirrorRow]:
    """Yield every device's rows that were written with this review's schema."""
    if not existing(connection, review.source, [mapping.table]):
        return
    where = (connection, review.source, mapping.table, {review.id: mapping})
    condition, last = "(_device, _key) > ($1, $2) AND _schema = $3", ["", ""]
    while page := _read(*where, condition, [*last, review.id], _PAGE):
        yield from page
        last = [page[-1].device, page[-1].key]


def rows_in_page(
    connection: Connection, source: str, review_id: int, mapping: Mapping, page: str
) -> list[MirrorRow]:
    """Read the rows of a page's condition that were written with this review's schema."""
    where = (connection, source, mapping.table, {review_id: mapping})
    return _read(*where, f"{page} AND _schema = $1", [review_id], None)


def _read(
    connection: Connection,
    source: str,
    table: str,
    mappings: dict[int, Mapping],
    condition: str,
    values: Sequence[object],
    limit: int | None,
    *,
    strict: bool = True,
    among: str | None = None,
) -> list[MirrorRow]:
    present = column_types(connection, source, table)
    mapped = {column.name for mapping in mappings.values() for column in mapping.columns}
    names = [name for name in present if name in mapped]
    texts = "".join(f", {quoted(name)}::text" for name in names)
    ts, row_id = ("_ts", "_row_id") if "_ts" in present else ("NULL", "NULL")
    generation = generation_column(present)
    if generation not in present or generation in mapped:  # As in a telemetry table.
        generation = "1"
    query = (
        f"SELECT _device, _key, _epoch, _seq, _schema, {ts}, {row_id}, {generation}, "
        f"_exact::text, {residue_sql(present)}::text{texts} "
        f"FROM {among or quoted(source, table)} WHERE {condition} "
        f"ORDER BY 1, 2 LIMIT {'ALL' if limit is None else int(limit)}"
    )
    rows, unmapped = [], Mapping(table, ())
    plain: defaultdict[int, list[tuple[MirrorRow, Sequence[str | None]]]] = defaultdict(list)
    for found in run(connection, query, values).fetchall():
        device, key, rank, seq, review_id, at, own_id, its_generation, exact, residue = found[:10]
        row = MirrorRow(device, key, rank, seq, review_id, {}, at, own_id, its_generation)
        cells = found[10:]
        rows.append(row)
        if not (exact or residue):
            plain[review_id].append((row, cells))
            continue
        named, row.has_exact = dict(zip(names, cells, strict=True)), bool(exact)
        try:
            row.values = from_cells(named, exact, mappings.get(review_id, unmapped), residue)
        except Conflict:
            if strict:
                raise
    for review_id, group in plain.items():
        sent = plain_rows(names, [cells for _, cells in group], mappings.get(review_id, unmapped))
        for (row, _), its_values in zip(group, sent, strict=True):
            row.values = its_values
    return rows
