"""The agent's own copy of what it receives: the SQLite file STATE.received.

Chunks are stored here as they come, so a download resumes, and the application's tables change only
once a release is whole. A local edit is repaired from here too, with no download.
"""

from __future__ import annotations

import base64
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tidegate.wire.inserts import insert_rows
from tidegate.wire.releases import COLUMN_TYPES, DELETE

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Table:
    """A received table. In the copy its columns are named by position, as c0, c1 and so on."""

    name: str
    # Each column's name and kind, and the positions of the key's.
    columns: list[list[str]]
    key: list[int]

    @property
    def rows(self) -> str:
        """The copy's table that has the rows."""
        return f"rows_{self.name.lower().encode().hex()}"

    @property
    def changes(self) -> str:
        """The copy's table that has the keys of the rows which are still to be written."""
        return f"changed_{self.rows}"

    @property
    def key_list(self) -> str:
        return ", ".join(f"c{place}" for place in self.key)


@dataclass(frozen=True)
class Holding:
    """How far the device has one publication. An *edition* names its share of one release."""

    name: str
    tables: list[Table] = field(default_factory=list)
    release: int = 0
    # The edition that the copy has. During a download, the one that it began from.
    copy: str | None = None
    fetching: str | None = None
    after: list[int] | None = None
    # The edition that was last committed to the application's tables.
    applied: str | None = None
    # The tables that were fetched whole since then, so that their changed keys are not known.
    whole: list[str] = field(default_factory=list)
    drifts: int = 0

    @property
    def is_complete(self) -> bool:
        return self.copy is not None and self.fetching is None

    def takes(self, chunk: dict[str, Any]) -> bool:
        """Return whether a chunk begins anew, or goes on from exactly where the copy is."""
        if chunk.get("after") is None:
            return chunk.get("base") is None or (self.is_complete and chunk["base"] == self.copy)
        place = chunk.get("base"), chunk["edition"], chunk["after"]
        return place == (self.copy, self.fetching, self.after)


