"""Today's code takes over what each release stored, in the cloud and on a device."""

import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.release import kafka, recording
from tests.release.gateway import (
    EXCLUDED_COLUMN,
    SCHEMA,
    TABLES,
    TODAYS_AGENT,
    Gateway,
    read_mirror,
    wait_until_equal,
    wait_until_mirrored,
)
from tests.release.recording import RELEASES, narrow, read_manifest, view_source
from tests.release.shop_takeover import ShopTakeover
from tests.release.upgrade import Upgrade
from tidegate.client import ApiError, Client
from tidegate.local.control import LocalStack
from tidegate.testing.device import ScriptedDevice

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def empty_servers(tmp_path):
    """They cannot be the shared ones, since the topics and Tidegate's schema have fixed names."""
    with LocalStack(tmp_path / "stack", servers_only=True) as stack:
        yield stack


def test_the_releases_are_pinned():
    assert {"55d2db8", "3b29d6c"} <= {release.name for release in RELEASES}


@each_release
def test_a_recording_has_work_left_at_every_hop(release):
    manifest, topics = read_manifest(release), kafka.parse(release / recording.KAFKA)
    views = manifest["views"].values()
    holds = {hold for view in views for each in view["lineages"] for hold in each["holds"]}
    assert holds >= {"schema_review", "volume", "materialization", "operator"}
    for view in views:
        assert any(each["staged_rows"] for each in view["lineages"])
        assert open_controls(view["controls"])
    assert "INSERT INTO tidegate.outbox" in (release / recording.POSTGRES).read_text("utf-8")
    ingress = topics[kafka.INGRESS]
    unread = [
        r for r in ingress["records"] if r["offset"] >= (ingress["committed"][r["partition"]] or 0)
    ]
    devices = {"gateway", "meter"} | ({"till"} if "shop" in manifest else set())
    assert {record["key"].partition("/")[2] for record in unread} == devices
    assert any(topic["records"] for name, topic in topics.items() if name.endswith("-changelog"))

    status = manifest["gateway"]["status"]
    assert any(each["buffered_rows"] for each in status.values())
    uri = f"{(release / recording.GATEWAY / 'app.db').as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        (rows,) = database.execute("SELECT count(*) FROM log").fetchone()
    captured = status["log"]["published_commit_seq"] + status["log"]["buffered_rows"]
    assert rows > captured, "the journal has nothing unread"


@each_release
@pytest.mark.timeout(600)
def test_an_upgrade_loses_nothing_and_needs_no_snapshot(release, empty_servers, tmp_path):
    manifest = read_manifest(release)
    gateway = Gateway(shutil.copytree(release / recording.GATEWAY, tmp_path / "g"), TODAYS_AGENT)
    with Upgrade(empty_servers) as upgrade:
        upgrade.restore(release)
        epochs = read_epochs(upgrade.endpoints.postgres_dsn)
        files = read_mirror_files(upgrade.endpoints.postgres_dsn)
        if lacks_mirrored_at(manifest):
            with psycopg.connect(upgrade.endpoints.postgres_dsn) as connection:
                table = f"{manifest['gateway']['source']}.notes"
                connection.execute(f"ALTER TABLE {table} ADD _mirrored_at text DEFAULT 'mine'")
        upgrade.migrate()
        assert read_mirror_files(upgrade.endpoints.postgres_dsn) == files, "a table was rewritten"
        api_url = upgrade.start_api()
        client = upgrade.enter_context(Client(api_url, manifest["api_token"]))
        takeover = Takeover(manifest, upgrade.endpoints, client, gateway)
        takeover.check_all_is_as_it_was_left()

        meter = ScriptedDevice(upgrade.endpoints.mqtt_url, manifest["meter"]["account"])
        upgrade.callback(meter.disconnect)
        meter.connect()
        upgrade.start_role("connector")
        upgrade.start_role("worker")
        takeover.check_the_cloud_finishes_its_work(meter)
        takeover.check_the_dead_letters_can_be_retried()
        with gateway.running(upgrade.endpoints.mqtt_url):
            takeover.check_the_gateway_catches_up()
        if "shop" in manifest:
            ShopTakeover(release, upgrade.endpoints, api_url, client, tmp_path / "till").check()

        assert read_epochs(upgrade.endpoints.postgres_dsn) == epochs
        takeover.check_a_replacement_keeps_the_stored_rows(upgrade.endpoints.mqtt_url)
        assert [role for role, process in upgrade.roles.items() if process.poll() is not None] == []


