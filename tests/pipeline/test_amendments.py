"""Approvals that meet a mirror which other schemas, or its users, have a share in."""

from tests.pipeline.helpers import as_sent, drained, ids, rows, start_syncing


def approve_again(source, index, **body):
    review = source.items("/schema-reviews")[index]
    source.call("POST", f"/schema-reviews/{review['id']}/approve", body)


def add_a_column(source, device, **body):
    device.table("t").columns = {"id": "INTEGER", "v": "TEXT", "w": "TEXT"}
    device.send("t", rows(1, 1, w="sent"), **body)
    source.approve("t")
    return drained(source, device)


def test_a_new_column_does_not_take_over_one_that_a_user_added(source, device, db):
    start_syncing(source, device, first=rows(1, 1))
    db.execute("ALTER TABLE t ADD COLUMN w text; UPDATE t SET w = 'by hand'")
    lineage = add_a_column(source, device)
    assert [row["w"] for row in source.mirror("t")] == ["by hand"]
    assert as_sent(source, lineage) == rows(1, 1, w="sent")


def test_deletes_follow_rows_that_moved_after_their_device_left_the_schema(source, device):
    device.send("t", rows(0, 0), schema_hash="same")
    source.approve("t")
    lineage = add_a_column(source, device, schema_hash="same")
    approve_again(source, 0, table="moved")
    assert ids(source, "moved") == [0]
    assert as_sent(source, lineage) == [*rows(0, 0), *rows(1, 1, w="sent")]
    device.send("t", deletes=[{"id": 0}], schema_hash="same")
    drained(source, device)
    assert (ids(source), ids(source, "moved")) == ([1], [])


def test_a_repair_asks_the_devices_of_every_schema_for_a_snapshot(source, chained, db):
    start_syncing(source, chained)
    add_a_column(source, source.device("newer"))
    db.execute("ALTER TABLE t DROP COLUMN v")
    approve_again(source, 1)
    assert source.lineage("t")["snapshot_requested"]


def test_a_new_schema_that_remakes_a_dropped_table_needs_a_person_and_snapshots(
    source, chained, db
):
    start_syncing(source, chained)
    source.set_policy(allow_additive_continue=True)
    db.execute("DROP TABLE t")
    newer = source.device("newer")
    newer.send("t", rows(1, 1, w="sent"))
    assert source.lineage("t", "newer")["holds"] == ["schema_review"]
    assert "snapshot" in source.review("t")["notes"][0]
    source.approve("t")
    assert source.lineage("t")["snapshot_requested"]


def test_a_column_that_is_mirrored_again_shows_no_stale_value(source, device):
    lineage = start_syncing(source, device)
    approve_again(source, 0, columns={"v": {"ignore": True}})
    device.send("t", rows(0, 0, v="changed meanwhile"))
    drained(source, device)
    approve_again(source, 0, columns={"v": {"ignore": False}})
    assert as_sent(source, lineage) == rows(0, 0, v=None)
    assert source.mirror("t")[0]["v"] == "v0"
