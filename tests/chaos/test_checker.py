"""The checker has to fail when it should: on damage to the data, and on a bug in the code."""

import os
import re
import signal
import time
from contextlib import ExitStack

import pytest
from confluent_kafka import Producer

from tests.chaos import bystanders, checker
from tests.chaos.faults import Fault
from tests.chaos.fleet import BASES, Fleet
from tests.chaos.records import CHANGELOG, committed_offsets
from tests.chaos.run import unexcused_waits
from tests.device.replacing import back_up
from tidegate.local.waiting import wait_until

LINEAGE = "UPDATE tidegate.edge_table_lineages SET {} WHERE id = %(id)s"
ROW = "UPDATE %(source)s.log SET {} WHERE id = 1"


@pytest.fixture(scope="module")
def fleet(rig):
    with Fleet(rig, seed=0) as resting:
        assert resting.rest() == []
        yield resting
        resting.purge()


@pytest.fixture
def log(rig, fleet):
    """One of the lineages that nothing ever holds."""
    device = fleet.devices["agent-0"]
    ((lineage_id,),) = rig.query(
        "SELECT l.id FROM tidegate.edge_table_lineages l JOIN tidegate.devices d"
        " ON d.id = device_id WHERE d.name = %s AND source_table = 'log'",
        device.name,
    )
    return {"id": lineage_id, "source": device.source}


@pytest.mark.parametrize(
    ("check", "statement", "damage", "repair", "finding"),
    [
        (checker.mirrors, ROW, "note = '!' || note", "note = substr(note, 2)", "lacks 1 rows"),
        (checker.mirrors, ROW, "_exact = '{}'", "_exact = NULL", "has extra 1 rows"),
        (checker.counters, LINEAGE, "staged_batches = 1", "staged_batches = 0", "counts [1, 0, 0]"),
        (checker.losses, LINEAGE, "epoch_rank = 2", "epoch_rank = 1", "a second snapshot"),
        (
            checker.breakers,
            LINEAGE,
            "materialization_failure_count = 1",
            "materialization_failure_count = 0",
            "a mirror write failed",
        ),
    ],
    ids=["a value", "an inexact value", "a counter", "an epoch", "a breaker"],
)
def test_it_finds_damage(rig, fleet, log, check, statement, damage, repair, finding):
    rig.query(statement.format(damage) % log)
    findings = check(fleet)
    rig.query(statement.format(repair) % log)

    assert finding in "\n".join(findings)


def test_it_finds_a_stale_entry_in_the_changelog(rig, fleet, log):
    producer = Producer({"bootstrap.servers": rig.endpoints.kafka_bootstrap})

    def findings_with(entry):
        producer.produce(CHANGELOG, entry, str(log["id"]), partition=0)
        assert producer.flush(60) == 0
        return checker.faust_table(fleet)

    assert "the changelog has [3, 9]" in findings_with('{"staged_rows": 3, "staged_bytes": 9}')[0]
    assert findings_with(None) == []


def test_it_finds_a_hold_that_no_event_told_of(rig, fleet, log):
    hold = '{"operator": {"since": "2026-01-01T00:00:00Z", "reason": "planted"}}'
    rig.query(LINEAGE.format(f"holds = '{hold}'") % log)
    held = checker.holds(fleet)
    rig.query(LINEAGE.format("holds = '{}'") % log)
    untold = checker.events(fleet)
    rig.query(
        "DELETE FROM witness.changes WHERE lineage_id = %s AND to_version = above_version",
        log["id"],
    )

    assert len(held) == 1 and "log is held for operator" in held[0]
    assert [finding.split()[5] for finding in untold] == ["operator", "resume"]


def test_it_finds_a_device_left_paused_and_a_control_left_open(rig, fleet):
    device = fleet.devices["agent-0"]
    with ExitStack() as dam:
        dam.enter_context(fleet.dammed())
        for _ in range(10):
            device.write()
        wait_until(device.paused_tables, "the device does not pause")
        with device.frozen():
            dam.close()
            left = [
                f"{device.name} still pauses readings",
                f"{device.name}/readings has an open resume_lineage",
            ]
            wait_until(
                lambda: checker.holds(fleet) + checker.controls(fleet) == left,
                lambda: f"it finds {checker.holds(fleet) + checker.controls(fleet)}",
            )
    assert fleet.rest() == []


