"""Reads a publication's tables, and stores what has changed as its next version.

Comparing with a versioned copy needs no replication slot, and no cursor that a late commit could
slip behind. Triggers only say when to look.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from psycopg import Column, errors, postgres
from psycopg.sql import SQL, Composable, Composed, Identifier, Literal

from tidegate.db.connections import (
    LOCK_TIMEOUT,
    Connection,
    DatabaseError,
    describe,
    is_transient,
    load_queries,
)
from tidegate.errors import Invalid
from tidegate.fleet.rules import MAX_VALUE_LENGTH
from tidegate.publications.rules import (
    ANY_ORIGIN,
    DEVICE_NAME,
    Definition,
    Publication,
    Shape,
    TableSpec,
    check_callable,
    check_readable,
)
from tidegate.wire.releases import MAX_ROW_BYTES

_SQL = load_queries(__name__)
_ANALYZE_ROWS = 10_000

# For a Postgres type: the kind of its SQLite column, and the SQL for a value's JSON.
_TEXT = "text", "to_json({0}::text)::text"
_NESTED = "text", "to_json(to_json({0})::text)::text"
# JSON has no infinity, but a number that is too large is read as one. SQLite has no NaN.
_REAL = (
    "CASE {0}::text WHEN 'Infinity' THEN '9e999' WHEN '-Infinity' THEN '-9e999'"
    " ELSE to_json({0})::text END"
)
_FORMS = {
    postgres.types[name].oid: form
    for names, form in (
        (("int2", "int4", "int8"), ("integer", "{0}::text")),
        (("bool",), ("integer", "{0}::integer::text")),
        (("float4", "float8"), ("real", _REAL)),
        (("numeric",), ("decimal", _TEXT[1])),
        (("bytea",), ("blob", "to_json(encode({0}, 'base64'))::text")),
        (("timestamp", "timestamptz"), ("text", "to_json({0})::text")),
    )
    for name in names
}


class Tables(NamedTuple):
    """What a definition comes to in the database as it is now."""

    shapes: list[Shape]
    query: Composable
    """Gives each row's target, scope, key and body."""
    relations: list[int]
    schemas: list[str]
    """Those that it reads, and the functions that it calls and that have to be allowed."""
    origins: dict[str, set[str]]


def describe_tables(
    connection: Connection, definition: Definition, allowed: Collection[str] | None
) -> Tables:
    """Check the tables, and keep them from being altered or emptied until the transaction ends.

    `allowed` is as for `check_readable`. Raises `Invalid`, or `LockNotAvailable`.
    """
    connection.execute(_SQL["settings"])
    shapes, queries, used, called = [], [], dict[int, str](), set[str]()
    origins = dict[str, set[str]]()
    for table in definition.tables:
        check_readable(table.relation, table.path[0], allowed)
        columns = _lock_and_list_columns(connection, table)
        read = connection.execute(_SQL["relations"], table.path).fetchall()
        origins[table.to] = {f"{schema}.{name}" for _, schema, name in read}
        if not (found := {oid: schema for oid, schema, _ in read}):
            raise Invalid(f"{table.relation} is not a table or a view")
        for schema in found.values():
            check_readable(table.relation, schema, allowed)
        for schema, name in connection.execute(_SQL["functions"], {"oids": [*found]}):
            called.add(check_callable(table.relation, schema, name, allowed))
            origins[table.to].add(ANY_ORIGIN)
        shape, query = _rows_of(connection, table, columns)
        shapes.append(shape)
        queries.append(query)
        used |= found
    needed = sorted({*used.values(), *called})
    return Tables(shapes, SQL(" UNION ALL ").join(queries), sorted(used), needed, origins)


