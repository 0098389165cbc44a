"""A source with an enrolled till, history tables, partitions, row events and revoked access.

The first release had none of these, so its recording has no shop.
"""

import os
import subprocess
import sys

from tests.release import recording
from tests.release.gateway import Gateway, read_mirror
from tidegate.client import TOKEN_VARIABLE, URL_VARIABLE
from tidegate.testing.source import ScratchSource

NAME = "till"
TABLES = ("sales", "visits", "customers")

_CONFIG = """\
db = "app.db"
state = "state.db"
name = "till"
enrol_token_file = "token"
flush_interval = 0.1

[tables.sales]
every_change = true

[tables.visits]
keep_history = true
"""
_SCHEMA = """
CREATE TABLE sales(id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE visits(id INTEGER PRIMARY KEY, label TEXT, at DATETIME DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE customers(id INTEGER PRIMARY KEY, label TEXT, phone TEXT DEFAULT '555 0100');
"""
_POLICIES = {
    "sales": {"history": "all", "row_events": True},
    "notes": {"row_events": True},
    "visits": {"retention": {"column": "at", "days": 36_500}},
}


class Till(Gateway):
    def install(self, token):
        self.folder.mkdir()
        (self.folder / "config.toml").write_text(_CONFIG)
        (self.folder / "token").write_text(f"{token}\n")
        self.execute(_SCHEMA)
        for table in TABLES:
            self.insert(table, 3)

    def syncing(self, mqtt_url, api_url):
        return self.running(mqtt_url, f"--enrol-url={api_url}")

    def relabel(self, *labels):
        """Change one sale several times, each in a transaction of its own."""
        for label in labels:
            self.execute(f"UPDATE sales SET label = '{label}' WHERE id = 1")


class Shop:
    """Brings the source to its recorded state, in the steps that `scenario.py` calls."""

    def __init__(self, endpoints, folder, agent):
        self.endpoints, self.till = endpoints, Till(folder, agent)
        self.source = ScratchSource(endpoints, tables=_POLICIES)
        self.facts = {"source": self.source.name}

    def syncing(self):
        return self.till.syncing(self.endpoints.mqtt_url, self.endpoints.api_url)

    def fill_postgres(self):
        source, till = self.source, self.till
        till.install(self._enrolment_token("image")["token"])
        with self.syncing():
            source.approve("sales")
            source.approve("customers")
            source.approve("visits", partition={"column": "at", "interval": "year"})
            for table in TABLES:
                till.wait_until_mirrored(self.endpoints.postgres_dsn, source.name, table)
        for file in till.folder.glob("app.db*"):
            file.unlink()
        till.execute(_SCHEMA + "INSERT INTO customers(id, label) VALUES (1, 'of the second till')")
        till.insert("sales", 2)
        with self.syncing():
            source.lineage("customers", NAME, generation=2)
            till.wait_for("state", dict.fromkeys(TABLES, "synced"))
            till.relabel("mirrored")
            till.wait_until_mirrored(self.endpoints.postgres_dsn, source.name, "sales")

        source.device("spare").send("notes", [{"id": 1}, {"id": 2}])
        source.approve("notes")
        source.row_events("notes", 2)
        source.call("PATCH", f"/sources/{source.name}/devices/{NAME}", {"labels": {"site": "Oslo"}})
        self._revoke_and_erase()

    def fill_kafka(self):
        """With no worker: a compact batch stays in Kafka, and two row events in their outbox."""
        published = self.till.status()["sales"]["published_commit_seq"]
        self.till.relabel("in Kafka")
        self.till.wait_for("published_commit_seq", {"sales": published + 1})
        path = f"/sources/{self.source.name}/devices/spare"
        self.source.call("DELETE", path, purge=True)

    def finish(self, out):
        self.till.relabel("in the journal", "last")
        arguments = ["config", "export", f"--source={self.source.name}", out / recording.CONFIG]
        run_tidegate(self.endpoints.api_url, self.endpoints.api_token, *arguments)
        self.facts["tables"] = read_kept_tables(self.endpoints.postgres_dsn, self.source.name)

    def _enrolment_token(self, name):
        body = {"name": name, "source": self.source.name, "max_uses": 5}
        return self.source.call("POST", "/enrolment-tokens", body)

    def _revoke_and_erase(self):
        source, path = self.source, f"/sources/{self.source.name}"
        source.account("stolen")
        source.call("POST", f"{path}/devices/stolen/revoke")
        api_token = source.call("POST", "/tokens", {"name": "leaked", "source": source.name})
        source.call("DELETE", f"/tokens/{api_token['id']}")
        enrolment_token = self._enrolment_token("leaked")
        source.call("DELETE", f"/enrolment-tokens/{enrolment_token['id']}")
        self.facts["revoked"] = {"api": api_token["token"], "enrolment": enrolment_token["token"]}
        source.call(
            "POST", f"{path}/erase-column", {"source_table": "customers", "column": "phone"}
        )


def run_tidegate(url, token, *arguments):
    environment = os.environ | {URL_VARIABLE: url, TOKEN_VARIABLE: token}
    subprocess.run([sys.executable, "-Pm", "tidegate", *arguments], env=environment, check=True)


def read_kept_tables(dsn, source):
    """The id and label of each row that no later step of the scenario changes."""
    tables = ("visits", "customers", "customers__history")
    return {t: sorted([r["id"], r["label"]] for r in read_mirror(dsn, source, t)) for t in tables}
