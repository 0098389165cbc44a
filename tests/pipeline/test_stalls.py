"""A source whose messages do not move is said to be stalled, and never up to date."""

import json

import httpx
import pytest

from tests.pipeline.helpers import drained, rows, start_syncing
from tidegate.answers import parse
from tidegate.ingest.transaction import ingest
from tidegate.local.waiting import wait_until
from tidegate.metrics.models import Overview
from tidegate.sources.leases import Flow, hold_sources, report_flows
from tidegate.sources.stalls import find_stalls
from tidegate.sources.store import Depth, record_depths
from tidegate.topics.mqtt import Up
from tidegate.ui.wording import needs_attention


def why(source):
    told = source.call("GET", f"/sources/{source.name}/devices/device-1/why")
    return [each["cause"] for part in (told, *told["tables"]) for each in part["findings"]]


def state(source):
    (summary,) = (each for each in source.items("/overview") if each["name"] == source.name)
    return summary["state"]


def needing_attention(source):
    overview = parse(
        Overview, source.call("GET", "/overview") | {"items": source.items("/overview")}
    )
    return [(said.text, said.command) for said in needs_attention(overview)]


def test_a_partition_that_waits_for_a_lock_shows_in_why_status_and_readiness(
    stack, source, device, db
):
    start_syncing(source, device)
    ready = f"{stack.endpoints.monitor_urls['worker-1']}/readyz"
    own = "source_id = (SELECT id FROM tidegate.sources WHERE name = %s)"
    with db.transaction():
        lock = f"SELECT partition FROM tidegate.ingress_positions WHERE {own} FOR UPDATE"
        ((partition,),) = db.execute(lock, [source.name])
        device.send("t", rows(1, 1))
        wait_until(lambda: state(source)["stalled_since"], "the overview shows no stall", step=0.5)
        assert state(source)["stalled_partition"] == partition
        assert "up_to_date" not in why(source)
        assert ("1 source stalled", f"why {source.name}") in needing_attention(source)
        assert httpx.get(ready, trust_env=False).is_error
    drained(source, device)
    wait_until(lambda: why(source) == ["up_to_date"], lambda: f"`why` says {why(source)}")
    stack.wait_ready()


@pytest.fixture
def leased(rig):
    rig.db.execute("DELETE FROM tidegate.source_metrics")
    hold_sources(rig.db, "c")
    rig.db.execute("UPDATE tidegate.source_leases SET expires_at = 'infinity'")
    return rig


def test_the_connectors_oldest_message_decides_even_if_others_are_ingested(leased):
    ingest(leased.db, [leased.record(leased.t.batch(rows(1, 1)))])
    report_flows(leased.db, "c", [Flow(leased.source.id, 1, None, 6, 3)])
    assert find_stalls(leased.db) == {}
    report_flows(leased.db, "c", [Flow(leased.source.id, 1, None, 16, 3)])
    assert find_stalls(leased.db)[leased.name].partition == 3


@pytest.mark.parametrize(("ready", "unacknowledged"), [(1, 0), (0, 1)])
@pytest.mark.parametrize("excuse", ["emptied", "ingesting", "slow rate"])
def test_a_queue_that_no_connector_empties_is_a_stall(leased, ready, unacknowledged, excuse):
    db, depth = leased.db, Depth(leased.source.id, 0, ready, unacknowledged)
    record_depths(db, [depth])
    assert find_stalls(db) == {}
    db.execute("UPDATE tidegate.source_states SET queued_since = queued_since - interval '16 s'")
    record_depths(db, [depth])
    assert find_stalls(db)[leased.name].partition is None

    if excuse == "emptied":
        record_depths(db, [Depth(leased.source.id, 0, 0)])
    elif excuse == "ingesting":
        ingest(db, [leased.record(leased.t.batch(rows(1, 1)))])
    else:
        db.execute("""UPDATE tidegate.sources SET policy = '{"messages_per_second": 0.01}'""")
    assert find_stalls(db) == {}


def test_a_queue_that_is_too_small_for_a_message_is_named(source, device):
    start_syncing(source, device)
    for bound in ("incoming_queue_bytes", "in_flight_bytes"):
        with pytest.raises(AssertionError, match=f"no batch fits in {bound}"):
            source.set_policy(**{bound: 10})
    source.set_policy(incoming_queue_bytes=1000)
    batch = json.dumps(device.table("t").batch(rows(1, 1, v="x" * 2000)))

    def refused():
        device._client.publish(device._topic(Up.ROWS), batch)
        return state(source)["too_large_bytes"]

    assert wait_until(refused, "the overview does not show it", step=0.5) == len(batch)
    assert "source_queue_full" in why(source) and "up_to_date" not in why(source)
    assert any("queue too small" in text for text, _ in needing_attention(source))
    source.set_policy(incoming_queue_bytes=10_000)
    assert state(source)["too_large_bytes"] is None
