"""Removes expired rows from users' tables, a few pages at a time.

It walks a table in its order on disk. So it needs no index, which every write would pay for.
"""

from tidegate.db.connections import Connection
from tidegate.db.queries import load_queries
from tidegate.mirror.tables import run

_SQL = load_queries(__name__)
PAGES_AT_ONCE = 256


def in_pages(first_page: int) -> str:
    """Return the condition that a row is in the pages of one step."""
    return f"ctid >= '({first_page},0)' AND ctid < '({first_page + PAGES_AT_ONCE},0)'"


def delete_in_pages(
    connection: Connection, relation: str, condition: str, values: list[object], first_page: int
) -> int | None:
    """Delete the rows of some pages that meet a condition. Returns the next page, if any.

    The condition can call the row `candidate`. A row that somebody has locked is left for later.
    """
    statement, end = _SQL["delete"].decode(), first_page + PAGES_AT_ONCE
    wanted = f"{in_pages(first_page)} AND {condition}"
    run(connection, statement.format(table=relation, condition=wanted), values)
    ((pages,),) = connection.execute(_SQL["pages"], [relation])
    return end if end < pages else None
