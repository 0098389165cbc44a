"""Telegraf, from MQTT into Postgres. It appends: it has no key, no Kafka and no receipts."""

import json
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from benchmarks.mqtt import Link
from benchmarks.publisher import apart, receive_plain, send_plain
from benchmarks.workload import TABLE_COLUMNS, Message, Workload, row
from tidegate.db.connections import Connection, connect
from tidegate.local import Endpoints
from tidegate.local.waiting import wait_until
from tidegate.topics.mqtt import Up

_BATCH_SIZES = (1000, 5000, 20_000)
_CONFIG = """
[agent]
metric_batch_size = {batch}
metric_buffer_limit = {buffer}
flush_interval = "100ms"
omit_hostname = true
skip_processors_after_aggregators = true

[[inputs.mqtt_consumer]]
servers = [{server}]
username = {username}
password = {password}
client_id = {name}
topics = [{topic}]
topic_tag = ""
qos = 1
persistent_session = true
max_undelivered_messages = {messages}
data_format = "influx"

[[outputs.postgresql]]
connection = {dsn}
schema = {name}
timestamp_column_name = "taken_at"
"""
# Counting the rows again and again would slow Telegraf, so each COPY notes when it ended.
_SCHEMA = """
    CREATE SCHEMA {name};
    CREATE TABLE {name}.writes (at timestamptz DEFAULT clock_timestamp());
    CREATE FUNCTION {name}.note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO {name}.writes DEFAULT VALUES; RETURN NULL; END'
"""
_TABLE = """
    CREATE TABLE {name}.{table} ({columns});
    CREATE TRIGGER note AFTER INSERT ON {name}.{table} EXECUTE FUNCTION {name}.note()
"""


def best_rate(
    program: str, endpoints: Endpoints, workload: Workload, *, connect_each: bool = False
) -> float:
    """Rows a second, from the first publish to the last write, with the best batch size."""
    return max(_rate(program, endpoints, workload, size, connect_each) for size in _BATCH_SIZES)


def line_protocol(workload: Workload) -> Iterator[Message]:
    """As in the compact format, a message has a batch of each of its device's tables."""
    tables = tuple(workload.table_names)
    for first in workload.ids[:: workload.batch_rows]:
        rows = [_fields_and_time(n) for n in range(first, first + workload.batch_rows)]
        for device in workload.device_names:
            lines = (f"{table},_device={device} {each}\n" for table in tables for each in rows)
            yield Message(device, tables, 0, "".join(lines).encode())


def _fields_and_time(n: int) -> str:
    values = row(n)
    moment = datetime.fromisoformat(values.pop("taken_at")).replace(tzinfo=UTC)
    fields = (f"{name}={json.dumps(v)}{'i' * isinstance(v, int)}" for name, v in values.items())
    return f"{','.join(fields)} {int(moment.timestamp()) * 10**9}"


def _rate(
    program: str, endpoints: Endpoints, workload: Workload, batch: int, connect_each: bool
) -> float:
    name, url = f"telegraf_{secrets.token_hex(4)}", endpoints.mqtt_url
    urls = dict.fromkeys(workload.device_names, url) if connect_each else url
    first = replace(workload, devices=1, passes=1, batch_rows=1, device_prefix="first")
    with ExitStack() as cleanup:
        db = cleanup.enter_context(connect(endpoints.postgres_dsn, "bench"))
        db.execute(_SCHEMA.format(name=name).encode())
        cleanup.callback(db.execute, f"DROP SCHEMA {name} CASCADE".encode())
        for table in workload.table_names:
            db.execute(_TABLE.format(name=name, table=table, columns=TABLE_COLUMNS).encode())
        receive_plain(url, name, 0)  # Makes its session, so that the first rows wait for it.
        cleanup.callback(lambda: Link(f"{url}#{name}").close())  # A clean session replaces that.
        config = _config(endpoints, name, batch, workload.tables * workload.batch_rows)
        process = cleanup.enter_context(_running(program, config))
        send_plain(url, name, first, line_protocol)
        _written_at(process, db, name, first, first.rows)
        began = apart(send_plain, urls, name, workload, line_protocol).result()
        ended = _written_at(process, db, name, workload, first.rows + workload.rows)
        workload.check(db, name)
    return workload.rows / (ended - began)


def _config(endpoints: Endpoints, name: str, batch: int, message_rows: int) -> str:
    url, messages = urlsplit(endpoints.mqtt_url), max(4 * batch // message_rows, 20)
    values = {
        "batch": batch,
        "messages": messages,
        "buffer": messages * message_rows + batch,
        "server": f"tcp://{url.hostname}:{url.port}",
        "username": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        "name": name,
        "topic": f"{name}/+/{Up.ROWS}",
        "dsn": endpoints.postgres_dsn,
    }
    return _CONFIG.format_map({key: json.dumps(value) for key, value in values.items()})


@contextmanager
def _running(program: str, config: str) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "telegraf.conf")).write_text(config)
        with subprocess.Popen([program, "--quiet", "--config", path], stdout=sys.stderr) as process:
            try:
                yield process
            finally:
                process.kill()


def _written_at(
    process: subprocess.Popen[bytes], db: Connection, name: str, workload: Workload, rows: int
) -> float:
    """Wait until the tables have this many rows. Returns the time of the last write."""
    age = f"SELECT extract(epoch FROM clock_timestamp() - max(at))::float8 FROM {name}.writes"
    counts = " + ".join(f"(SELECT count(*) FROM {name}.{each})" for each in workload.table_names)

    def quiet_seconds() -> float:
        return db.execute(age.encode()).fetchall()[0][0] or 0

    def has_all() -> bool:
        assert process.poll() is None, "Telegraf has exited"
        query = f"SELECT {counts} >= {rows}".encode()
        return quiet_seconds() > 0.5 and db.execute(query).fetchall() == [(True,)]

    wait_until(has_all, "Telegraf has not written every row", 900, 0.2)
    seconds = quiet_seconds()
    return time.monotonic() - seconds
