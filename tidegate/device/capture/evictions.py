"""Finds the rows that REPLACE removes through a unique index, which fires no trigger.

The state file has a digest of each row's values in each unique index. A row that arrives with
another row's digest must have evicted it, so that delete can be sent in its place in the order.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence

from tidegate.wire.keys import key_text
from tidegate.wire.values import Value, encode_text

from ..queue.state import State
from ..sqlite.catalog import KeyPart, Table
from ..sqlite.database import quote
from ..sqlite.rows import Row

Index = tuple[KeyPart, ...]


def predictable_indexes(
    connection: sqlite3.Connection, table: Table, columns: Sequence[str]
) -> list[Index]:
    """Return the unique indexes that cover all rows, on synced columns and SQLite's collations."""
    found = []
    listed = connection.execute(f"PRAGMA index_list({quote(table.name)})").fetchall()
    for _, name, is_unique, origin, is_partial in listed:
        parts = connection.execute(f"PRAGMA index_xinfo({quote(name)})").fetchall()
        index = tuple(KeyPart(part[2], part[4].upper()) for part in parts if part[5])
        collations = {part.collation for part in index}
        if not is_unique or is_partial or (origin == "pk" and collations == {"BINARY"}):
            continue
        if collations <= {"BINARY", "NOCASE", "RTRIM"} and all(p.name in columns for p in index):
            found.append(index)
    return found


class UniqueValues:
    """One table's digests. A missing one only delays a delete, until a comparison finds it."""

    def __init__(self, state: State, lineage_id: int, indexes: Sequence[Index]) -> None:
        self._state, self._id, self._indexes = state, lineage_id, indexes

    def clear(self) -> None:
        self._state.run("clear_unique_values", self._id)

    def forget(self, key: str) -> None:
        if self._indexes:
            self._state.run("remove_unique_values", self._id, key)

    def claim(self, row: Row, columns: Sequence[str]) -> list[str]:
        """Note a row's values, and return the keys of the other rows that had them."""
        self.forget(row.key)
        holders: list[str] = []
        for digest in self._digests(row, columns):
            holders += [key for (key,) in self._state.run("unique_holder", self._id, digest)]
            self._state.run("set_unique_value", self._id, digest, row.key)
        return list(dict.fromkeys(holders))

    def _digests(self, row: Row, columns: Sequence[str]) -> Iterator[bytes]:
        values = dict(zip(columns, row.values)) if self._indexes and not row.too_large else {}
        for index in self._indexes:
            compared = {repr(part): _as_compared(values.get(part.name), part) for part in index}
            if None not in compared.values():  # NULL conflicts with nothing.
                yield hashlib.blake2b(key_text(compared).encode(), digest_size=16).digest()


def _as_compared(value: Value, part: KeyPart) -> Value:
    if not isinstance(value, str) or part.collation == "BINARY":
        return value
    if part.collation == "RTRIM":
        return value.rstrip(" ")
    return encode_text(value).lower().hex()  # NOCASE folds only ASCII.
