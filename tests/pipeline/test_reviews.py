"""Schema reviews, for a fleet whose application changes."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from tests.pipeline.helpers import act, after_a_sweep, as_sent, drained, ids, rows, start_syncing
from tidegate.local.waiting import wait_until

V1 = {"id": "INTEGER", "v": "TEXT"}


def send_as(device, columns, *changes, **fields):
    device.table("t").columns = columns
    return device.send("t", changes, **fields)


def decide(source, review, verb, **body):
    return source.api.post(f"/schema-reviews/{review['id']}/{verb}", json=body or None)


def test_one_review_covers_the_fleet_and_pauses_no_device(source, chained):
    second = source.device("second")
    for device in (chained, second):
        device.send("t", rows(1, 2))
        source.lineage("t", device.name, holds=["schema_review"], staged_rows=2)
    assert chained.status("t")["tables"][0]["paused"] is False
    review = source.review("t")
    assert (review["devices_waiting"], review["staged_rows"]) == (["device-1", "second"], 4)
    assert review["sample_rows"][:2] == rows(1, 2)
    assert [column["name"] for column in review["diff"]["added"]] == ["id", "v"]
    made = [each.split()[2] for each in review["ddl"] if each.startswith("CREATE TABLE")]
    assert made == [f'"{source.name}"."{name}"' for name in ("t", "t__history")]

    source.approve("t")
    later = source.device("later")
    later.send("t", rows(1, 2))
    for device in (chained, second, later):
        drained(source, device)
    assert len(source.mirror("t")) == 6
    assert len(source.items("/schema-reviews")) == 1
    assert source.items("/controls") == []
    later.status()
    assert source.items("/events", device="later", type="ingestion_paused") == []


def test_new_schemas_are_classified(source, device):
    start_syncing(source, device)
    send_as(device, V1, {"id": 1, "v": ""}, schema_hash="another name")
    send_as(device, V1 | {"w": "REAL"}, {"id": 1, "v": "", "w": 0.5})
    send_as(device, {"id": "INTEGER", "renamed": "TEXT"}, {"id": 1, "renamed": ""})
    send_as(device, {"id": "INTEGER", "v": "REAL"}, {"id": 1, "v": 0.5})
    send_as(device, {"id": "INTEGER"}, {"id": 1})
    device.status()
    assert [
        each["classification"] for each in source.items("/schema-reviews", status="queued")
    ] == [
        "compatible_mapped",
        "compatible_additive",
        "ambiguous",
        "breaking",
        "breaking",
    ]


def test_the_policy_approves_additive_schemas_only(source, device):
    start_syncing(source, device)
    send_as(device, V1 | {"w": "REAL"}, {"id": 1, "v": "", "w": 0.5})
    source.lineage("t", holds=["schema_review"])
    source.set_policy(allow_additive_continue=True)
    drained(source, device)
    send_as(device, V1 | {"w": "REAL", "x": "TEXT"}, {"id": 2, "v": "", "w": 0.5, "x": "new"})
    drained(source, device)
    assert [row["x"] for row in source.mirror("t")] == [None, None, "new"]
    send_as(device, {"id": "INTEGER"}, {"id": 3})
    assert source.review("t")["classification"] == "breaking"


def test_versions_sync_side_by_side_and_through_a_rollback(source, device):
    old = source.device("old")
    start_syncing(source, device)
    v2 = {"id": "INTEGER", "label": "TEXT", "extra": "INTEGER", "secret": "TEXT"}
    send_as(device, v2, {"id": 1, "label": "new", "extra": 7, "secret": "s"})
    source.approve("t", columns={"label": {"name": "v"}, "secret": {"ignore": True}})
    old.send("t", rows(1, 1))
    drained(source, old)
    drained(source, device)
    mirrored = source.mirror("t")
    assert [(r["v"], r["extra"], r["_exact"]) for r in mirrored] == [
        ("v0", None, None),
        ("new", 7, None),
        ("v1", None, None),
    ]
    assert "secret" not in mirrored[0]

    send_as(device, V1, {"id": 1, "v": "rolled back"})
    drained(source, device)
    assert [(r["v"], r["extra"]) for r in source.mirror("t")][1] == ("rolled back", None)


def test_a_text_column_takes_numbers_and_is_not_narrowed(source, device):
    start_syncing(source, device)
    send_as(device, {"id": "INTEGER", "v": "REAL"}, {"id": 1, "v": 0.5})
    review = source.review("t")
    clash = decide(source, review, "approve", columns={"v": {"name": "v"}})
    assert (clash.status_code, "another name" in clash.json()["detail"]) == (422, True)
    source.approve("t")
    assert as_sent(source, drained(source, device)) == [{"id": 0, "v": "v0"}, {"id": 1, "v": 0.5}]
    assert [row["_exact"] for row in source.mirror("t")] == [None, None]


def test_deletes_and_snapshots_reach_every_table_that_a_lineage_wrote(source, chained):
    start_syncing(source, chained, first=rows(1, 3))
    send_as(chained, {"id": "INTEGER"}, {"id": 4}, deletes=[{"id": 1}])
    source.approve("t", table="t_v2")
    drained(source, chained)
    assert (ids(source), ids(source, "t_v2")) == ([2, 3], [4])
    chained.table("t").new_epoch()
    chained.send("t", [{"id": 2}], snapshot_complete=True)
    drained(source, chained)
    assert (ids(source), ids(source, "t_v2")) == ([], [2])


def test_rejection_keeps_the_rows_and_can_be_undone(source, device):
    device.send("t", rows(1, 2))
    review = source.review("t")
    for _ in range(2):
        rejected = decide(source, review, "reject", reason="not yet", action_version=1).json()
        assert (rejected["status"], rejected["action_version"], rejected["reason"]) == (
            "rejected",
            2,
            "not yet",
        )
    device.send("t", rows(3, 3))
    source.lineage("t", holds=["schema_review"], staged_rows=3)
    assert decide(source, review, "approve", action_version=1).status_code == 409
    for _ in range(2):
        assert decide(source, review, "approve", action_version=2).json()["action_version"] == 3
    assert decide(source, review, "reject").status_code == 409
    drained(source, device)
    assert ids(source) == [1, 2, 3]
    device.status()
    told = [e["type"].split(".")[-2] for e in source.items("/events", type="edge_schema_review")]
    assert told == ["queued", "rejected", "approved"]


def test_of_racing_decisions_one_wins(source, device):
    device.send("t", rows(1, 1))
    review = source.review("t")
    with ThreadPoolExecutor(6) as pool:
        racing = [
            pool.submit(decide, source, review, "approve", action_version=1, table=f"t{n}")
            for n in range(5)
        ]
        racing.append(pool.submit(decide, source, review, "reject", action_version=1))
    assert sorted(each.result().status_code for each in racing) == [200] + [409] * 5


def test_choices_that_cannot_be_followed_change_nothing(source, device, db):
    start_syncing(source, device, "taken")
    db.execute("CREATE TABLE mine (id integer)")
    device.send("t", rows(1, 1))
    review = source.review("t")
    for body in (
        {"table": "taken"},
        {"table": "mine"},
        {"table": "x" * 64},
        {"columns": {"nothing": {"ignore": True}}},
        {"columns": {"v": {"name": "_device"}}},
        {"columns": {"v": {"name": "same"}, "id": {"name": "same"}}},
        {"columns": {"v": {"type": "text; DROP TABLE mine"}}},
    ):
        assert decide(source, review, "approve", **body).status_code == 422, body
    assert source.review("t") == review


def test_an_amendment_carries_the_mirrored_rows_over(source, device):
    sent = [{"id": 1, "at": "2026-01-02 03:04:05", "n": "12"}, {"id": 2, "at": "never", "n": None}]
    device.send("t", sent)
    review = source.approve("t")
    lineage = drained(source, device)
    changes = {"at": {"type": "timestamp"}, "n": {"name": "count"}}
    assert decide(source, review, "approve", columns=changes).status_code == 200
    first, second = source.mirror("t")
    assert (first["at"], first["count"], first["_exact"]) == (
        datetime(2026, 1, 2, 3, 4, 5),
        "12",
        None,
    )
    assert (second["at"], second["_exact"]) == (None, {"at": "never"})
    assert first["at_was_text"] == "2026-01-02 03:04:05"
    assert as_sent(source, lineage) == sent

    assert decide(source, review, "approve", table="moved").status_code == 200
    assert as_sent(source, lineage) == sent
    device.send("t", deletes=[{"id": 1}])
    drained(source, device)
    assert ids(source) == ids(source, "moved") == [2]


def test_mirroring_an_ignored_column_asks_for_a_snapshot(source, chained):
    chained.send("t", rows(1, 1))
    review = source.approve("t", columns={"v": {"ignore": True}})
    drained(source, chained)
    assert decide(source, review, "approve", columns={"v": {"ignore": False}}).status_code == 200
    assert chained.status("t")["tables"][0]["next"] == "snapshot"


def test_approving_again_repairs_a_dropped_table(source, chained, db):
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, chained)
    db.execute("DROP TABLE t")
    chained.send("t", rows(1, 1))
    lineage = source.lineage("t", holds=["materialization"])
    assert decide(source, source.items("/schema-reviews")[0], "approve").status_code == 200
    act(source, lineage, "reset-materialization")
    assert drained(source, chained)["snapshot_requested"]
    assert ids(source) == [1]


def test_a_hash_alone_means_the_columns_last_sent_with_it(source, device):
    send_as(device, V1, {"id": 1, "v": "a"}, schema_hash="h")
    source.approve("t")
    device.send("t", rows(2, 2), schema_hash="h", schema_columns=None)
    drained(source, device)
    send_as(device, V1 | {"w": "TEXT"}, {"id": 3, "v": "", "w": "x"}, schema_hash="h")
    device.send("t", rows(4, 4, w="y"), schema_hash="h", schema_columns=None)
    source.lineage("t", staged_rows=2)
    source.approve("t")
    drained(source, device)
    assert [row["w"] for row in source.mirror("t")] == [None, None, "x", "y"]


def test_an_observation_is_recorded_and_opens_no_review(source, device):
    seen = {"source_table": "t", "schema_hash": "h", "observed_at": "2026-01-02T03:04:05Z"}
    device.publish({"format_version": 1, **seen}, "sync/schema/observe")
    (recorded,) = wait_until(lambda: source.items("/schema-observations"), "nothing was recorded")
    assert seen.items() <= recorded.items()
    assert source.items("/schema-reviews") == source.items("/lineages") == []


def test_the_policy_does_not_approve_without_end(source, device):
    start_syncing(source, device)
    source.set_policy(allow_additive_continue=True)
    for n in range(1, 102):
        device.send("t", rows(n, n), schema_hash=f"hash {n}")
    device.status()
    after_a_sweep(source)
    assert len(source.items("/schema-reviews", source_table="t", status="approved")) == 100
    assert "schema_review" in source.lineage("t")["holds"]
