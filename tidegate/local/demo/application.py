"""Stands in for the application on a device.

It takes rows out of a table before the agent starts, and writes them back while the agent runs.
So any database has live writes to show, and ends with the very rows that it began with, until it
prunes some.
"""

import sqlite3
from pathlib import Path

from tidegate.device.sqlite.catalog import Skipped, Table, read_catalog
from tidegate.device.sqlite.database import quote
from tidegate.wire.values import decode_text


class Application:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.connection = sqlite3.connect(path, timeout=60)
        self.connection.text_factory = decode_text
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.connection.execute("PRAGMA ignore_check_constraints = ON")
        catalog = read_catalog(self.connection)
        self.tables = {table.name: table for table in catalog if isinstance(table, Table)}
        self.skipped = [table for table in catalog if isinstance(table, Skipped)]
        self.final_rows = {name: self.count(name) for name in self.tables}
        self.rows = dict(self.final_rows)

    def count(self, table: str) -> int:
        return int(self.connection.execute(f"SELECT count(*) FROM {quote(table)}").fetchone()[0])

    def take_out(self, table: str, rows: int) -> bool:
        """Take rows out of a table, to be written back later.

        Returns False if the table cannot be written here, as when its index needs a collation.
        """
        main, kept, columns = self._names(table)
        key = [quote(part.name) for part in self.tables[table].order]
        last = (
            f"({', '.join(key)}) IN"
            f" (SELECT {', '.join(key)} FROM {main} ORDER BY {' DESC, '.join(key)} DESC LIMIT ?)"
        )
        try:
            with self.connection:
                # With no types, these columns convert no value.
                self.connection.execute(f"CREATE TABLE {kept} ({self._slots(table)})")
                self.connection.execute(
                    f"INSERT INTO {kept} SELECT {columns} FROM {main} WHERE {last}", [rows]
                )
                self.connection.execute(f"DELETE FROM {main} WHERE {last}", [rows])
                self.connection.execute(
                    f"INSERT INTO {main} ({columns}) SELECT * FROM {kept} WHERE 0"
                )
        except sqlite3.Error:
            return False
        self.rows[table] -= rows
        return True

    def write_up_to(self, table: str, rows: int) -> None:
        """Put rows back until the table has this many."""
        wanted = min(rows, self.final_rows[table]) - self.rows[table]
        if wanted <= 0:
            return
        main, kept, columns = self._names(table)
        first = f"FROM {kept} ORDER BY rowid LIMIT ?"
        with self.connection:
            self.connection.execute(f"INSERT INTO {main} ({columns}) SELECT * {first}", [wanted])
            self.connection.execute(
                f"DELETE FROM {kept} WHERE rowid IN (SELECT rowid {first})", [wanted]
            )
        self.rows[table] += wanted

    def prune(self, table: str) -> int:
        """Delete the older half of a table that `take_out` could write, and return how many."""
        main = self._names(table)[0]
        key = ", ".join(quote(part.name) for part in self.tables[table].order)
        oldest = f"SELECT {key} FROM {main} ORDER BY {key} LIMIT {self.rows[table] // 2}"
        with self.connection:
            self.connection.execute(f"DELETE FROM {main} WHERE ({key}) IN ({oldest})")
        before, self.rows[table] = self.rows[table], self.count(table)
        return before - self.rows[table]

    def close(self) -> None:
        self.connection.close()

    def _stored(self, table: str) -> list[str]:
        return [column.name for column in self.tables[table].columns if not column.generated]

    def _slots(self, table: str) -> str:
        return ", ".join(f"c{place}" for place in range(len(self._stored(table))))

    def _names(self, table: str) -> tuple[str, str, str]:
        columns = ", ".join(map(quote, self._stored(table)))
        return f"main.{quote(table)}", f"temp.{quote(f'{table} (taken out)')}", columns
