"""The application that owns the database: a process of its own, as file locks are per process."""

import json
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

_PROGRAM = """
import json, sqlite3, sys
connection = None
for line in sys.stdin:
    try:
        if (request := json.loads(line)) is None:
            connection = connection and connection.close()
        else:
            connection = connection or sqlite3.connect(sys.argv[1], float(sys.argv[2]), 0, None)
            connection.execute("PRAGMA synchronous = OFF") if not connection.in_transaction else 0
            for statement in request:
                connection.execute(statement).fetchall()
        print("null", flush=True)
    except sqlite3.Error as error:
        print(json.dumps(str(error)), flush=True)
"""


class Application:
    """With no busy timeout, the default here, any lock that the agent holds fails a statement."""

    def __init__(self, path, journal_mode="wal", busy_timeout=0, encoding="UTF-8", within=()):
        """`within` is a command that runs it, as in a container."""
        self.path = path
        command = [*within, sys.executable, "-IS", "-c", _PROGRAM, str(path), str(busy_timeout)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.run(f"PRAGMA encoding = '{encoding}'; PRAGMA journal_mode = {journal_mode}")

    def run(self, script):
        error = self.attempt(script)
        assert error is None, f"the application failed: {error}, in {script}"

    def attempt(self, script):
        """Returns SQLite's error, or None."""
        return self._ask(statements(script))

    def disconnect(self):
        """Close the file. The next statement opens it again."""
        self._ask(None)

    def stop(self):
        if self._process.returncode is None:
            self._process.communicate()

    def kill(self):
        self._process.kill()
        self.stop()

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def statements(script):
    found, pending = [], ""
    for piece in script.split(";"):
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            found.append(pending)
            pending = ""
    assert not pending, f"an incomplete statement: {pending}"
    return found


def query(path, sql):
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        cursor = connection.execute(sql)
        return [dict(zip([c[0] for c in cursor.description], row, strict=True)) for row in cursor]


def contents(path, table):
    return bag(query(path, 'SELECT * FROM "{}"'.format(table.replace('"', '""'))))


def bag(rows):
    """Rows in a form in which 1, 1.0 and '1' differ, and repeats count."""
    return Counter(repr(sorted(row.items())) for row in rows)


def table_names(path):
    """The application's ordinary tables."""
    listed = query(path, "SELECT name, rootpage FROM sqlite_master WHERE type = 'table'")
    virtual = [f"{table['name']}_" for table in listed if not table["rootpage"]]
    others = ("sqlite_", "_tidegate_", *virtual)
    return [t["name"] for t in listed if t["rootpage"] and not t["name"].startswith(others)]


def fill(table, count, columns="'row ' || n", start=1):
    """SQL that inserts `count` rows, numbered `n` in the first column."""
    return (
        f"WITH RECURSIVE c(n) AS (SELECT {start} UNION ALL SELECT n + 1 FROM c"
        f" WHERE n < {start + count - 1}) INSERT INTO {table} SELECT n, {columns} FROM c"
    )