class Takeover:
    """The steps of the test, in order. `scenario.py` shows how each table came to its state."""

    def __init__(self, manifest, endpoints, client, gateway):
        self.client, self.gateway, self.dsn = client, gateway, endpoints.postgres_dsn
        self.views, self.meter_rows = manifest["views"], manifest["meter"]["rows"]
        self.gateway_source = manifest["gateway"]["source"]
        self.meter_source = manifest["meter"]["source"]
        self.status = manifest["gateway"]["status"]
        self.gains_mirrored_at = lacks_mirrored_at(manifest)
        self.lineages = {
            each["source_table"]: each for view in self.views.values() for each in view["lineages"]
        }

    def check_all_is_as_it_was_left(self):
        for source, view in self.views.items():
            if view["policy"].get("history") == "displaced":  # That was the default.
                view["policy"]["history"] = "deleted"
            assert narrow(view_source(self.client, source), view) == view
        assert narrow(self.gateway.status(), self.status) == self.status
        self.sites_mirrored_at = self.values("sites", "_mirrored_at")
        if self.gains_mirrored_at:
            assert self.sites_mirrored_at == self.values("readings", "_mirrored_at") == {None}
            assert self.values("notes", "_tidegate_mirrored_at") == {None}

    def check_the_cloud_finishes_its_work(self, meter):
        """No device sends a row here, so whatever arrives was in Kafka or the outbox."""
        published = self.status["readings"]["published_commit_seq"]
        assert published > self.lineages["readings"]["server_watermark"]
        wait_until_equal(lambda: self.get("readings")["server_watermark"], published)
        for table in ("counters", "samples"):
            wait_until_mirrored(self.dsn, self.meter_source, table, self.meter_rows[table])

        def pauses_of_log():
            events = self.client.items("/events", source_table="log", type="ingestion_paused")
            return [event["data"]["hold"] for event in events]

        wait_until_equal(pauses_of_log, ["schema_review", "operator"])
        (control,) = open_controls(self.views[self.meter_source]["controls"])
        assert meter.next_control()["control_id"] == control["control_id"]
        for table, before in self.lineages.items():
            kept = {field: before[field] for field in ("holds", "staged_rows", "staged_bytes")}
            assert narrow(self.get(table), kept) == kept, table

    def check_the_dead_letters_can_be_retried(self):
        refused, broken = letters = self.views[self.meter_source]["dead_letters"]
        found = view_source(self.client, self.meter_source)["dead_letters"]
        assert narrow(found, letters) == letters
        self.approve("bulk")
        wait_until_equal(lambda: self.get("bulk")["holds"], [])
        assert self.client.post(f"/dead-letters/{refused['id']}/retry")["outcome"] == "accepted"
        wait_until_mirrored(self.dsn, self.meter_source, "bulk", self.meter_rows["bulk"])
        with pytest.raises(ApiError, match="refused again: invalid_json"):
            self.client.post(f"/dead-letters/{broken['id']}/retry")

    def check_the_gateway_catches_up(self):
        gateway, source = self.gateway, self.gateway_source
        gateway.wait_until_mirrored(self.dsn, source, "readings")
        gateway.wait_for("state", dict.fromkeys(("orders", "parts", "notes", "log"), "paused"))

        self.approve("orders")
        with psycopg.connect(self.dsn) as connection:
            connection.execute(f"ALTER TABLE {source}.parts DROP CONSTRAINT few")
        self.act("parts", "reset-materialization")
        self.act("notes", "resume")
        self.act("log", "resume")
        for table in TABLES:
            gateway.wait_until_mirrored(self.dsn, source, table)
        gateway.change("readings")  # Capture goes on after the upgrade.
        gateway.wait_until_mirrored(self.dsn, source, "readings")
        gateway.wait_for("state", dict.fromkeys(TABLES, "synced"))

        for table in TABLES:
            assert self.act(table, "verify")["equal"], table
            now = [r for r in read_mirror(self.dsn, source, f"{table}__all") if not r["_ended_by"]]
            assert len({row["_row"] for row in now}) == len(now) > 0, table
            assert self.get(table)["generation"] == 1
        assert self.values("sites", "_mirrored_at") == self.sites_mirrored_at
        assert self.values("readings", "_mirrored_at") - {None}
        if self.gains_mirrored_at:
            assert self.values("notes", "_tidegate_mirrored_at") - {None}
            assert self.values("notes", "_mirrored_at") == {"mine"}
        assert EXCLUDED_COLUMN not in read_mirror(self.dsn, source, "parts")[0]
        # Sending every row again would be a snapshot too, even under the same epoch.
        assert self.get("sites")["server_watermark"] == self.lineages["sites"]["server_watermark"]
        assert {self.get(table)["status"] for table in self.lineages} == {"active"}
        wait_until_equal(lambda: open_controls(self.client.items("/controls")), [])
        assert [each["code"] for each in self.client.items("/dead-letters")] == ["invalid_json"]

    def check_a_replacement_keeps_the_stored_rows(self, mqtt_url):
        """No batch of `sites` has come since the upgrade."""
        gateway, source = self.gateway, self.gateway_source
        stored = {(row["id"], row["label"], 1) for row in read_mirror(self.dsn, source, "sites")}
        for file in (*gateway.folder.glob("app.db*"), *gateway.folder.glob("state.db*")):
            file.unlink()
        with closing(sqlite3.connect(gateway.folder / "app.db")) as database:
            database.executescript(SCHEMA + "INSERT INTO sites VALUES (1, 'another')")
        with gateway.running(mqtt_url):
            gateway.wait_until_mirrored(self.dsn, source, "sites")
        history = read_mirror(self.dsn, source, "sites__history")
        assert {(row["id"], row["label"], row["_generation"]) for row in history} == stored
        assert self.get("sites")["generation"] == 2
        record = read_mirror(self.dsn, source, "sites__all")
        ended = {(r["id"], r["label"], 1) for r in record if r["_ended_by"] == "replacement"}
        assert (ended, len(record)) == (stored, len(stored) + 1)

    def values(self, table, column):
        return {row[column] for row in read_mirror(self.dsn, self.gateway_source, table)}

    def get(self, table):
        return self.client.get(f"/lineages/{self.lineages[table]['id']}")

    def act(self, table, action):
        return self.client.post(f"/lineages/{self.lineages[table]['id']}/{action}", patient=True)

    def approve(self, table):
        (review,) = self.lineages[table]["awaited_reviews"]
        self.client.post(f"/schema-reviews/{review}/approve")


def lacks_mirrored_at(manifest):
    return manifest["commit"].startswith("55d2db8")


def open_controls(controls):
    return [control for control in controls if control["open"]]


def read_mirror_files(dsn):
    query = (
        "SELECT relname, relfilenode FROM pg_class JOIN tidegate.mirror_tables ON name = relname"
    )
    with psycopg.connect(dsn) as connection:
        return sorted(connection.execute(query))


def read_epochs(dsn):
    query = "SELECT id, journal_epoch, epoch_rank FROM tidegate.edge_table_lineages ORDER BY id"
    with psycopg.connect(dsn) as connection:
        return connection.execute(query).fetchall()
