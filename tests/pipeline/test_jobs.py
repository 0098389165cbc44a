"""Jobs, a step at a time. Pages are made tiny, so that a few rows are a large table."""

import re
from datetime import UTC, datetime

import psycopg
import pytest

from tests.pipeline.helpers import rows
from tidegate.db import sessions
from tidegate.db.connections import connect
from tidegate.diagnosis.gather import gather_facts
from tidegate.diagnosis.rules.diagnose import diagnose
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.erasure.service import erase_column
from tidegate.errors import Conflict, Unavailable
from tidegate.fleet.store import get_device
from tidegate.ingest import sweep
from tidegate.ingest.transaction import ingest
from tidegate.jobs import runner, steps
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.watched import watched
from tidegate.lineages import service as lineage_actions
from tidegate.lineages.removal import Removal
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.mirror import pages
from tidegate.mirror.read import reads
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType
from tidegate.mirror.schema import shadows
from tidegate.outbox import store as outbox
from tidegate.reviews import service as decisions
from tidegate.reviews import store as reviews
from tidegate.revocations import store as record
from tidegate.revocations.reapply import apply_again
from tidegate.row_events import store as row_topics
from tidegate.row_events.backfill import Backfill
from tidegate.row_events.publisher import ensure_row_topic
from tidegate.sources import service as source_service
from tidegate.sources import store as sources
from tidegate.testing.script import TableScript

ROWS = 30
AS_NUMBER = Choices(columns={"v": ColumnChoice(type=ColumnType.BIGINT)})


class Left(Exception):
    """The request has gone, and has left its job to others."""


def leave(connection, job_id):
    raise Left


@pytest.fixture
def large(rig, monkeypatch):
    """The rig, with 30 rows of the device `d` and one of `other`. Each step takes one page of 4."""
    monkeypatch.setattr(pages, "PAGE_ROWS", 4)
    monkeypatch.setattr(steps, "STEP_SECONDS", 0)
    monkeypatch.setattr(sweep, "INLINE_ROWS", 8)
    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", 8)
    # Every fifth value is no number, and every seventh is a number in the text column.
    rig.sent = [
        {"id": n, "v": f"v{n}" if n % 5 == 0 else n if n % 7 == 0 else str(n)} for n in range(ROWS)
    ]
    rig.other = TableScript("t")
    send(rig, rig.sent)
    ingest(rig.db, [rig.record(rig.other.batch(rows(0, 0)), device="other")])
    rig.db.execute(f"SET search_path = {rig.name}")
    return rig


def send(rig, some, **options):
    ingest(rig.db, [rig.record(rig.t.batch(some, **options))])


def lineage(rig):
    (found,) = all_lineages(rig.db, LineageFilter(rig.name, "d", "t"))
    return found


def as_sent(rig):
    found = [row.values for row in reads.mirror_rows(rig.db, lineage(rig))]
    return sorted(found, key=lambda row: row["id"])


def job(rig):
    return jobs.list_jobs(rig.db, rig.name)[0]


def take_steps(rig, dsn):
    """Yield after each step. Each has a new connection, as if a kill had come between."""
    for _ in range(200):
        if job(rig).state != "running":
            return
        with connect(dsn, "test") as fresh:
            runner.take_step(fresh, job(rig).id)
        yield job(rig)
    pytest.fail(f"it does not end: {job(rig)}")


def finish(rig, dsn):
    return list(take_steps(rig, dsn))[-1]


def findings(rig):
    source = sources.get_source(rig.db, rig.name)
    facts = gather_facts(rig.db, source, get_device(rig.db, source, "d"), "connected", "t")
    found = diagnose(facts)
    return {each.cause: each for each in (*found.findings, *found.tables[0].findings)}


def begin_amendment(rig, choices):
    (review,) = reviews.of_table(rig.db, rig.source.id, "t", "approved")
    with pytest.raises(Left):
        decisions.approve_with_warnings(rig.db, review, choices, None, "test", leave)


def columns(rig, table="t"):
    query = "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute WHERE attnum > 0"
    found = rig.db.execute(f"{query} AND NOT attisdropped AND attrelid = '{table}'::regclass")
    return {name: kind for name, kind in found if name == "v" or name.startswith(("v_", "_tide"))}


def replace_database(rig, some):
    rig.t.new_epoch()
    send(rig, some, snapshot_complete=True)


