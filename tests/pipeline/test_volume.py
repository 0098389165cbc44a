"""The volume hold. An unapproved schema keeps rows staged, so that the counts are exact."""

import json
from collections import Counter

import pytest

from tests.pipeline.helpers import act, after_a_sweep, drained, ids, refusals, rows, story
from tidegate.local.waiting import wait_until

HELD = ["schema_review", "volume"]


def size(batch):
    return len(json.dumps(batch).encode())


def test_the_default_cap_is_exact_and_the_whole_story_is_told(source, device):
    for first in range(1, 100_001, 4000):
        device.send("t", rows(first, first + 3999))
    source.lineage("t", staged_rows=100_000)
    after_a_sweep(source)
    assert source.lineage("t")["holds"] == ["schema_review"]
    assert device.controls == []

    device.auto_ack = False
    device.send("t", rows(100_001, 100_001))
    pause = device.next_control()
    assert pause["control_kind"] == "pause_lineage"
    assert (pause["source_table"], pause["server_watermark"]) == ("t", 100_001)
    assert pause["reason"] == "100001 staged rows exceed the cap of 100000"
    assert source.lineage("t", status="paused")["holds"] == HELD
    (control,) = source.items("/controls", device=device.name, open=True)
    assert control["control_id"] == pause["control_id"]

    device.ack(pause)
    device.status()
    assert source.items("/controls", device=device.name)[0]["outcome"] == "acknowledged"

    source.approve("t")
    resume = device.next_control()
    assert (resume["control_kind"], resume["server_watermark"]) == ("resume_lineage", 100_001)
    assert "reason" not in resume
    assert resume["state_version"] > pause["state_version"]
    drained(source, device)
    assert ids(source) == list(range(1, 100_002))
    assert story(source, "resumed", device=device.name) == [
        "paused schema_review",
        "pause_lineage",
        "paused volume",
        "resume_lineage",
        "resumed",
    ]


def test_the_byte_cap_alone_pauses_one_byte_above(source, device):
    at, above = (device.table(name).batch(rows(1, 3)) for name in ("t", "u"))
    above["rows"][0]["row"]["v"] += "!"
    source.set_policy(max_pending_bytes_per_lineage=size(at))
    device.publish(at)
    device.publish(above)
    assert device.next_control()["source_table"] == "u"
    assert source.lineage("u", holds=HELD)["staged_bytes"] == size(at) + 1
    assert source.lineage("t")["holds"] == ["schema_review"]


def test_a_resume_needs_both_measures_below_the_threshold(source, device):
    source.set_policy(max_pending_rows_per_lineage=79)
    batch = device.table("t").batch(rows(1, 80))
    device.publish(json.dumps(batch).encode().ljust(8000))
    assert device.next_control()["control_kind"] == "pause_lineage"
    for row_cap, byte_cap in ((100, 10**6), (10**6, 10_000), (90, 10**6), (10**6, 9000)):
        source.set_policy(
            max_pending_rows_per_lineage=row_cap, max_pending_bytes_per_lineage=byte_cap
        )
        after_a_sweep(source)
        assert source.lineage("t")["holds"] == HELD
    source.set_policy(max_pending_rows_per_lineage=101, max_pending_bytes_per_lineage=10_001)
    assert device.next_control()["control_kind"] == "resume_lineage"
    # The device may send again, but the review still holds the lineage.
    source.lineage("t", status="paused", holds=["schema_review"], staged_rows=80)
    assert "resumed" not in story(source, "resume_lineage", device=device.name)


def test_a_lowered_table_cap_pauses_that_table_with_no_traffic(source, device):
    for table in ("t", "u"):
        device.send(table, rows(1, 5))
    source.lineage("u", staged_rows=5)
    source.set_policy(tables={"t": {"max_pending_rows_per_lineage": 4}})
    assert device.next_control()["source_table"] == "t"
    assert source.lineage("u")["holds"] == ["schema_review"]


def test_a_device_that_is_offline_at_the_pause_gets_it_on_reconnecting(source, device):
    device.send("t", rows(1, 5))
    source.lineage("t", staged_rows=5)
    device.disconnect()
    source.set_policy(max_pending_rows_per_lineage=4)
    story(source, "paused volume")
    assert source.items("/controls", open=True)
    device.connect()
    assert device.next_control()["control_kind"] == "pause_lineage"
    wait_until(lambda: not source.items("/controls", open=True), "the control stays open")