class Copy:
    """The open file. One that is damaged, or of another format or encoding, is begun again."""

    def __init__(self, path: Path, encoding: str) -> None:
        """`encoding` is that of the application's file, which can attach no other."""
        self.path = path
        if not _is_usable(path, encoding):
            for suffix in ("-wal", "-shm", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
        path.touch(0o600)
        self._connection = sqlite3.connect(path, isolation_level=None)
        try:
            self._connection.executescript(f"""
                PRAGMA encoding = '{encoding}';
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA journal_size_limit = 4000000;
                CREATE TABLE IF NOT EXISTS holdings (name TEXT PRIMARY KEY, holding TEXT NOT NULL);
                PRAGMA user_version = {FORMAT_VERSION};
            """)
            self.holdings = _read_holdings(self._connection)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def store(self, chunk: dict[str, Any]) -> None:
        """Store a chunk if it fits. A malformed one raises, and changes nothing."""
        name = str(chunk["publication"])
        holding = self.holdings.get(name, Holding(name))
        if not holding.takes(chunk):
            return
        with self._transaction():
            if chunk.get("after") is None:
                holding = self._begin(holding, chunk)
            for place, action, rows in chunk["parts"]:
                table = holding.tables[place]
                self._store_rows(table, action, rows, is_whole=table.name in holding.whole)
            holding = replace(holding, after=chunk.get("next"))
            if holding.after is None:
                holding = replace(holding, copy=holding.fetching, fetching=None)
            self._save(holding)
        self.holdings[name] = holding

    def note_applied(self, holding: Holding, *, had_drifted: bool) -> None:
        """Note that the application's tables now equal the copy."""
        drifts = holding.drifts + had_drifted
        holding = replace(holding, applied=holding.copy, whole=[], drifts=drifts)
        with self._transaction():
            for table in holding.tables:
                self._connection.execute(f"DELETE FROM {table.changes}")
            self._save(holding)
        self.holdings[holding.name] = holding

    def rows_of(self, holding: Holding) -> list[tuple[Any, ...]]:
        """Return all rows of a small publication, table by table."""
        run = self._connection.execute
        return [row for table in holding.tables for row in run(f"SELECT * FROM {table.rows}")]

    def forget(self, name: str) -> None:
        with self._transaction():
            for table in self.holdings[name].tables:
                self._drop(table)
            self._connection.execute("DELETE FROM holdings WHERE name = ?", [name])
        del self.holdings[name]

    def _begin(self, holding: Holding, chunk: dict[str, Any]) -> Holding:
        tables = [Table(each["name"], each["columns"], each["key"]) for each in chunk["tables"]]
        anew = [table for table, sent in zip(tables, chunk["tables"]) if sent.get("whole")]
        if any(table not in holding.tables and table not in anew for table in tables):
            raise ValueError("it has changes to a table that the copy lacks")
        for table in (*anew, *(each for each in holding.tables if each not in tables)):
            self._drop(table)
        for table in anew:
            columns = [f"c{n} {COLUMN_TYPES[kind]}" for n, (_, kind) in enumerate(table.columns)]
            key = [columns[place] for place in table.key]
            for name, own in ((table.rows, columns), (table.changes, key)):
                self._connection.execute(
                    f"CREATE TABLE {name} ({', '.join(own)}, PRIMARY KEY ({table.key_list}))"
                )
        return replace(
            holding,
            tables=tables,
            release=int(chunk["release"]),
            copy=chunk.get("base"),
            fetching=str(chunk["edition"]),
            whole=[each.name for each in tables if each in anew or each.name in holding.whole],
        )

    def _store_rows(self, table: Table, action: str, rows: list[Any], *, is_whole: bool) -> None:
        run = self._connection.executemany
        places = table.key if action == DELETE else range(len(table.columns))
        for at in [at for at, place in enumerate(places) if table.columns[place][1] == "blob"]:
            for row in rows:
                row[at] = None if row[at] is None else base64.b64decode(row[at])
        marks, key_marks = ", ".join("?" * len(places)), ", ".join("?" * len(table.key))
        if action == DELETE:
            run(f"DELETE FROM {table.rows} WHERE ({table.key_list}) = ({marks})", rows)
        else:
            if set(map(len, rows)) - {len(places)} or set(map(type, rows)) - {list}:
                raise ValueError("a row does not have the table's columns")
            put = f"INSERT OR REPLACE INTO {table.rows} VALUES ({marks})"
            insert_rows(self._connection.execute, put, rows)
        if not is_whole:
            keys = rows if action == DELETE else ([row[n] for n in table.key] for row in rows)
            run(f"INSERT OR IGNORE INTO {table.changes} VALUES ({key_marks})", keys)

    def _drop(self, table: Table) -> None:
        for name in (table.rows, table.changes):
            self._connection.execute(f"DROP TABLE IF EXISTS {name}")

    def _save(self, holding: Holding) -> None:
        values = holding.name, json.dumps(asdict(holding))
        self._connection.execute("INSERT OR REPLACE INTO holdings VALUES (?, ?)", values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield


def read_holdings(path: Path) -> list[Holding]:
    """Return what a copy holds, without changing it. A missing or damaged one holds nothing."""
    with (
        suppress(sqlite3.Error, ValueError, TypeError, KeyError),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection,
    ):
        return list(_read_holdings(connection).values())
    return []


def _read_holdings(connection: sqlite3.Connection) -> dict[str, Holding]:
    found = [json.loads(text) for (text,) in connection.execute("SELECT holding FROM holdings")]
    return {
        each["name"]: Holding(**{**each, "tables": [Table(**table) for table in each["tables"]]})
        for each in found
    }


def _is_usable(path: Path, encoding: str) -> bool:
    if not path.exists():
        return False
    try:
        with (
            closing(sqlite3.connect(path)) as connection,
            suppress(ValueError, TypeError, KeyError),
        ):
            names = ("user_version", "encoding", "quick_check")
            found = [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in names]
            return found == [FORMAT_VERSION, encoding, "ok"] and bool(_read_holdings(connection))
    except sqlite3.DatabaseError as error:
        if "disk is full" in str(error) or "disk I/O" in str(error):
            raise
    return False
