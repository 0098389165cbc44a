"""Checks today's code on the source that `shop.py` recorded."""

import shutil
import tomllib

import httpx
import pytest

from tests.release import recording
from tests.release.gateway import TODAYS_AGENT, read_mirror, wait_until_equal
from tests.release.shop import NAME, Till, read_kept_tables
from tidegate.client import ApiError, Client
from tidegate.testing.row_events import read_row_events, replay

_VERSIONS = ["mirrored", "in Kafka", "in the journal", "last"]


class ShopTakeover:
    def __init__(self, release, endpoints, api_url, client, folder):
        manifest = recording.read_manifest(release)
        self.release, self.facts = release, manifest["shop"]
        self.endpoints, self.api_url, self.client = endpoints, api_url, client
        self.source, self.dsn = self.facts["source"], endpoints.postgres_dsn
        self.token = manifest["api_token"]
        self.till = Till(shutil.copytree(release / recording.TILL, folder), TODAYS_AGENT)

    def check(self):
        self.check_revoked_access_stays_revoked()
        self.check_the_exported_config_changes_nothing()
        self.check_the_till_sends_every_change()
        assert read_kept_tables(self.dsn, self.source) == self.facts["tables"]
        for table in ("customers", "customers__history"):
            assert {row["phone"] for row in read_mirror(self.dsn, self.source, table)} == {None}
        wait_until_equal(lambda: [e["op"] for e in self.row_events("notes")].count("d"), 2)
        assert replay(self.row_events("notes")) == {}

    def check_revoked_access_stays_revoked(self):
        revoked = self.facts["revoked"]
        with Client(self.api_url, revoked["api"]) as client, pytest.raises(ApiError) as refusal:
            client.get("/tokens/current")
        assert refusal.value.status == 401
        answer = httpx.post(
            f"{self.api_url}/enrol",
            json={"name": "another", "key": "0" * 32},
            headers={"Authorization": f"Bearer {revoked['enrolment']}"},
            trust_env=False,
        )
        assert answer.status_code == 403
        assert self.client.get(f"/sources/{self.source}/devices/stolen")["revoked_at"]

    def check_the_exported_config_changes_nothing(self):
        document = tomllib.loads((self.release / recording.CONFIG).read_text("utf-8"))
        assert self.client.post("/config/plan", document)["changes"] == []

    def check_the_till_sends_every_change(self):
        (self.till.folder / "token").unlink()  # Its credentials file must be enough.
        with self.till.syncing(self.endpoints.mqtt_url, self.api_url):
            self.till.wait_until_mirrored(self.dsn, self.source, "sales")
        history = read_mirror(self.dsn, self.source, "sales__history")
        labels = [row["label"] for row in sorted(history, key=lambda row: row["_history_id"])]
        assert labels[-4:] == _VERSIONS

        def published():
            events = [e for e in self.row_events("sales") if e["source"]["key"] == '{"id":1}']
            return [event["after"]["label"] for event in events[-4:]]

        wait_until_equal(published, _VERSIONS)
        device = self.client.get(f"/sources/{self.source}/devices/{NAME}")
        assert device["labels"] == {"site": "Oslo"}

    def row_events(self, table):
        registry = self.api_url.replace("://", f"://token:{self.token}@") + "/registry"
        topic = f"integration.rows.{self.source}.{table}"
        return read_row_events(self.endpoints.kafka_bootstrap, registry, topic)
