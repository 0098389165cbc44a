"""The compact format between the real agent and the cloud in memory, and rows' last versions."""

import json

import pytest

from tests.device.application import fill
from tidegate.device.link.messages import ROWS, STATUS
from tidegate.device.settings.selection import Rules, TableRule


def formats(rig, channel):
    return [
        "json" if m.payload[:1] == b"{" else "compact" for m in rig.wire if m.channel == channel
    ]


def change_both(rig, value):
    rig.wire.clear()
    rig.app.run(f"BEGIN; UPDATE t SET v = {value}; UPDATE other SET v = {value}; COMMIT")
    rig.sync()


def test_a_flush_is_one_small_message_with_one_receipt(synced):
    receipts = []
    synced.downlink = lambda message: receipts.append(message) or [message]
    change_both(synced, 7)
    ((channel, payload),) = synced.wire
    assert channel == ROWS and len(payload) < 150
    assert [len(each.payload) < 40 for each in receipts] == [True]


def test_an_idle_status_and_its_answer_are_tiny_and_keep_their_interval(synced):
    synced.start(status_interval=300)
    synced.wait(301)
    receipts, synced.wire = [], []
    synced.downlink = lambda message: receipts.append(message) or [message]
    synced.wait(900)
    assert formats(synced, STATUS) == ["compact"] * 3
    assert max(len(message.payload) for message in synced.wire + receipts) <= 20
    assert synced.cloud.status.status_interval == 300


@pytest.mark.parametrize("who", ["cloud", "agent"])
def test_it_is_all_json_unless_both_sides_want_the_format(synced, who):
    synced.cloud.offers_compact = who != "cloud"
    synced.start(wire_format="json" if who == "agent" else "compact")
    change_both(synced, 7)
    synced.wait(61)
    assert (formats(synced, ROWS), formats(synced, STATUS)) == (["json"] * 2, ["json"] * 3)


def test_it_returns_to_json_when_the_cloud_is_rolled_back_under_the_connection(synced):
    synced.cloud.offers_compact = False
    synced.uplink = lambda message: [message] * (message.payload[:1] == b"{")
    change_both(synced, 7)
    assert formats(synced, ROWS) == ["compact", "json", "json"]


@pytest.mark.parametrize("is_told", [True, False])
def test_a_cloud_that_forgot_the_headings_and_the_status_is_told_again(synced, is_told):
    synced.cloud.headings, synced.cloud.status = {}, None
    lost = iter(range(0 if is_told else 2))
    synced.downlink = lambda message: [message] * (next(lost, None) is None)
    change_both(synced, 7)
    assert (synced.epochs("t"), synced.epochs("other")) == (1, 1)
    change_both(synced, 8)
    assert [len(message.payload) < 150 for message in synced.wire] == [True]


def test_headings_are_told_again_while_rows_keep_coming(synced):
    synced.start(flush_interval=0.5)
    change_both(synced, 7)
    synced.cloud.headings = {}
    for number in range(10, 20):
        synced.app.run(fill("t", 1, start=number))
        synced.wait(1)
    assert len(synced.cloud.rows("t")) >= 12


def test_messages_stay_within_a_small_limit_when_expanded(synced):
    synced.cloud.max_payload_bytes = 3000
    synced.wait(61)
    synced.app.run(f"{fill('t', 300, start=10)}; {fill('other', 300, start=10)}")
    synced.sync()


def test_only_a_row_s_last_version_in_a_flush_is_sent(synced):
    synced.start(flush_interval=60)
    synced.wait(2)
    for statement in (
        "INSERT INTO t VALUES (4, 'a'), (5, 'a')",
        "UPDATE t SET v = 'b' WHERE id IN (1, 2, 4)",
        "UPDATE t SET v = 'c' WHERE id IN (1, 4); DELETE FROM t WHERE id IN (2, 5)",
    ):
        synced.app.run(statement)
        synced.wait(2)
    assert synced.status("t").buffered_rows == 6
    synced.sync()
    assert sorted((pk["id"], op) for op, pk in synced.changes()) == [
        *((1, "update"), (2, "delete"), (2, "update"), (4, "insert"), (5, "delete"), (5, "insert"))
    ], "a deleted row's last version too"
    assert (synced.status("t").buffered_rows, synced.status("t").buffered_bytes) == (0, 0)


def test_an_every_change_table_sends_each_version(synced):
    synced.start(flush_interval=60, rules=Rules(None, [], [TableRule("t", every_change=True)]))
    synced.sync()
    synced.sent.clear()
    for value in "abc":
        synced.app.run(f"UPDATE t SET v = '{value}' WHERE id = 1")
        synced.wait(2)
    synced.sync()
    assert [row["row"]["v"] for batch in synced.batches() for row in batch["rows"]] == [*"abc"]


def test_a_snapshot_is_whole_at_its_end_though_a_row_changes_before_it_leaves(synced, monkeypatch):
    synced.app.run("ALTER TABLE t RENAME v TO w")
    lineage = synced.agent._tables.lineages["t"]
    epoch = lineage.progress.epoch
    with monkeypatch.context() as patch:
        patch.setattr("tidegate.device.link.scheduler.next_batch", lambda *_: None)
        synced.until(lambda: lineage.progress.epoch != epoch and lineage.progress.complete_at)
        synced.app.run("UPDATE t SET w = 'later' WHERE id = 1")
        synced.wait(2)
    synced.sync()
    snapshot = json.loads(next(payload for channel, payload in synced.sent if channel == ROWS))
    assert snapshot["snapshot_complete"] and len(snapshot["rows"]) == 3
