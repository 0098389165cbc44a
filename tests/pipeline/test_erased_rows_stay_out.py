"""An erased row stays out when its value is gone, and it has to be known by other means."""

import os
import random

import pytest

from tests.device.application import query
from tests.pipeline import test_row_erasure
from tests.pipeline.postgres_cloud import new_source
from tests.pipeline.rig import Rig
from tests.pipeline.test_erasure import holders
from tests.pipeline.test_jobs import Left, leave
from tests.pipeline.test_row_erasure import GONE, SHOP, WHERE, erase, names, settle, snapshot, write
from tidegate.db.connections import connect
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.erasure.rows.store import count_present, erased_keys
from tidegate.ingest.transaction import ingest
from tidegate.jobs import runner, steps
from tidegate.jobs import store as jobs
from tidegate.lineages import service as lineage_actions
from tidegate.mirror import pages
from tidegate.mirror.rules.mapping import Choices, ColumnChoice
from tidegate.reviews import store as reviews
from tidegate.reviews.service import approve_with_warnings
from tidegate.revocations import store as record
from tidegate.revocations.reapply import apply_again

rig = test_row_erasure.rig
KEEP = "UPDATE t SET mail = 'b' WHERE id = 2"
TWO_ROWS = "INSERT INTO t VALUES (1, '{}', 'ann'), (2, 'b', 'other')"


def start_with(rig, mail, *, is_older_than_agent=False, **policy):
    new_source(rig.cloud.db, **policy)
    if not is_older_than_agent:
        rig.start(), settle(rig)
    write(rig, TWO_ROWS.format(mail))
    assert names(rig) == {"ann", "other"}


def start_again(rig):
    lineage_actions.delete(rig.cloud.db, rig.cloud.lineages["t"], "test")
    rig.set_online(True), settle(rig)


def rename(rig, old, new, *meanwhile):
    """Rename a column. The snapshot is staged until the review says what the new column is."""
    db = rig.cloud.db
    db.execute("""UPDATE tidegate.sources SET policy = policy || '{"auto_approve_tables": []}'""")
    write(rig, f"ALTER TABLE t RENAME COLUMN {old} TO {new}", *meanwhile)
    (review,) = reviews.of_table(db, rig.cloud.lineages["t"].source_id, "t", "queued")
    choices = Choices(columns={new: ColumnChoice(name=old)})
    approve_with_warnings(db, review, choices, None, "test")
    settle(rig)
    assert rig.query("SELECT _epoch, mail FROM shop.t WHERE id = 2") == [(2, "b")]
    assert rig.cloud.lineages["t"].staged_rows == 0


@pytest.mark.parametrize("is_older_than_agent", [False, True])
def test_deleting_the_lineage_does_not_bring_it_back(rig, is_older_than_agent):
    start_with(rig, GONE, is_older_than_agent=is_older_than_agent)
    erase(rig)
    write(rig, "UPDATE t SET mail = NULL WHERE id = 1")
    for _ in range(2):
        start_again(rig)
        assert names(rig) == {"other"}
    db, lineage = rig.cloud.db, rig.cloud.lineages["t"]
    assert erased_keys(db, lineage, ['{"id":1}', '{"id":2}']) == {'{"id":1}'}
    assert count_present(db, lineage.device_id) == {"t": 1}
    write(rig, "DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 'c', 'next')")
    start_again(rig)
    assert names(rig) == {"other", "next"}


def test_a_deleted_lineage_keeps_out_no_row_of_another_database(rig, tmp_path):
    start_with(rig, GONE, is_older_than_agent=True)
    erase(rig)
    rig.kill(), rig.app.disconnect()
    lineage_actions.delete(rig.cloud.db, rig.cloud.lineages["t"], "test")
    for each in tmp_path.glob("app.db*"):
        each.unlink()
    rig.app.run("CREATE TABLE t (id INTEGER PRIMARY KEY, mail TEXT, name TEXT)")
    rig.app.run("INSERT INTO t VALUES (1, 'c', 'new')")
    rig.start(), settle(rig)
    assert names(rig) == {"new"}


def test_a_restore_of_postgres_erases_it_again_and_marks_it(rig):
    db = rig.cloud.db
    start_with(rig, GONE)
    with db.transaction(force_rollback=True):  # The restore loses all of this.
        erase_rows(db, "shop", WHERE, "test", dry_run=False)
        *_, entry = (each for each in record.unpublished(db) if each.action == "rows.erase")
    assert names(rig) == {"ann", "other"}
    with db.transaction():
        apply_again(db, entry)
    assert (names(rig), holders(SHOP, db)) == ({"other"}, set())
    write(rig, "UPDATE t SET mail = NULL WHERE id = 1")
    snapshot(rig)
    assert names(rig) == {"other"}


def test_renaming_the_key_does_not_bring_it_back(rig):
    start_with(rig, GONE)
    erase(rig)
    write(rig, "UPDATE t SET mail = NULL WHERE id = 1")
    rename(rig, "id", "number")
    assert names(rig) == {"other"}
    write(rig, "UPDATE t SET mail = 'c' WHERE number = 1")
    assert names(rig) == {"other"}
    write(rig, "DELETE FROM t WHERE number = 1", "INSERT INTO t VALUES (1, 'c', 'next')")
    assert names(rig) == {"other", "next"}


def test_the_value_is_kept_out_under_a_name_that_was_approved_after_it_arrived(rig):
    start_with(rig, GONE)
    erase(rig)
    rename(rig, "mail", "email", f"INSERT INTO t VALUES (3, '{GONE}', 'ann'), (4, 'c', 'new')")
    assert names(rig) == {"other", "new"}
    assert holders(SHOP, rig.cloud.db) == set()


