"""The DDL that retypes a large table's columns by way of shadow columns, with their indexes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tidegate.db.connections import Connection, load_queries
from tidegate.errors import Conflict
from tidegate.mirror.dependents import Index, indexes_of
from tidegate.mirror.pages import count_rows
from tidegate.mirror.schema.conversion import Conversion
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.tables import quoted, run

_SQL = load_queries(__name__)

IN_PLACE_ROWS = 10_000
"""The most rows that are converted or indexed while their table is locked."""
_PREFIX = "_tidegate_new_"


def is_large(connection: Connection, source: str, tables: Sequence[str]) -> bool:
    return count_rows(connection, source, tables, at_most=IN_PLACE_ROWS + 1) > IN_PLACE_ROWS


def with_shadows(conversions: Sequence[Conversion]) -> list[Conversion]:
    return [replace(each, shadow=_shadow_name(each.name)) for each in conversions]


def follow_columns(connection: Connection, plan: Plan, source: str) -> None:
    """Add the DDL that carries over grants and comments, and object to what cannot follow."""
    for table, each in plan.all_conversions:
        column = {"table": quoted(source, table), "column": each.name}
        plan.ddl += [statement for (statement,) in connection.execute(_SQL["grants"], column)]
        if tied := [name for (name,) in connection.execute(_SQL["obstacles"], column)]:
            plan.impact.obstacles.append(
                f"in a table as large as {table!r} a new column takes the place of {each.name!r}, "
                f"and {', '.join(tied[:5])} cannot follow: remove that, and add it again afterwards"
            )
    plan.notes.append("a job converts the rows first, and a retyped column moves to the end")


def add_shadows(connection: Connection, plan: Plan, source: str) -> list[str]:
    """Add the empty shadows to the locked tables. Return the statements that index them."""
    builds = []
    for table, index in _indexes(connection, plan, source):
        with connection.transaction(force_rollback=True):
            # Postgres then writes the definition with the shadows' names.
            for each in (each for holder, each in plan.all_conversions if holder == table):
                rename = f"RENAME {quoted(each.name)} TO {quoted(each.shadow or '')}"
                run(connection, f"ALTER TABLE {quoted(source, table)} {rename}")
            ((is_unique, using),) = connection.execute(_SQL["index"], [quoted(source, index.name)])
        kind = "UNIQUE INDEX" if is_unique else "INDEX"
        name = quoted(_copy_name(connection, source, index))
        builds.append(f"CREATE {kind} {name} ON {quoted(source, table)} {using}")
    for table, each in plan.all_conversions:
        column = f"{quoted(each.shadow or '')} {each.new_type}"
        run(connection, f"ALTER TABLE {quoted(source, table)} ADD {column}")
    return builds


def swap_indexes(connection: Connection, plan: Plan, source: str) -> None:
    """Put the shadows' indexes in the place of the old columns'.

    Raises `Conflict` if one of those has been made or changed since the copies were planned.
    """
    tables = {table for table, _ in plan.all_conversions}
    present = {each.name for table in tables for each in indexes_of(connection, source, table)}
    copies = {name for name in present if name.startswith(_PREFIX)}
    for _, index in _indexes(connection, plan, source):
        if (copy := _copy_name(connection, source, index)) not in copies:
            raise Conflict(f"the index {index} was made or changed meanwhile: approve again")
        copies.remove(copy)
        settings = connection.execute(_SQL["index_settings"], [quoted(source, index.name)])
        run(connection, f"DROP INDEX {quoted(source, index.name)}")
        run(connection, f"ALTER INDEX {quoted(source, copy)} RENAME TO {quoted(index.name)}")
        for (statement,) in settings:
            run(connection, statement)
    for name in sorted(copies):  # Their originals have been dropped meanwhile.
        run(connection, f"DROP INDEX {quoted(source, name)}")


def _copy_name(connection: Connection, source: str, index: Index) -> str:
    """Name an index's copy after its definition, so that a changed index has no copy."""
    query = "SELECT pg_get_indexdef(%s::regclass)"
    ((definition,),) = connection.execute(query, [quoted(source, index.name)])
    return _shadow_name(definition)


def _indexes(connection: Connection, plan: Plan, source: str) -> Iterator[tuple[str, Index]]:
    retyped: defaultdict[str, list[str]] = defaultdict(list)
    for table, each in plan.all_conversions:
        retyped[table].append(each.name)
    for table, names in retyped.items():
        yield from ((table, i) for i in indexes_of(connection, source, table) if i.uses(names))


def _shadow_name(name: str) -> str:
    return _PREFIX + hashlib.sha256(name.encode()).hexdigest()[:12]
