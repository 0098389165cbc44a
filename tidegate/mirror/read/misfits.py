"""Finds, in a mirror and its history table, the values that are only or also in `_exact`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from collections.abc import Mapping as Lookup
from typing import NamedTuple

import msgspec
from psycopg.sql import Literal

from tidegate.db.connections import Connection
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.mirror.tables import array_literal, quoted, run
from tidegate.schemas.values import Value

_SAMPLES_OF_A_KIND = 200
_decode = msgspec.json.Decoder(Value).decode


class Holder(NamedTuple):
    """A mirror or history table that has rows of these schemas."""

    relation: str
    mappings: Lookup[int, Mapping]
    """By review. Each has only the columns that the table has, by their names there."""
    in_record: str = "true"
    """The condition for the rows that the `__all` view shows."""

    def columns(self, source: str) -> Iterator[tuple[int, MappedColumn]]:
        """Yield where each schema has one of the device's columns."""
        for review_id, mapping in self.mappings.items():
            yield from ((review_id, each) for each in mapping.columns if each.source == source)


def count_misfits(
    connection: Connection, holders: Sequence[Holder], device: str, less: str = ""
) -> Counter[tuple[int, str]]:
    """Count a device's misfits by review and by its name for the column.

    `less` is a query for such counts to subtract. It sees the same moment.
    """
    queries = [f"SELECT id, NULL, name, -rows FROM ({less}) AS c (id, name, rows)"] * bool(less)
    places = set()
    for number, holder in enumerate(holders):
        own = {(r, c.name, c.source) for r, m in holder.mappings.items() for c in m.columns}
        places |= {(r, f"{number}/{name}", source) for r, name, source in own}
        cells = ", ".join(
            f"({_text(f'{number}/{name}')}, {_text(source)}, t.{quoted(name)} IS NULL)"
            for name, source in {each[1:] for each in own}
        )
        if cells:
            queries.append(
                f"SELECT t._schema, c.place, c.source, count(*) FROM {holder.relation} AS t, "
                f"LATERAL (VALUES {cells}) AS c (place, source, is_null) "
                f"WHERE t._device = {_text(device)} AND t._exact IS NOT NULL "
                f"AND {holder.in_record} AND c.is_null AND t._exact ? c.source GROUP BY 1, 2, 3"
            )
    counts = Counter[tuple[int, str]]()
    found = run(connection, " UNION ALL ".join(queries)) if queries else ()
    for review_id, place, source, rows in found:
        if place is None or (review_id, place, source) in places:
            counts[review_id, source] += rows
    return counts


def has_exact(connection: Connection, holders: Sequence[Holder]) -> bool:
    return any(_has_row(connection, each, "_exact IS NOT NULL") for each in holders)


def exact_names(connection: Connection, relation: str, where: str = "true") -> set[str]:
    """Return the device's columns that have a value in the `_exact` of these rows."""
    query = (
        f"SELECT DISTINCT jsonb_object_keys(_exact) FROM {relation} "
        f"WHERE {where} AND jsonb_typeof(_exact) = 'object'"
    )
    return {name for (name,) in run(connection, query)}


def exact_values(
    connection: Connection,
    holders: Sequence[Holder],
    review_id: int,
    source: str,
    devices: Sequence[str] | None = None,
) -> list[Value]:
    """Return some of a column's values in `_exact`: any, or else only these devices' misfits.

    Each kind of value is sampled apart, so that a rare one is not missed.
    """
    values: list[Value] = []
    for holder in holders:
        for column in (each for owner, each in holder.columns(source) if owner == review_id):
            where = f"_schema = {review_id}"
            if devices is not None:
                listed = _text(array_literal(devices))
                where += f" AND _device = ANY ({listed}) AND {quoted(column.name)} IS NULL"
            query = " UNION ALL ".join(
                f"(SELECT (_exact -> $1::text)::text FROM {holder.relation} WHERE {where} "
                f"AND jsonb_typeof(_exact -> $1::text) = '{kind}' LIMIT {_SAMPLES_OF_A_KIND})"
                for kind in ("number", "string", "object")
            )
            values += _readable([text for (text,) in run(connection, query, [source])])
    return values


def holds_values(
    connection: Connection,
    holders: Sequence[Holder],
    review_id: int,
    source: str,
    *,
    of_any_schema: bool = True,
) -> bool:
    """Return whether the mirror column for a schema's column has a value that `_exact` lacks."""
    rows = "true" if of_any_schema else f"_schema = {review_id}"
    for holder in holders:
        for name in {each.name for owner, each in holder.columns(source) if owner == review_id}:
            mappings = holder.mappings.values()
            sent = [c.source for mapping in mappings for c in mapping.columns if c.name == name]
            is_kept = f"coalesce(_exact ?| {_text(array_literal(sent))}::text[], false)"
            where = f"{rows} AND {quoted(name)} IS NOT NULL AND NOT {is_kept}"
            if _has_row(connection, holder, where):
                return True
    return False


def _has_row(connection: Connection, holder: Holder, where: str) -> bool:
    return bool(run(connection, f"SELECT FROM {holder.relation} WHERE {where} LIMIT 1").rowcount)


def _readable(texts: Sequence[str]) -> Iterator[Value]:
    for text in texts:
        try:
            yield _decode(text)
        except msgspec.DecodeError:  # Somebody has edited it, which verify reports.
            continue


def _text(text: str) -> str:
    return Literal(text).as_string()
