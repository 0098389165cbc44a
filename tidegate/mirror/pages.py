"""Cuts a mirror or history table into pages, for work that must not take it all at once.

A page is a range of an index. Unlike a place in the heap, that outlasts an update or a restore.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct
from psycopg.sql import Literal

from tidegate.db.connections import Connection
from tidegate.mirror.tables import existing, quoted, run

PAGE_ROWS = 2000
_OTHER_PLANS = ("enable_seqscan", "enable_bitmapscan", "enable_sort")


class Page(NamedTuple):
    where: str
    """The SQL condition that selects its rows."""
    rows: int
    last_key: str


class Walk(Struct):
    """A place in a whole table: by device and key in a mirror, and by id in a history table."""

    table: str
    is_history: bool = False
    device: str = ""
    after: str = ""

    def next_page(self, connection: Connection, source: str) -> Page | None:
        """Return the next page and move past it. A table that has been dropped has none."""
        if not existing(connection, source, [self.table]):
            return None
        table = quoted(source, self.table)
        if self.is_history:
            start = f"_history_id > {int(self.after or 0)}"
            ids = (
                f"SELECT _history_id AS id FROM {table} WHERE {start} ORDER BY 1 LIMIT {PAGE_ROWS}"
            )
            ((rows, last),) = run(connection, f"SELECT count(*), max(id) FROM ({ids}) AS page")
            page = Page(f"{start} AND _history_id <= {last}", rows, str(last)) if rows else None
        else:
            query = f"SELECT _device FROM {table} WHERE _device > $1 ORDER BY 1 LIMIT 1"
            page = device_page(connection, source, [self.table], self.device, self.after)
            # Retention may remove the last rows of a device that has just been found.
            while not page and (found := run(connection, query, [self.device]).fetchone()):
                self.device, self.after = found[0], ""
                page = device_page(connection, source, [self.table], self.device, "")
        if page:
            self.after = page.last_key
        return page

    def rows_left(self, connection: Connection, source: str) -> int:
        if not existing(connection, source, [self.table]):
            return 0
        where = f"(_device, _key) > ({_literal(self.device)}, {_literal(self.after)})"
        if self.is_history:
            where = f"_history_id > {int(self.after or 0)}"
        query = f"SELECT count(*) FROM {quoted(source, self.table)} WHERE {where}"
        return int(run(connection, query).fetchall()[0][0])


@contextmanager
def by_index(connection: Connection) -> Iterator[None]:
    """Have the block's statements use an index, in a transaction.

    Statistics are stale just when a table has changed a lot, and Postgres would then read and sort
    all of a device's rows for each page.
    """
    connection.execute("".join(f"SET LOCAL {name} = off;" for name in _OTHER_PLANS).encode())
    yield
    connection.execute("".join(f"SET LOCAL {name} = DEFAULT;" for name in _OTHER_PLANS).encode())


def device_page(
    connection: Connection, source: str, tables: Sequence[str], device: str, after: str
) -> Page | None:
    """Return a device's next page after a key. It is the same range of keys in all these tables."""
    start = f"_device = {_literal(device)} AND _key > {_literal(after)}"
    found: list[tuple[int, str]] = []
    for table in tables:
        keys = f"SELECT _key FROM {quoted(source, table)} WHERE {start} ORDER BY _key"
        query = f"SELECT count(*), max(_key) FROM ({keys} LIMIT {PAGE_ROWS}) AS page"
        found += [(rows, last) for rows, last in run(connection, query) if rows]
    if not found:
        return None
    full = [last for rows, last in found if rows == PAGE_ROWS]
    last = min(full) if full else max(last for _, last in found)
    return Page(f"{start} AND _key <= {_literal(last)}", sum(rows for rows, _ in found), last)


def keys_where(connection: Connection, source: str, tables: Sequence[str], where: str) -> set[str]:
    """Return the keys of the rows that a page's condition selects in any of the tables."""
    queries = (f"SELECT _key FROM {quoted(source, table)} WHERE {where}" for table in tables)
    return {key for query in queries for (key,) in run(connection, query)}


def count_rows(
    connection: Connection,
    source: str,
    tables: Sequence[str],
    device: str | None = None,
    *,
    after: str = "",
    at_most: int | None = None,
) -> int:
    """Count the rows of tables, or a device's after a key. It stops at `at_most` in each table."""
    where = f"_device = {_literal(device)} AND _key > {_literal(after)}" if device else "true"
    total = 0
    for table in tables:
        rows = f"SELECT FROM {quoted(source, table)} WHERE {where}"
        limit = "ALL" if at_most is None else at_most
        ((count,),) = run(connection, f"SELECT count(*) FROM ({rows} LIMIT {limit}) AS r")
        total += count
    return total


def _literal(text: str) -> str:
    return Literal(text).as_string()
