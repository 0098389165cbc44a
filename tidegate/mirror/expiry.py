"""Removes expired rows from users' tables, a few pages at a time.

It walks a table in its order on disk. So it needs no index, which every write would pay for.
"""

from datetime import datetime

from tidegate.device.protocol.times import FIRST_SECOND, ISO_TIME, TICKS_PER_SECOND
from tidegate.mapping.model import ColumnType
from tidegate.mapping.retention import NUMBER_TYPES, TIME_TYPES
from tidegate.mirror.tables import quoted, run
from tidegate.store.database import Connection
from tidegate.store.queries import load_queries

_SQL = load_queries("expiry", __package__)
PAGES_AT_ONCE = 256


def is_before_sql(column: str, kind: str, cutoff: datetime) -> str:
    """Return the condition that a column of this type holds a time before `cutoff`.

    It is true only where `is_before` is true of the value that was sent. Verify relies on that.
    """
    name, second = quoted(column), int(cutoff.timestamp())
    time = f"to_timestamp({second})"
    if kind in NUMBER_TYPES:
        ranges = (
            f"{name} >= {FIRST_SECOND * n} AND {name} < {second * n}" for n in TICKS_PER_SECOND
        )
        return f"({' OR '.join(ranges)})"
    if kind == ColumnType.TEXT:
        return _SQL["text_before"].decode().format(name=name, pattern=ISO_TIME, time=time)
    if kind == ColumnType.DATE:
        return f"{name} < {time}::date"
    return f"{name} < {time}" if kind in TIME_TYPES else "false"


def exempt_devices_sql(source_id: int, mirror_table: str) -> str:
    """Return an array of the devices whose rows follow the device's own deletes, and never expire.

    `mirror_table` is a parameter, such as `$1`.
    """
    return _SQL["exempt_devices"].decode().format(source_id=source_id, table=mirror_table)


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
