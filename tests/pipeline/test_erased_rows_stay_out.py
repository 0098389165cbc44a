"""An erased row stays out when its value is gone, and it has to be known by other means."""

import io
import json
import os
import random
import shutil
from uuid import uuid4

import avro.schema
import pytest
from avro.io import BinaryDecoder, DatumReader

from tests.device.application import query
from tests.pipeline import test_row_erasure
from tests.pipeline.postgres_cloud import new_source
from tests.pipeline.rig import Rig
from tests.pipeline.test_erasure import holders
from tests.pipeline.test_jobs import Left, leave
from tests.pipeline.test_row_erasure import GONE, SHOP, WHERE, erase, names, settle, snapshot, write
from tidegate.db.connections import connect
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.erasure.rows.store import count_present, erased_keys
from tidegate.ingest import sweep
from tidegate.ingest.transaction import ingest
from tidegate.jobs import runner, steps
from tidegate.jobs import store as jobs
from tidegate.lineages import service as lineage_actions
from tidegate.mirror import pages
from tidegate.mirror.rules.mapping import Choices, ColumnChoice
from tidegate.outbox.store import decode_rows
from tidegate.reviews import store as reviews
from tidegate.reviews.service import approve_with_warnings
from tidegate.revocations import store as record
from tidegate.revocations.reapply import apply_again
from tidegate.row_events import store as row_topics
from tidegate.row_events.records import records_of
from tidegate.row_events.rules.fields import schema_text
from tidegate.testing.row_events import replay

rig = test_row_erasure.rig
SEEDS = int(os.environ.get("TIDEGATE_TEST_SEEDS", 2))
DELETE = "DELETE FROM t WHERE id = 1"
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


def back_up(rig):
    rig.app.run(f"VACUUM INTO '{(path := rig.app.path.with_name(f'backup-{uuid4()}'))}'")
    return path


def restore(rig, backup):
    rig.kill(), rig.app.disconnect()
    for each in backup.parent.glob("app.db*"):
        each.unlink()
    shutil.copy(backup, rig.app.path)
    rig.start(), settle(rig)


def stop_relay(rig):
    """Have row events wait, as when Kafka is down. Returns a function that reads them."""
    db, take_all = rig.cloud.db, rig.cloud.downlinks
    db.execute("CREATE TEMP TABLE held (LIKE tidegate.outbox)")
    rows = "FROM tidegate.outbox WHERE topic LIKE 'integration.rows.%'"
    db.execute(f"DELETE {rows}; TRUNCATE tidegate.row_topics CASCADE")

    def downlinks():
        db.execute(f"TRUNCATE held; INSERT INTO held SELECT * {rows}")
        taken = take_all()
        db.execute("INSERT INTO tidegate.outbox OVERRIDING SYSTEM VALUE SELECT * FROM held")
        return taken

    def waiting():
        topic = row_topics.find(db, "shop", "t")
        reader = DatumReader(avro.schema.parse(schema_text(topic.name, topic.fields)))
        batches = (decode_rows(each) for (each,) in db.execute(f"SELECT parcel {rows} ORDER BY id"))
        made = (records_of(each, topic.fields, 0, 10**6, tombstones=False) for each in batches)
        values = (value for each in made for _, value in each.pairs)
        return [reader.read(BinaryDecoder(io.BytesIO(each[5:]))) for each in values]

    rig.cloud.downlinks = downlinks
    return waiting


def event_names(events):
    rows = (row for each in events for row in (each["before"], each["after"]) if row)
    return {row["name"] for row in rows} - {None}  # An erased row's delete has only its key.


def staged_names(rig):
    batches = (json.loads(e) for (e,) in rig.query("SELECT payload FROM tidegate.staged_batches"))
    return {(row.get("row") or {}).get("name") for e in batches for row in e["rows"]} - {None}


def stop_approving(rig):
    change = """policy || '{"auto_approve_tables": []}'"""
    rig.cloud.db.execute(f"UPDATE tidegate.sources SET policy = {change}")


def approve_rename(rig, old, new):
    db = rig.cloud.db
    *_, review = reviews.of_table(db, rig.cloud.lineages["t"].source_id, "t", "queued")
    approve_with_warnings(db, review, Choices(columns={new: ColumnChoice(name=old)}), None, "test")
    settle(rig)


def rename(rig, old, new, *meanwhile):
    """Rename a column. The snapshot is staged until the review says what the new column is."""
    stop_approving(rig)
    write(rig, f"ALTER TABLE t RENAME COLUMN {old} TO {new}", *meanwhile)
    approve_rename(rig, old, new)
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


def test_it_stays_out_if_it_is_updated_while_a_renamed_key_waits_for_its_review(rig):
    start_with(rig, GONE)
    write(rig, f"INSERT INTO t VALUES (3, '{GONE}', 'ann')")
    erase(rig)
    write(rig, "UPDATE t SET mail = NULL WHERE name = 'ann'")
    reuse = ("DELETE FROM t WHERE number = 3", "INSERT INTO t VALUES (3, 'c', 'next')")
    rename(rig, "id", "number", "UPDATE t SET mail = 'c' WHERE name = 'ann'", *reuse)
    write(rig, "UPDATE t SET mail = 'd'")
    assert names(rig) == {"other", "next"}
    assert rig.query("SELECT mail FROM shop.t") == [("d",)] * 2
    db, lineage = rig.cloud.db, rig.cloud.lineages["t"]
    assert erased_keys(db, lineage, ['{"number":1}', '{"number":3}']) == {'{"number":1}'}


