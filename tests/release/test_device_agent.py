"""Each release's device agent, against today's cloud."""

import psycopg
import pytest

from tests.release.gateway import NAME, TABLES, Gateway, wait_until_equal
from tests.release.recording import AGENT, RELEASES
from tidegate.testing.source import ScratchSource


@pytest.fixture
def source(stack):
    caps = {"orders": {"max_pending_rows_per_lineage": 9}}
    with ScratchSource(stack.endpoints, tables=caps, agent={"flush_interval": 3600}) as made:
        yield made


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_released_agent_syncs_pauses_resumes_and_verifies(release, source, tmp_path):
    dsn = source.endpoints.postgres_dsn
    gateway = Gateway(tmp_path / NAME, ["-I", release / AGENT])
    gateway.install(source.account(NAME))

    def act(table, action, **body):
        path = f"/lineages/{source.lineage(table, NAME)['id']}/{action}"
        return source.call("POST", path, body or None)

    def epochs():
        return {each["source_table"]: each["journal_epoch"] for each in source.items("/lineages")}

    cards = f"{source.name}.cards"
    with psycopg.connect(dsn) as connection:
        connection.execute(f"CREATE TABLE {cards} AS SELECT 1 AS id")
    publications = f"/sources/{source.name}/publications"
    source.call("POST", publications, {"name": "cards", "tables": [{"from": cards, "key": ["id"]}]})

    with gateway.running(source.endpoints.mqtt_url):
        for table in TABLES:
            if table != "orders":
                source.approve(table)
                gateway.wait_until_mirrored(dsn, source.name, table)
        source.lineage("orders", NAME, holds=["schema_review", "volume"], staged_rows=10)
        first_epochs = epochs()

        # One table is paused at its cap and one by an operator. The others go on.
        act("notes", "pause")
        gateway.wait_for("state", {"orders": "paused", "notes": "paused"})
        for table in TABLES:
            gateway.change(table)
        gateway.wait_until_mirrored(dsn, source.name, "readings")
        gateway.wait_for("buffered_rows", {"orders": 7, "notes": 8})  # A new key is two changes.
        for table in ("orders", "notes"):
            assert source.lineage(table, NAME)["server_watermark"] == 10

        with psycopg.connect(dsn) as connection:
            connection.execute(f"INSERT INTO {cards} VALUES (2)")
        source.call("POST", f"{publications}/cards/release")
        source.approve("orders")
        act("notes", "resume")
        for table in TABLES:
            gateway.wait_until_mirrored(dsn, source.name, table)
        gateway.wait_for("state", dict.fromkeys(TABLES, "synced"))
        controls = [c for c in source.items("/controls") if c["source_table"] == "orders"]
        assert {c["control_kind"] for c in controls} == {"pause_lineage", "resume_lineage"}
        wait_until_equal(lambda: [c for c in source.items("/controls") if c["open"]], [])

        for table in TABLES:
            found = act(table, "verify")
            assert (found["equal"], found["device_rows"], found["differences"]) == (True, 14, [])
        with psycopg.connect(dsn) as connection:
            connection.execute(f"UPDATE {source.name}.readings SET celsius = 99 WHERE id = 5")
        found = act("readings", "verify", repair=True)
        assert [(d["key"], d["kind"]) for d in found["differences"]] == [('{"id":5}', "changed")]
        gateway.wait_until_mirrored(dsn, source.name, "readings")

    for name, wanted in (("cards", 2), ("_settings", 1)):
        (delivery,) = source.call("GET", f"{publications}/{name}/devices")["items"]
        assert (delivery["state"], delivery["wanted_release"]) == ("failed", wanted)
        assert "too old" in delivery["error"]
    assert "ignored a message" not in (tmp_path / "agent.log").read_text()
    with psycopg.connect(dsn) as connection:
        connection.execute(f"DROP TABLE {cards}")
    assert epochs() == first_epochs
    assert source.items("/dead-letters") == []
