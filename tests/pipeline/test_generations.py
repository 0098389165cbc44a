"""What the mirror and its history table hold after an epoch that does not continue the last."""

import pytest

from tests.pipeline.helpers import act, ids, rows, start_syncing

HISTORY = "SELECT id, v, _op, _reason, _generation FROM t__history ORDER BY id, _history_id"
MIRROR = "SELECT id, v, _generation FROM t ORDER BY _generation, id"


def snapshot(device, sent, database="replaced", **fields):
    """Send a whole epoch. `database` None is an agent that cannot say how it follows the last."""
    script = device.table("t")
    follows = {"follows": {script.epoch.upper(): database}} if database else {}
    script.new_epoch()
    device.send("t", sent, **({"snapshot_complete": True} | follows | fields))


def drained(source, device):
    """An epoch's watermark may equal the last one's, so this first waits for all that was sent."""
    device.status()
    return source.lineage("t", device.name, status="active", staged_batches=0)


def amend(source, **choices):
    (review,) = source.items("/schema-reviews")
    source.call("POST", f"/schema-reviews/{review['id']}/approve", choices)


def tables(db):
    listed = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema ORDER BY 1"
    return [name for (name,) in db.execute(listed)]


def test_with_displaced_only_what_a_generation_displaces_is_kept(source, chained, db):
    source.set_policy(history="displaced")
    start_syncing(source, chained, first=rows(1, 3))
    snapshot(chained, rows(1, 2, v="changed") + rows(3, 4), "same")
    snapshot(chained, rows(1, 2, v="changed") + rows(3, 4))
    assert drained(source, chained)["generation"] == 2
    assert len(db.execute("DELETE FROM t__history RETURNING id").fetchall()) == 4

    db.execute("ALTER TABLE t ADD note varchar(9); UPDATE t SET note = 'ours'")
    snapshot(chained, rows(1, 1) + rows(3, 3))
    drained(source, chained)
    chained.send("t", rows(3, 3, v="by the application"), deletes=[{"id": 1}])
    drained(source, chained)
    history = db.execute(HISTORY).fetchall()
    assert [each for each in history if each[0] in (2, 4)] == [
        (2, "changed", "delete", "new_generation", 2),
        (4, "v4", "delete", "new_generation", 2),
    ]
    assert [each[:2] for each in history if each[0] == 1] == [(1, "changed")]
    assert db.execute("SELECT DISTINCT note FROM t__history").fetchall() == [("ours",)]
    assert db.execute(MIRROR).fetchall() == [(3, "by the application", 3)]

    chained.send("t", deletes=[{"id": 3}])
    drained(source, chained)
    assert db.execute(HISTORY).fetchall() == history


def test_kept_history_stays_in_the_mirror_and_the_record_takes_no_row_for_another(
    source, chained, db
):
    kept = {"keep_history": True}
    chained.send("t", rows(1, 4), **kept)
    source.approve("t")
    snapshot(chained, rows(1, 1) + rows(2, 2, v="new"), **kept)
    drained(source, chained)
    chained.send("t", rows(3, 3, v="much later"), **kept)
    chained.send("t", rows(3, 3, v="updated"), op="update", **kept)
    lineage = drained(source, chained)
    first = [(2, "v2", 1), (3, "v3", 1), (4, "v4", 1)]
    assert db.execute(MIRROR).fetchall() == [*first, (1, "v1", 2), (2, "new", 2), (3, "updated", 2)]
    listed = source.items(f"/lineages/{lineage['id']}/mirror-rows", limit=2)
    assert [(each["key"][:9], each["generation"]) for each in listed[1:3]] == [
        ('{"id":2}', 2),
        ('{"id":2}@', 1),
    ]
    record = "SELECT id, v, _generation, _ended_by FROM t__all ORDER BY 3, 1"
    assert db.execute(record).fetchall() == [
        *((n, f"v{n}", 1, "replacement") for n in range(1, 5)),
        *((1, "v1", 2, None), (2, "new", 2, None), (3, "updated", 2, None)),
    ]

    amend(source, table="moved")
    assert db.execute(MIRROR.replace(" t ", " moved ")).fetchall() == db.execute(MIRROR).fetchall()
    rows_of = "SELECT _row, _life, _ended_by FROM {}__all WHERE id > 1 ORDER BY 1".format
    assert db.execute(rows_of("moved")).fetchall() == db.execute(rows_of("t")).fetchall()


def test_generations_that_wait_in_staging_are_each_kept(source, chained, db):
    chained.send("t", rows(1, 2))
    snapshot(chained, rows(1, 1, v="second"))
    snapshot(chained, rows(1, 1, v="third"))
    chained.status()
    source.approve("t")
    drained(source, chained)
    assert db.execute(MIRROR).fetchall() == [(1, "third", 3)]
    assert db.execute(HISTORY).fetchall() == [
        (1, "v1", "update", "new_generation", 1),
        (1, "second", "update", "new_generation", 2),
        (2, "v2", "delete", "new_generation", 1),
    ]


