"""Completeness as operators and analysts meet it, with the real agent."""

import re
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from tests.cli.test_incomplete import gauge
from tests.cli.test_verify import gateway
from tests.device.application import fill
from tests.device.broker import wait_for
from tests.pipeline.helpers import rows

__all__ = ["gateway"]

MANUAL = Path(__file__).parents[2] / "docs/how-to/close-the-books.md"


def documented(source, containing):
    blocks = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return next(each for each in blocks if containing in each).replace("shop.", f"{source.name}.")


def test_wait_asks_the_device_and_ends_once_the_rows_are_there(cli, source, gateway, name, db):
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); {fill('t', 3)}")
    gateway.start("--flush-interval=3600", "--status-interval=3600")
    source.review("t")
    assert "device-1: cannot prove that it is complete (t)" in cli.out(
        "wait --timeout 0", source.name, status=1
    )
    source.approve("t")
    source.call("PATCH", f"/sources/{source.name}/devices/device-1", {"labels": {"site": "a"}})
    source.account("unseen")
    for number, words in enumerate([[name], [source.name], [source.name, "--label=site=a"]], 4):
        gateway.app.run(fill("t", 1, start=number))
        began = datetime.now(UTC)
        assert "is complete through" in cli.out("wait --through now --timeout 60", *words)
        assert len(source.mirror("t")) == number
    gateway.app.run(fill("t", 1, start=7))
    source.wait()
    assert len(source.mirror("t")) == 7

    ((through, *counts),) = db.execute(
        "SELECT complete_through, devices, never_seen, unproven FROM _source"
    )
    assert through > began and counts == [2, 1, 0]
    assert f"\n{name} is complete through" in cli.out("why", name, status=None)
    seen = "SELECT complete_through FROM _tables UNION SELECT max(complete_through) FROM _devices"
    assert db.execute(seen).fetchall() == [(through,)]
    told = [cli.json("why", each, status=None) for each in (name, source.name)]
    told += [told[0]["tables"][0], source.lineage("t"), source.items("/devices")[0]]
    assert {datetime.fromisoformat(each["complete_through"]) for each in told} == {through}
    assert gauge(source, "complete_through_seconds") == through.timestamp()
    event = wait_for(lambda: source.items("/events", type="completeness_changed"))[0]["data"]
    assert datetime.fromisoformat(event["complete_through"]) <= through
    assert [row[0] for row in db.execute(documented(source, "never_seen OR"))] == ["unseen"]
    assert "unseen: never seen" in cli.out("wait --timeout 0", f"{source.name}/unseen", status=1)
    assert "those labels" in cli.error("wait --label site=b", source.name, status=3)
    assert "neither an age" in cli.error("wait --through soon", source.name, status=2)

    gateway.act("pause")
    gateway.agents[0].wait_for_log("'t' paused")
    gateway.app.run(fill("t", 1, start=8))
    assert re.search(
        r"device-1: complete through .* \(t\)", cli.out("wait --timeout 1", name, status=1)
    )


def test_a_device_that_cannot_prove_it_has_null_and_is_counted(cli, source, device, db):
    device.send("t", rows(1, 1))
    source.approve("t")
    source.lineage("t", staged_rows=0)
    assert db.execute("SELECT complete_through, unproven FROM _source").fetchall() == [(None, 1)]
    assert gauge(source, "unproven_devices") == 1
    assert "1 device cannot prove" in cli.out("why", source.name, status=None)


def test_the_incremental_recipe_misses_no_row_that_commits_late(source, device, db):
    def settled_after(moment):
        return db.execute("SELECT settled_through > %s FROM _source", [moment]).fetchone()[0]

    def copy():
        db.execute(documented(source, "ON CONFLICT"))
        return [n for (n,) in db.execute("SELECT id FROM orders_copy ORDER BY id")]

    device.send("orders", [{"id": 1, "total": 1}])
    source.approve("orders")
    source.lineage("orders", staged_rows=0)
    db.execute(documented(source, "CREATE TABLE"))
    began = datetime.now(UTC)
    wait_for(lambda: settled_after(began))
    slow = make_conninfo(source.endpoints.postgres_dsn, application_name="tidegate-ingest")
    with psycopg.connect(slow) as writer:
        writer.execute(
            f"INSERT INTO {source.name}.orders (_device, id, _key, _epoch, _seq, _schema)"
            f" SELECT 'other', 2, _key, 1, 1, _schema FROM {source.name}.orders"
        )
        device.send("orders", [{"id": 3, "total": 1}])
        wait_for(lambda: len(source.mirror("orders")) == 2)
        stamp = "SELECT xmin::text FROM tidegate.settled"
        for _ in range(2):
            before = db.execute(stamp).fetchone()
            wait_for(lambda before=before: db.execute(stamp).fetchone() != before)
        assert copy() == [1]
    began = datetime.now(UTC)
    wait_for(lambda: settled_after(began))
    assert copy() == [1, 2, 3]
    db.execute("DROP TABLE orders_copy")
