"""Advisory locks. Each lasts until its transaction ends.

Row locks are always taken in this order: ingress positions, lineages by id, controls, metrics.
"""

from collections.abc import Collection
from zlib import crc32

from tidegate.db.connections import Connection, load_queries
from tidegate.errors import Unavailable

_SQL = load_queries(__name__)

# Tables share a few locks, because Postgres's lock table has a fixed size.
_TABLE_LOCKS = 64
_TABLES = 0x7467_0000
_SOURCE, _SCHEMA, _RELAY, _JOB, _VALUES = (_TABLES + _TABLE_LOCKS + n for n in range(5))


class Fenced(Unavailable):
    """A removal holds the source's lock, or waits for it."""


def enter_source_named(connection: Connection, name: str, *, wait: bool) -> int | None:
    """Take the source's shared lock by its name, and return its id, or None if it is unknown.

    Without `wait`, it raises `Fenced` if a removal holds the lock.
    """
    query = _SQL["share_by_name" if wait else "try_share_by_name"]
    source_id, entered = connection.execute(query, [_SOURCE, name]).fetchone() or (None, True)
    if not entered:
        raise Fenced(f"a removal has locked the source {name}")
    return None if source_id is None else int(source_id)


def fence_source(connection: Connection, source_id: int) -> None:
    """Take the source's lock exclusively, which waits for and then blocks all its transactions."""
    connection.execute(_SQL["take"], [_SOURCE, source_id])


def pin_mappings(connection: Connection, source_id: int, tables: Collection[str]) -> set[str]:
    """Take shared locks on these tables' mappings, and return the tables that it could lock.

    A table is left out while an approval is changing its mapping.
    """
    values = [list(set(map(_table_lock, tables))), source_id]
    held = {lock for (lock,) in connection.execute(_SQL["try_share"], values)}
    return {table for table in tables if _table_lock(table) in held}


def lock_mappings(connection: Connection, source_id: int, source_table: str) -> None:
    """Lock a table's mappings in order to change them."""
    for lock in (_SCHEMA, _table_lock(source_table)):
        connection.execute(_SQL["take"], [lock, source_id])


def try_lock_values(connection: Connection, source_id: int, source_table: str) -> bool:
    """Lock a table in order to count its misfits or begin to adapt it, unless somebody else has."""
    key = crc32(f"{source_id}/{source_table}".encode()) >> 1
    return bool(connection.execute(_SQL["try_take"], [_VALUES, key]).fetchall()[0][0])


def lock_lane(connection: Connection, topic: str) -> None:
    """Lock a topic's lane of the outbox, in order to publish from it."""
    connection.execute(_SQL["take"], [_RELAY, crc32(topic.encode()) >> 1])


def lock_job(connection: Connection, job_id: int) -> None:
    """Wait for a job's present step, and keep the next from beginning."""
    connection.execute(_SQL["take"], [_JOB, job_id])


def try_lock_job(connection: Connection, job_id: int) -> bool:
    """Lock a job in order to take its next step, unless somebody else has."""
    return bool(connection.execute(_SQL["try_take"], [_JOB, job_id]).fetchall()[0][0])


def end_stalled_sessions(connection: Connection) -> list[str]:
    """Roll back Tidegate's own processes that froze while holding a lock that another needs."""
    return [role for role, ended in connection.execute(_SQL["end_stalled"]) if ended]


def _table_lock(source_table: str) -> int:
    return _TABLES + crc32(source_table.encode()) % _TABLE_LOCKS
