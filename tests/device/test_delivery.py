"""Every change is sent until it is receipted, and one table's trouble is its own."""

import itertools
import json
import random

import pytest

from tests.device.application import fill
from tidegate.device.link.connection import reconnect_delay
from tidegate.device.link.messages import (
    CONTROL,
    RECEIPT,
    ROWS,
    STATUS,
    VERIFY_REQUEST,
)
from tidegate.device.queue.changes import BATCH_BYTES


def losing(channel, count):
    """A way that drops the first messages on one channel."""
    seen = itertools.count()
    return lambda message: [] if message.channel == channel and next(seen) < count else [message]


def test_the_schema_hash_is_that_of_the_published_example(rig):
    rig.app.run("CREATE TABLE device_state(id INTEGER PRIMARY KEY NOT NULL, mode TEXT)")
    rig.sync()
    [batch] = rig.batches()
    expected = "4d8f17a536ca112722082d44a2dfa63422465223a25d61f95c89302e858ad5e0"
    assert batch["schema_hash"] == expected
    assert (batch["rows"], batch["snapshot_complete"]) == ([], True)


def test_changes_wait_for_the_flush_and_share_a_batch(synced):
    for n in range(20):
        synced.app.run(f"INSERT INTO t VALUES ({10 + n}, 0)")
        synced.wait(0.5)
    synced.sync()
    assert 4 <= len(synced.batches()) <= 5


def test_a_full_batch_does_not_wait_for_the_flush(synced):
    synced.start(flush_interval=1000)
    synced.sync()
    synced.app.run(fill("t", 30, "printf('%.50000c', 'x')", start=4))
    synced.wait(3)
    assert len(synced.cloud.rows("t")) > 20
    assert max(len(message.payload) for message in synced.sent) <= BATCH_BYTES


def test_no_batch_leaves_before_a_status_is_answered(synced):
    synced.app.run("DELETE FROM t")
    synced.start()
    synced.uplink = lambda _: []
    synced.wait(100)
    assert {message.channel for message in synced.sent} == {STATUS}
    assert 4 <= len(synced.sent) <= 6, "it asks again, ever less often"


@pytest.mark.parametrize("count", [1, 5])
def test_a_batch_that_the_broker_drops_is_sent_again(synced, count):
    synced.uplink = losing(ROWS, count)
    synced.app.run("DELETE FROM t")
    synced.sync()
    assert len(synced.batches()) == count + 1


def test_a_lost_receipt_costs_a_status_and_no_batch(synced):
    synced.downlink = losing(RECEIPT, 1)
    synced.app.run("DELETE FROM t")
    synced.sync()
    assert [message.channel for message in synced.sent] == [ROWS, STATUS]


def test_one_gap_is_answered_by_one_resend(synced):
    held = []
    synced.downlink = lambda message: held.append(message) or []
    synced.uplink = losing(ROWS, 1)
    synced.app.run(fill("t", 4, "printf('%.400000c', 'x')", start=4))
    synced.until(lambda: len(synced.batches()) == 4)
    synced.downlink = lambda message: [message]
    for message in held:
        synced.tell(message)
        synced.step()
    synced.sync()
    assert [batch["first_commit_seq"] for batch in synced.batches()] == [4, 5, 6, 7] * 2


def test_a_refused_table_is_retried_with_backoff_while_the_others_go_on(synced):
    synced.cloud.full_tables = {"t"}
    synced.app.run("DELETE FROM t; DELETE FROM other")
    synced.wait(120)
    assert 5 <= len(synced.batches("t")) <= 8
    assert "lineage_over_capacity: it is full" in synced.status("t").problem
    assert synced.cloud.rows("other") == []
    synced.cloud.full_tables = set()
    synced.sync()
    assert synced.status("t").problem is None


def test_a_busy_table_does_not_starve_another_on_a_narrow_line(synced):
    synced.link = synced.link._replace(room=1)
    synced.start(flush_interval=0.001)
    synced.app.run(fill("t", 40, "printf('%.400000c', 'x')", start=4))
    synced.until(lambda: len(synced.batches()) == 3)
    synced.app.run("DELETE FROM other")
    synced.sync()
    assert [batch["source_table"] for batch in synced.batches()].index("other") <= 6


@pytest.mark.parametrize("value", ["zeroblob(9000)", "printf('%.20000c', 'x')"])
def test_a_row_too_large_is_reported_and_sent_once_it_fits(synced, value):
    synced.cloud.max_payload_bytes = 10_000
    synced.wait(61)
    synced.app.run(f"INSERT INTO t VALUES (4, {value}), (5, 'small')")
    synced.settle()
    assert synced.changes() == [("insert", {"id": 5})]
    status = [json.loads(payload) for channel, payload in synced.sent if channel == STATUS][-1]
    errors = {table["source_table"]: table["capture_error"] for table in status["tables"]}
    assert errors == {"t": 'rows too large to send, among them {"id":4}', "other": None}

    synced.cloud.max_payload_bytes = 100_000
    synced.wait(61)
    synced.sync()
    assert synced.status("t").problem is None


def test_a_queued_row_that_no_longer_fits_blocks_nothing(synced):
    synced.set_online(False)
    synced.app.run("INSERT INTO t VALUES (4, zeroblob(9000)), (5, 'small')")
    synced.wait(2)
    synced.cloud.max_payload_bytes = 10_000
    synced.set_online(True)
    synced.settle()
    assert sorted(row["id"] for row in synced.cloud.rows("t")) == [1, 2, 3, 5]


@pytest.mark.parametrize("channel", [CONTROL, RECEIPT, VERIFY_REQUEST])
@pytest.mark.parametrize(
    "payload",
    [b"", b"\xff", b"[]", b"[" * 100_000, b'{"format_version": 2}', b'{"tables": [1]}'],
    ids=["empty", "binary", "array", "deep", "newer", "misshapen"],
)
def test_a_malformed_message_is_logged_and_passed_over(synced, caplog, channel, payload):
    synced.tell((channel, payload))
    synced.app.run("DELETE FROM t")
    synced.sync()
    assert f"ignored a message on {channel}" in caplog.text


def test_a_fleet_reconnects_spread_out_and_ever_later():
    random.seed(1)
    first, late = ([reconnect_delay(failures) for _ in range(1000)] for failures in (0, 5000))
    assert 0 < min(first) < max(first) <= 1
    assert 10 < min(late) < 15 < 55 < max(late) <= 60
