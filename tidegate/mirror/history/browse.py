"""Reads the view `<table>__all` a page at a time, for a person to look at."""

from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from psycopg import sql
from psycopg.errors import LockNotAvailable, QueryCanceled

from tidegate.db.connections import Connection, fetch_as, load_queries
from tidegate.errors import Invalid, NotFound, Unavailable
from tidegate.mirror.history.table import declared_types
from tidegate.mirror.history.view import record_views
from tidegate.mirror.tables import quoted, run, short_lock_timeout

_SQL = load_queries(__name__)
_LONGEST_VALUE = 400
_PATIENCE = "5 s"
_OWN = ("_row", "_created_at", "_deleted_at", "_ended_by", "_copied_from", "_life", "_mirrored_at")

Which = Literal["all", "present", "deleted"]


class MirrorTable(NamedTuple):
    source: str
    source_id: int
    name: str
    source_table: str
    view: str | None
    """None for telemetry, whose mirror already has every sample."""


class Wanted(NamedTuple):
    which: Which = "all"
    device: str | None = None
    column: str | None = None
    value: str | None = None
    """With `column`: what it must be, as Postgres writes it."""
    misfit: tuple[str, list[str]] | None = None
    """A column that must be NULL, and the device's names for it, of which `_exact` has one."""


class RecordRow(NamedTuple):
    device: str
    row: int
    created_at: datetime | None
    deleted_at: datetime | None
    ended_by: str | None
    copied_from: str | None
    values: dict[str, str | None]


def mirror_tables(connection: Connection, source: str | None) -> list[MirrorTable]:
    return fetch_as(connection, MirrorTable, _SQL["tables"], {"source": source})


def record_columns(connection: Connection, table: MirrorTable) -> tuple[list[str], list[str]]:
    """Return the view's columns that are the device's, and its names for those of `_OWN`."""
    if not (table.view and record_views(connection, table.source, [table.name])):
        raise NotFound(f"the table {table.name} has no record")
    present, own = declared_types(connection, table.source, table.view), []
    for name in _OWN:
        while f"_tidegate{name}" in present:
            name = f"_tidegate{name}"
        own.append(name)
    hidden = (*own, "_device")
    return [name for name in present if not (name in hidden or name.startswith("_tg_"))], own


def record_rows(
    connection: Connection,
    table: MirrorTable,
    wanted: Wanted,
    after: tuple[str, int] | None,
    limit: int,
) -> list[RecordRow]:
    """Read rows by device, each device's newest first. `after` is the last one's device and row."""
    columns, own = record_columns(connection, table)
    row, _, _, ended_by, *_ = map(quoted, own)
    conditions, values = list[str](), list[object]()

    def given(value: object) -> str:
        values.append(value)
        return f"${len(values)}"

    def known(column: str, field: str) -> str:
        if column not in columns:
            raise Invalid(f"the table has no column {column!r}", field=field)
        return quoted(column)

    if wanted.which != "all":
        conditions.append(f"{ended_by} IS {'NOT ' * (wanted.which == 'deleted')}NULL")
    if wanted.device:
        conditions.append(f"_device = {given(wanted.device)}")
    if wanted.value is not None:
        if wanted.column is None:
            raise Invalid("choose a column too", field="value")
        conditions.append(f"{known(wanted.column, 'column')}::text = {given(wanted.value)}")
    if wanted.misfit:
        name, sent_as = wanted.misfit
        conditions.append(f"{known(name, 'misfit')} IS NULL AND _exact ?| {given(sent_as)}::text[]")
    if after:
        conditions.append(f"(_device > {given(after[0])} OR {row} < {given(after[1])}::bigint)")
    parts = {
        "own": ", ".join(map(quoted, own[:5])),
        "texts": ", ".join(f"left({quoted(name)}::text, {_LONGEST_VALUE})" for name in columns),
        "view": quoted(table.source, table.view or ""),
        "row": row,
    }
    found: list[tuple[Any, ...]] = []
    spans = ["true"] if wanted.device else _spans(connection, table, after[0] if after else "")
    try:
        with connection.transaction(), short_lock_timeout(connection):
            connection.execute(f"SET LOCAL statement_timeout = '{_PATIENCE}'".encode())
            for span in spans:
                if wanted_rows := limit - len(found):
                    where = " AND ".join([span, *conditions])
                    query = _SQL["rows"].decode().format(**parts, where=where, limit=wanted_rows)
                    found += run(connection, query, values)
    except LockNotAvailable:
        raise Unavailable("somebody has locked the table: try again") from None
    except QueryCanceled:
        raise Unavailable(f"the search takes over {_PATIENCE}: choose a device") from None
    return [
        RecordRow._make([*own, dict(zip(columns, texts, strict=True))]) for *own, texts in found
    ]


def _spans(connection: Connection, table: MirrorTable, first: str) -> list[str]:
    """Return conditions for ever longer runs of devices, which together leave none out.

    Postgres sorts all that a query finds, so one query would read a whole table for each page.
    """
    found = connection.execute(_SQL["bounds"], [table.source_id, first])
    bounds = [sql.Literal(name).as_string() for (name,) in [(first,), *found]]
    spans = [f"_device >= {low} AND _device < {high}" for low, high in pairwise(bounds)]
    return [*spans, f"_device >= {bounds[-1]}"]