def test_its_versions_under_an_earlier_name_of_the_key_go_too(rig):
    start_with(rig, "old", history="all")
    rename(rig, "id", "number")
    write(rig, f"UPDATE t SET mail = '{GONE}' WHERE number = 1")
    assert erase(rig).rows == 1
    assert names(rig) == {"other"}


def test_a_row_from_before_the_agent_that_takes_the_value_in_a_snapshot_is_erased(rig):
    start_with(rig, "old", is_older_than_agent=True)
    assert erase(rig).rows == 0
    write(rig, f"ALTER TABLE t DROP mail; ALTER TABLE t ADD mail TEXT DEFAULT '{GONE}'; {KEEP}")
    assert rig.epochs("t") == 2
    assert names(rig) == {"other"}


def test_a_row_that_takes_the_value_in_a_staged_change_is_a_warning(rig):
    db = rig.cloud.db
    start_with(rig, "old")
    db.execute("ALTER TABLE shop.t ADD CONSTRAINT refuse CHECK (false) NOT VALID")
    rig.app.run("UPDATE t SET mail = 'c' WHERE id = 2"), rig.settle()
    rig.app.run(f"UPDATE t SET mail = '{GONE}' WHERE id = 1"), rig.settle()
    (warning,) = erase_rows(db, "shop", WHERE, "test", dry_run=False).warnings
    assert "earlier versions of 1 row" in warning
    assert names(rig) == {"ann", "other"}
    db.execute("ALTER TABLE shop.t DROP CONSTRAINT refuse")
    db.execute("UPDATE tidegate.edge_table_lineages SET replay_at = now()")
    rig.cloud.replay()
    assert (names(rig), erase(rig).warnings) == ({"other"}, [])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 3))))
def test_the_device_may_write_between_any_two_steps_of_the_job(rig, dsn, monkeypatch, seed):
    """Each row has a name of its own. Each step has a new connection, as after a kill."""
    db, dice, every, erased = rig.cloud.db, random.Random(seed), {"ann", "other"}, {"ann"}
    start_with(rig, GONE, history="all")
    monkeypatch.setattr(pages, "PAGE_ROWS", 3)
    monkeypatch.setattr(steps, "STEP_SECONDS", 0)

    def change_a_row():
        key, mail = dice.randrange(5), dice.choice([GONE, "a", "b", "c", "d"])
        found = query(rig.app.path, f"SELECT name FROM t WHERE id = {key}")
        name = found[0]["name"] if found else f"row {len(every)}"
        if found and dice.random() < 0.4:
            write(rig, f"DELETE FROM t WHERE id = {key}")
        else:
            write(rig, f"REPLACE INTO t VALUES ({key}, '{mail}', '{name}')")
            every.add(name), erased.update([name] * (mail == GONE))

    for _ in range(10):
        change_a_row()
    with pytest.raises(Left):
        erase_rows(db, "shop", WHERE, "test", dry_run=False, wait=leave)
    (job,) = jobs.list_jobs(db, "shop")
    while jobs.get_job(db, job.id).state == "running":
        change_a_row()
        with connect(dsn, "test") as fresh:
            runner.take_step(fresh, job.id)
        assert jobs.get_job(db, job.id).error is None
    assert holders(SHOP, db) == set()
    db.execute("UPDATE tidegate.edge_table_lineages SET replay_at = now() WHERE staged_batches > 0")
    settle(rig), snapshot(rig)
    assert names(rig) == names(rig, "t__all") == every - erased


@pytest.fixture
def base(dsn):
    """A rig whose device speaks the base protocol."""
    with connect(dsn, "test") as db:
        db.execute("TRUNCATE tidegate.sources CASCADE")
        yield Rig(db)


def deliver(base, *batches):
    ingest(base.db, [base.record(each) for each in batches])


def erase_v(base):
    return erase_rows(base.db, base.name, Where("t", "v", GONE), "test", dry_run=False)


def test_an_older_version_that_arrives_late_does_not_bring_it_back(base):
    late = base.t.batch([{"id": 1, "v": "old"}, {"id": 2, "v": "other"}])
    deliver(base, base.t.batch([{"id": 1, "v": GONE}]))
    assert erase_v(base).rows == 1
    deliver(base, late)
    assert base.ids("t__all") == [0, 2]


def test_a_late_version_from_before_its_delete_does_not_bring_it_back(base):
    deliver(base, base.t.batch([{"id": 1, "v": GONE}]))
    erase_v(base)
    late = base.t.batch([{"id": 1, "v": "changed"}])
    deliver(base, base.t.batch(deletes=[{"id": 1}]))
    deliver(base, late)
    assert base.ids("t__all") == [0]


def test_a_row_that_takes_the_value_by_an_insert_is_erased_and_an_earlier_row_stays(base):
    deliver(base, base.t.batch([{"id": 1, "v": "old"}, {"id": 2, "v": "earlier"}]))
    erase_v(base)
    deleted = base.t.batch([], deletes=[{"id": 2}])
    deliver(base, deleted, base.t.batch([{"id": 1, "v": GONE}, {"id": 2, "v": GONE}]))
    assert (base.ids(), base.ids("t__all")) == ([0], [0, 2])


def test_an_upsert_does_not_bring_it_back_but_a_row_after_its_delete_is_new(base):
    deliver(base, base.t.batch([{"id": 1, "v": GONE}]))
    erase_v(base)
    deliver(base, base.t.batch([{"id": 1, "v": "changed"}]))
    assert base.ids("t__all") == [0]
    deliver(base, base.t.batch(deletes=[{"id": 1}]), base.t.batch([{"id": 1, "v": "next"}]))
    assert base.ids("t__all") == [0, 1]
