"""`_mirrored_at` says when each version was written, and is nobody else's column."""

from datetime import UTC, datetime

from tests.pipeline.helpers import drained, rows, start_syncing
from tidegate.local.waiting import wait_until
from tidegate.mirror.write.copy import FEWEST_ROWS
from tidegate.topics.mqtt import Up


def now(db):
    return db.execute("SELECT clock_timestamp()").fetchone()[0]


def times(source, column="_mirrored_at"):
    return {row["id"]: row[column] for row in source.mirror("t")}


def amend(source, **body):
    *_, review = source.items("/schema-reviews", source_table="t")
    return source.api.post(f"/schema-reviews/{review['id']}/approve", json=body)


def test_each_way_of_writing_a_version_sets_its_time(source, device, db):
    start = now(db)
    start_syncing(source, device)
    replayed = now(db)
    device.send("t", rows(1, FEWEST_ROWS))
    drained(source, device)
    copied = now(db)
    device.send("t", [{"id": 1, "v": "changed"}, {"id": -1, "v": "new"}])
    drained(source, device)
    at = times(source)
    assert start < at[0] < replayed < at[2] < copied < at[1] == at[-1] < now(db)

    device.publish(
        device.table("s").telemetry({datetime(2020, 1, 1, tzinfo=UTC): {"c": 1}}), Up.TELEMETRY
    )
    source.approve("s")
    (sample,) = wait_until(lambda: source.mirror("s"), "the sample is not mirrored")
    assert sample["_mirrored_at"] > at[1]


def test_a_dropped_column_stops_no_write_and_approval_adds_it_again(source, device, db):
    start_syncing(source, device)
    db.execute("ALTER TABLE t DROP _mirrored_at")
    device.send("t", rows(0, 1))
    drained(source, device)
    assert amend(source).status_code == 200
    before = now(db)
    device.send("t", rows(1, 1))
    drained(source, device)
    assert times(source)[0] is None
    assert times(source)[1] > before


def test_a_devices_column_keeps_the_name_if_it_had_it_first(source, device, db):
    start_syncing(source, device, first=rows(0, 0, _mirrored_at="theirs"))
    before = now(db)
    device.send("t", rows(0, 0, _mirrored_at="still theirs"))
    drained(source, device)
    assert times(source) == {0: "still theirs"}
    assert times(source, "_tidegate_mirrored_at")[0] > before


def test_a_later_column_cannot_take_the_name(source, device, db):
    start_syncing(source, device)
    device.table("t").columns["_mirrored_at"] = "TEXT"
    before = now(db)
    start_syncing(source, device, first=rows(0, 0, _mirrored_at="2001-01-01 00:00:00Z"))
    at = times(source)
    assert at[0] > before
    refused = amend(source, columns={"v": {"name": "_mirrored_at", "type": "timestamptz"}})
    assert "'_mirrored_at' is reserved" in refused.json()["detail"]
    amend(source, columns={"v": {"name": "moved"}})  # The first schema shares it.
    assert times(source, "moved") == {0: "v0"} and times(source)[0] > at[0]

    erasure = {"source_table": "t", "column": "_mirrored_at"}
    erased = source.api.post(f"/sources/{source.name}/erase-column", json=erasure).json()
    assert [each["rows"] for each in erased["tables"]] == [1, 0]
    assert times(source)[0] > at[0]
