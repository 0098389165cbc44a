"""Reads the journals of earlier agents, which had one for each table, with only keys in it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence

from tidegate.wire.values import Value

from .catalog import Table
from .database import quote
from .journal import Position, name_for


def is_capturing(table: Table, objects: dict[str, str]) -> bool:
    """Return whether an earlier agent's journal and triggers are still on the table."""
    name = name_for(table.synced_as, 1)
    return name in objects and f" ON {quote(table.name)} " in objects.get(f"{name}_insert", "")


def has_entry(connection: sqlite3.Connection, table: str, entry: Position) -> bool | None:
    """Return whether a table's journal has this entry, or None if it is gone or trimmed past it."""
    if not (entry.seq and _exists(connection, table)):
        return None
    query = f"SELECT seq, nonce FROM {name_for(table, 1)} WHERE seq >= ? ORDER BY seq LIMIT 1"
    row = connection.execute(query, (entry.seq,)).fetchone()
    return None if row and row[0] > entry.seq else row == entry


def keys_after(connection: sqlite3.Connection, table: str, seq: int) -> Iterator[Sequence[Value]]:
    """Yield the identity of the row that each later entry names."""
    if _exists(connection, table):
        query = f"SELECT * FROM {name_for(table, 1)} WHERE seq > ?"
        yield from (row[2:] for row in connection.execute(query, (seq,)))


def _exists(connection: sqlite3.Connection, table: str) -> bool:
    return bool(connection.execute(f"PRAGMA table_info({name_for(table, 1)})").fetchall())
