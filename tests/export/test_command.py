"""`tidegate export` on the real stack."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

from tests.cli.terminal import Terminal
from tests.device.broker import wait_for
from tests.export.files import (
    MANUAL,
    duck,
    everything_in,
    export_and_compare,
    in_files,
    manifest,
    read,
    types,
)
from tests.pipeline.helpers import drained, rows, start_syncing
from tidegate.client import Client
from tidegate.db.connections import connect
from tidegate.errors import Conflict
from tidegate.export import routes, service, store
from tidegate.export.models import Relation, Rows
from tidegate.sources.store import get_source
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Up

BOTH = ["t", "t__all"]
FILL = """
    INSERT INTO t (_device, id, v, _key, _epoch, _seq, _schema, _mirrored_at)
    SELECT 'filled', n, repeat('x', %s), n, 1, 1, _schema, _mirrored_at + n * interval '1 ms'
    FROM t, generate_series(1, %s) AS n"""
TEXTS = ["", "a,b", '"', "two\nlines\r\n", "\\.", "\\N", "NULL", "\ufeff é 🌊 \u2028", " "]
# A column's type in Postgres, its values, and its type in DuckDB.
TYPED = [
    ("bigint", [-(2**63), 2**63 - 1], "BIGINT"),
    ("integer", [7], "INTEGER"),
    ("smallint", [7], "SMALLINT"),
    ("float8", [0.1 + 0.2, 5e-324, -0.0, float("inf"), float("-inf"), float("nan")], "DOUBLE"),
    ("real", [0.5], "FLOAT"),
    ("numeric", [Decimal("19.90"), Decimal("-0.005"), 2**63 - 1], "DECIMAL(38,3)"),
    ("numeric", [], "DECIMAL(38,0)"),
    ("numeric", [Decimal("9" * 30 + "." + "9" * 8)], "DECIMAL(38,8)"),
    ("text", TEXTS, "VARCHAR"),
    ("bytea", [b"", b"\\x\0\xff"], "BLOB"),
    ("boolean", [True, False], "BOOLEAN"),
    ("date", [date.min, date.max], "DATE"),
    ("time", [time.min, time.max], "TIME"),
    ("timestamp", [datetime.min, datetime.max], "TIMESTAMP"),
    ("timestamptz", [datetime(1, 1, 2, 0, 0, 0, 10, UTC)], "TIMESTAMP WITH TIME ZONE"),
    ("uuid", [UUID(int=2**127 + 5)], "UUID"),
    ("jsonb", ['{"a": [1, "\\n"]}', "null"], "JSON"),
    (
        "int8multirange",
        ["{}", "{[1,5),[7,)}", "{(,-3)}"],
        "STRUCT(lower BIGINT, upper BIGINT)[]",
    ),
]


def add_columns(device, source, db, columns):
    start_syncing(source, device, first=rows(0, len(TEXTS)))
    for place, (kind, values, _) in enumerate(columns):
        db.execute(f"ALTER TABLE t ADD c{place} {kind}")
        for number, value in enumerate(values):
            db.execute(f"UPDATE t SET c{place} = %s WHERE id = %s", [value, number])
    last = "SELECT FROM pg_attribute WHERE attrelid = to_regclass('t__all') AND attname = %s"
    wait_for(lambda: db.execute(last, [f"c{len(columns) - 1}"]).rowcount)


def test_every_type_arrives_exactly(cli, source, device, db, tmp_path):
    add_columns(device, source, db, TYPED)
    export_and_compare(cli, source, tmp_path, BOTH)
    found = types(tmp_path / source.name / "t")
    assert [found[f"c{place}"] for place in range(len(TYPED))] == [kind for *_, kind in TYPED]
    assert not any(
        e["written_rows"] for e in export_and_compare(cli, source, tmp_path, BOTH).values()
    )


def test_a_value_that_the_usual_type_cannot_hold_changes_the_type(
    cli, source, device, db, tmp_path
):
    columns = [
        ("numeric", ["1e300", "0.1"], [1e300, 0.1]),
        ("numeric", ["Infinity", "2"], [float("inf"), 2.0]),
        ("numeric", ["1e-30", str(2**63 - 1)], [f"0.{'0' * 29}1", str(2**63 - 1)]),
        ("timestamp", ["infinity", "2030-01-01"], ["infinity", "2030-01-01 00:00:00"]),
        ("date", ["0044-03-15 BC", None], ["0044-03-15 BC", None]),
        ("time", ["24:00", None], ["24:00:00", None]),
        ("int[]", ["{1,2}", None], ["{1,2}", None]),
    ]
    add_columns(device, source, db, columns)
    cli.run("export", source.name, "--to", tmp_path)
    found = sorted(read(tmp_path / source.name / "t"), key=lambda row: row["id"])[:2]
    for place, (*_, expected) in enumerate(columns):
        assert [row[f"c{place}"] for row in found] == expected


def test_a_change_that_leaves_no_trace_is_found(cli, source, device, db, tmp_path):
    """As after a restore. Postgres's own hashes take the first two pairs for equal."""
    start_syncing(source, device, first=[{"id": 1, "v": None, "n": 1, "x": 0.0}])
    for change in (f"n = {2**32}", "x = '-0'", "n = 0", "n = NULL", "v = ''"):
        cli.run("export", source.name, "--to", tmp_path)
        db.execute(f"UPDATE t SET {change}")
        assert export_and_compare(cli, source, tmp_path, BOTH)["t"]["written_rows"] == 1


