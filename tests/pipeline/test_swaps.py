"""Rows that exchange values under a unique index on the mirror."""

import pytest

from tests.pipeline.helpers import act, drained, rows, start_syncing
from tidegate.local.waiting import wait_until

UNIQUE = "CREATE UNIQUE INDEX ON t (_device, v)"


def rotated(count, **more):
    return [{"id": n, "v": f"v{n % count + 1}", **more} for n in range(1, count + 1)]


def mirrored(db, columns="id, v"):
    return db.execute(f"SELECT {columns} FROM t ORDER BY id").fetchall()


def pairs(sent):
    return [(row["id"], row["v"]) for row in sent]


@pytest.mark.parametrize(
    "index",
    [
        UNIQUE,
        "ALTER TABLE t ALTER v SET NOT NULL, ADD UNIQUE (_device, v)",
        "CREATE UNIQUE INDEX ON t (_device, coalesce(lower(v), ''))",
    ],
)
def test_a_rotation_in_one_batch_arrives_and_keeps_a_users_column(source, chained, db, index):
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, chained, first=rows(1, 3))
    db.execute(f"{index}; ALTER TABLE t ADD mine integer; UPDATE t SET mine = id")
    chained.send("t", rotated(3))
    drained(source, chained)
    assert mirrored(db, "id, v, mine") == [(1, "v2", 1), (2, "v3", 2), (3, "v1", 3)]


def test_a_rotation_across_more_batches_than_one_replay_takes(source, chained, db):
    source.set_policy(materialization_failure_limit=1)
    start_syncing(source, chained, first=rows(1, 1200, pad=""))
    db.execute(UNIQUE)
    sent = rotated(1200, pad="x" * 1000)
    for first in range(0, 1200, 300):
        wait_until(lambda n=first: not n or source.lineage("t")["mirror_wait_reason"], "no wait")
        chained.send("t", sent[first : first + 300])
    drained(source, chained)
    assert mirrored(db) == pairs(sent)


def test_a_snapshot_may_hand_a_value_to_another_row_and_history_keeps_the_old(source, chained, db):
    start_syncing(source, chained, first=rows(1, 3))
    db.execute(UNIQUE)
    chained.table("t").new_epoch()
    sent = [*rotated(2), {"id": 4, "v": "v3"}]
    chained.send("t", sent, snapshot_complete=True)
    chained.status()
    drained(source, chained)
    assert mirrored(db) == pairs(sent)
    assert db.execute("SELECT id, v FROM t__history ORDER BY id").fetchall() == pairs(rows(1, 3))


def test_a_real_duplicate_trips_the_breaker_and_a_reset_takes_a_staged_swap(source, chained, db):
    source.set_policy(materialization_failure_limit=2)
    start_syncing(source, chained, first=rows(1, 2))
    db.execute(UNIQUE)
    first, second = rotated(2)
    chained.send("t", [first])
    lineage = source.lineage("t", holds=["materialization"])
    assert "duplicate key" in lineage["materialization_last_error"]
    assert mirrored(db) == pairs(rows(1, 2))
    chained.send("t", [second])
    source.lineage("t", staged_rows=2)
    act(source, lineage, "reset-materialization")
    drained(source, chained)
    assert mirrored(db) == pairs([first, second])