def record_everything(rig):
    policy = rig.source.policy.model_copy(update={"row_events": True, "history": "all"})
    sources.set_policy(rig.db, rig.source, policy)


def events_waiting(rig):
    return sum(each.pending_events for each in row_topics.states(rig.db, rig.name))


def test_a_large_snapshot_ends_in_a_job_and_is_not_up_to_date_until_then(large, dsn):
    replace_database(large, [large.sent[1], {"id": 2, "v": "new"}])
    send(large, [{"id": 3, "v": "live"}])
    ingest(large.db, [large.record(large.other.batch(rows(1, 1)), device="other")])
    assert large.column("SELECT id FROM t WHERE _device = 'other' ORDER BY 1") == [0, 1]

    done = []
    for each in take_steps(large, dsn):
        large.replay()
        done.append(each.rows_done)
        if each.state == "running":
            assert (each.rows_total, lineage(large).staged_batches) == (ROWS, 2)
            assert findings(large).keys() >= {"job_running"}
            assert findings(large).keys().isdisjoint({"up_to_date", "mirror_blocked"})
    assert done == [0, *range(4, ROWS, 4), ROWS, ROWS]
    assert as_sent(large) == [large.sent[1], {"id": 2, "v": "new"}, {"id": 3, "v": "live"}]
    kept = large.column("SELECT id FROM t__history ORDER BY id")
    assert kept == list(range(ROWS)), "an equal row of another database is another row"


def test_a_sweep_records_each_removed_row_once(large, dsn):
    record_everything(large)
    replace_database(large, [large.sent[1]])
    finish(large, dsn)
    large.replay()
    swept = large.column("SELECT id FROM t__history WHERE _reason = 'sweep' ORDER BY id")
    assert swept == [n for n in range(ROWS) if n != 1]
    assert events_waiting(large) == ROWS - 1


def test_a_job_that_postgres_refuses_is_named_and_goes_on_once_it_can(large, dsn):
    large.db.execute("""
        CREATE TABLE pins (device text, key text, FOREIGN KEY (device, key) REFERENCES t);
        INSERT INTO pins SELECT _device, _key FROM t WHERE id = 20""")
    replace_database(large, rows(1, 1))
    stuck = next(each for each in take_steps(large, dsn) if each.error)
    assert stuck.state == "running"
    assert "pins" in findings(large)["job_stuck"].details[0]
    with pytest.raises(Conflict, match="cannot be cancelled"):
        runner.cancel(large.db, stuck.id, "test")
    large.db.execute("DROP TABLE pins")
    assert finish(large, dsn).error is None
    large.replay()
    assert as_sent(large) == rows(1, 1)


def test_a_retype_shows_the_old_column_whole_until_the_new_one_is(large, dsn):
    large.db.execute("""
        CREATE INDEX "by v" ON t (v) WHERE v IS NOT NULL; CREATE VIEW vs AS SELECT v FROM t;
        GRANT SELECT (v) ON t TO pg_monitor; COMMENT ON COLUMN t.v IS 'ours'""")
    large.db.prepare_threshold = None
    query = "SELECT v FROM vs ORDER BY v::text"
    before, seen = large.column(query), []
    begin_amendment(large, AS_NUMBER)
    send(large, [{"id": ROWS, "v": "30"}])
    for _ in take_steps(large, dsn):
        assert as_sent(large) == large.sent
        seen.append(large.column(query))
    numbers = sorted((n for n in range(ROWS) if n % 5), key=str)
    assert seen[0] == before
    assert all(each in (before, [*numbers, *[None] * 7]) for each in seen)
    assert columns(large) == {"v": "bigint", "v_was_text": "text"}
    regular = [n for n in range(1, ROWS) if n % 5 and n % 7]  # Most numbers are written as text.
    assert set(regular) <= set(large.column("SELECT id FROM t WHERE _exact IS NULL"))
    assert large.db.execute("""
        SELECT pg_get_indexdef('"by v"'::regclass) LIKE '%(v) WHERE (v IS NOT NULL)',
               has_column_privilege('pg_monitor', 't', 'v', 'SELECT'),
               col_description(attrelid, attnum)
        FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'v'""").fetchall() == [
        (True, True, "ours")
    ]
    large.replay()
    assert as_sent(large) == [*large.sent, {"id": ROWS, "v": "30"}]