def test_which_relations_are_exported(cli, source, device, db, tmp_path):
    def exported(*words):
        report = cli.json("export", source.name, *words, "--to", tmp_path)
        return [each["name"] for each in report["relations"]], report["removed"]

    assert "no mirror yet" in cli.run("export", source.name, "--to", tmp_path).stderr
    odd = 'a/../%s {x}=*"'
    start_syncing(source, device)
    start_syncing(source, device, odd, [{"id": 1, "%s {y}": 2}])
    device.publish(device.table("m").telemetry({datetime.now(UTC): {"c": 1.5}}), Up.TELEMETRY)
    source.approve("m", table="measures")
    wait_for(lambda: source.mirror("measures"))
    db.execute("CREATE TABLE private AS SELECT 1 AS n")
    device.send("t", deletes=[{"id": 0}])
    drained(source, device)

    assert exported("m") == exported("measures") == (["measures"], [])
    assert exported("t__all") == (["t__all"], [])
    assert exported("t") == (BOTH, [])
    assert exported("t__history") == (["t__history"], [])
    assert "no mirror of 'private'" in cli.error(
        "export", source.name, "private", "--to", tmp_path, status=3
    )
    names = [odd, f"{odd}__all", "measures", *BOTH, "t__history"]
    assert export_and_compare(cli, source, tmp_path, names)["t"]["rows"] == 0
    assert "v" in types(tmp_path / source.name / "t")

    db.execute("DROP TABLE measures, private")
    assert exported()[1] == ["measures"]
    assert "measures" not in in_files(tmp_path, source.name)
    assert exported("_devices") == (["_devices"], [])
    assert [row["_device"] for row in read(tmp_path / source.name / "_devices")] == [device.name]


def test_a_dropped_partition_leaves_the_files(cli, source, device, db, tmp_path):
    samples = {datetime.now(UTC) - timedelta(days): {"age": days} for days in (0, 70)}
    device.publish(device.table("m").telemetry(samples), Up.TELEMETRY)
    source.approve("m", partition={"column": "_ts"})
    wait_for(lambda: source.mirror("m"))
    assert export_and_compare(cli, source, tmp_path, ["m"])["m"]["rows"] == 2
    ((partition,),) = db.execute("SELECT tableoid::regclass::text FROM m WHERE age = 0")
    db.execute(f"DROP TABLE {partition}")
    assert export_and_compare(cli, source, tmp_path, ["m"])["m"]["rows"] == 1


