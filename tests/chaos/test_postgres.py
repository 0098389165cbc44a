"""Postgres turns read-only, or fails over, under a worker that keeps running."""

import signal

import pytest

from tests.chaos import checker, postgres
from tests.chaos.devices import BaseDevice
from tests.chaos.fleet import Fleet
from tests.chaos.records import committed_offsets
from tests.chaos.rig import CONNECTORS, WORKERS
from tidegate.agents.publisher import READERS
from tidegate.db.connections import CONNECTIONS_PER_ROLE
from tidegate.local.readiness import why_not_ready
from tidegate.local.waiting import wait_until

RUNNING = ("api", *CONNECTORS, "worker-1")


@pytest.fixture(scope="module")
def fleet(rig):
    """Its devices send nothing twice. Its worker is alone, and so does not end in an outage."""
    with (
        Fleet(rig, seed=0, kinds=[BaseDevice]) as writing,
        rig.without(*WORKERS[1:], number=signal.SIGTERM),
    ):
        rig.wait_shared("worker-1")
        pids = [rig.pid(part) for part in RUNNING]
        yield writing
        assert [rig.pid(part) for part in RUNNING] == pids
        writing.purge()


def write(fleet, times):
    for device in fleet.devices.values():
        for _ in range(times):
            device.write()


def test_a_worker_holds_the_connections_that_are_stated(rig, fleet):
    own = """
        SELECT count(*) FROM pg_stat_activity WHERE starts_with(application_name, 'tidegate-')
        AND application_name NOT IN ('tidegate-api', 'tidegate-connector', 'tidegate-publisher')"""
    # Each connector has a listener. The publisher has one connection, and its readers' on demand.
    expected = CONNECTIONS_PER_ROLE["worker"] + len(CONNECTORS) - 1 - READERS
    wait_until(
        lambda: rig.query(own) == [(expected,)], lambda: f"there are {rig.query(own)}", step=0.2
    )


def test_every_role_says_that_postgres_is_read_only_and_recovers_by_itself(rig, fleet):
    fleet.stop()

    def silent():
        return [p for p in RUNNING if "read-only" not in (why_not_ready(p, rig.endpoints) or "")]

    with postgres.read_only(rig):
        write(fleet, 3)
        wait_until(lambda: not silent(), lambda: f"{silent()} do not name the cause", step=0.3)
        assert checker.mirrors(fleet)
    rig.wait_ready(*RUNNING)

    assert fleet.rest() + checker.losses(fleet) == []


def test_why_names_checkpoints_that_cannot_be_saved(rig, fleet):
    device = fleet.devices["base-0"]
    with postgres.refusing(rig, "ingress_checkpoints"), rig.endpoints.api_client() as api:
        write(fleet, 1)
        why = f"/sources/{device.source}/devices/{device.name}/why"
        wait_until(lambda: "ingress_checkpoints" in api.get(why).text, "why is silent", step=0.3)
    assert fleet.rest() == []


def test_what_a_failover_loses_is_ingested_again(rig, fleet):
    assert fleet.rest() == []
    device = fleet.devices["base-0"]
    with postgres.lagging_replica(rig, fleet.setback):
        write(fleet, 10)
        assert fleet.rest() == []
        with rig.endpoints.api_client() as api:
            wanted = {"source": device.source, "device": device.name, "source_table": device.tidal}
            (lineage,) = api.get("/lineages", params=wanted).json()["items"]
            api.post(f"/lineages/{lineage['id']}/pause").raise_for_status()
        wait_until(device.paused_tables, "the device does not pause")
        ends = "SELECT partition, max(next_offset) FROM tidegate.ingress_positions GROUP BY 1"
        wait_until(
            lambda: all(committed_offsets(rig)[p] >= end for p, end in rig.query(ends)),
            "Kafka's committed offsets stay behind",
        )
    write(fleet, 1)

    assert fleet.setback.records >= 10 * len(fleet.devices)
    assert fleet.setback.actions == 1
    # The pause is lost with the primary, so the device must be told to go on.
    assert fleet.rest() + checker.losses(fleet) == []
