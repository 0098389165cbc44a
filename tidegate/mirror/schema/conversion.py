"""Changes a mirror column's type, so that every row still gives back what was sent.

A small table is altered in place. That would lock readers out of a large one, so there a job fills
a *shadow* column of the new type, which then takes the old column's name.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.db.connections import Connection
from tidegate.mirror.rules.cells import Cell, convert_cell, joined_cells
from tidegate.mirror.rules.exact import bulk_values
from tidegate.mirror.rules.mapping import (
    NUMBER_TYPES,
    RESIDUE,
    TIME_TYPES,
    ColumnType,
    MappedColumn,
    Mapping,
)
from tidegate.mirror.tables import array_literal, quoted, residue_sql, run
from tidegate.schemas.rows import ColumnarRows

_HAS_COLUMN = "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attname = $2"


@dataclass(frozen=True)
class Conversion:
    """One column's change of type, for all the schemas that share it."""

    name: str
    old_type: str
    new_type: ColumnType
    retired: str | None
    """The column that keeps the old values. A widened column needs none."""
    mapped: dict[int, tuple[MappedColumn, MappedColumn]]
    """Its mapping before and after, by review."""
    shadow: str | None = None

    def statements(self, table: str) -> list[str]:
        """Return the DDL for a quoted table. `convert_values` then corrects what a cast misses."""
        name, alter = quoted(self.name), f"ALTER TABLE {table}"
        if self.shadow:
            leave = f"RENAME {name} TO {quoted(self.retired)}" if self.retired else f"DROP {name}"
            return [f"{alter} {leave}", f"{alter} RENAME {quoted(self.shadow)} TO {name}"]
        change = f"ALTER COLUMN {name} TYPE {self.new_type} USING {self.cast(name)}"
        if not self.retired:
            return [f"{alter} {change}"]
        retired = quoted(self.retired)
        copy = f"ALTER COLUMN {retired} TYPE {self.old_type} USING {name}"
        return [f"{alter} ADD COLUMN {retired} {self.old_type}", f"{alter} {copy}, {change}"]

    @property
    def cast_is_exact(self) -> bool:
        """Whether the cast alone is right for every value that fitted the old type."""
        wider = (ColumnType.NUMERIC, ColumnType.TEXT)
        as_mapped = all(
            old.type == self.old_type
            and not (old.style or new.style)
            and new.numbers_as_text is (new.type is ColumnType.TEXT)
            for old, new in self.mapped.values()
        )
        return as_mapped and self.old_type == ColumnType.BIGINT and self.new_type in wider

    @property
    def is_between_numbers(self) -> bool:
        """Whether a value that fits both types is equal in both."""
        as_mapped = all(old.type == self.old_type for old, _ in self.mapped.values())
        return as_mapped and self.old_type in NUMBER_TYPES and self.new_type in NUMBER_TYPES

    def cast(self, name: str) -> str:
        old, new = self.old_type, self.new_type
        if old == ColumnType.BOOLEAN and new in (*NUMBER_TYPES, ColumnType.TEXT):
            return f"{name}::integer"
        if old == ColumnType.DOUBLE and new is ColumnType.NUMERIC:
            return f"{name}::text::numeric"  # A direct cast keeps only 15 digits.
        never_fails = (
            new is ColumnType.TEXT
            or (old == ColumnType.BIGINT and new in NUMBER_TYPES)
            or (old in TIME_TYPES and new in TIME_TYPES)
        )
        return f"{name}::{new}" if never_fails else "NULL"


def convert_values(connection: Connection, table: str, conversion: Conversion, name: str) -> None:
    """Write a converted column again from the values as sent, and update `_exact` to match.

    Call it after the conversion's DDL, with the quoted table and the column's name by then.
    """
    before = f"{quoted(name)}::text::{conversion.old_type}"
    if conversion.retired:
        before = quoted(conversion.retired)
    changes = {quoted(name): f"new.text::{conversion.new_type}"}
    _convert(connection, table, conversion, before, "true", changes)


def fill_shadow(connection: Connection, table: str, conversion: Conversion, page: str) -> bool:
    """Fill a page of the shadow column. `_exact` gets what either of the two types needs.

    Returns True only if the old type held each value by itself, and the new one has no misfit.
    """
    assert conversion.shadow
    name, shadow = quoted(conversion.name), quoted(conversion.shadow)
    by_cast = run(
        connection,
        f"UPDATE {table} SET {shadow} = {conversion.cast(name)} "
        f"WHERE {page} AND {name} IS NOT NULL AND NOT ({_cast_misses(conversion, name)})",
    )
    both = "nullif(coalesce(_exact, '{}') || coalesce(new.exact::jsonb, '{}'), '{}')"
    changes = {shadow: f"new.text::{conversion.new_type}", "_exact": both}
    all_fit = _convert(connection, table, conversion, name, page, changes, makes_residues=False)
    return all_fit and (conversion.cast_is_exact or not by_cast.rowcount)


