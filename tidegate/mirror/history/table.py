"""A mirror's history table: the rows that have left it or been displaced, each as it last stood.

It has all the mirror's columns, also those that users added. It is made at approval, and
brought in line with the mirror before each write.
"""

from collections.abc import Collection, Container
from collections.abc import Mapping as Lookup
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.lineages.rules.generations import Era
from tidegate.mirror.row_security import follow_mirror
from tidegate.mirror.rules.cells import from_cells, to_cells
from tidegate.mirror.rules.mapping import RESIDUE, Mapping, free_name
from tidegate.mirror.tables import (
    array_literal,
    existing,
    generation_column,
    names_in_use,
    quoted,
    residue_sql,
    run,
)
from tidegate.mirror.write.copy import Columns
from tidegate.mirror.write.writes import Target
from tidegate.schemas.uplink import Row

_SQL = load_queries(__name__)
_OWN = ("_generation", "_op", "_reason", "_recorded_at", "_history_id")


class History(NamedTuple):
    """A history table's name, and its mirror's columns."""

    name: str
    generation: str
    columns: dict[str, str]
    """The types of all but the generation, by name."""


def history_tables(connection: Connection, source: str, tables: Collection[str]) -> set[str]:
    """Return the history tables that these mirror tables have."""
    with blame_database():
        registered = connection.execute(_SQL["registered"], [source, list(tables)])
    return existing(connection, source, [name for (name,) in registered])


def history_table(connection: Connection, source: str, table: str) -> str | None:
    """Return the name of a mirror table's history table, or None if it has none yet."""
    return min(history_tables(connection, source, [table]), default=None)


def history_column(name: str) -> str:
    """Return the history table's name for a mirror's column. Only a clash changes it."""
    return free_name(name, _OWN)


def changed_at(mirrored_at: str | None) -> str:
    """Return the SQL for when an entry was made or last corrected, as Postgres would write it.

    `mirrored_at` is the mirror's name for that column, which never needs quotes.
    """
    return f"GREATEST(_recorded_at, {mirrored_at})" if mirrored_at else "_recorded_at"


def aligned_history(connection: Connection, source: str, table: str) -> History:
    """Return a mirror's history table, after making it or adding the columns that it lacks."""
    history = history_table(connection, source, table) or _create(connection, source, table)
    generation, columns = _mirror_columns(connection, source, table)
    _align(connection, source, history, columns)
    return History(history, generation, columns)


def record_displaced(
    connection: Connection,
    source: str,
    table: str,
    device: str,
    era: Era,
    op: Literal["update", "delete"],
    keys: Collection[str] | None,
) -> None:
    """Copy a device's protected rows to the history table, before `op` is done to them.

    It copies those with these keys, or all of them for None.
    """
    history, generation, columns = aligned_history(connection, source, table)
    columns.pop("_tg_ended_by", None)  # With it, the copy would be a second row in the record.
    statement = _statement(
        "record",
        history=quoted(source, history),
        table=quoted(source, table),
        generation=quoted(table, generation),
        names=", ".join(quoted(history_column(name)) for name in columns),
        columns=", ".join(map(quoted, columns)),
    )
    listed = None if keys is None else array_literal(list(keys))
    run(connection, statement, [op, era.generation, device, era.protected_below, listed])


def follow_amendment(
    connection: Connection, target: Target, old: Mapping, renamed: Lookup[str, str]
) -> Mapping | None:
    """Give the history table an approval's new names and types, once its DDL has run.

    `old` is the schema's mapping before it, and `renamed` the mirror columns that it renamed.
    Returns where the history table has the schema's values now, for `write_again`.
    """
    source, table = target.source, target.mapping.table
    if (history := history_table(connection, source, table)) is None:
        return None
    present = declared_types(connection, source, history)
    moved = {history_column(was): history_column(now) for was, now in renamed.items()}
    for was, now in moved.items():
        if now in present:  # Left from a column that was dropped from the mirror by hand.
            _set_aside(connection, source, history, now, present)
        if was in present:
            _rename(connection, source, history, was, now, present)
    moved |= _align(connection, source, history, _mirror_columns(connection, source, table)[1])
    if old.table != table:
        return None
    names = [history_column(column.name) for column in old.columns]
    columns = (
        replace(column, name=moved.get(name, name))
        for column, name in zip(old.columns, names, strict=True)
    )
    return replace(old, table=history, columns=tuple(columns))


def free_history_name(table: str, taken: Container[str]) -> str:
    return free_name(f"{table}__history", taken)


def creation(source: str, history: str, columns: Lookup[str, str]) -> list[str]:
    """Return the DDL of a history table, given the mirror's columns but for its generation."""
    own = ",\n    ".join(
        f"{quoted(history_column(name))} {kind}"
        for name, kind in columns.items()
        if name not in ("_device", "_key")
    )
    parts = {"history": quoted(source, history), "columns": own}
    return [_statement(name, **parts).strip().rstrip(";") for name in ("create", "create_index")]


