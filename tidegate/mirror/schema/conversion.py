"""Changes a mirror column's type in place, so that every row still gives back what was sent."""

from dataclasses import dataclass
from typing import NamedTuple

from psycopg.rows import class_row

from tidegate.db.connections import Connection
from tidegate.mirror.rules.cells import convert_cell
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn
from tidegate.mirror.tables import quoted, run

_ROWS_AT_ONCE = 5000
_NUMBERS = (ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC)
_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)


class _Cell(NamedTuple):
    partition: int
    place: str
    review_id: int
    text: str | None
    exact: str | None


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

    def statements(self, table: str) -> list[str]:
        """Return the DDL for a quoted table. `convert_values` then corrects what a cast misses."""
        name, alter = quoted(self.name), f"ALTER TABLE {table}"
        change = f"ALTER COLUMN {name} TYPE {self.new_type} USING {self._cast(name)}"
        if not self.retired:
            return [f"{alter} {change}"]
        retired = quoted(self.retired)
        copy = f"ALTER COLUMN {retired} TYPE {self.old_type} USING {name}"
        return [f"{alter} ADD COLUMN {retired} {self.old_type}", f"{alter} {copy}, {change}"]

    @property
    def cast_is_exact(self) -> bool:
        """Whether the cast alone is right for every value that fitted the old type."""
        wider = (ColumnType.NUMERIC, ColumnType.TEXT)
        as_mapped = all(old.type == self.old_type for old, _ in self.mapped.values())
        return as_mapped and self.old_type == ColumnType.BIGINT and self.new_type in wider

    def _cast(self, name: str) -> str:
        old, new = self.old_type, self.new_type
        if old == ColumnType.BOOLEAN and new in (*_NUMBERS, ColumnType.TEXT):
            return f"{name}::integer"
        if old == ColumnType.DOUBLE and new is ColumnType.NUMERIC:
            return f"{name}::text::numeric"  # A direct cast keeps only 15 digits.
        never_fails = (
            new is ColumnType.TEXT
            or (old == ColumnType.BIGINT and new in _NUMBERS)
            or (old in _TIMES and new in _TIMES)
        )
        return f"{name}::{new}" if never_fails else "NULL"


def convert_values(connection: Connection, table: str, conversion: Conversion, name: str) -> None:
    """Write a converted column again from the values as sent, and update `_exact` to match.

    Call it after the conversion's DDL, with the quoted table and the column's name by then.
    """
    before = f"{quoted(name)}::text::{conversion.old_type}"
    if conversion.retired:
        before = quoted(conversion.retired)
    wanted = "_exact IS NOT NULL"
    if not conversion.cast_is_exact:
        wanted += f" OR {before} IS NOT NULL"
    query = (
        f"SELECT tableoid AS partition, ctid::text AS place, _schema AS review_id, "
        f"{before}::text AS text, _exact::text AS exact FROM {table} WHERE {wanted}"
    )
    update = (
        f"UPDATE {table} AS mirror SET {quoted(name)} = new.text::{conversion.new_type}, "
        "_exact = new.exact::jsonb "
        "FROM unnest($1::oid[], $2::tid[], $3::text[], $4::text[]) "
        "AS new (partition, place, text, exact) WHERE mirror.tableoid = new.partition "
        "AND mirror.ctid = new.place AND mirror.ctid = ANY ($2::tid[])"
    )
    with connection.cursor("conversion", row_factory=class_row(_Cell)) as cursor:
        cursor.execute(query.encode())
        while page := cursor.fetchmany(_ROWS_AT_ONCE):
            changed = [
                (
                    row.partition,
                    row.place,
                    *convert_cell(row.text, row.exact, *conversion.mapped[row.review_id]),
                )
                for row in page
                if row.review_id in conversion.mapped
            ]
            if changed:
                run(connection, update, [list(each) for each in zip(*changed, strict=True)])
