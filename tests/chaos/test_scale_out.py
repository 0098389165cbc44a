"""Workers come and go, and the Faust table goes with their partitions."""

import json
import signal

import pytest
from confluent_kafka import KafkaException, Producer

from tests.chaos import checker
from tests.chaos.fleet import Fleet
from tests.chaos.records import CHANGELOG, read_table
from tests.chaos.rig import PARTITIONS, WORKERS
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
    with rig.network["worker-1", "postgres"].stalled(), rig.network["worker-2", "broker"].cut():
        rig.wait_shared("worker-3")
        fleet.wait_flowing()
    rig.wait_shared()
    assert_unharmed(fleet)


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