def test_a_retype_by_a_job_gives_what_one_in_place_gives(large, dsn, monkeypatch):
    replace_database(large, large.sent[:20])
    finish(large, dsn)
    large.replay()
    query = "SELECT id, v, v_was_text, _exact FROM {} ORDER BY _device, id"

    def contents():
        return [large.db.execute(query.format(name)).fetchall() for name in ("t", "t__history")]

    (review,) = reviews.of_table(large.db, large.source.id, "t", "approved")
    with large.db.transaction(force_rollback=True), monkeypatch.context() as patch:
        patch.setattr(shadows, "IN_PLACE_ROWS", 1000)
        with pytest.raises(Left):  # Only consumers are left to be told.
            decisions.approve_with_warnings(large.db, review, AS_NUMBER, None, "test", leave)
        in_place = contents()
    decisions.approve(large.db, review, AS_NUMBER, None, "test")
    assert job(large).kind == "amendment"
    assert contents() == in_place


@pytest.mark.parametrize("end", ["cancelled", "failed"])
def test_a_retype_that_stops_leaves_the_table_as_it_was(large, dsn, end):
    large.db.execute("CREATE INDEX ON t (lower(v))")  # No number can have it.
    before = large.db.execute("SELECT * FROM t ORDER BY _device, _key").fetchall()
    begin_amendment(large, AS_NUMBER)
    if end == "cancelled":
        half_done = next(each for each in take_steps(large, dsn) if each.rows_done > ROWS / 2)
        with pytest.raises(Conflict, match=f"job {half_done.id} is at work"):
            erase_column(large.db, large.name, "t", "v", "test", dry_run=False)
        runner.cancel(large.db, half_done.id, "test")
    ended = finish(large, dsn)
    assert (ended.state, "lower(bigint)" in (ended.error or "")) == (end, end == "failed")
    assert large.db.execute("SELECT * FROM t ORDER BY _device, _key").fetchall() == before


def test_a_retype_keeps_what_was_set_on_the_column_and_its_index(large, dsn):
    large.db.execute("""
        CREATE INDEX by_v ON t (v); COMMENT ON INDEX by_v IS '100% ours';
        ALTER TABLE t CLUSTER ON by_v, ALTER v SET STATISTICS 500""")
    begin_amendment(large, AS_NUMBER)
    assert finish(large, dsn).state == "done"
    assert large.db.execute("""
        SELECT obj_description(indexrelid, 'pg_class'), indisclustered, attstattarget
        FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attname = 'v'
        WHERE indexrelid = 'by_v'::regclass""").fetchall() == [("100% ours", True, 500)]


@pytest.mark.parametrize("again", [False, True])
def test_a_retype_does_not_undo_a_change_to_an_index_meanwhile(large, dsn, again):
    large.db.execute("CREATE INDEX by_v ON t (v)")
    begin_amendment(large, AS_NUMBER)
    large.db.execute("DROP INDEX by_v")
    if again:
        large.db.execute("CREATE INDEX by_v ON t (v, id)")
    query = "SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 't'::regclass"
    before, ended = sorted(large.column(query)), finish(large, dsn)
    assert sorted(large.column(query)) == before
    assert (ended.state, "by_v" in (ended.error or "")) == ("failed" if again else "done", again)


def test_a_large_retype_is_refused_at_once_for_what_cannot_follow(large):
    large.db.execute("ALTER TABLE t ADD CONSTRAINT short CHECK (length(v) < 9)")
    (review,) = reviews.of_table(large.db, large.source.id, "t", "approved")
    with pytest.raises(Conflict, match="constraint short on table"):
        decisions.approve(large.db, review, AS_NUMBER, None, "test")
    assert columns(large) == {"v": "text"}


def test_rows_move_to_another_table_in_steps(large, dsn):
    begin_amendment(large, Choices(table="moved"))
    send(large, [{"id": 9, "v": "later"}])
    assert 0 < len(large.ids("moved")) < ROWS
    finish(large, dsn)
    large.replay()
    assert as_sent(large) == [*large.sent[:9], {"id": 9, "v": "later"}, *large.sent[10:]]


