"""A Kafka Connect worker copies row events to Postgres, with Debezium's transform and JDBC sink."""

import secrets
import subprocess
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal

import pytest
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import UndefinedColumn, UndefinedTable
from psycopg.rows import dict_row

from tests.consumers.following import documented, mirror_as_events
from tests.consumers.real.conftest import HERE, jars
from tests.consumers.shop import Shop, Till
from tests.pipeline.test_row_events import make_topic
from tidegate.local.waiting import wait_until


@pytest.fixture
def sink(source, db, java, tmp_path):
    """Starts a worker with the manual's connector, and waits until its table has these rows."""
    endpoints, schema = source.endpoints, f"sink_{secrets.token_hex(4)}"
    login, log = conninfo_to_dict(endpoints.postgres_dsn), tmp_path / "worker.log"
    jdbc = f"jdbc:postgresql://{login['host']}:{login['port']}/{login['dbname']}"
    connector = (
        documented("how-to/flink-and-connect.md", "properties", "JdbcSinkConnector", source)
        .replace("io.confluent.connect.avro.AvroConverter", "StandInConverter")
        .replace("name=orders", f"name={schema}")
        .replace("format=orders", f"format={schema}.orders")
        .replace("API_URL", endpoints.api_url)
        .replace("API_TOKEN", endpoints.api_token)
        .replace("JDBC_URL", jdbc)
        .replace("USER\n", f"{login['user']}\n")
        .replace("PASSWORD", login["password"])
    )
    (tmp_path / "sink.properties").write_text(connector)
    (tmp_path / "worker.properties").write_text(
        f"bootstrap.servers={endpoints.kafka_bootstrap}\n"
        "listeners=http://127.0.0.1:0\n"
        "plugin.discovery=service_load\n"
        "key.converter=org.apache.kafka.connect.storage.StringConverter\n"
        "value.converter=org.apache.kafka.connect.storage.StringConverter\n"
        f"offset.storage.file.filename={tmp_path}/offsets\n"
    )
    path = f"{jars('Connect')}:{tmp_path}"
    compiler = [java.with_name("javac"), "-cp", path, "-d", tmp_path, "-proc:none"]
    subprocess.run([*compiler, HERE / "StandInConverter.java"], check=True)

    def copied(wanted):
        try:
            rows = db.cursor(row_factory=dict_row).execute(f"SELECT * FROM {schema}.orders")
        except (UndefinedTable, UndefinedColumn):
            return {}
        names = next(iter(wanted.values()))
        return {(row["_device"], row["_key"]): {n: row.get(n) for n in names} for row in rows}

    def expect(wanted):
        source.row_topic("orders")
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        options = ["-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC", "-cp", path]
        command = [java, *options, main, "worker.properties", "sink.properties"]
        output = exits.enter_context(log.open("w"))
        worker = subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=output)
        exits.callback(worker.wait)
        exits.callback(worker.kill)

        def has_ended():
            failed = worker.poll() is not None or "unrecoverable exception" in log.read_text()
            assert not failed, log.read_text()[-6000:]
            return copied(wanted) == wanted

        wait_until(has_ended, lambda: f"the sink has {copied(wanted)}, not {wanted}", 120, 0.5)

    with ExitStack() as exits:
        db.execute(f"CREATE SCHEMA {schema}")
        exits.callback(db.execute, f"DROP SCHEMA {schema} CASCADE")
        yield expect


def test_two_tills_deletes_large_rows_decimals_and_times(source, sink):
    make_topic(source, "orders", **{"max.message.bytes": "20000", "cleanup.policy": "compact"})
    source.set_policy(row_events=True)
    row = {"id": 7, "total": 19.99, "sold_at": "2026-01-02 03:04:05.678", "quantity": 1}
    row |= {"note": "", "customer": "", "card": ""}
    one, two = Till(source, "one"), Till(source, "two")
    one.send([row, row | {"id": 8, "note": "x" * 50_000}, row | {"id": 9, "note": "x" * 50_000}])
    two.send([row | {"total": 5}])
    source.approve("orders")
    one.send([row | {"id": 8, "total": 1, "note": "y" * 50_000}], deletes=[9])
    for till in (one, two):
        till.device.status()
        source.lineage("orders", till.device.name, staged_batches=0)

    usual = {"sold_at": datetime(2026, 1, 2, 3, 4, 5, 678_000), "note": ""}
    sink(
        {
            ("one", '{"id":7}'): usual | {"total": Decimal("19.99")},
            ("one", '{"id":8}'): usual | {"total": 1, "note": "__debezium_unavailable_value"},
            ("two", '{"id":7}'): usual | {"total": 5},
        }
    )


def test_after_a_random_history_the_sinks_table_equals_the_mirror(source, db, sink):
    Shop(source, db, seed=5).play()
    sink(mirror_as_events(db, source, "orders"))


def test_a_table_of_1500_columns(source, db, sink):
    source.set_policy(row_events=True)
    source.device().send(
        "orders", [{"id": 1} | {f"a_long_name_{n:020}": n % 2 or None for n in range(1499)}]
    )
    source.approve(
        "orders", columns={f"a_long_name_{n:020}": {"type": "boolean"} for n in range(1499)}
    )
    source.lineage("orders", staged_batches=0)
    (row,) = (wanted := mirror_as_events(db, source, "orders")).values()

    assert len(row) == 1500
    sink(wanted)