def tidy_exact(
    connection: Connection, table: str, name: str, mapped: dict[int, MappedColumn], page: str
) -> None:
    """Take out of a page's `_exact` the values that a column holds by itself, or with a residue."""
    unchanged = {review_id: (each, each) for review_id, each in mapped.items()}
    conversion = Conversion(name, "", ColumnType.TEXT, None, unchanged)
    where, differs = f"{page} AND _exact IS NOT NULL", "_exact IS DISTINCT FROM new.exact::jsonb"
    _convert(connection, table, conversion, quoted(name), where, {}, differs)


def reread_exact(
    connection: Connection, table: str, name: str, mapped: dict[int, MappedColumn], page: str
) -> None:
    """Write a page's cells again from `_exact`, where today's mapping makes more of that."""
    (kind,) = {each.type for each in mapped.values()}
    unchanged = {review_id: (each, each) for review_id, each in mapped.items()}
    conversion = Conversion(name, "", kind, None, unchanged)
    where = f"{page} AND _exact IS NOT NULL"
    cell, new = f"mirror.{quoted(name)}", f"new.text::{kind}"
    differs = f"({cell}::text, _exact) IS DISTINCT FROM ({new}::text, new.exact::jsonb)"
    _convert(connection, table, conversion, quoted(name), where, {quoted(name): new}, differs)


def convert_cells(
    fields: Sequence[Sequence[Any]], old: MappedColumn, new: MappedColumn, *, has_residue: bool
) -> list[Sequence[Any]]:
    """Do `convert_cell` for many cells, which come and go as a sequence for each field of `Cell`.

    If they hold their values alone, those are converted as ingest would, which is faster.
    """
    texts, exact, residue = fields
    if not (any(exact) or any(residue)):
        sent = ColumnarRows(
            range(len(texts)), (), [], [], {new.source: bulk_values(texts, old)}, {}, {}
        )
        made = joined_cells([sent], Mapping("", (new,)), has_residue=has_residue)
        return [*made.columns, made.exact, made.residue]
    cells = (convert_cell(each, old, new, has_residue=has_residue) for each in map(Cell, *fields))
    return list(zip(*cells, strict=True))


def _cast_misses(conversion: Conversion, before: str) -> str:
    """Return the condition for the rows that have to be converted from the values as sent."""
    wanted = "_exact IS NOT NULL" + (
        "" if conversion.cast_is_exact else f" OR {before} IS NOT NULL"
    )
    return f"_schema = ANY ('{array_literal(list(conversion.mapped))}'::bigint[]) AND ({wanted})"


def _convert(
    connection: Connection,
    table: str,
    conversion: Conversion,
    before: str,
    where: str,
    changes: dict[str, str],
    differs: str = "true",
    *,
    makes_residues: bool = True,
) -> bool:
    """Convert the cells that `before` gives, and update their rows with `changes` and to match.

    `changes` and `differs`, which limits the update, can read `new.text` and `new.exact`.
    Returns False if any of these cells had its value in `_exact`, or is a misfit now.
    """
    present = {name for (name,) in run(connection, _HAS_COLUMN, [table, RESIDUE])}
    sources = array_literal([old.source for old, _ in conversion.mapped.values()])
    query = (
        f"SELECT _schema, _exact ?| $1::text[], tableoid, ctid::text, {before}::text, "
        f"_exact::text, {residue_sql(present)}::text FROM {table} "
        f"WHERE {where} AND {_cast_misses(conversion, before)} FOR NO KEY UPDATE"
    )
    by_review, all_fit = defaultdict(list), True
    for row in run(connection, query, [sources]).fetchall():
        by_review[row[0]].append(row)
    columns: list[list[object]] = [[], [], [], [], []]
    for review_id, rows in by_review.items():
        _, were_kept, partitions, places, *cells = zip(*rows, strict=True)
        old, new = conversion.mapped[review_id]
        converted = convert_cells(cells, old, new, has_residue=bool(present) and makes_residues)
        all_fit &= not any(were_kept) and converted[0].count(None) == cells[0].count(None)
        for column, values in zip(columns, (partitions, places, *converted), strict=True):
            column += values
    own = {"_exact": "new.exact::jsonb"} | dict.fromkeys(present, "new.residue::jsonb")
    listed = ", ".join(f"{name} = {value}" for name, value in (own | changes).items())
    update = (
        f"UPDATE {table} AS mirror SET {listed} "
        "FROM unnest($1::oid[], $2::tid[], $3::text[], $4::text[], $5::text[]) "
        "AS new (partition, place, text, exact, residue) WHERE mirror.tableoid = new.partition "
        f"AND mirror.ctid = new.place AND mirror.ctid = ANY ($2::tid[]) AND {differs}"
    )
    if by_review:
        run(connection, update, list(map(array_literal, columns)))
    return all_fit
