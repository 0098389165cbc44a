"""The mirror tables, one table's record with its deleted rows, and the values that do not fit."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Response

from tidegate.answers import Page
from tidegate.api.auth import Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Name, Text
from tidegate.api.paging import Paging
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, NotFound, Unavailable
from tidegate.jobs.steps import refuse_during_job
from tidegate.mirror.history import browse
from tidegate.mirror.history.browse import MirrorTable, RecordRow, Wanted, Which
from tidegate.reviews import misfits
from tidegate.reviews import store as reviews
from tidegate.sources.store import view_sources
from tidegate.sources.views import ReadableSource
from tidegate.ui.web.visit import SignedIn

router = APIRouter()

RowCursor = Annotated[str | None, Query(pattern=r"^[\w-]{1,63}\.-?[0-9]{1,19}$")]
_ROWS_SHOWN = 50


@router.get("/tables")
def list_tables(
    visit: SignedIn, caller: Watcher, connection: Db, paging: Paging, source: Name | None = None
) -> Response:
    counts = Counter[tuple[str, str]]()
    for each in misfits.of_columns(connection, caller.narrow(source)):
        counts[each.source, each.table] += each.rows
    page = paging.cut(browse.mirror_tables(connection, caller.narrow(source)))
    return visit.render(
        "tables",
        page=page,
        misfits=[counts[each.source, each.name] for each in page.items],
        total_misfits=counts.total(),
        sources=view_sources(connection, caller.narrow(None)),
    )


@router.get("/misfits")
def list_misfits(
    visit: SignedIn, caller: Watcher, connection: Db, paging: Paging, source: Name | None = None
) -> Response:
    page = paging.cut(misfits.of_columns(connection, caller.narrow(source)))
    return visit.render("misfits", page=page, sources=view_sources(connection, caller.narrow(None)))


@router.get("/tables/{source}/{table:path}")
def show_record(
    visit: SignedIn,
    caller: Reader,
    found: ReadableSource,
    table: Text,
    connection: Db,
    rows: Which = "all",
    device: Name | None = None,
    column: Text | None = None,
    value: Text | None = None,
    misfit: Text | None = None,
    after: RowCursor = None,
) -> Response:
    listed = browse.mirror_tables(connection, found.name)
    if not (mirror := next((each for each in listed if each.name == table), None)):
        raise NotFound(f"the source has no mirror table {table!r}")
    columns, _ = browse.record_columns(connection, mirror)
    unfit = (misfit, _sent_as(connection, mirror, misfit)) if misfit else None
    wanted, (last_device, _, last_row) = (
        Wanted(rows, device, column, value, unfit),
        (after or "").partition("."),
    )
    shown, unreadable = list[RecordRow](), None
    try:
        refuse_during_job(connection, found.id, mirror.source_table)  # It may be an erasure.
        place = (last_device, int(last_row)) if after else None
        shown = browse.record_rows(connection, mirror, wanted, place, _ROWS_SHOWN + 1)
    except (Conflict, Unavailable) as error:
        unreadable = str(error)
    page = Page(shown[:_ROWS_SHOWN], None)
    if shown:
        caller.reads(connection, found.name, f"{device or '*'}/{mirror.source_table}", "record")
    if len(shown) > _ROWS_SHOWN:
        page.next = f"{page.items[-1].device}.{page.items[-1].row}"
    has_exact = any(each.values.get("_exact") for each in page.items)
    return visit.render(
        "record",
        table=mirror,
        columns=[name for name in columns if name != "_exact"],
        exact=["_exact"] * has_exact,
        page=page,
        shown=rows,
        unreadable=unreadable,
    )


def _sent_as(connection: Connection, table: MirrorTable, column: str) -> list[str]:
    """Return the names that devices have for a mirror's column."""
    approved = reviews.of_table(connection, table.source_id, table.source_table, "approved")
    mappings = [each.mapping for each in approved if each.mapping]
    return [
        c.source for m in mappings if m.table == table.name for c in m.columns if c.name == column
    ]
