"""The demo's price list, which goes the other way: from Postgres to the devices."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from psycopg.sql import SQL, Identifier

from tidegate.answers import Json
from tidegate.db.connections import Connection

ROWS = 500
# A user's database may have a table `prices`, so the table and its file are the demo's own.
TABLE = "demo_prices"


def received_file(database: Path) -> Path:
    return database.with_suffix(".received")


def agent_flags(database: Path) -> list[str]:
    return [f"--receive-table={TABLE}", f"--receive-db={received_file(database)}"]


class PriceList:
    def __init__(self, postgres: Connection, source: str) -> None:
        self._postgres, self._table = postgres, Identifier(source, TABLE)
        self.publication: Json = {
            "name": "prices",
            "tables": [{"from": f"{source}.{TABLE}", "key": ["sku"]}],
        }
        self._run("CREATE TABLE {} (sku integer PRIMARY KEY, name text, price numeric(8, 2))")
        self._run(
            f"INSERT INTO {{}} SELECT n, 'item ' || n, n * 0.25 FROM generate_series(1, {ROWS}) n"
        )

    def change_one(self) -> None:
        self._run("UPDATE {} SET price = price + 0.10 WHERE sku = 7")

    def drop(self) -> None:
        """Drop the table, which would keep the source from being purged."""
        self._run("DROP TABLE {}")

    def has_reached(self, databases: Sequence[Path]) -> bool:
        """Return whether each device has exactly the rows that Postgres has."""
        query = SQL("SELECT sku, name, price::text FROM {} ORDER BY sku").format(self._table)
        wanted = self._postgres.execute(query).fetchall()
        return all(_rows_in(received_file(each)) == wanted for each in databases)

    def _run(self, statement: str) -> None:
        self._postgres.execute(SQL(statement).format(self._table))


def _rows_in(file: Path) -> list[tuple[object, ...]]:
    uri = f"{file.resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute(f"SELECT * FROM {TABLE} ORDER BY sku").fetchall()
    return []
