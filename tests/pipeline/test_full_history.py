"""`history = "all"`: each version of a row, and each delete, in the history table."""

from tests.pipeline.helpers import rows, start_syncing
from tests.pipeline.test_generations import drained, snapshot, tables

VERSIONS = "SELECT id, v, _op, _reason FROM t__history ORDER BY id, _history_id"


def test_versions_that_were_staged_together_are_all_kept(source, device, db):
    source.set_policy(history="all", tables={"plain": {"history": "displaced"}})
    start_syncing(source, device, "plain")
    device.send("t", rows(1, 1) + rows(1, 1, v=2.5) + rows(2, 2), deletes=[{"id": 1}, {"id": 9}])
    device.send("t", rows(1, 1, v="again"))
    device.status()
    source.approve("t")
    drained(source, device)
    assert db.execute(VERSIONS).fetchall() == [
        (1, "v1", "insert", "device"),
        (1, "2.5", "update", "device"),
        (1, "2.5", "delete", "device"),
        (1, "again", "insert", "device"),
        (2, "v2", "insert", "device"),
    ]
    exact = db.execute("SELECT _exact FROM t__history WHERE v = '2.5'").fetchall()
    assert exact == [({"v": 2.5},)] * 2
    assert tables(db) == ["plain", "plain__history", "t", "t__history"]
    assert db.execute("SELECT v FROM t__all WHERE _ended_by = 'delete'").fetchall() == [("2.5",)]


def test_earlier_rows_get_a_baseline_and_a_snapshot_adds_only_what_differs(source, chained, db):
    start_syncing(source, chained, first=rows(1, 5))
    db.execute("CREATE UNIQUE INDEX ON t (v)")
    source.set_policy(tables={"t": {"history": "all"}})
    chained.send("t", rows(1, 1, v="v2") + rows(2, 2, v="v1"))  # A swap, which parks the rows.
    drained(source, chained)
    snapshot(chained, rows(1, 1, v="v2") + rows(2, 2, v="new") + rows(3, 3), "same")
    drained(source, chained)
    assert db.execute(VERSIONS).fetchall() == [
        (1, "v1", "insert", "baseline"),
        (1, "v2", "update", "device"),
        (2, "v2", "insert", "baseline"),
        (2, "v1", "update", "device"),
        (2, "new", "update", "device"),
        (3, "v3", "insert", "baseline"),
        (4, "v4", "insert", "baseline"),
        (4, "v4", "delete", "sweep"),
        (5, "v5", "insert", "baseline"),
        (5, "v5", "delete", "sweep"),
    ]


def test_the_latest_versions_are_the_mirror_when_kept_rows_change_keys(source, chained, db):
    source.set_policy(history="all")
    chained.send("t", rows(1, 2), keep_history=True)
    source.approve("t")
    latest = """
        SELECT _key, v FROM (
            SELECT DISTINCT ON (_key) * FROM t__history WHERE _reason IN ('device', 'rekeyed')
            ORDER BY _key, _history_id DESC) AS latest
        WHERE _op <> 'delete' ORDER BY 1
    """
    for count, sent in enumerate((rows(1, 1, v="other"), rows(1, 1)), 3):
        snapshot(chained, sent, keep_history=True)
        drained(source, chained)
        mirrored = db.execute("SELECT _key, v FROM t ORDER BY 1").fetchall()
        assert len(mirrored) == count
        assert db.execute(latest).fetchall() == mirrored
