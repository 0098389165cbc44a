"""Faults that should hold up no row, and the check that they do not.

A bystander is a device's log, which nothing ever pauses and which shares no cut with other tables.
While nothing that it needs is down, each of its rows must be mirrored within the bound. So must
each of the device's controls be answered.
"""

import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tidegate.local.waiting import wait_until

BOUND_SECONDS = 10
# Workers that a fault has cut off can leave, start and join again for this long after it.
AFTERMATH_SECONDS = 60

CONTROLS, RECEIPTS = "edge.controls.v1", "edge.downlink.v1"
EVENT_TOPICS = (
    "integration.edge_export_segment.materialized.v1",
    "integration.edge_ingest_control.requested.v1",
    "integration.edge_table_lineage.ingestion_paused.v1",
)
_SKEW_SECONDS = {"worker-1": 600, "worker-2": 600, "worker-3": -600}


class Wait(NamedTuple):
    """A stretch in which a device's `row` was not mirrored, or its `control` not answered."""

    device: str
    what: str
    began: float
    ended: float

    @property
    def seconds(self):
        return self.ended - self.began


@contextmanager
def refusing_topic(rig, topic):
    """A topic refuses each record that is a millisecond old when it arrives."""

    def alter(operation):
        entry = ConfigEntry("message.timestamp.before.max.ms", "0", incremental_operation=operation)
        change, admin = (
            ConfigResource("topic", topic, incremental_configs=[entry]),
            rig.kafka_admin(),
        )
        with suppress(KafkaException):  # Kafka may be down.
            admin.incremental_alter_configs([change], request_timeout=5)[change].result()
            return True
        return False

    wait_until(lambda: alter(AlterConfigOpType.SET), f"cannot change {topic}", 180, 0.5)
    try:
        yield
    finally:
        wait_until(lambda: alter(AlterConfigOpType.DELETE), f"cannot restore {topic}", 180, 0.5)


@contextmanager
def skewed(rig, worker):
    """A worker's `time.time()` jumps by ten minutes, and back afterwards."""
    file = rig.data_dir / f"skew-of-{worker}"
    file.write_text(str(_SKEW_SECONDS[worker]))
    try:
        yield
    finally:
        file.unlink()


@contextmanager
def open_transaction(fleet):
    """An analyst reads every mirror of the fleet, and leaves the transaction open."""
    tables = {f"{d.source}.{name}" for d in fleet.devices.values() for name in (d.log, d.tidal)}
    tables |= {f"{source}.settings" for source in fleet.sources}
    db = None
    with suppress(psycopg.Error):  # Postgres may be down, or half restored.
        db = fleet.rig.postgres()
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        for table in sorted(tables):
            db.execute(f"SELECT count(*) FROM {table}")
    try:
        yield
    finally:
        if db:
            db.close()


def watch(fleet):
    """Note in `fleet.waits` each device's oldest unmirrored row, and its open controls."""
    unanswered = """
        SELECT c.id, extract(epoch FROM c.created_at)::float8 FROM tidegate.edge_pending_controls c
        JOIN tidegate.devices d ON d.id = device_id JOIN tidegate.sources s ON s.id = d.source_id
        WHERE s.name = %s AND d.name = %s AND closed_at IS NULL"""
    with fleet.rig.postgres() as db:
        for label, device in fleet.devices.items():
            now = time.time()
            newest = f"SELECT max(id) FROM {device.source}.{device.log} WHERE _device = %s"
            ((mirrored,),) = db.execute(newest, [device.name])
            for began in device.logged_at[mirrored or 0 :][:1]:
                fleet.waits[label, "row", mirrored] = Wait(label, "row", began, now)
            for number, began in db.execute(unanswered, [device.source, device.name]):
                fleet.waits[label, "control", number] = Wait(label, "control", began, now)


def unexcused(waits, outages, devices):
    """Return the waits during which nothing that they need was down, the longest first."""

    def is_excused(wait):
        return any(
            _is_needed(outage, wait, devices)
            and outage.began <= wait.ended
            and outage.ended + AFTERMATH_SECONDS >= wait.began
            for outage in outages
        )

    return sorted((wait for wait in waits if not is_excused(wait)), key=lambda w: -w.seconds)


def findings(waits):
    return [
        f"a {wait.what} of {wait.device} waited {wait.seconds:.0f} s, and all it needs was up"
        for wait in waits
        if wait.seconds > BOUND_SECONDS
    ]


def _is_needed(outage, wait, devices):
    if outage.kind == "refuse-topic":
        return outage.target == (CONTROLS if wait.what == "control" else RECEIPTS)
    part = outage.target if isinstance(outage.target, str) else outage.target[0]
    if outage.kind in ("skew", "open-transaction") or part == "api":
        return False
    return part == wait.device or part not in devices
