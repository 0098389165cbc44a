"""Clones, gaps, a full disk and dropped tables, as an operator sees them, with the real agent."""

import resource
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.cli.test_verify import gateway
from tests.device.application import fill
from tests.device.broker import wait_for
from tests.device.gateway import Gateway
from tidegate.device.commands.status import status

__all__ = ["gateway"]


@pytest.fixture
def twin(source, db, gateway, tmp_path):
    """A second unit with the first one's account."""
    (tmp_path / "twin").mkdir()
    twin = Gateway(source, tmp_path / "twin", db, gateway.account)
    yield twin
    for agent in twin.agents:
        agent.kill()
    twin.app.stop()


def copy_database(original, copy):
    with closing(sqlite3.connect(original)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


def gauge(source, name):
    text = httpx.get(f"{source.endpoints.monitor_urls['api']}/metrics", trust_env=False).text
    return float(text.split(f'tidegate_source_{name}{{source="{source.name}"}} ')[1].split()[0])


def verify_until(cli, device, status):
    """Verify declines while a snapshot is under way, so it is tried until it compares."""
    wait_for(lambda: "error" not in str(cli.json("verify", device, status=None)))
    return cli.out("verify", device, status=status)


def test_clones_are_held_and_both_end_equal_once_one_has_its_own_name(
    cli, source, gateway, twin, db, name
):
    original = gateway.mirror_one_table(3)
    original.kill()
    copy_database(gateway.app.path, twin.app.path)
    copy_database(original.state, twin.app.path.with_suffix(".state"))
    gateway.app.run(fill("t", 40, start=100))
    twin.app.run(fill("t", 40, start=200))
    gateway.start()
    copy = twin.start()

    source.lineage("t", holds=["identity"])
    assert cli.why(name, "duplicate_identity")["duplicate_identity"]["problem"]
    fleet = cli.out("status")
    assert "(duplicate_identity)" in fleet and name in fleet
    assert gauge(source, "duplicate_identities") == 1
    assert "identity" in [
        e["data"]["hold"] for e in source.items("/events", type="ingestion_paused")
    ]
    assert "duplicate_identity" in cli.json("verify", name, status=4)[0]["error"]
    gateway.app.run(fill("t", 5, start=300))
    twin.app.run(fill("t", 5, start=400))

    copy.kill()
    twin.account = source.account("device-2")
    renamed = twin.start()
    source.set_policy(identity_alone_seconds=1)
    source.lineage("t", holds=[], snapshot_requested=False)

    def mirrored(device):
        found = db.execute("SELECT id FROM t WHERE _device = %s", [device])
        return {number for (number,) in found} - {1, 2, 3}

    wait_for(lambda: mirrored("device-1") == {*range(100, 140), *range(300, 305)})
    wait_for(lambda: mirrored("device-2") == {*range(200, 240), *range(400, 405)})
    for device in (name, f"{source.name}/device-2"):
        assert verify_until(cli, device, 0).startswith("t: equal (48 rows")
    cli.why(name, "up_to_date")
    assert f"last used as {name}" in renamed.log and "has lost rows" not in renamed.log


def test_rows_pruned_behind_a_full_queue_are_a_gap_until_it_is_acknowledged(
    cli, source, gateway, name
):
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); {fill('t', 3)}")
    agent = gateway.start("--keep-history=t", "--local-retention-bytes=40000")
    source.approve("t")
    assert source.lineage("t", status="active", staged_rows=0, server_watermark=3)["gaps"] == []
    gateway.act("pause")
    agent.wait_for_log("'t' paused")
    gateway.app.run(fill("t", 1000, start=4))
    wait_for(lambda: status(agent.state).tables[0].buffered_bytes > 30_000)
    gateway.app.run("DELETE FROM t WHERE id > 900")
    agent.wait_for_log("'t' has a gap")
    gateway.act("resume")

    told = verify_until(cli, name, 4)
    assert told.startswith("t: not proved complete") and "deleted_unsent" in told
    found = cli.why(name, "data_gap")
    assert "up_to_date" not in found
    assert source.items("/events", type="gap_recorded")[0]["data"]["cause"] == "deleted_unsent"
    assert source.lineage("t")["gaps"][0]["rows"] == 103
    assert "with a data_gap" in cli.out("status") and gauge(source, "lineages_with_gaps") == 1
    assert f"{name}/t" in cli.out("lineages list --open-gaps --source", source.name)

    cli.follow(found["data_gap"])
    cli.why(name, "up_to_date")
    told = cli.out("verify", name)
    assert told.startswith("t: equal") and "Not compared: an acknowledged gap" in told
    assert "deleted_unsent" in cli.out("lineages show", f"{name}/t")
    assert cli.json("lineages list --open-gaps --source", source.name) == []


def test_a_full_disk_is_named_even_by_an_agent_that_starts_on_it(cli, gateway, name):
    agent = gateway.mirror_one_table(3)
    gateway.act("pause")
    wait_for(lambda: status(agent.state).tables[0].state == "paused")
    _, unlimited = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (1, unlimited))
    gateway.act("resume")
    found = cli.why(name, "disk_full", "control_unacknowledged")
    assert "subscribes" not in str(found)
    assert "disk is full" in cli.json("verify", name, status=4)[0]["error"]
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    cli.why(name, "up_to_date")

    agent.process.terminate()
    agent.finish()
    agent = gateway.start(program=("prlimit", "--fsize=1:unlimited", *agent.process.args[:3]))
    assert "not_synced" not in cli.why(name, "disk_full")
    gateway.app.run(fill("t", 2, start=4))
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(gateway.is_equal)


def test_a_dropped_table_is_a_state_and_a_withheld_column_is_not_equal(
    cli, source, gateway, db, name
):
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3)}")
    gateway.app.run("CREATE TABLE daily(n); INSERT INTO daily VALUES (1); ALTER TABLE t ADD pin")
    gateway.start("--exclude-column=t.pin")
    for table in ("t", "daily"):
        source.approve(table)
        source.lineage(table, status="active", staged_rows=0)
    gateway.app.run("ALTER TABLE t RENAME TO t_old")
    gateway.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v, pin)")
    source.lineage("t_old", holds=["schema_review"])
    gateway.app.run("INSERT INTO t SELECT * FROM t_old; DROP TABLE t_old; DROP TABLE daily")
    wait_for(lambda: len(cli.why(name).keys() & {"up_to_date", "table_dropped"}) == 2)
    wait_for(lambda: cli.json("why", name, status=None)["healthy"])
    told = verify_until(cli, name, 0)
    assert "daily: not compared. Dropped" in told and "t: equal (3 rows" in told
    assert db.execute("SELECT n FROM daily").fetchall() == [(1,)]

    gateway.app.run("ALTER TABLE t RENAME pin TO code")
    assert "'code'" in cli.why(name, "column_withheld")["column_withheld"]["details"][0]
    (result,) = cli.json("verify", name, "t", status=4)
    assert (result["equal"], result["rows_equal"]) == (False, True)
    assert "column_withheld" in result["unproved"][0]
