"""Plain programs that do a part of Tidegate's work. A rate is in rows or messages a second."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import chain

import msgspec
from msgspec.structs import astuple

from benchmarks import usage
from benchmarks.publisher import apart, receive_plain, send_plain
from benchmarks.workload import COLUMNS, TABLE_COLUMNS, Workload
from tidegate.db.connections import Connection, connect
from tidegate.local import Endpoints

# The fastest of 1, 5, 10, 20, 50 and 100.
_BATCHES_AT_ONCE = 50
_TYPES = ["text", "int8", "text", "text", "float8", "int8", "int8", "text", "timestamp", "int8"]


class _Values(msgspec.Struct, gc=False):
    id: int
    site: str
    sensor: str
    value: float
    level: int
    ok: int
    note: str
    taken_at: datetime


class _Change(msgspec.Struct, gc=False):
    commit_seq: int
    row: _Values


class _Batch(msgspec.Struct):
    rows: list[_Change]


_decode = msgspec.json.Decoder(_Batch).decode


@contextmanager
def baseline_table(endpoints: Endpoints, workload: Workload) -> Iterator[str]:
    """A schema with an empty `t0`, which is checked and dropped afterwards."""
    schema = f"baseline_{secrets.token_hex(4)}"
    with connect(endpoints.postgres_dsn, "bench") as connection:
        connection.execute(f"CREATE SCHEMA {schema}".encode())
        connection.execute(
            f"CREATE TABLE {schema}.t0 ({TABLE_COLUMNS}, PRIMARY KEY (_device, id))".encode()
        )
        yield schema
        workload.check(connection, schema)
        connection.execute(f"DROP SCHEMA {schema} CASCADE".encode())


def straight_write(endpoints: Endpoints, workload: Workload) -> float:
    """The revisions before the workload's own are written first, and are not counted."""
    with (
        baseline_table(endpoints, workload) as schema,
        connect(endpoints.postgres_dsn, "bench") as db,
    ):
        db.execute("SET temp_buffers = '64MB'")
        db.execute(f"CREATE TEMP TABLE incoming ({TABLE_COLUMNS}) ON COMMIT DELETE ROWS".encode())
        changes = ", ".join(f"{name} = excluded.{name}" for name in (*list(COLUMNS)[1:], "_seq"))
        upsert = (
            f"INSERT INTO {schema}.t0 SELECT * FROM incoming "
            f"ON CONFLICT (_device, id) DO UPDATE SET {changes}"
        )
        for revision in range(workload.revision):
            _write(db, replace(workload, revision=revision), "incoming", upsert)
        return _write(db, workload, "incoming", upsert)


def _write(db: Connection, workload: Workload, table: str, then: str | None = None) -> float:
    """Decode into typed structs and binary COPY them, many batches to a transaction."""
    messages, began = list(workload.messages()), time.monotonic()
    for first in range(0, len(messages), _BATCHES_AT_ONCE):
        with db.transaction(), db.cursor() as cursor:
            with cursor.copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
                copy.set_types(_TYPES)
                for device, _, _, payload, _ in messages[first : first + _BATCHES_AT_ONCE]:
                    for change in _decode(payload).rows:
                        copy.write_row((device, *astuple(change.row), change.commit_seq))
            if then:
                cursor.execute(then.encode())
    return workload.rows / (time.monotonic() - began)


def plain_copy(endpoints: Endpoints, workload: Workload) -> float:
    """The ceiling for new rows: as the straight write, but with COPY into the table itself."""
    with (
        baseline_table(endpoints, workload) as schema,
        connect(endpoints.postgres_dsn, "bench") as db,
    ):
        return _write(db, workload, f"{schema}.t0")


def wal_of_inserts(endpoints: Endpoints, workload: Workload) -> float:
    """The bytes of WAL for a message, when each is one INSERT in a transaction of its own."""
    values = ", ".join([f"({', '.join(['%s'] * len(_TYPES))})"] * workload.batch_rows)
    with (
        baseline_table(endpoints, workload) as schema,
        connect(endpoints.postgres_dsn, "bench") as db,
    ):
        insert, before = f"INSERT INTO {schema}.t0 VALUES {values}".encode(), usage.wal_bytes(db)
        for message in workload.messages():
            changes = _decode(message.payload).rows
            rows = ((message.device, *astuple(each.row), each.commit_seq) for each in changes)
            db.execute(insert, list(chain.from_iterable(rows)))
        return (usage.wal_bytes(db) - before) / workload.count


def paho_to_paho(endpoints: Endpoints, workload: Workload, *, connect_each: bool = False) -> float:
    """QoS 1 into a persistent session, as the connector has."""
    root, url = f"plain_{secrets.token_hex(4)}", endpoints.mqtt_url
    urls = dict.fromkeys(workload.device_names, url) if connect_each else url
    receive_plain(url, root, 0)
    ended = apart(receive_plain, url, root, workload.count)
    began = apart(send_plain, urls, root, workload)
    return workload.count / (ended.result() - began.result())
