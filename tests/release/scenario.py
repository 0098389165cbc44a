"""Drives a pipeline into a state with work left at every hop, and saves that state.

`record.py` runs this with a release's code in place of today's.
"""

import json
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import psycopg

import tidegate
from tests.release import kafka, postgres, recording
from tests.release.gateway import NAME, TABLES, Gateway
from tests.release.shop import Shop
from tidegate.client import Client
from tidegate.local.control import LocalStack
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Up

_ACCOUNT_FIELDS = ("name", "username", "password", "root_topic")


def record(commit, scratch, out):
    pack_agent(scratch, out / recording.AGENT)
    with LocalStack(scratch / "stack", settings={"TIDEGATE_SWEEP_SECONDS": "0.5"}) as stack:
        endpoints = stack.endpoints
        caps = {"orders": {"max_pending_rows_per_lineage": 9}}
        plant, meter = ScratchSource(endpoints, tables=caps), Meter(ScratchSource(endpoints))
        gateway = Gateway(scratch / recording.GATEWAY, ["-I", out / recording.AGENT])
        gateway.install(plant.account(NAME))
        shop = Shop(endpoints, scratch / recording.TILL, ["-I", out / recording.AGENT])
        shop.fill_postgres()

        with gateway.running(endpoints.mqtt_url), shop.syncing():
            meter.fill_postgres()
            hold_tables(plant, gateway)
            stack.take_down("worker-1", signal.SIGTERM)
            unread_from = time.time_ns() // 10**6
            meter.fill_kafka()
            shop.fill_kafka()
            gateway.insert("readings", 5)
            gateway.wait_for("published_commit_seq", {"readings": 22})
            wait_for_ingress(endpoints, unread_from, meter.last_batch["batch_id"])
        meter.device.disconnect()
        for table in set(TABLES) - {"sites"}:  # With no agent, only the journals have these.
            gateway.change(table)
        pause(plant, "log")  # With no worker, its control and event stay in the outbox.
        shop.finish(out)

        sources = [plant.name, meter.source.name]
        with Client(endpoints.api_url, endpoints.api_token) as client:
            views = {name: recording.view_source(client, name) for name in sources}
        for part in ("connector", "api"):
            stack.take_down(part, signal.SIGTERM)
        postgres.save(
            endpoints.postgres_dsn, out / recording.POSTGRES, [*sources, shop.source.name]
        )
        kafka.save(endpoints.kafka_bootstrap, out / recording.KAFKA)

    manifest = {
        "format_version": recording.FORMAT_VERSION,
        "commit": commit,
        "recorded_at_ms": time.time_ns() // 10**6,
        "api_token": endpoints.api_token,
        "gateway": {"source": plant.name, "status": gateway.status()},
        "meter": {"source": meter.source.name, "account": meter.account, "rows": meter.rows},
        "shop": shop.facts,
        "views": views,
    }
    (out / recording.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    for folder in (gateway.folder, shop.till.folder):
        shutil.copytree(folder, out / folder.name, ignore=lambda *_: ["state.db.lock"])


def pack_agent(scratch, file):
    """Write the release's bundle without paho and tomllib, which the tests' Python has."""
    bundle = scratch / "bundle"
    subprocess.run([sys.executable, "-Pm", "tidegate", "devices", "bundle", bundle], check=True)
    with zipfile.ZipFile(bundle) as whole, zipfile.ZipFile(file, "w") as own:
        for entry in whole.infolist():
            if not entry.filename.startswith(("paho/", "tomllib/")):
                own.writestr(entry, whole.read(entry))


def hold_tables(source, gateway):
    """Mirror the gateway's tables, put three on hold, and queue rows behind those holds."""
    for table in TABLES:
        if table != "orders":
            source.approve(table)
            source.lineage(table, NAME, status="active", staged_rows=0, server_watermark=10)
    gateway.change("readings")
    source.lineage("readings", NAME, staged_rows=0, server_watermark=17)
    source.lineage("orders", NAME, holds=["schema_review", "volume"])
    with psycopg.connect(source.endpoints.postgres_dsn) as connection:
        connection.execute(f"ALTER TABLE {source.name}.parts ADD CONSTRAINT few CHECK (id <= 10)")
    gateway.insert("parts", 3)
    source.lineage("parts", NAME, holds=["materialization"], staged_rows=3)
    pause(source, "notes")

    held = ("orders", "parts", "notes")
    gateway.wait_for("state", dict.fromkeys(held, "paused") | {"readings": "synced"})
    for table in held:
        gateway.insert(table, 4)
    gateway.wait_for("buffered_rows", dict.fromkeys(held, 4))


def pause(source, table):
    source.call("POST", f"/lineages/{source.lineage(table, NAME)['id']}/pause", {"reason": "audit"})


def wait_for_ingress(endpoints, since_ms, meters_batch_id):
    """Wait until Kafka has the meter's last batch, and a new compact message of each agent."""

    def arrived():
        records = kafka.read(endpoints.kafka_bootstrap, kafka.INGRESS)
        new = [record for record in records if record["timestamp"] >= since_ms]
        compact = {r["key"].partition("/")[2] for r in new if not r["value"].startswith("{")}
        return compact >= {NAME, "till"} and any(meters_batch_id in r["value"] for r in new)

    wait_until(arrived, "Kafka did not get every device's last batch", step=1)


class Meter:
    """A device that speaks only the base protocol. It sends nothing again, so a loss shows.

    `rows` is what each of its mirrors must hold in the end.
    """

    def __init__(self, source):
        self.source, self.device = source, source.device("meter")
        self.account = {k: self.device.account[k] for k in _ACCOUNT_FIELDS}
        self.rows = {"counters": [], "samples": [], "bulk": []}
        self.device.auto_ack = False

    def fill_postgres(self):
        """Leave mirrors, a tombstone, staged rows, an open control and two dead letters."""
        source, device = self.source, self.device
        device.send("counters", [{"id": 1, "n": 1}, {"id": 2, "n": 2}, {"id": 3, "n": 3}])
        overtaken = [{"id": 2, "n": -2}, {"id": 3, "n": -3}, {"id": 4, "n": 4}]
        self._late_batch = device.table("counters").batch(overtaken)
        self._send_sample(1)
        for table in ("counters", "samples"):
            source.approve(table)
            source.lineage(table, "meter", status="active", staged_rows=0)
        device.send("counters", [{"id": 3, "n": 30}], deletes=[{"id": 2}])

        caps = {"bulk": {"max_pending_rows_per_lineage": 5}}
        source.set_policy(tables=caps, in_flight_bytes=3000, incoming_queue_bytes=3000)
        while not (letters := source.items("/dead-letters")):
            first = len(self.rows["bulk"])
            self.rows["bulk"] += (rows := [{"id": n, "n": n * n} for n in range(first, first + 10)])
            device.send("bulk", rows)
            device.status()
        assert [letter["code"] for letter in letters] == ["lineage_over_capacity"]
        source.set_policy(in_flight_bytes=None, incoming_queue_bytes=None)
        device.publish(b"{not JSON \xff")
        device.status()

    def fill_kafka(self):
        """Send what no worker takes. The late batch must not undo the update or the delete."""
        self.device.publish(self._late_batch)
        self._send_sample(2)
        self.last_batch = self.device.send("counters", [{"id": 5, "n": 5}])
        self.rows["counters"] = [{"id": i, "n": n} for i, n in {1: 1, 3: 30, 4: 4, 5: 5}.items()]

    def _send_sample(self, day):
        self.rows["samples"].append(fields := {"volts": 229.5 + day})
        taken = datetime(2020, 1, day, tzinfo=UTC)
        self.device.publish(self.device.table("samples").telemetry({taken: fields}), Up.TELEMETRY)


if __name__ == "__main__":
    commit, checkout, scratch, out = sys.argv[1], *map(Path, sys.argv[2:])
    assert Path(tidegate.__file__).is_relative_to(checkout), "this is not the release's code"
    record(commit, scratch, out)
