"""Workers come and go, and the Faust table goes with their partitions."""

import json
import signal
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaException, Producer

from tests.chaos import checker
from tests.chaos.exits import read_exits
from tests.chaos.faults import Fault
from tests.chaos.fleet import Fleet
from tests.chaos.records import CHANGELOG, read_table
from tests.chaos.rig import PARTITIONS, WORKERS
from tidegate.local.readiness import why_not_ready
from tidegate.local.waiting import wait_until


@pytest.fixture(scope="module")
def shared_fleet(rig):
    with Fleet(rig, seed=0) as writing:
        writing.stop()
        yield writing
        writing.purge()


@pytest.fixture
def fleet(shared_fleet):
    shared_fleet.rig.wait_shared()
    shared_fleet.start()
    yield shared_fleet
    shared_fleet.stop()


def assert_unharmed(fleet):
    assert fleet.settle() + checker.losses(fleet) == []


def test_workers_leave_and_join_under_load(rig, fleet):
    with rig.without("worker-1", number=signal.SIGTERM):
        rig.wait_shared("worker-2", "worker-3")
        fleet.wait_flowing()
        with rig.without("worker-2"):
            rig.wait_shared("worker-3")
            fleet.wait_flowing()
    rig.wait_shared()
    fleet.wait_flowing()
    assert_unharmed(fleet)


def test_a_group_that_formed_while_kafka_knew_no_topics_gets_its_partitions(rig, fleet):
    def blind_assignments():
        return sum(rig.log(each).count("missing topic: 'edge.ingress.v1'") for each in WORKERS)

    before = blind_assignments()
    try:
        with rig.without(*WORKERS, number=signal.SIGTERM):
            rig.plant_file.write_text("blind-leader")
        wait_until(lambda: blind_assignments() > before, "no leader was blind")
    finally:
        rig.plant_file.unlink()
    rig.wait_shared()
    fleet.wait_flowing()
    with rig.without(*WORKERS, number=signal.SIGTERM):
        pass  # The others still have the mishap ahead of them.
    rig.wait_shared()
    assert_unharmed(fleet)


def test_a_worker_frozen_in_a_transaction_holds_nothing_up_and_does_no_harm(rig, fleet):
    def rollbacks():
        return (rig.log("worker-2") + rig.log("worker-3")).count("a stalled tidegate-ingest")

    before = rollbacks()
    with rig.postgres() as db, db.transaction():
        db.execute("LOCK tidegate.source_metrics")  # The last that an ingest transaction writes.
        wait_until(
            lambda: (rig.gauge("worker-1", "tidegate_worker_waiting_seconds") or 0) > 1,
            "worker-1 has no work in hand",
        )
        rig.freeze("worker-1")
    try:
        rig.wait_shared("worker-2", "worker-3")
        fleet.wait_flowing()
        assert rollbacks() > before
        # With no more writes to cover it, whatever it does on waking will show.
        fleet.stop()
    finally:
        rig.thaw("worker-1")
    rig.wait_shared()
    assert_unharmed(fleet)


def test_workers_cut_off_from_postgres_or_the_broker_give_way(rig, fleet):
    pids, before = {part: rig.pid(part) for part in WORKERS[:2]}, rig.match_exits()[0]
    with (
        Fault("stall", ("worker-1", "postgres")).in_force(fleet),
        Fault("cut", ("worker-2", "broker")).in_force(fleet),
    ):
        rig.wait_shared("worker-3")
        fleet.wait_flowing()
        wait_until(lambda: all(rig.pid(part) != pids[part] for part in pids), "one still runs")
    rig.wait_shared()
    assert rig.match_exits()[0] - before == {
        "handed over with no answer from Postgres": 1,
        "handed over with no MQTT broker": 1,
    }
    assert_unharmed(fleet)


@pytest.mark.parametrize("stopped", [False, True])
def test_a_worker_that_loses_kafka_as_it_starts_waits_until_it_is_back_or_stopped(rig, stopped):
    def attempts():
        return rig.log("worker-1").count("Unable connect to")

    with ExitStack() as no_broker:
        # It has checked Kafka by the time that it waits for the broker, and joins the group after.
        no_broker.enter_context(rig.network["worker-1", "broker"].cut())
        rig.kill("worker-1", signal.SIGTERM)
        wait_until(lambda: why_not_ready("worker-1", rig.endpoints) == "no MQTT broker", "no wait")
        pid, before = rig.pid("worker-1"), attempts()
        with rig.network["worker-1", "kafka"].cut():
            no_broker.close()
            wait_until(lambda: attempts() > before, "it does not try to reach Kafka")
            if stopped:
                rig.kill("worker-1", signal.SIGTERM)
    rig.wait_shared()

    exits = read_exits("worker-1", rig.log("worker-1"))
    assert [each.status for each in exits if each.pid == pid] == ([0] if stopped else [])


def test_the_table_moves_with_its_partitions_and_outlives_its_changelog(rig, fleet):
    assert fleet.rest() == []
    with fleet.standing_backlog():
        assert fleet.await_clean(checker.behind_a_dam) == []
        true = read_table(rig)

        # Postgres knows nothing of these, so only a worker that recovers them can remove them.
        stale = json.dumps(json.loads(next(iter(true.values()))) | {"lineage_id": 10**9})
        producer = Producer({"bootstrap.servers": rig.endpoints.kafka_bootstrap})
        for partition in range(PARTITIONS):
            producer.produce(CHANGELOG, stale, f"{10**9 + partition}", partition)
            producer.produce(CHANGELOG, b"\xff not JSON", f"junk-{partition}", partition)
        assert producer.flush(60) == 0
        with rig.without("worker-1", "worker-2", number=signal.SIGTERM):
            rig.wait_shared("worker-3")
            assert fleet.await_clean(checker.faust_table) == []
            wait_until(lambda: read_table(rig) == true, lambda: f"it has {read_table(rig)}")

            admin = rig.kafka_admin()
            admin.delete_topics([CHANGELOG])[CHANGELOG].result()
            wait_until(lambda: _table_or_none(rig) == true, "the changelog is not rebuilt")
        rig.wait_shared()
        assert fleet.await_clean(checker.faust_table) == []
    assert fleet.rest() == []


def _table_or_none(rig):
    try:
        return CHANGELOG in rig.kafka_admin().list_topics(timeout=60).topics and read_table(rig)
    except KafkaException:
        return None