def test_a_deleted_lineages_new_rows_wait_for_the_removal_of_the_old(large, dsn):
    replace_database(large, large.sent[:20])
    finish(large, dsn)
    large.replay()
    record_everything(large)
    with pytest.raises(Left):
        lineage_actions.delete(large.db, lineage(large), "test", leave)
    replace_database(large, [{"id": 9, "v": "again"}])
    assert finish(large, dsn).rows_done == ROWS + 20
    assert events_waiting(large) == 20
    assert large.column("SELECT id FROM t__history") == []
    large.replay()
    assert large.column("SELECT v FROM t ORDER BY _device") == ["again", "v0"]


def with_a_narrow_lane(rig):
    """Turn row events on, with room for one batch. Return the topic."""
    policy = rig.source.policy.model_copy(update={"row_events": True, "row_outbox_bytes": 1})
    sources.set_policy(rig.db, rig.source, policy)
    topic = ensure_row_topic(rig.db, reviews.of_table(rig.db, rig.source.id, "t", "approved"))
    relay(rig)
    return topic.name


def relay(rig):
    """Take the row events out of the outbox, and return their keys."""
    taken = "DELETE FROM tidegate.outbox WHERE topic = %s RETURNING parcel"
    parcels = rig.db.execute(taken, [f"integration.rows.{rig.name}.t"])
    return [key for (parcel,) in parcels for key in outbox.decode_rows(parcel).keys]


@pytest.fixture
def purge(large, monkeypatch):
    monkeypatch.setattr(source_service, "end_session", lambda *_: None)
    provisioning = source_service.Provisioning(None, None, large.db, "test")
    return lambda **options: provisioning.delete_source(large.name, purge=True, **options)


def test_a_purge_publishes_its_deletes_as_the_lane_has_room_and_then_drops_all(large, purge):
    topic = with_a_narrow_lane(large)
    begin_amendment(large, AS_NUMBER)
    for _ in range(2):  # The second request finds the job of the first.
        with pytest.raises(Left):
            purge(wait=leave)
    (purging,) = jobs.running(large.db, large.source.id)
    outbox.record_failure(large.db, topic, "the topic refuses", 0)
    for _ in range(3):
        runner.take_step(large.db, purging.id)
    assert (job(large).kind, job(large).rows_total, events_waiting(large)) == ("purge", ROWS + 1, 4)
    assert re.search(f"{topic}.*the topic refuses", job(large).error)

    outbox.record_recovery(large.db, topic)
    published = []
    for _ in range(ROWS):
        published.append(relay(large))
        runner.take_step(large.db, purging.id)
    keys = [key for each in published for key in each]
    assert (max(map(len, published)), len(keys), len(set(keys))) == (4, ROWS + 1, ROWS + 1)
    assert large.column(f"SELECT to_regnamespace('{large.name}')") == [None]
    assert sources.all_sources(large.db) == []


def test_a_purge_that_a_view_refuses_publishes_nothing(large, purge):
    record_everything(large)
    send(large, rows(ROWS, ROWS))
    relay(large)
    large.db.execute("CREATE VIEW mine AS SELECT id FROM t")
    with pytest.raises(Conflict, match="mine"):
        purge(wait=leave)
    assert (relay(large), jobs.running(large.db, large.source.id)) == ([], [])
    large.db.execute("DROP VIEW mine")
    purge()
    assert (len(relay(large)), sources.all_sources(large.db)) == (ROWS + 2, [])


@pytest.mark.parametrize("backup", ["before", "half done"])
def test_a_restore_finishes_a_purge_without_waiting_for_kafka(large, purge, backup):
    with_a_narrow_lane(large)
    if backup == "half done":
        with pytest.raises(Left):
            purge(wait=leave)
    had = record.unpublished(large.db)
    with large.db.transaction(force_rollback=True):  # The restore loses all of this.
        with pytest.raises(Left):
            purge(wait=leave)
        while running := jobs.running(large.db, large.source.id):
            relay(large)
            runner.take_step(large.db, running[0].id)
        lost = [each for each in record.unpublished(large.db) if each not in had]
    with large.db.transaction():
        for entry in lost:
            apply_again(large.db, entry)
    assert (len(relay(large)), sources.all_sources(large.db)) == (ROWS + 1, [])


