"""What a full mirror table costs: its size, and a change of one column's type."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.workload import COLUMNS, Workload, row
from tidegate.db.connections import Connection
from tidegate.mirror.tables import column_types
from tidegate.testing.source import ScratchSource


def mirror_bytes(db: Connection, source: ScratchSource) -> int:
    """With its indexes."""
    size = db.execute("SELECT pg_total_relation_size(%s)", [f"{source.name}.t0"])
    return int(size.fetchall()[0][0])


def sqlite_bytes(workload: Workload) -> int:
    """Of a file with one device's rows in one table, whose key is the rowid."""
    columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    insert = f"INSERT INTO t0 VALUES ({', '.join(f':{name}' for name in COLUMNS)})"
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "app.db"))) as db, db:
            db.execute(f"CREATE TABLE t0 ({columns}, PRIMARY KEY (id))")
            db.executemany(insert, map(row, workload.ids))
        return path.stat().st_size


def alter_a_copy(db: Connection, source: ScratchSource, column: str, kind: str) -> float:
    """The seconds of a plain ALTER TABLE, on a copy of the mirror with the same indexes."""
    mirror, copy = f"{source.name}.t0", f"{source.name}.plain"
    db.execute(f"CREATE TABLE {copy} (LIKE {mirror} INCLUDING ALL)".encode())
    db.execute(f"INSERT INTO {copy} SELECT * FROM {mirror}".encode())
    began = time.monotonic()
    db.execute(f"ALTER TABLE {copy} ALTER COLUMN {column} TYPE {kind}".encode())
    seconds = time.monotonic() - began
    db.execute(f"DROP TABLE {copy}".encode())
    return seconds


def retype(
    db: Connection, source: ScratchSource, workload: Workload, column: str, kind: str
) -> float:
    """The seconds until the API answers the amendment, which waits for its job."""
    (review,) = source.items("/schema-reviews", status="approved")
    choices = {"columns": {column: {"type": kind}}}
    began = time.monotonic()
    path = f"/schema-reviews/{review['id']}/approve"
    source.api.post(path, json=choices, timeout=None).raise_for_status()
    seconds = time.monotonic() - began
    if (found := column_types(db, source.name, "t0")[column]) != kind:
        raise AssertionError(f"{column} is {found} after the retype")
    workload.check(db, source.name)
    return seconds
