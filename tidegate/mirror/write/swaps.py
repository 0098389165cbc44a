"""Lets rows exchange the values of a unique index that a user has put on a mirror table.

Postgres checks such an index row by row, so a swap fails although its result is valid. The rows are
therefore *parked* first: their indexed columns get temporary values that collide with nothing. A
result that really has a duplicate still fails.
"""

from collections.abc import Iterable, Sequence

from psycopg.errors import ExclusionViolation, UniqueViolation

from tidegate.db.connections import Connection, load_queries
from tidegate.lineages.rules.changes import Upserts
from tidegate.mirror.dependents import indexes_of
from tidegate.mirror.rules.mapping import ColumnType
from tidegate.mirror.tables import array_literal, quoted, run
from tidegate.mirror.write.writes import Target

_SQL = load_queries(__name__)
# Parking values for columns that cannot use NULL. `given.n` numbers the parked rows.
_NUMBER = "(-4000000000000000 - given.n)"
_TIME = "date '4000-01-01' + given.n::integer"
_PLACEHOLDERS = {
    **dict.fromkeys((ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC), _NUMBER),
    **dict.fromkeys((ColumnType.DATE, ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ), _TIME),
    ColumnType.TEXT: f"{_NUMBER}::text",
    ColumnType.BYTEA: f"int8send({_NUMBER})",
    ColumnType.JSONB: f"to_jsonb({_NUMBER})",
    ColumnType.TIME: "time '23:59:59' + given.n * interval '1 microsecond'",
    ColumnType.UUID: "gen_random_uuid()",
}


def is_collision(error: BaseException | None) -> bool:
    """Return whether an error says that two rows collide on a value that must be unique."""
    return isinstance(error, UniqueViolation | ExclusionViolation)


def park(connection: Connection, writes: Iterable[tuple[Target, Upserts]]) -> None:
    """Park the rows that these upserts will overwrite, in the transaction that then runs them.

    Whatever needs the rows' old values must have read them before.
    """
    changes: dict[Target, str] = {}
    parked = 0
    for target, upserts in writes:
        if target not in changes:
            changes[target] = ", ".join(_parking(connection, target))
        if changes[target]:
            table, segment = quoted(target.source, target.mapping.table), upserts.segment
            statement = _SQL["park"].decode().format(table=table, changes=changes[target])
            keys, seqs = upserts.keys, upserts.rows.seqs
            arrays = [array_literal(keys), array_literal(seqs)]
            run(
                connection, statement, [segment.lineage.device, segment.epoch_rank, *arrays, parked]
            )
            parked += len(keys)


def left_by_snapshot(
    connection: Connection, source: str, table: str, device: str, rank: int, sent: Sequence[Upserts]
) -> list[str]:
    """Return the keys of the rows that a complete snapshot removes, which may hold such values."""
    keys = array_literal([key for each in sent for key in each.keys])
    statement = _SQL["left"].decode().format(table=quoted(source, table))
    return [key for (key,) in run(connection, statement, [device, rank, keys])]


def _parking(connection: Connection, target: Target) -> Iterable[str]:
    """Yield an assignment for each column in a unique index that the target's upsert sets."""
    source, table = target.source, target.mapping.table
    indexes = [index for index in indexes_of(connection, source, table) if index.is_unique]
    indexed = {name for index in indexes for name in index.columns}
    no_nulls = {name for (name,) in connection.execute(_SQL["not_null"], [quoted(source, table)])}
    no_nulls.update(name for index in indexes if not index.nulls_distinct for name in index.columns)
    for name in indexed.intersection(target.foreign_columns):
        yield f"{quoted(name)} = NULL"
    for column in (each for each in target.mapping.columns if each.name in indexed):
        value = _PLACEHOLDERS.get(column.type) if column.name in no_nulls else "NULL"
        if value:
            yield f"{quoted(column.name)} = {value}"
