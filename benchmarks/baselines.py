"""What Tidegate is measured beside. Each returns rows or messages a second."""

import json
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from rich.console import Console

from benchmarks.publisher import apart, receive_plain, send_plain
from benchmarks.workload import COLUMNS, TABLE_COLUMNS, Workload
from tidegate.local import Endpoints
from tidegate.local.cache import cached
from tidegate.store.database import Connection, connect

# The fastest of 1, 5, 10, 20, 50 and 100.
_BATCHES_AT_ONCE = 50
_QUIX = Path(__file__).parent / "quix"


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


@contextmanager
def _table(endpoints: Endpoints, workload: Workload) -> Iterator[str]:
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
    with _table(endpoints, workload) as schema, connect(endpoints.postgres_dsn, "bench") as db:
        db.execute("SET temp_buffers = '64MB'")
        db.execute(f"CREATE TEMP TABLE incoming ({TABLE_COLUMNS}) ON COMMIT DELETE ROWS".encode())
        for revision in range(workload.revision):
            _write(db, schema, replace(workload, revision=revision))
        return _write(db, schema, workload)


def _write(db: Connection, schema: str, workload: Workload) -> float:
    """Decode into typed structs, binary COPY and upsert, many batches to a transaction."""
    messages, decode = list(workload.messages()), msgspec.json.Decoder(_Batch).decode
    types = ["text", "int8", "text", "text", "float8", "int8", "int8", "text", "timestamp", "int8"]
    changes = ", ".join(f"{name} = excluded.{name}" for name in (*list(COLUMNS)[1:], "_seq"))
    upsert = (
        f"INSERT INTO {schema}.t0 SELECT * FROM incoming "
        f"ON CONFLICT (_device, id) DO UPDATE SET {changes}"
    )
    astuple = msgspec.structs.astuple
    began = time.monotonic()
    for first in range(0, len(messages), _BATCHES_AT_ONCE):
        with db.transaction(), db.cursor() as cursor:
            with cursor.copy("COPY incoming FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(types)
                for device, _, _, payload, _ in messages[first : first + _BATCHES_AT_ONCE]:
                    for change in decode(payload).rows:
                        copy.write_row((device, *astuple(change.row), change.commit_seq))
            cursor.execute(upsert.encode())
    return workload.rows / (time.monotonic() - began)


def quix_streams(endpoints: Endpoints, workload: Workload) -> float:
    """From a topic that is already full. Its start-up is not counted."""
    python, kafka = _quix_environment(), {"bootstrap.servers": endpoints.kafka_bootstrap}
    admin = AdminClient(kafka)
    with _table(endpoints, workload) as schema:
        admin.create_topics([NewTopic(schema, 8, 1)])[schema].result()
        producer, count = Producer(kafka | {"enable.idempotence": True}), 0
        for device, _, _, payload, _ in workload.messages():
            producer.produce(schema, payload, device)
            if (count := count + 1) % 100 == 0:
                producer.flush()
        producer.flush()
        job = {
            "kafka": endpoints.kafka_bootstrap,
            "dsn": endpoints.postgres_dsn,
            "name": schema,
            "rows": workload.rows,
        }
        ran = subprocess.run(
            [python, "-I", _QUIX / "sink.py"],
            input=json.dumps(job),
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        admin.delete_topics([schema])[schema].result()
        return workload.rows / float(ran.stdout)


def paho_to_paho(endpoints: Endpoints, workload: Workload) -> float:
    """QoS 1 into a persistent session, as the connector has."""
    root, count = f"plain_{secrets.token_hex(4)}", workload.lineages * workload.passes
    receive_plain(endpoints.mqtt_url, root, 0)
    ended = apart(receive_plain, endpoints.mqtt_url, root, count)
    began = apart(send_plain, endpoints.mqtt_url, root, workload)
    return count / (ended.result() - began.result())


def _quix_environment() -> Path:
    lock = _QUIX / "requirements.lock"

    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        subprocess.run(
            [*pip, "--require-hashes", "--no-deps", "-r", lock], check=True, stdout=sys.stderr
        )

    return cached("quix", lock.read_text(), install, Console(stderr=True)) / "bin" / "python"