def test_it_finds_a_damaged_database(rig, fleet):
    assert checker.integrity(rig) == []
    file = fleet.devices["agent-0"].file
    copy = back_up(file, file.with_name("copy.db"))
    with copy.open("r+b") as damaged:
        damaged.seek(4096)
        damaged.write(b"\xff" * 4096)
    findings = checker.integrity(rig)
    copy.unlink()

    assert len(findings) == 1 and "copy.db is damaged" in findings[0]


def test_it_finds_a_table_that_waits_for_a_topic_of_events(rig, fleet):
    plant(rig, "shared-fate", "worker-1")
    rig.wait_shared()
    fleet.start()
    fleet.wait_flowing()
    began = time.time()

    def findings():
        return "\n".join(bystanders.findings(unexcused_waits(fleet, began)))

    with Fault("refuse-topic", bystanders.EVENT_TOPICS[0]).in_force(fleet):
        wait_until(lambda: "a row of" in findings(), findings, step=0.5)

    assert "and all it needs was up" in findings()
    assert fleet.rest() == []


def test_it_finds_a_crash_and_a_kill_that_was_not_its_own(rig, fleet):
    plant(rig, "crash", "worker-1")
    worker, connector = rig.pid("worker-1"), rig.pid("connector-2")
    os.kill(connector, signal.SIGKILL)
    fleet.start()
    wait_until(lambda: rig.pid("worker-1") != worker, "the worker does not crash")
    findings = "\n".join(rig.match_exits()[1])

    assert f"{worker}) exited with status 1: the worker cannot go on: KeyError" in findings
    assert f"{connector}) was killed by signal 9" in findings
    assert fleet.rest() == []


def test_it_finds_the_rows_lost_by_acknowledging_before_the_commit(rig, fleet):
    lost_before = lost_ticks(fleet)
    plant(rig, "early-offsets", "worker-1")
    rig.wait_shared()
    fleet.start()
    fleet.wait_flowing()
    with rig.postgres() as db, db.transaction():
        db.execute("LOCK tidegate.ingress_positions")
        wait_until(lambda: lead_of_offsets(rig, db) > 30, "no offset runs ahead", step=0.3)
        rig.kill("worker-1")
    fleet.stop()

    assert lost_ticks(fleet) > lost_before


def test_it_finds_the_rows_lost_by_acknowledging_before_kafka_has_them(rig, fleet):
    lost_before, device = lost_ticks(fleet), fleet.devices["base-0"]
    with rig.without("connector-2", number=signal.SIGTERM):
        plant(rig, "early-acks", "connector")
        device.wait_handled()
        wait_until(lambda: not in_flight_bytes(rig, device), "something stays in flight")
        with rig.network["connector", "kafka"].swallowing():
            for _ in range(40):
                device.write()
            wait_until(lambda: in_flight_bytes(rig, device) > 20_000, "the connector takes nothing")
            rig.kill("connector")

    assert lost_ticks(fleet) > lost_before


def plant(rig, name, part):
    """The part has the bug from now until it next ends."""
    rig.plant_file.write_text(name)
    try:
        rig.kill(part, signal.SIGTERM)
        rig.wait_ready(part)
    finally:
        rig.plant_file.unlink()


def lost_ticks(fleet):
    """How many rows the checker misses, of those that will not be sent again."""
    for label in BASES:
        fleet.devices[label].wait_handled()
    return sum(map(int, re.findall(r"/ticks lacks (\d+)", "\n".join(checker.mirrors(fleet)))))


def in_flight_bytes(rig, device):
    ((size,),) = rig.query(
        "SELECT in_flight_bytes FROM tidegate.source_states"
        " JOIN tidegate.sources ON id = source_id WHERE name = %s",
        device.source,
    )
    return size


def lead_of_offsets(rig, db):
    """The most records of a partition that Kafka counts as done, and Postgres has not seen."""
    positions = "SELECT partition, max(next_offset) FROM tidegate.ingress_positions GROUP BY 1"
    committed = committed_offsets(rig)
    return max(committed[partition] - position for partition, position in db.execute(positions))