def test_discarding_a_generations_first_snapshot_leaves_the_rows_protected(source, chained, db):
    lineage = start_syncing(source, chained, first=rows(1, 2))
    chained.table("t").columns["extra"] = "TEXT"
    snapshot(chained, rows(1, 1, extra="x"))
    source.lineage("t", staged_rows=1)
    assert act(source, lineage, "discard-staged").status_code == 200
    del chained.table("t").columns["extra"]
    snapshot(chained, rows(1, 1), "same")
    drained(source, chained)
    assert db.execute(HISTORY).fetchall() == [
        (1, "v1", "update", "new_generation", 1),
        (2, "v2", "delete", "new_generation", 1),
    ]


@pytest.mark.parametrize("chains", [True, False], ids=["released agent", "base protocol"])
def test_a_device_that_cannot_say_destroys_nothing(source, db, chains):
    device = source.device(chained=chains)
    start_syncing(source, device, first=rows(1, 3))
    db.execute("UPDATE t SET _exact = '[]' WHERE id = 3")
    snapshot(device, rows(1, 1) + rows(3, 3), None, snapshot_complete=chains)
    device.send("t", deletes=[{"id": 2}])
    assert drained(source, device)["generation"] == 1
    assert db.execute(HISTORY).fetchall() == [
        (1, "v1", "update", "unproven_epoch", 1),
        (2, "v2", "delete", "unproven_epoch", 1),
        (3, "v3", "update", "unproven_epoch", 1),
    ]
    assert ids(source) == [1, 3]
    assert db.execute("SELECT count(*) FROM t__all").fetchone() == (5,)
    why = source.call("GET", f"/sources/{source.name}/devices/{device.name}/why")
    assert "unproven_rows" in [each["cause"] for each in why["tables"][0]["findings"]]


def test_a_replacement_with_other_columns(source, chained, db):
    chained.send("t", rows(1, 2, unit="kPa"), keep_history=True)
    source.approve("t")
    drained(source, chained)
    del chained.table("t").columns["unit"]
    snapshot(chained, rows(1, 1) + rows(2, 2, v="other"), keep_history=True)
    source.lineage("t", staged_rows=2)
    source.approve("t")
    drained(source, chained)
    assert db.execute(MIRROR).fetchall() == [
        *((1, "v1", 1), (2, "v2", 1), (1, "v1", 2), (2, "other", 2))
    ]
    assert db.execute("SELECT count(unit) FROM t__all").fetchone() == (2,)


def test_history_follows_amendments_and_takes_no_name_that_is_in_use(source, chained, db):
    own = {"_op": "mine", "_generation": "mine too"}
    db.execute("CREATE TABLE t__history(theirs int)")
    start_syncing(source, chained, first=[{"id": 1, "v": 7, **own}, {"id": 2, "v": 2.5, **own}])
    snapshot(chained, [])
    drained(source, chained)
    (history,) = set(tables(db)) - {"t", "t__history"}
    db.execute("DROP TABLE t__history")
    columns = {"id": {"name": "n"}, "v": {"type": "double precision"}}
    amend(source, columns=columns)
    found = db.execute(f"SELECT n, v, _exact, _op, _generation FROM {history} ORDER BY n")
    assert found.fetchall() == [(1, 7.0, {"v": 7}, "delete", 1), (2, 2.5, None, "delete", 1)]
    kept = db.execute(f"SELECT * FROM {history} WHERE n = 2").fetchone()
    assert {"mine", "mine too"} < set(map(str, kept))
    record = db.execute("SELECT n, v, _op FROM t__all ORDER BY n")
    assert record.fetchall() == [(1, 7.0, "mine"), (2, 2.5, "mine")]


def test_history_goes_with_a_deleted_lineage_and_a_purge(source, db):
    devices = [source.device(name, chained=True) for name in ("a", "b", "c")]
    for device in devices:
        device.send("t", rows(1, 1))
        snapshot(device, [])
    source.approve("t")
    lineages = [drained(source, device) for device in devices]
    source.call("DELETE", f"/lineages/{lineages[0]['id']}")
    source.call("DELETE", f"/sources/{source.name}/devices/b", purge=True)
    source.call("DELETE", f"/sources/{source.name}/devices/c")
    assert db.execute("SELECT _device FROM t__history").fetchall() == [("c",)]
    source.call("DELETE", f"/sources/{source.name}", purge=True)
    assert not db.execute("SELECT FROM pg_namespace WHERE nspname = %s", [source.name]).rowcount
