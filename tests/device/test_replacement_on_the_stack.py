"""A gateway is replaced, with the real agent as a process and the real cloud."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.release.gateway import NAME, TODAYS_AGENT, Gateway, wait_until_equal
from tests.release.recording import AGENT, HERE
from tidegate.testing.source import ScratchSource

RELEASED_AGENT = ("-I", HERE / "55d2db8" / AGENT)
SCHEMA = "CREATE TABLE readings(id INTEGER PRIMARY KEY, label TEXT);"
SCHEMA += SCHEMA.replace("readings", "orders")


@pytest.fixture
def source(stack):
    with ScratchSource(stack.endpoints) as made:
        yield made


def new_gateway(folder, account, agent, label, **counts):
    gateway = Gateway(folder, agent)
    gateway.install(account)
    (folder / "app.db").unlink()
    config = (folder / "config.toml").read_text().partition("[tables.")[0]
    (folder / "config.toml").write_text(f"{config}[tables.readings]\nkeep_history = true\n")
    with closing(sqlite3.connect(folder / "app.db")) as database, database:
        database.executescript(SCHEMA)
        for table, count in counts.items():
            database.executemany(f"INSERT INTO {table}(label) VALUES (?)", [[label]] * count)
    return gateway


@pytest.mark.parametrize(
    ("first", "second"),
    [(TODAYS_AGENT, TODAYS_AGENT), (RELEASED_AGENT, TODAYS_AGENT), (RELEASED_AGENT,) * 2],
    ids=["today's agent", "after a released agent", "released agent"],
)
def test_a_new_gateway_under_the_old_name_destroys_nothing(source, tmp_path, first, second):
    account, url = source.account(NAME), source.endpoints.mqtt_url

    def counted(table):
        query = f"SELECT label, _generation, count(*) FROM {source.name}.{table} GROUP BY 1, 2"
        with psycopg.connect(source.endpoints.postgres_dsn) as connection:
            exists = connection.execute("SELECT to_regclass(%s)", [f"{source.name}.{table}"])
            return sorted(connection.execute(query)) if exists.fetchone()[0] else None

    def everything():
        return [counted(t + s) for t in ("readings", "orders") for s in ("", "__history")]

    with new_gateway(tmp_path / "old", account, first, "old", readings=51, orders=3).running(url):
        for table in ("readings", "orders"):
            source.approve(table)
        wait_until_equal(everything, [[("old", 1, 51)], [], [("old", 1, 3)], []])

    if second is RELEASED_AGENT:
        readings = [[("new", 1, 3), ("old", 1, 48)], [("old", 1, 3)]]
    else:
        readings = [[("new", 2, 3), ("old", 1, 51)], []]
    expected = [*readings, [], [("old", 1, 3)]]
    gateway = new_gateway(tmp_path / "new", account, second, "new", readings=3)
    with gateway.running(url):
        wait_until_equal(everything, expected)
    epoch = source.lineage("readings", NAME)["journal_epoch"]

    (gateway.folder / "state.db").unlink()
    with gateway.running(url):
        wait_until_equal(lambda: source.lineage("readings", NAME)["journal_epoch"] != epoch, True)
        gateway.wait_for("state", {"readings": "synced", "orders": "synced"})
        found = [
            source.call("POST", f"/lineages/{e['id']}/verify") for e in source.items("/lineages")
        ]
        # Readings that the old gateway had not sent are lost, if there were any. That is a gap.
        verdicts = {e["source_table"]: (e["rows_equal"], e["equal"]) for e in found}
        assert verdicts == {"orders": (True, True), "readings": (True, False)}
        why = source.call("GET", f"/sources/{source.name}/devices/{NAME}/why")
    if second is RELEASED_AGENT:  # Nothing shows that the rows it sent again are the same.
        expected[1] = [("new", 1, 3), ("old", 1, 3)]
    assert everything() == expected

    told = [] if second is RELEASED_AGENT else ["orders", "readings"]
    events = {"path": "/events", "type": "generation_began"}
    wait_until_equal(lambda: sorted(e["source_table"] for e in source.items(**events)), told)
    causes = {t["source_table"]: [f["cause"] for f in t["findings"]] for t in why["tables"]}
    assert [table for table in causes if "new_generation" in causes[table]] == told


def test_a_renamed_key_doubles_no_kept_row_and_another_key_is_warned_of(source, tmp_path):
    gateway = new_gateway(tmp_path / "g", source.account(NAME), TODAYS_AGENT, "old", readings=5)

    def run(script):
        with closing(sqlite3.connect(gateway.folder / "app.db", timeout=60)) as database:
            database.executescript(script)

    def mirrored():
        return sorted((row["id"], row["label"]) for row in source.mirror("readings"))

    expected = [(n, "old") for n in range(1, 6)]
    with gateway.running(source.endpoints.mqtt_url):
        source.approve("readings")
        wait_until_equal(mirrored, expected)
        run("DELETE FROM readings WHERE id = 2; ALTER TABLE readings RENAME id TO number")
        (warning,) = [each for each in source.review("readings")["warnings"] if "twice" in each]
        assert warning.startswith("the key changes")
        assert source.approve("readings", columns={"number": {"name": "id"}})["warnings"] == []
        run("UPDATE readings SET label = 'new' WHERE number = 5")
        wait_until_equal(mirrored, [*expected[:4], (5, "new")])
        run("ALTER TABLE readings RENAME number TO id; UPDATE readings SET label = 'old'")
        wait_until_equal(mirrored, expected)


def test_clones_of_a_released_agent_are_held(source, tmp_path):
    account, url = source.account(NAME), source.endpoints.mqtt_url
    one, other = (new_gateway(tmp_path / n, account, RELEASED_AGENT, n, orders=3) for n in "ab")
    with one.running(url), other.running(url):
        wait_until_equal(
            lambda: any("identity" in each["holds"] for each in source.items("/lineages")), True
        )
