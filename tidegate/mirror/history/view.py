"""The view `<table>__all`: a mirror's rows, and those in its history table that have ended.

The view reads a SQL function of the same name, which Postgres inlines, so queries use the tables'
indexes and the reader's own rights. Postgres records no dependency on what such a function reads,
so the view keeps nobody from altering or dropping the mirror.
"""

import logging
from collections.abc import Collection
from collections.abc import Mapping as Lookup
from typing import NamedTuple

import psycopg
from psycopg.sql import Literal

from tidegate.db.connections import Connection, describe, load_queries
from tidegate.mirror.dependents import View, definition_of, views_of
from tidegate.mirror.history.record import expressions
from tidegate.mirror.history.table import (
    History,
    aligned_history,
    changed_at,
    declared_types,
    history_column,
    share_readers,
)
from tidegate.mirror.pages import count_rows
from tidegate.mirror.rules.mapping import RECORD_COLUMNS, free_name
from tidegate.mirror.tables import names_in_use, quoted, run, short_lock_timeout

log = logging.getLogger(__name__)

_SQL = load_queries(__name__)
_TIME = "timestamp with time zone"
_OWN = {
    "_row": "bigint",
    "_life": "int8multirange",
    "_created_at": _TIME,
    "_deleted_at": _TIME,
    "_ended_by": "text",
    "_copied_from": "text",
    "_mirrored_at": _TIME,
}
_HIDDEN = ("_key", "_epoch", "_seq", "_schema", *RECORD_COLUMNS)
# An approval has the tables locked, so it leaves a larger history table's indexes to the worker.
_INDEXED_AT_ONCE = 10_000


class _Mirror(NamedTuple):
    source: str
    name: str
    view: str | None
    record_from: int
    mirrored_at: str | None
    partitioned_by: str | None
    made_for: str | None
    digest: str


def record_views(connection: Connection, source: str, tables: Collection[str]) -> list[str]:
    """Return the names of these mirrors' views that exist."""
    return [name for (name,) in connection.execute(_SQL["views"], [source, list(tables)])]


def drop_records(connection: Connection, source: str, tables: Collection[str]) -> None:
    """Drop the views of a source's mirrors, and their functions."""
    for name in record_views(connection, source, tables):
        run(connection, f"DROP VIEW {quoted(source, name)}")
    for (name,) in connection.execute(_SQL["functions"], [source]).fetchall():
        run(connection, f"DROP FUNCTION IF EXISTS {quoted(source, name)}()")


def follow_record(
    connection: Connection, source: str, table: str, renamed: Lookup[str, str] | None = None
) -> list[View]:
    """Make a mirror's history table and view, or bring them in line with its columns.

    Returns the materialized views that had to be made again, and need a refresh.
    """
    mirrors = _mirrors(connection, source, table)
    return _follow(connection, mirrors[0], renamed or {}, _INDEXED_AT_ONCE) if mirrors else []


def follow_all_records(connection: Connection) -> None:
    """Follow the mirrors that have changed outside an approval. One that is busy waits its turn."""
    for mirror in _mirrors(connection, None, None):
        if mirror.made_for == mirror.digest:
            continue
        try:
            with connection.transaction(), short_lock_timeout(connection):
                run(connection, f"LOCK ONLY {quoted(mirror.source, mirror.name)} IN ROW SHARE MODE")
                for current in _mirrors(connection, mirror.source, mirror.name):
                    for view in _follow(connection, current, {}, None):
                        run(connection, view.refresh)
        except psycopg.Error as error:
            if connection.broken:
                raise
            level = logging.DEBUG if error.sqlstate == "55P03" else logging.WARNING
            text = "the record of %r cannot follow its mirror: %s"
            log.log(level, text, mirror.name, describe(error), extra={"source": mirror.source})


def _mirrors(connection: Connection, source: str | None, table: str | None) -> list[_Mirror]:
    found = connection.execute(_SQL["digests"], {"source": source, "table": table})
    return [_Mirror(*each) for each in found]


