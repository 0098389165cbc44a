"""Mirror writes that fail, and mirror writes that only have to wait."""

import psycopg
import pytest

from tests.pipeline.helpers import act, after_a_sweep, drained, ids, rows, start_syncing, story

CAUSES = {
    "dropped": (
        "ALTER TABLE dropped DROP COLUMN v",
        "ALTER TABLE dropped ADD COLUMN v text",
        'column "v"',
    ),
    "checked": (
        "ALTER TABLE checked ADD CONSTRAINT c CHECK (id < 1)",
        "ALTER TABLE checked DROP CONSTRAINT c",
        "check constraint",
    ),
    "revoked": (
        "REVOKE INSERT ON revoked FROM CURRENT_USER",
        "GRANT INSERT ON revoked TO CURRENT_USER",
        "permission denied",
    ),
    "deferred": (
        "ALTER TABLE deferred ADD CONSTRAINT d UNIQUE (_device) DEFERRABLE INITIALLY DEFERRED",
        "ALTER TABLE deferred DROP CONSTRAINT d",
        "unique constraint",
    ),
}


def test_five_failures_trip_the_breaker_with_no_more_traffic(source, device, db):
    for table, (cause, _, _) in CAUSES.items():
        start_syncing(source, device, table)
        db.execute(cause)
        device.send(table, rows(1, 2))
    for table, (_, _, error) in CAUSES.items():
        lineage = source.lineage(table, holds=["materialization"])
        assert (lineage["materialization_failure_count"], lineage["staged_rows"]) == (5, 2)
        assert error in lineage["materialization_last_error"]
    pauses = [device.next_control() for _ in CAUSES]
    assert {(c["control_kind"], c["source_table"]) for c in pauses} == {
        ("pause_lineage", t) for t in CAUSES
    }
    failures = source.items("/events", type="materialization_failed", source_table="dropped")
    assert [event["data"]["failure_count"] for event in failures] == [1, 2, 3, 4, 5]

    for _, cure, _ in CAUSES.values():
        db.execute(cure)
    after_a_sweep(source)
    for table in CAUSES:
        lineage = source.lineage(table)
        assert lineage["holds"] == ["materialization"]
        assert (
            act(source, lineage, "reset-materialization").json()["materialization_failure_count"]
            == 0
        )
        assert device.next_control()["control_kind"] == "resume_lineage"
        drained(source, device, table)
        assert ids(source, table) == [0, 1, 2]
        assert act(source, lineage, "reset-materialization").status_code == 409


@pytest.fixture
def tripped(source, device, db):
    source.set_policy(materialization_failure_limit=1, max_pending_rows_per_lineage=3)
    start_syncing(source, device)
    db.execute("ALTER TABLE t ADD CONSTRAINT c CHECK (id <> 1)")
    device.send("t", rows(1, 2))
    return source.lineage("t", holds=["materialization"])


def test_a_reset_without_resuming_leaves_an_operators_hold(source, device, db, tripped):
    db.execute("ALTER TABLE t DROP CONSTRAINT c")
    assert act(source, tripped, "reset-materialization", resume=False).json()["holds"] == [
        "operator"
    ]
    source.lineage("t", staged_rows=0, holds=["operator"])
    assert story(source, "paused operator")[2:] == [
        "pause_lineage",
        "paused materialization",
        "paused operator",
    ]


def test_a_reset_never_lifts_a_volume_hold(source, device, tripped):
    device.send("t", rows(3, 4))
    source.lineage("t", holds=["volume", "materialization"])
    source.set_policy(materialization_failure_limit=1000)
    assert act(source, tripped, "reset-materialization").json()["holds"] == ["volume"]
    after_a_sweep(source)
    assert source.lineage("t")["holds"] == ["volume"]
    assert [c["control_kind"] for c in source.items("/controls", device=device.name)] == [
        "pause_lineage"
    ]


def test_discarding_the_failing_rows_leaves_the_breaker_to_its_reset(source, device, tripped):
    assert act(source, tripped, "discard-staged").status_code == 409
    assert act(source, tripped, "discard-staged", force=True).json()["holds"] == ["materialization"]
    assert act(source, tripped, "reset-materialization").json()["status"] == "active"
    assert ids(source) == [0]


