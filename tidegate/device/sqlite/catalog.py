"""What tables a database has, and how their rows are identified."""

from __future__ import annotations

import re
import sqlite3
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from tidegate.wire.values import is_unsafe

from .database import is_busy, quote

OWN_PREFIX = "_tidegate_"
# The table that says which release each received table has. Its triggers begin with its name.
RECEIVED = f"{OWN_PREFIX}received"

# The cloud refuses a whole status that has a longer one.
MAX_NAME_LENGTH = 512

# What SQLite's own modules append to a virtual table's name for their storage.
_SHADOW_SUFFIXES = {
    "fts3": "content docsize segdir segments stat",
    "fts4": "content docsize segdir segments stat",
    "fts5": "config content data docsize idx",
    **dict.fromkeys(("rtree", "rtree_i32", "geopoly"), "node parent rowid"),
}


@dataclass(frozen=True)
class Column:
    name: str
    declared_type: str
    not_null: bool
    pk_ordinal: int
    generated: bool
    # SQLite's error, if the column is computed by a function that only the application has.
    read_error: str | None = None

    @property
    def affinity(self) -> str:
        """The column's type affinity, by SQLite's own rules and in their order."""
        declared = self.declared_type.upper()
        if "INT" in declared:
            return "INTEGER"
        if any(word in declared for word in ("CHAR", "CLOB", "TEXT")):
            return "TEXT"
        if "BLOB" in declared or not declared:
            return "BLOB"
        if any(word in declared for word in ("REAL", "FLOA", "DOUB")):
            return "REAL"
        return "NUMERIC"


@dataclass(frozen=True)
class KeyPart:
    name: str
    collation: str = "BINARY"
    descending: bool = False