def test_an_erasure_that_has_not_ended_is_warned_of(cli, source, device, tmp_path):
    start_syncing(source, device, first=[{"id": 1, "v": "secret"}])
    cli.run("export", source.name, "--to", tmp_path)
    assert "secret" in everything_in(tmp_path)
    with psycopg.connect(source.endpoints.postgres_dsn) as other:
        # The job cannot end, since it has to replace the table's statistics.
        other.execute(f"LOCK {source.name}.t IN SHARE UPDATE EXCLUSIVE MODE")
        erasure = {"source_table": "t", "column": "v"}
        job = source.call("POST", f"/sources/{source.name}/erase-column", erasure, wait=False)
        assert "erasing a column" in cli.run("export", source.name, "--to", tmp_path).stderr
    cli.run("jobs show --wait", job["id"])
    assert "warning" not in cli.run("export", source.name, "--to", tmp_path).stderr
    assert "secret" not in everything_in(tmp_path)


def test_a_token_exports_only_its_own_source(cli, source, device, tmp_path):
    start_syncing(source, device)
    token = cli.json("tokens create warehouse --scope=read --source", source.name)
    reader = Terminal(source.endpoints.api_url, token["token"])
    export_and_compare(reader, source, tmp_path, BOTH)
    with ScratchSource(source.endpoints) as other:
        assert "only" in reader.error("export", other.name, "--to", tmp_path, status=5)
        answer = other.api.post(
            f"/sources/{other.name}/export", headers={"Authorization": f"Bearer {token['token']}"}
        )
        assert answer.status_code == 403
        held = {"held": [{"name": f'"{source.name}".t', "layout": "", "parts": ""}]}
        assert "csv" not in other.api.post(f"/sources/{other.name}/export", json=held).text
    cli.run("tokens revoke --yes", token["id"])
    reader.error("export", source.name, "--to", tmp_path, status=5)