def test_renaming_a_long_key_does_not_bring_it_back(rig):
    rig.app.run("DROP TABLE t; CREATE TABLE t (id TEXT PRIMARY KEY, mail TEXT, name TEXT)")
    start_with(rig, "old")
    write(
        rig, f"UPDATE t SET name = 'first'; INSERT INTO t VALUES ('{'k' * 300}', '{GONE}', 'ann')"
    )
    erase(rig), stop_approving(rig)
    write(rig, "UPDATE t SET mail = NULL", "ALTER TABLE t RENAME COLUMN id TO code")
    approve_rename(rig, "id", "code")
    assert names(rig) == {"first"}


def test_a_row_that_takes_the_value_while_its_renamed_column_waits_is_erased(rig):
    start_with(rig, "old")
    erase(rig)
    updates = (f"UPDATE t SET email = '{each}' WHERE id = 1" for each in (GONE, "new"))
    rename(rig, "mail", "email", *updates)
    assert names(rig) == {"other"}


def test_an_amendment_that_calls_a_column_renamed_erases_what_came_under_that_name(rig):
    db = rig.cloud.db
    start_with(rig, "old")
    erase(rig), stop_approving(rig)
    write(rig, f"ALTER TABLE t RENAME mail TO email; UPDATE t SET email = '{GONE}' WHERE id = 1")
    approve_rename(rig, "email", "email")
    assert names(rig) == {"ann", "other"}
    review = reviews.of_table(db, rig.cloud.lineages["t"].source_id, "t", "approved")[0]
    approve_with_warnings(
        db, review, Choices(columns={"email": ColumnChoice(name="mail")}), None, "x"
    )
    assert (names(rig), holders(SHOP, db)) == ({"other"}, set())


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


def test_a_row_that_takes_the_value_in_a_staged_change_goes_with_its_earlier_versions(rig):
    db = rig.cloud.db
    start_with(rig, "old")
    db.execute("ALTER TABLE shop.t ADD CONSTRAINT refuse CHECK (false) NOT VALID")
    for script in (
        "INSERT INTO t VALUES (3, 'c', 'earlier')",
        "DELETE FROM t WHERE id = 3",
        "INSERT INTO t VALUES (3, 'old', 'ann')",
        "UPDATE t SET mail = 'older'",
        f"UPDATE t SET mail = '{GONE}' WHERE name = 'ann'",
        "DELETE FROM t WHERE id = 1",
    ):
        rig.app.run(script), rig.settle()
    assert erase_rows(db, "shop", WHERE, "test", dry_run=False).rows == 1
    assert (names(rig), staged_names(rig)) == ({"other"}, {"other", "earlier"})
    db.execute("ALTER TABLE shop.t DROP CONSTRAINT refuse")
    rig.cloud.replay()
    assert (names(rig), rig.cloud.lineages["t"].staged_rows) == ({"other", "earlier"}, 0)


@pytest.mark.parametrize("is_older_than_agent", [False, True])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_restore_that_sets_the_value_back_erases_the_later_version(
    rig, is_older_than_agent, is_deleted
):
    start_with(rig, GONE, is_older_than_agent=is_older_than_agent)
    backup = back_up(rig)
    write(rig, "UPDATE t SET mail = 'new' WHERE id = 1", *[DELETE] * is_deleted)
    assert erase(rig).rows == 0
    restore(rig, backup)
    assert names(rig) == {"other"}


def test_a_restore_does_not_bring_back_a_deleted_row_that_is_older_than_the_journal(rig):
    start_with(rig, "old", is_older_than_agent=True)
    backup = back_up(rig)
    write(rig, f"UPDATE t SET mail = '{GONE}' WHERE id = 1", DELETE)
    assert erase(rig).rows == 1
    restore(rig, backup)
    assert names(rig) == {"other"}


def test_a_restore_brings_back_the_row_that_had_its_key_before(rig):
    start_with(rig, "old", is_older_than_agent=True)
    backup = back_up(rig)
    write(rig, DELETE, f"INSERT INTO t VALUES (1, '{GONE}', 'next')")
    assert erase(rig).rows == 1
    restore(rig, backup)
    assert names(rig, "t") == {"ann", "other"}


def test_a_row_that_takes_the_value_in_the_last_batch_of_a_large_snapshot_is_erased(
    rig, monkeypatch
):
    monkeypatch.setattr(sweep, "INLINE_ROWS", 0)
    start_with(rig, "old", is_older_than_agent=True)
    erase(rig)
    write(rig, f"ALTER TABLE t DROP mail; ALTER TABLE t ADD mail TEXT DEFAULT '{GONE}'; {KEEP}")
    while runner.run_next(rig.cloud.db):
        pass
    settle(rig)
    assert (rig.cloud.lineages["t"].swept_rank, names(rig)) == (2, {"other"})


