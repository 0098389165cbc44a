"""`tidegate verify`, with the real agent."""

import pytest

from tests.cli.test_why import report
from tests.device.application import fill
from tests.device.gateway import Gateway


@pytest.fixture
def gateway(source, db, tmp_path):
    gateway = Gateway(source, tmp_path, db)
    yield gateway
    for agent in gateway.agents:
        agent.kill()
    gateway.app.stop()


def test_it_names_what_differs_repairs_it_and_says_what_it_could_not_compare(
    cli, source, gateway, db, name
):
    assert cli.error("verify", name, status=3) == f"{name} has sent no table of rows"
    gateway.mirror_one_table(20)
    assert cli.out("verify", name).startswith("t: equal (20 rows, ")
    cli.why(name, "up_to_date")

    gateway.app.run(f"CREATE TABLE a(id INTEGER PRIMARY KEY, v); {fill('a', 2)}")
    source.review("a")
    db.execute("UPDATE t SET v = 'edited' WHERE id = 3; DELETE FROM t WHERE id = 4")
    told = cli.out("verify", name, status=1).splitlines()
    assert told[0].startswith("t: 2 differences (rows: 20 on the device, 19 in the mirror")
    assert sorted(told[1:]) == ['changed {"id":3}', 'missing {"id":4}']

    results = cli.json("verify --repair", name, status=4)
    assert [(r["source_table"], r["equal"]) for r in results] == [("t", True), ("a", None)]
    assert gateway.is_equal()
    cli.run("verify", name, "t", status=0)
    cli.run("verify", f"{name}/t", status=0)


def test_a_table_that_never_synced_does_not_pass_for_equal(cli, chained, name):
    report(chained, "t", capture_error="the database is read-only")
    cli.why(name, "capture_broken")
    (result,) = cli.json("verify", name, status=4)
    assert result["equal"] is None and result["error"].endswith("the database is read-only")


def test_it_counts_the_values_that_a_column_cannot_hold(cli, gateway, name):
    gateway.mirror_one_table(3)
    gateway.app.run("UPDATE t SET v = x'00' WHERE id > 1")
    told = cli.out("verify", name)
    assert told.startswith("t: equal")
    assert "v is NULL for 2 values that it cannot hold" in told