def test_bad_input_names_its_cause(cli, source, tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("mine")
    assert f"cannot write {file}" in cli.error("export", source.name, "--to", file, status=1)
    assert "no source" in cli.error("export nowhere --to", tmp_path / "out", status=3)
    assert not (tmp_path / "out").exists()
    (tmp_path / source.name).mkdir()
    file.rename(tmp_path / source.name / "file")
    assert "not of this export" in cli.error("export", source.name, "--to", tmp_path, status=4)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "tidegate[export]" in cli.error("export", source.name, "--to", tmp_path, status=2)


@pytest.fixture
def lines(source):
    """Begins an export in this process, so that a test can act between its lines."""
    with connect(source.endpoints.postgres_dsn, "test") as connection, ExitStack() as stack:

        def begin():
            found = get_source(connection, source.name)
            return stack.enter_context(closing(service.export(connection, found, None, {})))

        yield begin


def test_all_tables_are_of_one_snapshot_and_each_is_released_once_read(source, device, db, lines):
    for table in "ab":
        start_syncing(source, device, table)
    export = lines()
    next(export)
    device.send("b", rows(1, 5))
    drained(source, device, "b")
    while not isinstance(line := next(export), Relation) or line.name != "b":
        pass
    locked = "SELECT relation::regclass::text FROM pg_locks JOIN pg_stat_activity USING (pid)"
    held = {name for (name,) in db.execute(f"{locked} WHERE application_name = 'tidegate export'")}
    assert {"b", "b__history"} <= held and not {"a", "a__history"} & held
    assert [each.csv.count("\n") for each in export if isinstance(each, Rows)] == [1, 1]


def test_a_table_that_is_rewritten_meanwhile_does_not_look_empty(source, device, db, lines):
    start_syncing(source, device)
    with psycopg.connect(source.endpoints.postgres_dsn) as other, ThreadPoolExecutor() as pool:
        other.execute(f"ALTER TABLE {source.name}.t ALTER _seq TYPE numeric")
        exported = pool.submit(list, lines())
        wait_for(lambda: sessions(db, "wait_event_type = 'Lock'"))
        other.commit()
        assert [each.rows for each in exported.result() if isinstance(each, Relation)] == [1, 1]


def test_more_tables_than_postgres_can_lock_are_refused(source, device, lines, monkeypatch):
    for table in "ab":
        start_syncing(source, device, table)
    monkeypatch.setattr(store, "lock_room", lambda _: 7)
    with pytest.raises(Conflict, match="lock 4 tables"):
        next(lines())


def sessions(db, where="true"):
    own = "application_name = 'tidegate export' AND backend_type = 'client backend'"
    return db.execute(f"SELECT pid FROM pg_stat_activity WHERE {own} AND {where}").fetchall()


def test_an_open_export_holds_nothing_back_and_ends_with_its_caller(cli, source, device, db):
    start_syncing(source, device)
    db.execute(FILL, [20_000, 2000])  # More than the sockets hold.
    path, endpoints = f"/sources/{source.name}/export", source.endpoints
    with Client(endpoints.api_url, endpoints.api_token) as api, ExitStack() as streams:
        for _ in range(routes.MAX_EXPORTS):
            next(streams.enter_context(closing(api.lines(path, {}))))
        assert "other exports" in source.api.post(path).json()["detail"]
        ((began,),) = db.execute("SELECT now()")
        wait_for(
            lambda: db.execute("SELECT settled_through > %s FROM _source", [began]).fetchone()[0]
        )
        assert len(sessions(db)) == routes.MAX_EXPORTS
    wait_for(lambda: not sessions(db))
    db.execute("DELETE FROM t")
    wait_for(lambda: source.api.post(path).is_success)


def test_a_killed_command_leaves_the_last_export(cli, source, device, db, tmp_path):
    start_syncing(source, device)
    export_and_compare(cli, source, tmp_path, BOTH)
    before = in_files(tmp_path, source.name)
    db.execute(FILL, [1, 100])
    command = [sys.executable, "-m", "tidegate", "export", source.name, "--to", tmp_path]
    with psycopg.connect(source.endpoints.postgres_dsn) as other:
        # This stops the export at its second relation, in the middle of a query.
        other.execute(f"ALTER VIEW {source.name}.t__all SET (security_barrier = false)")
        with subprocess.Popen(command, env=os.environ | cli.environment) as process:
            try:
                wait_for(lambda: list(tmp_path.glob(".tidegate/*/next/t/*.parquet")))
            finally:
                process.kill()
        wait_for(lambda: not sessions(db))
    assert in_files(tmp_path, source.name) == before
    assert export_and_compare(cli, source, tmp_path, BOTH)["t"]["rows"] == 101


def test_the_manual_s_queries(cli, source, chained, tmp_path):
    sale = {"id": 1, "sold_at": "2030-01-31 10:00:00", "total": 2.5}
    line = {"id": 1, "order_id": 1, "item": "coffee"}
    chained.send("orders", [sale])
    source.approve("orders", columns={"sold_at": {"type": "timestamp"}})
    start_syncing(source, chained, "lines", [line])
    for table in ("lines", "orders"):
        chained.send(table, deletes=[{"id": 1}])
        drained(source, chained, table)
    for table, row in (("orders", sale), ("lines", line | {"item": "tea"})):
        chained.send(table, [row])
        drained(source, chained, table)
    cli.run("export", source.name, "--to", tmp_path)
    assert manifest(tmp_path, source.name)["format_version"] == 1

    text = MANUAL.read_text().replace("lake/shop/", f"{tmp_path}/{source.name}/")
    blocks = re.findall(r"```sql\n(.*?)```", text, re.DOTALL)
    revenue, complete, joined = (duck().sql(each).to_arrow_table() for each in blocks[:3])
    assert revenue.to_pylist() == [{"day": date(2030, 1, 31), "revenue": 5.0}]
    assert complete.num_rows == 4
    assert sorted(joined["item"].to_pylist()) == ["coffee", "tea"]