@pytest.mark.parametrize("keep_history", [False, True])
def test_waiting_events_lose_the_erased_row_and_keep_the_others_of_its_key(rig, keep_history):
    waiting = stop_relay(rig)
    rig.start(rules=Rules(tables=[TableRule("t", keep_history=keep_history)]))
    start_with(rig, "old", row_events=True)
    write(rig, "UPDATE t SET name = 'earlier' WHERE id = 1", DELETE)
    write(
        rig, "INSERT INTO t VALUES (1, 'a', 'gone')", f"UPDATE t SET mail = '{GONE}' WHERE id = 1"
    )
    write(rig, DELETE, "INSERT INTO t VALUES (1, 'c', 'later')")
    assert erase(rig).rows == 1
    events = waiting()
    assert event_names(events) == {"ann", "other", "earlier", "later"}
    assert any(each["op"] == "d" and each["source"]["reason"] == "operator" for each in events)
    assert {row["name"] for row in replay(events).values()} == names(rig, "t")


def test_a_value_that_only_a_waiting_event_still_has_finds_its_row(rig):
    waiting = stop_relay(rig)
    start_with(rig, GONE, row_events=True)
    write(rig, "UPDATE t SET mail = 'new' WHERE id = 1"), snapshot(rig)
    assert (erase(rig, dry_run=True).rows, event_names(waiting())) == (1, {"ann", "other"})
    assert erase(rig).rows == 1
    assert names(rig) == event_names(waiting()) == {"other"}


def test_a_row_that_only_waiting_events_still_have_takes_no_later_row_with_it(rig):
    waiting = stop_relay(rig)
    start_with(rig, GONE, row_events=True, history="displaced")
    write(rig, DELETE, "INSERT INTO t VALUES (1, 'c', 'later')")
    assert erase(rig).rows == 0
    assert names(rig) == event_names(waiting()) == {"other", "later"}


def test_a_dead_letter_loses_its_versions_with_another_value(rig):
    start_with(rig, GONE)

    def refuse(padding):
        batch = next(each for each in rig.batches("t") if each["rows"])
        batch["rows"][0]["row"]["mail"], batch["rows"][1]["op"] = "old", "unknown"
        rig.cloud.receive("rows", json.dumps(batch).encode() + padding)

    refuse(b""), erase(rig), refuse(b" ")
    letters = rig.query("SELECT payload FROM tidegate.dead_letters")
    assert [(b'"ann"' in each, b"other" in each) for (each,) in letters] == [(False, True)] * 2


@pytest.mark.parametrize("seed", sorted({11, 20, 36, *range(SEEDS)}))
def test_restores_and_renames_leave_exactly_the_rows_that_never_had_the_value(rig, seed):
    """Each row has a name of its own. No event is relayed, so the cloud knows every version."""
    db, dice, waiting = rig.cloud.db, random.Random(seed), stop_relay(rig)
    rig.app.run("INSERT INTO t VALUES (0, 'a', 'row a'), (1, 'a', 'row b'), (9, 'a', 'last')")
    new_source(db, row_events=True, history=dice.choice(["deleted", "all"]))
    rig.start(rules=Rules(tables=[TableRule("t", keep_history=dice.random() < 0.3)])), settle(rig)
    stop_approving(rig)
    backups, now = [back_up(rig)], {"id": "id", "mail": "mail"}
    every, erased = {"row a", "row b", "last"}, set()
    old = dice.choice(list(now))
    erase_at, rename_at = dice.randrange(5, 20), dice.randrange(10, 22)
    for step in range(26):
        key, mail, roll = dice.randrange(3), dice.choice([GONE, *"abcde"]), dice.random()
        found = query(rig.app.path, f"SELECT name FROM t WHERE {now['id']} = {key}")
        name = found[0]["name"] if found else f"row {step}"
        if step == rename_at:
            now[old] = f"{old}2"
            write(rig, f"ALTER TABLE t RENAME COLUMN {old} TO {now[old]}")
            backups = [back_up(rig)]
        elif step == rename_at + 4:
            approve_rename(rig, old, now[old])
        elif roll < 0.1:
            backups.append(back_up(rig))
        elif roll < 0.25:
            restore(rig, dice.choice(backups))
        elif found and roll < 0.5:
            write(rig, f"DELETE FROM t WHERE {now['id']} = {key}")
        else:
            write(rig, f"REPLACE INTO t VALUES ({key}, '{mail}', '{name}')")
            every.add(name), erased.update([name] * (mail == GONE))
        if step == erase_at:
            erase(rig)
        if step >= erase_at and (step < rename_at or step >= rename_at + 4):
            assert names(rig) == event_names(waiting()) == every - erased, step
    snapshot(rig)
    assert names(rig, "t__all") == every - erased
    assert {row["name"] for row in replay(waiting()).values()} == names(rig, "t")
    on_device = {row["name"] for row in query(rig.app.path, "SELECT name FROM t")}
    assert names(rig, "t WHERE _tg_ended_by IS NULL") == on_device - erased


@pytest.mark.parametrize("seed", range(SEEDS))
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