@dataclass(frozen=True)
class Index:
    """An index other than the key's, with its columns up to the first expression."""

    name: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A table of the application: its columns, and how its rows are identified and ordered."""

    name: str
    columns: tuple[Column, ...]
    key: tuple[KeyPart, ...]
    # What the rowid is called, if some rows need it to be told apart: there is no primary key, or
    # one that may hold NULL.
    rowid: str | None
    # A unique order in which the table can be read in pieces.
    order: tuple[KeyPart, ...]
    # Whether REPLACE can remove a row under another key than it writes. That fires no trigger.
    evicts: bool
    # They change nothing in how it is captured.
    indexes: tuple[Index, ...] = field(default=(), compare=False)
    # Its name before the application renamed it.
    old_name: str | None = None
    # Each foreign key's columns, with the table that it refers to.
    references: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    @property
    def synced_as(self) -> str:
        """The name that the cloud, the journals and the state file have for it."""
        return self.old_name or self.name

    @property
    def identity(self) -> list[str]:
        """The columns that a key is made from."""
        return [part.name for part in self.key] + ([self.rowid] if self.rowid else [])


@dataclass(frozen=True)
class Skipped:
    """A table that is not synced, by choice or because of a known limit."""

    name: str
    reason: str
    # Whether it is normal that it is not mirrored. If not, `tidegate why` calls it a problem.
    is_expected: bool = False


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
    return bool(connection.execute(query, (name,)).fetchall())


def read_catalog(connection: sqlite3.Connection) -> list[Table | Skipped]:
    """Return every table of the application, sorted by name."""
    listed = connection.execute(
        "SELECT name, CASE WHEN rootpage = 0 THEN sql END FROM sqlite_master"
        " WHERE type = 'table' ORDER BY name"
    ).fetchall()
    virtual = {name: sql for name, sql in listed if sql}
    found: list[Table | Skipped] = []
    for name, _ in listed:
        owner, _, suffix = name.rpartition("_")
        if name.startswith(("sqlite_", OWN_PREFIX)):
            continue
        if name in virtual:
            reason = "it is a virtual table, which cannot have triggers"
            found.append(Skipped(name, reason, is_expected=True))
        elif owner in virtual and suffix in _shadow_suffixes(virtual[owner]):
            reason = f"it is the storage of the virtual table {owner!r}"
            found.append(Skipped(name, reason, is_expected=True))
        elif is_unsafe(name) or not name:
            found.append(Skipped(name, "its name is empty or not valid UTF-8"))
        elif len(name) > MAX_NAME_LENGTH:
            found.append(Skipped(name, f"its name is over {MAX_NAME_LENGTH} characters"))
        else:
            try:
                found.append(_read_table(connection, name))
            except sqlite3.OperationalError as error:
                if is_busy(error):
                    raise
                found.append(Skipped(name, f"its definition cannot be read: {error}"))
    return found


def _shadow_suffixes(sql: str) -> set[str]:
    modules = re.findall(r"\busing\W+(\w+)", sql.lower())
    suffixes = {suffix for name in modules for suffix in _SHADOW_SUFFIXES.get(name, "").split()}
    # With this option the text is in a table of the application's, often called NAME_content.
    return suffixes - {"content"} if re.search(r"[(,]\s*content\s*=", sql.lower()) else suffixes


def _read_table(connection: sqlite3.Connection, name: str) -> Table | Skipped:
    def pragma(which: str, of: str) -> list[sqlite3.Row]:
        cursor = connection.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(f"PRAGMA {which}({quote(of)})").fetchall()

    listed = pragma("table_xinfo", name)
    if any(is_unsafe(row["name"] + row["type"]) for row in listed):
        return Skipped(name, "a column's name or type is not valid UTF-8")
    columns = tuple(_read_column(connection, name, row) for row in listed)
    unique = [(row["name"], row["origin"]) for row in pragma("index_list", name) if row["unique"]]
    key_index = next((index for index, origin in unique if origin == "pk"), None)
    evicts = any(origin != "pk" for _, origin in unique)
    named = sorted(row["name"] for row in pragma("index_list", name) if row["origin"] != "pk")
    indexes = tuple(
        Index(index, tuple(takewhile(bool, (row["name"] for row in pragma("index_info", index)))))
        for index in named
        if not is_unsafe(index)
    )

    foreign = ((row["from"], row["table"]) for row in pragma("foreign_key_list", name))
    table = partial(
        Table,
        name,
        columns,
        indexes=indexes,
        references=tuple(pair for pair in foreign if not is_unsafe(pair[1])),
    )

    if key_index is None:
        key = tuple(KeyPart(column.name) for column in columns if column.pk_ordinal)
        if key:  # INTEGER PRIMARY KEY, which is the rowid.
            return table(key, None, key, evicts)
    else:
        parts = pragma("index_xinfo", key_index)
        key = tuple(
            KeyPart(row["name"], row["coll"], bool(row["desc"])) for row in parts if row["key"]
        )
        if not any(row["cid"] == -1 for row in parts):  # WITHOUT ROWID.
            evicts = evicts or any(part.collation.upper() != "BINARY" for part in key)
            return table(key, None, key, evicts)
        evicts = True  # A statement that sets the rowid can replace a row through that.

    taken = {column.name.lower() for column in columns}
    rowid = next((alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken), None)
    if rowid is None:
        return Skipped(name, "its columns hide the rowid under all three of its names")
    nullable = not key or any(column.pk_ordinal and not column.not_null for column in columns)
    return table(key, rowid if nullable else None, (KeyPart(rowid),), evicts)


def _read_column(connection: sqlite3.Connection, table: str, row: sqlite3.Row) -> Column:
    name, is_generated, read_error = row["name"], row["hidden"] > 1, None
    if is_generated:
        try:
            connection.execute(f"SELECT {quote(name)} FROM {quote(table)} LIMIT 0")
        except sqlite3.OperationalError as error:
            if is_busy(error):
                raise
            read_error = str(error)
    return Column(name, row["type"], bool(row["notnull"]), row["pk"], is_generated, read_error)
