"""Changes a mirror column's type, so that every row still gives back what was sent.

A small table is altered in place. That would lock readers out of a large one, so there a job fills
a *shadow* column of the new type, which then takes the old column's name.
"""

from dataclasses import dataclass
from typing import TypeAlias

from tidegate.db.connections import Connection
from tidegate.mirror.rules.cells import convert_cell
from tidegate.mirror.rules.mapping import NUMBER_TYPES, TIME_TYPES, ColumnType, MappedColumn
from tidegate.mirror.tables import array_literal, quoted, run

_Cell: TypeAlias = tuple[int, str, str | None, str | None]
"""A row's partition and place, and its new text and `_exact`."""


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
    cells = _converted(connection, table, conversion, before, "true")
    changes = f"{quoted(name)} = new.text::{conversion.new_type}, _exact = new.exact::jsonb"
    _update(connection, table, changes, cells)


def fill_shadow(connection: Connection, table: str, conversion: Conversion, page: str) -> None:
    """Fill a page of the shadow column. `_exact` gets what either of the two types needs."""
    assert conversion.shadow
    name, shadow = quoted(conversion.name), quoted(conversion.shadow)
    run(
        connection,
        f"UPDATE {table} SET {shadow} = {conversion.cast(name)} "
        f"WHERE {page} AND {name} IS NOT NULL AND NOT ({_cast_misses(conversion, name)})",
    )
    both = "nullif(coalesce(_exact, '{}') || coalesce(new.exact::jsonb, '{}'), '{}')"
    changes = f"{shadow} = new.text::{conversion.new_type}, _exact = {both}"
    _update(connection, table, changes, _converted(connection, table, conversion, name, page))


def tidy_exact(
    connection: Connection, table: str, name: str, mapped: dict[int, MappedColumn], page: str
) -> None:
    """Take out of a page's `_exact` the values that a column holds exactly by itself."""
    unchanged = {review_id: (each, each) for review_id, each in mapped.items()}
    conversion = Conversion(name, "", ColumnType.TEXT, None, unchanged)
    where = f"{page} AND _exact IS NOT NULL"
    cells = _converted(connection, table, conversion, quoted(name), where)
    differs = "_exact IS DISTINCT FROM new.exact::jsonb"
    _update(connection, table, "_exact = new.exact::jsonb", cells, differs)


def reread_exact(
    connection: Connection, table: str, name: str, mapped: dict[int, MappedColumn], page: str
) -> None:
    """Write a page's cells again from `_exact`, where today's mapping makes more of that."""
    (kind,) = {each.type for each in mapped.values()}
    unchanged = {review_id: (each, each) for review_id, each in mapped.items()}
    conversion = Conversion(name, "", kind, None, unchanged)
    cells = _converted(
        connection, table, conversion, quoted(name), f"{page} AND _exact IS NOT NULL"
    )
    cell, new = f"mirror.{quoted(name)}", f"new.text::{kind}"
    differs = f"({cell}::text, _exact) IS DISTINCT FROM ({new}::text, new.exact::jsonb)"
    _update(connection, table, f"{quoted(name)} = {new}, _exact = new.exact::jsonb", cells, differs)


def _cast_misses(conversion: Conversion, before: str) -> str:
    """Return the condition for the rows that have to be converted from the values as sent."""
    wanted = "_exact IS NOT NULL" + (
        "" if conversion.cast_is_exact else f" OR {before} IS NOT NULL"
    )
    return f"_schema = ANY ('{array_literal(list(conversion.mapped))}'::bigint[]) AND ({wanted})"


def _converted(
    connection: Connection, table: str, conversion: Conversion, before: str, where: str
) -> list[_Cell]:
    query = (
        f"SELECT tableoid, ctid::text, _schema, {before}::text, _exact::text FROM {table} "
        f"WHERE {where} AND {_cast_misses(conversion, before)} FOR NO KEY UPDATE"
    )
    return [
        (partition, place, *convert_cell(text, exact, *conversion.mapped[review_id]))
        for partition, place, review_id, text, exact in run(connection, query).fetchall()
    ]


def _update(
    connection: Connection, table: str, changes: str, cells: list[_Cell], where: str = "true"
) -> None:
    update = (
        f"UPDATE {table} AS mirror SET {changes} "
        "FROM unnest($1::oid[], $2::tid[], $3::text[], $4::text[]) "
        "AS new (partition, place, text, exact) WHERE mirror.tableoid = new.partition "
        f"AND mirror.ctid = new.place AND mirror.ctid = ANY ($2::tid[]) AND {where}"
    )
    if cells:
        run(connection, update, [array_literal(each) for each in zip(*cells, strict=True)])