def _create(connection: Connection, source: str, table: str) -> str:
    with blame_database():
        connection.execute(_SQL["lock"], [source, table])
    if history := history_table(connection, source, table):  # Another worker created it first.
        return history
    history = free_history_name(table, names_in_use(connection, source))
    for statement in creation(source, history, _mirror_columns(connection, source, table)[1]):
        run(connection, statement)
    with blame_database():
        connection.execute(_SQL["register"], [history, source, table])
    share_readers(connection, quoted(source, table), quoted(source, history))
    follow_mirror(connection, source, table)
    return history


def share_readers(connection: Connection, mirror: str, new: str) -> None:
    """Give a new relation the mirror's readers, and no others from default privileges."""
    wanted, present = (
        {role for (role,) in connection.execute(_SQL["readers"], [each])} for each in (mirror, new)
    )
    for role in sorted(present - wanted):
        run(connection, f"REVOKE SELECT ON {new} FROM {role}")
    for role in sorted(wanted - present):
        run(connection, f"GRANT SELECT ON {new} TO {role}")


def _align(
    connection: Connection, source: str, history: str, columns: Lookup[str, str]
) -> dict[str, str]:
    """Add the mirror's columns that are missing. Returns those of another type, now renamed."""
    present, set_aside = declared_types(connection, source, history), {}
    for name, kind in zip(map(history_column, columns), columns.values(), strict=True):
        if present.get(name, kind) != kind:
            set_aside[name] = _set_aside(connection, source, history, name, present)
        if name not in present:
            run(connection, f"ALTER TABLE {quoted(source, history)} ADD {quoted(name)} {kind}")
    return set_aside


def _set_aside(
    connection: Connection, source: str, history: str, name: str, present: dict[str, str]
) -> str:
    retired = free_name(f"{name}_was_{present[name].split()[0]}", present)
    _rename(connection, source, history, name, retired, present)
    return retired


def _rename(
    connection: Connection, source: str, history: str, was: str, now: str, present: dict[str, str]
) -> None:
    run(connection, f"ALTER TABLE {quoted(source, history)} RENAME {quoted(was)} TO {quoted(now)}")
    present[now] = present.pop(was)


def write_again(connection: Connection, target: Target, old: Mapping, page: str) -> None:
    """Convert a page of the target's schema's rows from the values as sent, which are at `old`."""
    present, table = declared_types(connection, target.source, old.table), target.mapping
    names = [column.name for column in old.columns if column.name in present]
    typed = [("_history_id", "bigint"), ("_exact", "jsonb")]
    typed += [(history_column(column.name), column.type.value) for column in table.columns]
    has_residue = RESIDUE in present
    typed += [(RESIDUE, "jsonb")] * has_residue
    vacated = {column.name for column in old.columns if column.source not in table.ignored}
    vacated &= set(map(history_column, target.foreign_columns))
    changes = [f"{quoted(name)} = given.{quoted(name)}" for name, _ in typed[1:]]
    changes += [f"{quoted(name)} = NULL" for name in sorted(vacated)]
    arrays = (
        f"unnest(${n}::{kind}[]) AS {quoted(name)}" for n, (name, kind) in enumerate(typed, 1)
    )
    where = quoted(target.source, old.table)
    texts = ", ".join(f"{quoted(name)}::text" for name in names)
    read = _statement("page", history=where, residue=residue_sql(present), texts=texts, page=page)
    write = _statement(
        "rewrite", history=where, changes=", ".join(changes), arrays=", ".join(arrays)
    )
    if found := run(connection, read, [target.review_id]).fetchall():
        ids = [number for number, *_ in found]
        rows = [
            Row(0, "update", {}, from_cells(dict(zip(names, texts, strict=True)), exact, old, left))
            for _, exact, left, texts in found
        ]
        cells = to_cells(rows, table, has_residue=has_residue)
        columns: Columns = [ids, cells.exact, *cells.columns, *[cells.residue] * has_residue]
        run(connection, write, list(map(array_literal, columns)))


def _mirror_columns(connection: Connection, source: str, table: str) -> tuple[str, dict[str, str]]:
    """Return the name of the mirror's generation column, and the types of all the others."""
    columns = declared_types(connection, source, table)
    columns.pop(generation := generation_column(columns), None)
    return generation, columns


def declared_types(connection: Connection, source: str, table: str) -> dict[str, str]:
    return dict(connection.execute(_SQL["declared_types"], [quoted(source, table)]).fetchall())


def _statement(name: str, **parts: str) -> str:
    return _SQL[name].decode().format(**parts)
