"""Discarding, deleting, and looking at rows."""

from tests.pipeline.helpers import act, drained, ids, rows, start_syncing, story
from tidegate.db import locks
from tidegate.local.waiting import wait_until
from tidegate.sources.store import get_source


def test_discarding_releases_review_and_volume_and_asks_for_a_snapshot(source, chained):
    source.set_policy(max_pending_rows_per_lineage=1)
    chained.send("t", rows(1, 2))
    lineage = source.lineage("t", holds=["schema_review", "volume"])
    after = act(source, lineage, "discard-staged").json()
    assert (after["status"], after["staged_rows"], after["staged_bytes"]) == ("active", 0, 0)
    assert story(source, "resumed")[-2:] == ["resume_lineage", "resumed"]
    assert chained.status("t")["tables"][0]["next"] == "snapshot"
    assert source.items(f"/lineages/{lineage['id']}/staged-rows") == []
    assert act(source, lineage, "discard-staged").status_code == 409


def test_a_base_device_cannot_be_asked_for_a_snapshot(source, device):
    lineage = start_syncing(source, device)
    for action in ("snapshot", "verify"):
        answer = act(source, lineage, action)
        assert (answer.status_code, "base protocol" in answer.json()["detail"]) == (409, True)


def test_deleting_a_lineage_removes_its_rows_and_the_device_starts_again(source, chained):
    other = source.device("other")
    lineage = start_syncing(source, chained, first=rows(1, 3))
    other.send("t", rows(1, 2))
    drained(source, other)
    act(source, lineage, "pause")
    pause = chained.next_control()
    source.call("DELETE", f"/lineages/{lineage['id']}")
    resume = chained.next_control()
    assert resume["control_kind"] == "resume_lineage"
    assert resume["state_version"] > pause["state_version"]
    assert source.api.get(f"/lineages/{lineage['id']}").status_code == 404
    assert {row["_device"] for row in source.mirror("t")} == {"other"}
    receipt = chained.status("t")["tables"][0]
    assert (receipt["server_watermark"], receipt["paused"]) == (0, False)
    assert source.items("/controls", open=True) == []

    chained.table("t").new_epoch()
    chained.send("t", rows(2, 3), snapshot_complete=True)
    drained(source, chained)
    assert ids(source, device="device-1") == [2, 3]


def test_staged_and_mirrored_rows_come_in_pages(source, device):
    device.send("t", rows(1, 3))
    device.send("t", rows(4, 5), deletes=[{"id": 1}])
    path = f"/lineages/{source.lineage('t', staged_rows=6)['id']}"
    staged = source.items(f"{path}/staged-rows", limit=2)
    assert [(each["commit_seq"], each["row"]) for each in staged] == list(
        enumerate([*rows(1, 5), None], 1)
    )
    source.approve("t")
    drained(source, device)
    assert [each["row"] for each in source.items(f"{path}/mirror-rows", limit=3)] == rows(2, 5)


def test_a_delete_gives_way_to_an_approval_and_to_a_lock_on_the_mirror(source, device, db):
    path = f"/lineages/{start_syncing(source, device)['id']}"
    with db.transaction():  # An amendment would write back the rows that it has read.
        locks.lock_mappings(db, get_source(db, source.name).id, "t")
        assert source.api.delete(path).status_code == 409
    with db.transaction():  # The device's other tables would wait as long as the delete did.
        db.execute("LOCK TABLE t")
        answer = source.api.delete(path)
    assert (answer.status_code, "locked" in answer.json()["detail"]) == (503, True)
    assert ids(source) == [0]


def test_what_a_purged_source_left_in_kafka_is_not_for_the_next_of_its_name(stack, source, device):
    path = f"/sources/{source.name}"
    with stack.frozen("worker-1"):
        device.send("secret", rows(1, 1))
        wait_until(
            lambda: source.call("GET", path)["state"]["in_flight_bytes"], "it is not in Kafka"
        )
        device.disconnect()
        source.call("DELETE", path, purge=True)
        source.call("POST", "/sources", {"name": source.name})
    stack.wait_ready()
    successor = source.device()
    successor.send("t", rows(1, 1))
    source.lineage("t")
    assert [each["source_table"] for each in source.items("/lineages")] == ["t"]