def _follow(
    connection: Connection, mirror: _Mirror, renamed: Lookup[str, str], most_indexed: int | None
) -> list[View]:
    source, table = mirror.source, quoted(mirror.source, mirror.name)
    history = aligned_history(connection, source, mirror.name)
    exists = bool(record_views(connection, source, [mirror.name]))
    name = mirror.view if exists else None
    name = name or free_name(f"{mirror.name}__all", names_in_use(connection, source))
    shown = {
        column: kind
        for column, kind in declared_types(connection, source, mirror.name).items()
        if column not in (*_HIDDEN, mirror.mirrored_at) and not column.startswith("_tidegate_new_")
    }
    in_history = (_name_in(history, column) for column in shown)
    body = "\n".join(
        _SQL[n].decode() for n in ["body", *["earlier_entries"] * bool(mirror.record_from)]
    )
    body = body.format(
        **expressions(quoted(history.generation)),
        mirror=table,
        history=quoted(source, history.name),
        mirror_columns=", ".join(map(quoted, shown)),
        history_columns=", ".join(map(quoted, in_history)),
        mirrored_at=quoted(mirror.mirrored_at) if mirror.mirrored_at else "NULL::timestamptz",
        changed_at=changed_at(mirror.mirrored_at),
        record_from=mirror.record_from,
    )
    run(
        connection,
        f"CREATE OR REPLACE FUNCTION {quoted(source, name)}() RETURNS SETOF record"
        f" LANGUAGE sql STABLE PARALLEL SAFE AS {Literal(body).as_string(connection)}",
    )
    run(connection, f"GRANT EXECUTE ON FUNCTION {quoted(source, name)}() TO PUBLIC")
    for own, kind in _OWN.items():
        shown[_unused(own, shown)] = kind
    stale = _replace_view(connection, source, name, shown, renamed if exists else None)
    if not exists:
        share_readers(connection, table, quoted(source, name))
    is_indexed = _follow_indexes(connection, mirror, history, most_indexed)
    connection.execute(_SQL["register"], [name, None, source, mirror.name])
    if is_indexed:
        (now,) = _mirrors(connection, source, mirror.name)
        connection.execute(_SQL["register"], [name, now.digest, source, mirror.name])
    return stale


def _name_in(history: History, column: str) -> str:
    return "_generation" if column == history.generation else history_column(column)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"_tidegate{name}"
    return name


def _replace_view(
    connection: Connection,
    source: str,
    name: str,
    columns: Lookup[str, str],
    renamed: Lookup[str, str] | None,
) -> list[View]:
    """Give the view these columns. `renamed` is None if there is no view yet."""
    view, present = quoted(source, name), {}
    if renamed is not None:
        for was, now in renamed.items():
            if was in (present := declared_types(connection, source, name)) and now not in present:
                run(connection, f"ALTER VIEW {view} RENAME {quoted(was)} TO {quoted(now)}")
        present = declared_types(connection, source, name)
    # Postgres replaces a view only if its columns stay, in their order.
    order = [
        *(each for each in present if each in columns),
        *(c for c in columns if c not in present),
    ]
    typed = ", ".join(
        f"{quoted(column)} {kind}" + (' COLLATE "C"' if column == "_device" else "")
        for column, kind in columns.items()
    )
    query = f"SELECT {', '.join(map(quoted, order))} FROM {view}() AS record ({typed})"
    if all(columns.get(column) == kind for column, kind in present.items()):
        run(connection, f"CREATE OR REPLACE VIEW {view} AS {query}")
        return []
    ((oid,),) = connection.execute("SELECT %s::regclass::oid", [view])
    own = View(source, name, [], oid, False, True, "", True)
    readers = views_of(connection, source, name)
    again = [
        *definition_of(connection, own)[1:],
        *(s for v in readers for s in definition_of(connection, v)),
    ]
    drops = [each.drop for each in (*reversed(readers), own)]
    for statement in (*drops, f"CREATE VIEW {view} AS {query}", *again):
        run(connection, statement)
    return [each for each in readers if each.materialized and each.populated]


def _follow_indexes(
    connection: Connection, mirror: _Mirror, history: History, most_rows: int | None
) -> bool:
    """Give the history table the mirror's plain indexes. Returns whether it has them all now."""

    def indexes(table: str) -> list[tuple[str, list[str], bool]]:
        return connection.execute(_SQL["indexes"], [quoted(mirror.source, table)]).fetchall()

    present = [(method, columns) for method, columns, _ in indexes(history.name)]
    wanted = [(method, columns) for method, columns, is_plain in indexes(mirror.name) if is_plain]
    wanted += [("btree", [mirror.partitioned_by])] if mirror.partitioned_by else []
    for method, columns in wanted:
        names = [_name_in(history, each) for each in columns if each != mirror.mirrored_at]
        parts = list(map(quoted, names))
        if columns[-1] == mirror.mirrored_at:
            names.append(changed_at(mirror.mirrored_at))
            parts.append(f"({names[-1]})")
        if any(kind == method and other[: len(names)] == names for kind, other in present):
            continue
        if (
            most_rows
            and count_rows(connection, mirror.source, [history.name], at_most=most_rows)
            == most_rows
        ):
            return False
        listed = ", ".join(parts)
        run(
            connection,
            f"CREATE INDEX ON {quoted(mirror.source, history.name)} USING {method} ({listed})",
        )
        present.append((method, names))
    return True
