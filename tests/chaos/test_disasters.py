"""A server loses its data, and the agents bring the mirror back to equal: docs/how-to/disasters.md.

Each first makes sure that the server holds rows which are nowhere else in the cloud. No device
is restarted or asked for anything, and none writes once the pipeline is back.
"""

import shutil
import signal
from contextlib import ExitStack, contextmanager

import pytest
from rich.console import Console

from tests.chaos import checker, postgres
from tests.chaos.devices import AgentDevice, BaseDevice
from tests.chaos.fleet import Fleet
from tests.chaos.records import INGRESS, expire, read_topic
from tests.chaos.rig import CONNECTORS, WORKERS
from tidegate.local import kafka
from tidegate.local.folder import DataFolder
from tidegate.local.stack import fetch_servers
from tidegate.local.waiting import wait_until
from tidegate.topics.mqtt import Up

ROWS = ("channel", Up.ROWS.encode())


@pytest.fixture(scope="module")
def fleet(rig):
    with Fleet(rig, seed=0, kinds=[AgentDevice]) as writing:
        yield writing
        writing.purge()


@pytest.fixture(autouse=True)
def at_rest(fleet):
    fleet.rig.wait_ready()
    assert fleet.rest() == []


def write(fleet, times=1):
    for device in fleet.devices.values():
        for _ in range(times):
            device.write()


def strand_in_kafka(fleet):
    """Write while no worker runs, until Kafka has a batch from each device."""
    rig, keys = fleet.rig, {f"{d.source}/{d.name}".encode() for d in fleet.devices.values()}
    expire(rig, INGRESS)
    write(fleet)
    wait_until(
        lambda: keys <= {r.key() for r in read_topic(rig, INGRESS) if ROWS in r.headers()},
        "the batches do not reach Kafka",
    )


@contextmanager
def restored(fleet):
    """Dump, go on, and restore. The block runs before the roles start again."""
    rig = fleet.rig
    write(fleet, 3)
    dump = postgres.take_dump(rig)
    assert fleet.rest() == []
    with fleet.dammed():
        # The devices forget these rows, and are paused. The dump knows of neither.
        write(fleet, 20)
        wait_until(lambda: all(d.paused_tables() for d in fleet.devices.values()), "no pause")
        with postgres.restoring(rig, dump, postgres.Setback()):
            assert checker.mirrors(fleet)
            yield
    rig.wait_ready()


def test_postgres_is_restored_from_an_older_dump(fleet):
    with restored(fleet):
        write(fleet)
    assert fleet.rest() == []


def test_what_base_devices_sent_since_the_dump_is_ingested_again(rig):
    with Fleet(rig, seed=0, kinds=[BaseDevice]) as fleet:
        assert fleet.rest() == []
        with restored(fleet):
            write(fleet)
        assert fleet.rest() + checker.losses(fleet) == []
        assert fleet.items("/lineages", open_gaps=True) == []
        fleet.purge()


def test_kafka_expires_records_that_no_worker_has_read(rig, fleet):
    with rig.without(*WORKERS, number=signal.SIGTERM):
        strand_in_kafka(fleet)
        expire(rig, INGRESS)
        assert checker.mirrors(fleet)
    assert fleet.rest() == []


def test_a_base_devices_records_that_kafka_expires_unread_show_as_a_gap(rig):
    def causes():
        lineages = fleet.items("/lineages", source_table=BaseDevice.log)
        return [[gap["cause"] for gap in each["gaps"]] for each in lineages]

    with Fleet(rig, seed=0, kinds=[BaseDevice]) as fleet:
        assert fleet.rest() == []
        with rig.without(*WORKERS, number=signal.SIGTERM):
            strand_in_kafka(fleet)
            assert causes() == [[]] * len(fleet.devices)
            expire(rig, INGRESS)
        rig.wait_ready()
        wait_until(lambda: all(causes()), lambda: f"the gaps are {causes()}", 120, 0.3)
        assert causes() == [["kafka_lost_records"]] * len(fleet.devices)
        assert checker.mirrors(fleet)
        fleet.purge()


def test_kafka_comes_back_empty(rig, fleet):
    with ExitStack() as stalls:
        # The workers live through it, with offsets and a table from the old cluster in hand.
        for worker in WORKERS:
            stalls.enter_context(rig.network[worker, "kafka"].swallowing())
        strand_in_kafka(fleet)
        with rig.without("kafka"):
            shutil.rmtree(rig.data_dir / "kafka/data")
            programs = fetch_servers(Console(stderr=True))
            kafka.prepare(DataFolder(rig.data_dir), programs.java, programs.jars)
            checker.forget_history(rig)
        assert checker.mirrors(fleet)
    assert fleet.await_clean(checker.mirrors) == []
    rig.wait_ready()
    assert fleet.rest() == []


def test_the_broker_comes_back_empty(rig, fleet):
    def queued():
        return sum(queue.get("messages", 0) for queue in rig.broker("queues"))

    with rig.without(*CONNECTORS):
        write(fleet)
        wait_until(lambda: queued() >= 3 * len(fleet.devices), "nothing is queued", step=0.3)
        with rig.without("broker"):
            shutil.rmtree(rig.data_dir / "broker/data")
        assert checker.mirrors(fleet)
    assert fleet.rest() == []