def test_bad_rows_harm_no_other_device_and_one_call_resets_them_all(source, db):
    source.set_policy(materialization_failure_limit=1)
    devices = [source.device(f"d{n}") for n in range(6)]
    devices[0].send("u", rows(0, 0))
    for device in devices:  # Staged, so that one transaction replays them all.
        device.send("t", rows(1, 1))
        device.send("t", [{"id": 2, "v": "bad" if device.name in ("d1", "d4") else "good"}])
        device.send("t", rows(3, 3))
        device.status()
    # Another schema makes the table, so that it has its constraint before the replay.
    first = source.device("first")
    first.send("t", [{"id": 0, "v": "", "extra": 0}])
    source.lineage("t", "first")
    source.call(
        "POST", f"/schema-reviews/{source.lineage('t', 'first')['awaited_reviews'][0]}/approve"
    )
    db.execute("ALTER TABLE t ADD CONSTRAINT no_bad CHECK (v <> 'bad')")
    source.approve("t")
    bad = [
        source.lineage("t", name, holds=["materialization"], staged_rows=2) for name in ("d1", "d4")
    ]
    for device in devices:
        if device.name in ("d1", "d4"):
            assert ids(source, device=device.name) == [1]
        else:
            assert drained(source, device)["materialization_failure_count"] == 0
            assert ids(source, device=device.name) == [1, 2, 3]

    db.execute("ALTER TABLE t DROP CONSTRAINT no_bad")
    reset = "/lineages/reset-materialization"
    assert source.call("POST", reset, {"source": source.name, "error": "other"})["lineages"] == []
    done = source.call("POST", reset, {"source": source.name, "error": "no_bad"})
    assert done["lineages"] == [each["id"] for each in bad]
    for device in (first, *devices):
        drained(source, device)
    assert len(source.mirror("t")) == 19


@pytest.mark.parametrize("lock", ["LOCK TABLE t", "SELECT FROM t FOR UPDATE"])
def test_a_lock_stages_rows_up_to_a_pause_that_lifts_by_itself(source, device, db, lock):
    source.set_policy(max_pending_rows_per_lineage=3, materialization_failure_limit=1)
    start_syncing(source, device)
    start_syncing(source, device, "free")
    with db.transaction():
        db.execute(lock)
        device.send("t", rows(0, 1))
        assert "lock" in source.lineage("t", staged_rows=2, status="active")["mirror_wait_reason"]
        device.send("t", rows(2, 3))
        device.send("free", rows(1, 1))
        assert device.next_control()["control_kind"] == "pause_lineage"
        drained(source, device, "free")
        assert source.lineage("t", holds=["volume"])["materialization_failure_count"] == 0
    assert device.next_control()["control_kind"] == "resume_lineage"
    assert drained(source, device)["mirror_wait_reason"] is None
    assert ids(source) == [0, 1, 2, 3]


def test_a_postgres_outage_trips_no_breaker(stack, source, device):
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, device)
    with psycopg.connect(source.endpoints.postgres_dsn) as locker:
        locker.execute(f"LOCK TABLE {source.name}.t")
        device.send("t", rows(1, 5))
        source.lineage("t", staged_rows=5)
        with stack.down("postgres"):
            locker.close()
            device.send("t", rows(6, 9))
    stack.wait_ready()
    drained(source, device)
    assert ids(source) == list(range(10))
    assert source.items("/events", type="materialization_failed") == []
    assert device.controls == []


def test_a_fault_in_replay_trips_that_lineage_alone_and_loses_nothing(source, device, db):
    source.set_policy(materialization_failure_limit=1)
    other = source.device("other")
    for each in (device, other):
        each.send("t", rows(1, 2))
        each.status()
    # The only batch that it has staged is said to have a row that it has not.
    damage = "UPDATE tidegate.staged_batches SET fresh = %s WHERE lineage_id = %s"
    db.execute(damage, [[9], source.lineage("t")["id"]])
    source.approve("t")
    lineage = source.lineage("t", holds=["materialization"], staged_rows=2)
    assert "IndexError" in lineage["materialization_last_error"]
    drained(source, other)
    db.execute(damage, [None, lineage["id"]])
    act(source, lineage, "reset-materialization")
    drained(source, device)
    assert ids(source) == [1, 1, 2, 2]
