"""When messages are lost that a base-protocol device will not send again, its table gets a gap."""

from unittest.mock import Mock

import httpx
import pytest

from tests.pipeline.helpers import rows, start_syncing
from tidegate.connectors.rabbitmq.repair import repair
from tidegate.errors import Unavailable
from tidegate.ingest.store import checkpoints
from tidegate.ingest.transaction import ingest
from tidegate.local.waiting import wait_until
from tidegate.retention.own_tables import delete_expired
from tidegate.settings import Settings
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up


def gaps(rig):
    rig.sweep()
    query = """
        SELECT source_table || ': ' || (gap ->> 'cause')
        FROM tidegate.edge_table_lineages, jsonb_array_elements(gaps) AS gap ORDER BY 1"""
    return rig.column(query)


@pytest.fixture
def mixed(rig):
    """Beside `t`, the device has the table `u`, and another device has a chained table."""
    batches = [TableScript(name, chained=name == "c").batch(rows(0, 0)) for name in "uc"]
    ingest(rig.db, [rig.record(batches[0]), rig.record(batches[1], device="agent")])
    return rig


@pytest.mark.parametrize(
    "limit", [{"dead_letter_retention_hours": 0}, {"dead_letter_bytes_per_source": 0}], ids=str
)
@pytest.mark.parametrize(
    ("message", "channel", "device", "expected"),
    [
        (b"{cut short", Up.ROWS, "d", ["t: dead_letter_expired", "u: dead_letter_expired"]),
        (None, Up.ROWS, "d", ["t: dead_letter_expired"]),
        (b"{cut short", Up.ACK, "d", []),
        (b"{cut short", Up.ROWS, "agent", []),
    ],
)
def test_a_refused_batch_that_nobody_retried(mixed, limit, message, channel, device, expected):
    message = message or mixed.t.batch(rows(1, 1)) | {"last_commit_seq": 99}
    ingest(mixed.db, [mixed.record(message, channel, device)])
    assert (len(mixed.codes()), gaps(mixed)) == (1, [])
    delete_expired(mixed.db, Settings.model_construct(**limit))
    assert (mixed.codes(), gaps(mixed)) == ([], expected)


@pytest.mark.parametrize(
    ("topic", "skipped_to", "lost"),
    [("same", {}, False), ("same", {0: 5, 1: 9}, False), ("same", {0: 6}, True), ("new", {}, True)],
)
def test_records_that_kafka_lost_before_a_worker_read_them(mixed, topic, skipped_to, lost):
    incarnation = checkpoints.read_incarnation(mixed.db)
    mixed.db.execute("TRUNCATE tidegate.ingress_checkpoints")
    checkpoints.save(mixed.db, incarnation, "same", {0: 5, 1: 5}, {})
    assert checkpoints.read(mixed.db, topic).offsets[0] == (5 if topic == "same" else 0)
    checkpoints.save(mixed.db, incarnation, topic, {0: 7}, skipped_to)
    assert gaps(mixed) == ["t: kafka_lost_records", "u: kafka_lost_records"] * lost


@pytest.mark.parametrize(("first", "lost"), [(4, False), (5, False), (6, True)])
def test_an_expiry_shows_once_and_with_no_further_record(mixed, first, lost):
    mixed.db.execute("TRUNCATE tidegate.ingress_checkpoints")
    checkpoints.save(mixed.db, checkpoints.read_incarnation(mixed.db), "same", {0: 5}, {})
    assert checkpoints.read(mixed.db, "same", {0: first}).start_offset(0, 5) == max(first, 5)
    assert gaps(mixed) == ["t: kafka_lost_records", "u: kafka_lost_records"] * lost
    checkpoints.read(mixed.db, "same", {0: first})
    assert mixed.column("SELECT cause FROM tidegate.pending_gaps") == []


def causes(source, device):
    told = source.call("GET", f"/sources/{source.name}/devices/{device.name}/why")
    return [finding["cause"] for table in told["tables"] for finding in table["findings"]]


def test_a_mirror_that_is_made_again_without_its_rows(source, device, db):
    start_syncing(source, device)
    db.execute("DROP TABLE t")
    (review,) = source.items("/schema-reviews")
    source.call("POST", f"/schema-reviews/{review['id']}/approve")
    assert [gap["cause"] for gap in source.lineage("t")["gaps"]] == ["no_snapshot"]
    assert "data_gap" in causes(source, device)


def test_a_broker_that_has_lost_the_sources_queue(source, device, db):
    start_syncing(source, device)
    with httpx.Client(base_url=f"{source.endpoints.broker_admin_url}/api", trust_env=False) as http:
        for policy in http.get("/policies/%2F").json():
            if source.name in policy["name"]:
                http.delete(f"/policies/%2F/{policy['name']}").raise_for_status()
        http.delete("/queues/%2F/tidegate.overflow").raise_for_status()
    wait_until(lambda: "data_gap" in causes(source, device), "there is no gap", step=0.3)
    assert [gap["cause"] for gap in source.lineage("t")["gaps"]] == ["broker_lost_queue"]


def test_a_lost_queue_is_a_gap_even_if_its_repair_fails_half_way(mixed):
    broker = Mock(**{f"{each}.return_value": [] for each in ("usernames", "queues", "listing")})
    broker.has_queue.side_effect = Unavailable("the broker is gone again")
    with pytest.raises(Unavailable):
        repair(Settings.model_construct(), broker, mixed.db)
    # The policies are back, and a connector makes the queue. So the next repair sees no loss.
    broker.cap_queue.assert_called()
    assert gaps(mixed) == ["t: broker_lost_queue", "u: broker_lost_queue"]


def test_the_error_of_a_mirror_write_quotes_no_value(rig):
    rig.db.execute(f"ALTER TABLE {rig.name}.t ADD CHECK (v::integer > 0) NOT VALID")
    ingest(rig.db, [rig.record(rig.t.batch([{"id": 1, "v": 'call "555" 0100'}]))])
    assert rig.errors() == ['invalid input syntax for type integer: "..."']
