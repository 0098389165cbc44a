"""Flink SQL reads row events as `debezium-avro-confluent`, and its results equal Postgres's."""

import json
import re
import subprocess
from collections import Counter
from datetime import datetime
from decimal import Decimal

import pytest

from tests.consumers.following import documented, field_names, mirror_as_events
from tests.consumers.real.conftest import HERE, jars
from tests.consumers.shop import Shop, Till
from tests.pipeline.test_row_events import make_topic

PAGE = "how-to/flink-and-connect.md"
TYPES = {
    **{"bigint": "BIGINT", "double precision": "DOUBLE", "numeric": "DECIMAL(38, 18)"},
    **{"text": "STRING", "timestamp": "TIMESTAMP(3)"},
}


@pytest.fixture
def flink(java, tmp_path):
    """Runs SQL to its end, and returns the rows that each query's changes leave, as texts."""

    def run(sql):
        (script := tmp_path / "job.sql").write_text(sql)
        options = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-XX:TieredStopAtLevel=1"]
        options += ["-Dfile.encoding=UTF-8", f"-Djava.io.tmpdir={tmp_path}"]
        options += [f"--add-opens=java.base/java.{each}=ALL-UNNAMED" for each in ("util", "lang")]
        command = [java, *options, "-cp", jars("Flink"), HERE / "RunSql.java", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280)
        assert done.returncode == 0, done.stderr[-6000:]
        results = [Counter() for _ in range(sql.count("SELECT"))]
        for query, kind, row in map(json.loads, done.stdout.splitlines()):
            results[query][tuple(row.items())] += 1 if kind.startswith("+") else -1
        assert all(count >= 0 for each in results for count in each.values()), "a stray retraction"
        return [[dict(row) for row in each.elements()] for each in results]

    return run


def declaration(source):
    """The manual's table, for this stack, and read only up to the topic's present end."""
    endpoints = source.endpoints
    source.row_topic("orders")
    return (
        documented(PAGE, "sql", "CREATE TABLE", source)
        .replace("KAFKA", endpoints.kafka_bootstrap)
        .replace("API_URL", endpoints.api_url)
        .replace("API_TOKEN", endpoints.api_token)
        .replace("'connector'", "'scan.bounded.mode' = 'latest-offset', 'connector'")
    )


def with_columns(sql, columns):
    return re.sub(r"(?s)\bid BIGINT.*?(?=PRIMARY)", columns, sql)


def without_state(sql):
    """Have Flink trust each `before`, in place of the rows that it remembers by key."""
    return re.sub(r"SET .*\n|,\s*PRIMARY KEY .*", "", sql)


def typed(text, like):
    if text is None or like is None:
        return text
    return datetime.fromisoformat(text) if isinstance(like, datetime) else type(like)(text)


@pytest.mark.parametrize("declare", [str, without_state], ids=["as documented", "with no key"])
def test_two_tills_a_snapshot_large_rows_decimals_and_times(source, flink, declare):
    make_topic(source, "orders", **{"max.message.bytes": "20000", "cleanup.policy": "compact"})
    source.set_policy(row_events=True)
    row = {"id": 7, "total": 19.99, "sold_at": "2026-01-02 03:04:05.678", "quantity": 1}
    row |= {"note": "", "customer": "", "card": ""}
    one, two = Till(source, "one"), Till(source, "two")
    one.send([row, row | {"id": 8, "note": "x" * 12_000}, row | {"id": 9, "note": "x" * 50_000}])
    two.send([row | {"total": 5}, row | {"id": 8}])
    source.approve("orders")
    one.send([row | {"id": n, "total": 1, "note": "y" * n**5} for n in (8, 9)])
    one.send([row | {"id": 8, "total": 1, "note": "z" * 12_000}] * 2)
    two.snapshot([row | {"total": 0.01}])
    for till in (one, two):
        till.device.status()
        source.lineage("orders", till.device.name, staged_batches=0)

    sums, times = flink(
        f"""{declare(declaration(source))}
        SELECT _device, COUNT(*) AS orders, SUM(total) AS revenue FROM orders GROUP BY _device;
        SELECT DISTINCT sold_at FROM orders;"""
    )
    found = {each["_device"]: (int(each["orders"]), Decimal(each["revenue"])) for each in sums}
    assert found == {"one": (3, Decimal("21.99")), "two": (1, Decimal("0.01"))}
    assert times == [{"sold_at": "2026-01-02T03:04:05.678"}]


def test_the_other_types(source, flink):
    # Each has the mirror's type, Flink's, what is sent, and what Flink gives as text.
    cases = {
        "a": ("timestamptz", "TIMESTAMP(3)", "2026-01-02T03:04:05.678Z", "2026-01-02 03:04:05.678"),
        "b": ("date", "DATE", "1969-12-31", "1969-12-31"),
        "c": ("boolean", "BOOLEAN", 1, "TRUE"),
        "d": ("bytea", "BYTES", {"$blob": "aGk="}, "hi"),
        "e": ("double precision", "DOUBLE", 0.1, "0.1"),
        "f": ("numeric", "DECIMAL(38, 18)", -(2**63), f"{-(2**63)}.{'0' * 18}"),
    }
    source.set_policy(row_events=True)
    source.device().send("orders", [{"id": 1} | {name: case[2] for name, case in cases.items()}])
    source.approve("orders", columns={name: {"type": case[0]} for name, case in cases.items()})
    source.lineage("orders", staged_batches=0)

    columns = "".join(f"{name} {case[1]}, " for name, case in cases.items())
    texts = ", ".join(f"CAST({name} AS STRING) AS {name}" for name in cases)
    (rows,) = flink(f"{with_columns(declaration(source), columns)} SELECT {texts} FROM orders;")
    assert rows == [{name: case[3] for name, case in cases.items()}]


@pytest.mark.parametrize(("seed", "erasures"), [(1, True), (2, True), (3, True), (4, False)])
def test_after_a_random_history_flinks_view_equals_postgres(source, db, flink, seed, erasures):
    Shop(source, db, seed, erasures=erasures).play()
    kinds = (
        "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = %s::regclass"
    )
    kinds = dict(db.execute(kinds, ["orders"]).fetchall())
    columns = "".join(
        f"`{field}` {TYPES[kinds[column].removesuffix(' without time zone')]}, "
        for column, field in field_names(db, source, "orders").items()
    )
    sql = with_columns(declaration(source), columns)

    rows, sums = flink(
        f"""{sql if erasures else without_state(sql)}
        SELECT * FROM orders;
        SELECT _device, SUM(total) AS revenue FROM orders GROUP BY _device;"""
    )
    mirror = mirror_as_events(db, source, "orders")
    assert sorted((each["_device"], each["_key"]) for each in rows) == sorted(mirror) != []
    for row in rows:
        wanted = mirror[row["_device"], row["_key"]]
        assert {name: typed(row[name], like) for name, like in wanted.items()} == wanted
    revenue = db.execute("SELECT _device, sum(total) FROM orders GROUP BY 1").fetchall()
    assert {each["_device"]: Decimal(each["revenue"]) for each in sums} == dict(revenue)