def read_version(connection: Connection, publication: Publication, tables: Tables) -> bool:
    """Compare the tables with the latest version, and make the next if they differ.

    Returns whether they did. After `Invalid`, the transaction must be rolled back.
    """
    values = {"id": publication.id, "version": publication.version + 1, "max_bytes": MAX_ROW_BYTES}
    query = _template("compare").format(fresh=tables.query, **values)
    try:
        ((differing, counts, fault),) = connection.execute(query, prepare=False).fetchall()
    except DatabaseError as error:
        if is_transient(error) and not isinstance(error, errors.QueryCanceled):
            raise
        raise Invalid(f"its tables cannot be read: {describe(error)}") from None
    if fault:
        raise Invalid(_describe_fault(publication.definition, *fault))
    if differing > _ANALYZE_ROWS:
        connection.execute(_SQL["analyze"])
    connection.execute(_template("wait_as_usual").format(timeout=LOCK_TIMEOUT))
    publication.relations = tables.relations
    publication.origins = publication.origins | {
        name: sorted(read.union(publication.origins.get(name, ())))
        for name, read in tables.origins.items()
    }
    if not differing and tables.shapes == publication.shapes:
        return False
    publication.version += 1
    publication.shapes = tables.shapes
    publication.row_counts = {s.name: (counts or {}).get(s.name, 0) for s in tables.shapes}
    return True


def watch(connection: Connection, relations: Sequence[int]) -> bool:
    """Put a trigger on each table that lacks one, if it can. Returns whether it made any."""
    return _alter_each(connection, "unwatched", "watch", relations)


def unwatch(connection: Connection, relations: Sequence[int]) -> None:
    """Drop the triggers of those that no publication reads. Only a table's owner can."""
    _alter_each(connection, "watched_in_vain", "unwatch", relations)


def _alter_each(connection: Connection, find: str, alter: str, relations: Sequence[int]) -> bool:
    has_altered = False
    for (table,) in connection.execute(_SQL[find], [relations]).fetchall():
        with suppress(DatabaseError), connection.transaction():
            connection.execute(_SQL["settings"])
            connection.execute(_template(alter).format(table=SQL(table)))
            has_altered = True
    return has_altered


def _lock_and_list_columns(connection: Connection, table: TableSpec) -> list[Column]:
    query = SQL("SELECT * FROM {} LIMIT 0").format(Identifier(*table.path))
    try:
        return connection.execute(query, prepare=False).description or []
    except DatabaseError as error:
        if is_transient(error):
            raise
        raise Invalid(f"{table.relation} cannot be read: {describe(error)}") from None


def _rows_of(
    connection: Connection, table: TableSpec, columns: Sequence[Column]
) -> tuple[Shape, Composed]:
    names, chooser = [column.name for column in columns], table.filter
    if len({name.lower() for name in names}) < len(names):
        raise Invalid(f"{table.relation} has two columns whose names differ only in case")
    for name in (*table.key, *([chooser.column] if chooser else ())):
        if name not in names:
            raise Invalid(f"{table.relation} has no column {name!r}")
    types = [column.type_code for column in columns]
    nested = {oid for (oid,) in connection.execute(_SQL["nested_types"], [types])}
    forms = [_NESTED if oid in nested else _FORMS.get(oid, _TEXT) for oid in types]
    cells = [SQL(form).format(Identifier(n)) for n, (_, form) in zip(names, forms, strict=True)]
    key = [names.index(name) for name in table.key]
    scope: Composable = Literal("")
    if chooser:  # A longer value equals no label, and would not fit the index.
        scope = SQL("left({}::text, {})").format(Identifier(chooser.column), MAX_VALUE_LENGTH + 1)
    query = SQL(
        """SELECT {target}::text COLLATE "C", {scope}::text COLLATE "C",
                  coalesce('[' || {key} || ']', '') COLLATE "C",
                  ('[' || array_to_string(ARRAY[{cells}], ',', 'null') || ']') COLLATE "C"
           FROM {table} WHERE {scope}::text IS NOT NULL"""
    ).format(
        target=table.to,
        scope=scope,
        key=SQL(" || ',' || ").join(cells[place] for place in key),
        cells=SQL(", ").join(cells),
        table=Identifier(*table.path),
    )
    kinds = [(name, kind) for name, (kind, _) in zip(names, forms, strict=True)]
    label = (chooser.label or DEVICE_NAME) if chooser else None
    return Shape(table.to, kinds, key, label), query


def _describe_fault(definition: Definition, target: str, key: str, rows: int, size: int) -> str:
    relation = next(table.relation for table in definition.tables if table.to == target)
    if not key:
        return f"{relation} has a row with NULL in its key"
    if rows > 1:
        return f"{relation} has {rows} rows with the key {key[:200]}"
    return f"the row {key[:200]} of {relation} has {size} bytes, and the most is {MAX_ROW_BYTES}"


def _template(name: str) -> SQL:
    return SQL(_SQL[name].decode())