@pytest.mark.parametrize("what", ["column", "rows"])
def test_a_large_erasure_waits_while_the_row_events_lane_is_full(large, dsn, what):
    send(large, [{"id": n, "v": "same"} for n in range(ROWS)])
    with_a_narrow_lane(large)
    with pytest.raises(Left):
        if what == "column":
            erase_column(large.db, large.name, "t", "v", "test", dry_run=False, wait=leave)
        else:
            erase_rows(
                large.db, large.name, Where("t", "v", "same"), "t", dry_run=False, wait=leave
            )
    for _ in range(5):
        runner.take_step(large.db, job(large).id)
    assert (job(large).rows_done, job(large).error, events_waiting(large)) == (4, None, 4)
    for _ in take_steps(large, dsn):
        relay(large)
    assert (job(large).state, large.column("SELECT id FROM t WHERE v = 'same'")) == ("done", [])


def test_an_erasure_goes_on_past_a_device_whose_last_rows_expire_under_it(large, monkeypatch):
    def expire_first(connection, source, tables, device, after, page=pages.device_page):
        connection.execute("DELETE FROM t WHERE _device = %s AND _device = 'd'", [device])
        return page(connection, source, tables, device, after)

    monkeypatch.setattr(pages, "device_page", expire_first)
    erase_column(large.db, large.name, "t", "v", "test", dry_run=False)
    assert large.db.execute("SELECT _device, v FROM t").fetchall() == [("other", None)]


def test_a_table_with_many_jobs_does_not_take_the_turns_of_another(large):
    now, source = datetime.now(UTC), (large.source.id, large.name)
    for _ in range(50):
        jobs.create(large.db, Scope(*source, "t", "d", lineage(large).id), Backfill(now), "test")
    jobs.create(large.db, Scope(*source, "u", "d"), Removal({"u": []}), "test")
    for _ in range(50):  # It needs three of these turns, and has an even chance of each.
        runner.run_next(large.db)
    assert (job(large).kind, job(large).state) == ("removal", "done")


def test_an_erasure_that_a_backup_caught_half_done_is_finished_by_the_restore(large, dsn):
    with pytest.raises(Left):
        erase_column(large.db, large.name, "t", "v", "test", dry_run=False, wait=leave)
    with_values = "SELECT id FROM t WHERE v IS NOT NULL OR _exact IS NOT NULL"
    with large.db.transaction(force_rollback=True):  # The restore loses all of this.
        report = runner.finish(large.db, job(large).id).report
        (entry,) = (
            each
            for each in record.unpublished(large.db)
            if each.source == large.name and each.action == "job.finish"
        )
    assert [each.rows for each in report.tables] == [ROWS + 1, 0]
    assert large.column(with_values) != []
    with large.db.transaction():
        apply_again(large.db, entry)
    assert (large.column(with_values), job(large).state) == ([], "done")


def test_an_open_transaction_is_named_and_no_reader_queues_behind_the_approval(
    large, dsn, monkeypatch
):
    monkeypatch.setattr(decisions, "_PATIENCE_SECONDS", 0)
    (review,) = reviews.of_table(large.db, large.source.id, "t", "approved")
    with psycopg.connect(dsn, application_name="notebook") as analyst:
        analyst.execute(f"SELECT FROM {large.name}.t")
        named = f"process {analyst.info.backend_pid} .*'notebook'"
        asked = []

        def watch(connection, tables, mode, timeout, lock=sessions._lock):
            asked.append(mode)
            lock(connection, tables, mode, timeout)

        monkeypatch.setattr(sessions, "_lock", watch)
        with pytest.raises(Unavailable, match=named):
            decisions.approve(large.db, review, AS_NUMBER, None, "test")
        assert asked == ["SHARE UPDATE EXCLUSIVE"]
        assert "open_transaction" not in findings(large)
        monkeypatch.setattr(sessions, "_OLD_SECONDS", 0)
        assert re.search(named, findings(large)["open_transaction"].summary)
    assert "open_transaction" not in findings(large)


def test_a_verify_stops_when_it_is_cancelled_and_fails_when_it_is_abandoned(large, monkeypatch):
    monkeypatch.setattr("tidegate.jobs.watched._REPORT_SECONDS", 0)
    scope = Scope(large.source.id, large.name, "t", "d")
    with watched(large.db, scope, "test", 60) as progress:
        assert not runner.run_next(large.db)
        runner.cancel(large.db, job(large).id, "test")
        with pytest.raises(Conflict, match="was cancelled"):
            progress.add(1)
    assert job(large).state == "cancelled"
    with watched(large.db, scope, "test", 0):
        assert runner.run_next(large.db)
        assert job(large).state == "failed"