def test_the_source_cap_holds_whoever_stages_until_the_source_has_room(source, device):
    large = device.send("large", rows(1, 200))
    source.lineage("large", staged_rows=200)
    source.set_policy(max_pending_bytes_per_source=size(large))
    device.send("small", rows(1, 1))
    pause = device.next_control()
    assert (pause["source_table"], "source's" in pause["reason"]) == ("small", True)
    assert source.lineage("large")["holds"] == ["schema_review"]

    source.approve("large")
    resume = device.next_control()
    assert (resume["source_table"], resume["control_kind"]) == ("small", "resume_lineage")
    assert source.lineage("small")["staged_rows"] == 1


@pytest.mark.parametrize("is_chained", [False, True])
def test_a_device_that_ignores_its_pause_meets_a_ceiling(source, is_chained):
    device = source.device(chained=is_chained)
    source.set_policy(
        max_pending_rows_per_lineage=1, incoming_queue_bytes=60_000, in_flight_bytes=40_000
    )
    for n in range(7):
        batch = device.table("t").batch(rows(2 * n + 1, 2 * n + 2))
        device.publish(json.dumps(batch).encode().ljust(20_000))
        device.status()
    assert refusals(source, device) == ["lineage_over_capacity"]
    source.lineage("t", staged_bytes=120_000, server_watermark=12)
    (letter,) = source.items("/dead-letters")
    assert source.api.post(f"/dead-letters/{letter['id']}/retry").status_code == 409

    source.approve("t")
    source.lineage("t", status="active", staged_rows=0)
    if is_chained:
        told = [t["rejected"] for r in device.receipts for t in r["tables"] if "rejected" in t]
        assert [(each["batch_id"], each["code"]) for each in told] == [
            (batch["batch_id"], "lineage_over_capacity")
        ]
        assert not letter["retryable"]
        device.publish(batch)
    else:
        assert source.call("POST", f"/dead-letters/{letter['id']}/retry") == {"outcome": "accepted"}
        assert source.items("/dead-letters") == []
    drained(source, device)
    assert ids(source) == list(range(1, 15))


def test_holds_that_pause_the_device_share_one_pause_and_one_resume(source, device):
    source.set_policy(max_pending_rows_per_lineage=1)
    device.send("t", rows(1, 2))
    lineage = source.lineage("t", holds=HELD)
    assert act(source, lineage, "resume").status_code == 409
    assert act(source, lineage, "pause", reason="a move").json()["holds"] == [*HELD, "operator"]
    assert act(source, lineage, "pause").status_code == 409

    source.approve("t")
    source.lineage("t", holds=["operator"], staged_rows=0)
    device.send("t", rows(3, 3))  # It was on its way. An operator's hold stops no mirror write.
    device.status()
    assert ids(source) == [1, 2, 3]
    assert act(source, lineage, "resume").json()["status"] == "active"
    assert story(source, "resumed") == [
        "paused schema_review",
        "pause_lineage",
        "paused volume",
        "paused operator",
        "resume_lineage",
        "resumed",
    ]
    actions = {entry["action"] for entry in source.items("/audit")}
    assert {"lineage.pause", "lineage.resume", "review.approve"} <= actions


@pytest.mark.parametrize("place", [1, 2])
def test_replay_takes_a_fleets_large_batches_a_few_at_a_time(source, place):
    fleet = [source.device(f"device-{n}") for n in range(6)]
    for device in fleet:
        for n in range(1, 6):
            device.send("t", rows(n, n, v="x" * (1_000_000 if n == place else 1)))
    for device in fleet:
        source.lineage("t", device.name, staged_rows=5)
    source.approve("t")

    def transactions():
        written = [event["data"] for event in source.items("/events", type="materialized")]
        large = [w for w in written if w["first_commit_seq"] <= place <= w["last_commit_seq"]]
        return len(large) == len(fleet) and Counter(each["occurred_at"] for each in large)

    assert max(wait_until(transactions, "not all were replayed").values()) <= 2
