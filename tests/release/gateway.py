"""A device in a folder: an application's database, and an agent that runs as a process."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import datetime
from urllib.parse import urlsplit

import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from tidegate.local.process import Command
from tidegate.local.waiting import wait_until

NAME = "gateway"
TODAYS_AGENT = ("-P", "-m", "tidegate.device")
EXCLUDED_COLUMN = "pin"

CONFIG = """\
db = "app.db"
state = "state.db"
root = "{root_topic}"
username = "{username}"
password_file = "password"
flush_interval = 0.1

[tables.parts]
exclude_columns = ["pin"]
"""

SCHEMA = """
CREATE TABLE readings(
    id INTEGER PRIMARY KEY, taken DATETIME, celsius REAL, count INTEGER, label TEXT, raw BLOB);
CREATE TABLE orders(id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE parts(id INTEGER PRIMARY KEY, label TEXT, pin TEXT DEFAULT 'stays on the device');
CREATE TABLE notes(id INTEGER, label TEXT, PRIMARY KEY (label, id)) WITHOUT ROWID;
CREATE TABLE log(id INTEGER, label TEXT);
CREATE TABLE sites(id INTEGER PRIMARY KEY, label TEXT);
"""
TABLES = ("readings", "orders", "parts", "notes", "log", "sites")

# The last count fits no bigint column, so the mirror keeps it in `_exact`.
_READINGS = [
    ("2020-02-29 23:59:59", 0.1 + 0.2, 2**63 - 1, 'Zoë said "潮" \\ 🌊\n', b"\x00\xff"),
    ("1999-12-31 00:00:00", -1e300, -(2**63), "", b""),
    (None, None, None, None, None),
    ("2020-01-01 12:00:00", 21.0, 0, "it's", b"raw"),
    ("2020-01-01 12:00:05", 5e-324, "n/a", "007", None),
]


class Gateway:
    """`agent` is what follows `python` to run the agent."""

    def __init__(self, folder, agent):
        self.folder = folder
        self._agent = [sys.executable, *agent]
        self._config = f"--config={folder / 'config.toml'}"

    def install(self, account):
        """Write the config, and create the application's tables with ten rows in each."""
        self.folder.mkdir()
        (self.folder / "config.toml").write_text(CONFIG.format(**account))
        (self.folder / "password").write_text(account["password"] + "\n")
        self.execute(SCHEMA)
        for table in TABLES:
            self.insert(table, 10)

    def execute(self, script):
        with self._database() as database:
            database.executescript(script)

    def insert(self, table, count):
        with self._database() as database:
            (last,) = database.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()
            for n in range(last + 1, last + 1 + count):
                if table == "readings":
                    values = (n, *_READINGS[n % len(_READINGS)])
                    database.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?)", values)
                else:
                    database.execute(f"INSERT INTO {table}(id, label) VALUES (?, ?)", (n, f"#{n}"))

    def change(self, table):
        """Delete the oldest row, update the next, and insert five."""
        oldest = f"id = (SELECT min(id) FROM {table})"
        with self._database() as database:
            database.execute(f"DELETE FROM {table} WHERE {oldest}")
            database.execute(f"UPDATE {table} SET label = 'changed ' || id WHERE {oldest}")
        self.insert(table, 5)

    @contextmanager
    def running(self, mqtt_url, *flags):
        """Run the agent for the length of the block. Its log is shown if the block fails."""
        url, log = urlsplit(mqtt_url), self.folder.parent / "agent.log"
        run = [*self._agent, "run", self._config, f"--mqtt-url=mqtt://{url.hostname}:{url.port}"]
        with log.open("ab") as output:
            process = Command([*run, *flags], os.environ).spawn(output)
        try:
            yield
        finally:
            process.terminate()
            process.wait()
            print(log.read_text())
        assert process.returncode == 0

    def status(self):
        """What `tidegate-device status` says of each table."""
        command = [*self._agent, "status", self._config, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {each["table"]: each for each in json.loads(done.stdout)["tables"]}

    def wait_for(self, field, expected):
        """Wait until this field of the status has the value expected for each table named."""
        wait_until_equal(
            lambda: {t: each[field] for t, each in self.status().items() if t in expected}, expected
        )

    def wait_until_mirrored(self, dsn, source, table):
        """Wait until the mirror has exactly the table's rows, value by value and type by type."""
        with self._database() as database:
            database.row_factory = sqlite3.Row
            rows = [dict(row) for row in database.execute(f"SELECT * FROM {table}")]
        for row in rows:
            row.pop(EXCLUDED_COLUMN, None)
        wait_until_mirrored(dsn, source, table, rows)

    @contextmanager
    def _database(self):
        with closing(sqlite3.connect(self.folder / "app.db", timeout=60)) as database, database:
            yield database


def wait_until_mirrored(dsn, source, table, rows):
    def spelt(found):  # As text, since 1 == 1.0.
        return sorted(repr({name: row[name] for name in rows[0]}) for row in found)

    wait_until_equal(lambda: spelt(read_mirror(dsn, source, table)), spelt(rows))


def read_mirror(dsn, source, table):
    """A mirror's rows, with each value as the device has it."""
    query = sql.SQL("SELECT * FROM {}").format(sql.Identifier(source, table))
    with psycopg.connect(dsn, row_factory=dict_row) as connection:
        rows = connection.execute(query).fetchall()
    return [
        {name: str(v) if isinstance(v, datetime) else v for name, v in row.items()}
        | (row["_exact"] or {})
        for row in rows
    ]


def wait_until_equal(read, expected):
    wait_until(
        lambda: read() == expected, lambda: f"expected {expected}, and saw {read()}", 90, 0.3
    )
