"""Years of readings from a real agent: indexes, partitions, retention, `why` and `verify`."""

import sqlite3
from contextlib import closing

from tests.device.test_replacement_on_the_stack import new_gateway
from tests.pipeline.helpers import ids, rows, start_syncing
from tests.pipeline.kept import ago
from tests.pipeline.test_time_readings import written
from tests.release.gateway import NAME, TODAYS_AGENT, wait_until_equal
from tests.release.recording import AGENT, RELEASES

READINGS = """
ALTER TABLE readings ADD taken DATETIME;
CREATE INDEX by_time ON readings(taken, lower(label), id);
CREATE UNIQUE INDEX by_label ON readings(label, taken);
CREATE INDEX computed ON readings(id % 2);
"""


def gateway_with_readings(source, folder, agent):
    gateway = new_gateway(folder / "g", source.account(NAME), agent, "")
    with closing(sqlite3.connect(gateway.folder / "app.db")) as database, database:
        database.executescript(f"DROP TABLE orders; {READINGS}")
        times = [[ago(1)], [ago(2)], [None], [ago(100)], [ago(900)]]
        database.executemany("INSERT INTO readings(taken) VALUES (?)", times)
    return gateway.running(source.endpoints.mqtt_url)


def retain(cli, source):
    wanted = ("retention.column=taken", "retention.days=30")
    return cli.out("policy set", source.name, "--table=readings", *wanted, "--yes")


def test_old_readings_expire_and_verify_says_so(source, cli, db, tmp_path):
    name = f"{source.name}/{NAME}"
    with gateway_with_readings(source, tmp_path, TODAYS_AGENT):
        review = source.review("readings")["id"]
        shown = cli.out("reviews show", review, "--partition-by=taken", "--index=key")
        assert "by taken, a partition for each month" in shown
        assert "key (_device, id): will be made\nby_label (_device, label, taken): offered" in shown
        assert "by_time (_device, taken): offered\nTo make them" in shown
        refused = cli.run("reviews approve", review, "--index=computed", status=None)
        assert "no index 'computed' is offered" in refused.output
        cli.run("reviews approve", review, "--partition-by=taken", "--index=key")
        cli.run("reviews approve", review, "--index=key", "--index=by_time")
        offers = cli.json("reviews show", review)["offered_indexes"]
        assert [each["exists"] for each in offers] == [True, False, True]
        wait_until_equal(lambda: ids(source, "readings"), [1, 2, 3, 4, 5])

        assert "retention.days 30 readings" in retain(cli, source)
        wait_until_equal(lambda: ids(source, "readings"), [1, 2, 3])
        assert not cli.why(name, "retention")["retention"]["problem"]
        said = cli.out("verify", name)
        assert "readings: equal (3 rows" in said
        assert "Not compared: 2 rows on the device whose taken is before" in said

        db.execute("DELETE FROM readings WHERE id = 2")
        (result,) = cli.json("verify", name, "--repair")
        assert result["differences"] == [{"key": '{"id":2}', "kind": "missing", "repaired": True}]
        assert ids(source, "readings") == [1, 2, 3]


def released_agent(commit):
    return next(("-I", each / AGENT) for each in RELEASES if each.name == commit)


def test_an_agent_that_knows_no_readings_is_still_verified(source, cli, tmp_path):
    retain(cli, source)
    with gateway_with_readings(source, tmp_path, released_agent("3b29d6c")):
        source.approve("readings")
        wait_until_equal(lambda: ids(source, "readings"), [1, 2, 3])
        (result,) = cli.json("verify", f"{source.name}/{NAME}")
    assert (result["equal"], result["expired_rows"]) == (True, 2)


def test_a_released_agents_missing_rows_are_not_called_equal(source, cli, tmp_path):
    retain(cli, source)
    with gateway_with_readings(source, tmp_path, released_agent("55d2db8")):
        source.approve("readings")
        wait_until_equal(lambda: ids(source, "readings"), [1, 2, 3])
        (result,) = cli.json("verify", f"{source.name}/{NAME}", "--repair", status=1)
    assert "too old to tell" in result["unproved"][0]
    assert (result["snapshot_requested"], ids(source, "readings")) == (False, [1, 2, 3])


def test_a_reading_is_named_shown_and_confirmed(source, cli, tmp_path):
    def insert(*rows):
        with closing(sqlite3.connect(gateway.folder / "app.db")) as database, database:
            database.executemany("INSERT INTO readings(taken) VALUES (:at)", rows)

    name = f"{source.name}/{NAME}"
    gateway = new_gateway(tmp_path / "g", source.account(NAME), TODAYS_AGENT, "")
    with closing(sqlite3.connect(gateway.folder / "app.db")) as database:
        database.executescript("DROP TABLE orders; ALTER TABLE readings ADD taken INTEGER")
    insert(*written("ef_core_offset", today=0, old=400), {"at": 7})
    with gateway.running(source.endpoints.mqtt_url):
        source.approve("readings")
        wait_until_equal(lambda: ids(source, "readings"), [1, 2, 3])
        words = [source.name, "--table=readings", "retention.column=taken", "retention.days=365"]
        assert "as unix_nanoseconds it is 201" in cli.run("policy set", *words, status=2).output
        words.append("retention.reading=ef_core_offset")
        asked = " ".join(cli.run("policy set", *words, status=2).output.split())
        assert "read as ef_core_offset, by which 1 of 3 rows would go now" in asked
        assert cli.json("policy show", source.name)["tables"] == {}
        cli.run("policy set", *words, "--yes")
        wait_until_equal(lambda: ids(source, "readings"), [1, 3])
        insert(*written("ef_core_offset", slow_clock=4000))
        wait_until_equal(lambda: ids(source, "readings"), [1, 3, 4])
        wait_until_equal(
            lambda: cli.why(name, "retention")["retention"]["figures"]["unreadable_rows"], 1
        )
        (result,) = cli.json("verify", name, "--repair")
    assert (result["equal"], result["device_rows"], result["expired_rows"]) == (True, 2, 2)
    assert ids(source, "readings") == [1, 3, 4]


def test_a_retention_that_cannot_work_is_refused(source, device, cli):
    device.send("kept", rows(1, 1), keep_history=True)
    source.approve("kept")
    start_syncing(source, device)
    for words, said in {
        "retention.column=v retention.days=1": "add --table",
        "--table=kept retention.days=1": "needs both a column and days",
        "--table=kept retention=30": "give retention.column=COLUMN",
        "--table=kept retention.column=v retention.days=0": "days",
        "--table=kept retention.column=at retention.days=1": "has no column 'at'",
    }.items():
        assert said in cli.run("policy set", source.name, *words.split(), status=2).output
    assert cli.json("policy show", source.name)["tables"] == {}


def test_why_tells_of_a_retention_whose_column_never_came(source, device, cli, name):
    retain(cli, source)
    device.send("readings", rows(1, 1), keep_history=True)
    source.approve("readings")
    finding = cli.why(name, "retention_failing")["retention_failing"]
    assert "has no column 'taken'" in finding["details"][0]
    cli.run("policy set", source.name, "--table=readings", "retention=default")
    cli.why(name, "up_to_date")
