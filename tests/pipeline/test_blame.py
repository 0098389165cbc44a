"""Who is blamed when a transaction fails. These faults touch every source, so no role runs here:
the tests call the transactions themselves, on a database of their own.
"""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from prometheus_client import REGISTRY

from tests.pipeline.helpers import rows
from tests.pipeline.test_outbox import Recorder, relay_all
from tidegate.db import locks
from tidegate.db.connections import connect
from tidegate.db.periodic_tasks import delete_old_history
from tidegate.errors import NotFound
from tidegate.ingest.replay import Stalled
from tidegate.ingest.transaction import ingest
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.local.waiting import wait_until
from tidegate.retention.own_tables import delete_expired
from tidegate.settings import Settings
from tidegate.sources import store as sources
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up


def constraint(table, check="false"):
    alter = f"ALTER TABLE tidegate.{table}"
    return f"{alter} ADD CONSTRAINT no CHECK ({check}) NOT VALID", f"{alter} DROP CONSTRAINT no"


def trigger(table, body="RAISE 'no' USING ERRCODE = '22P05'", on="INSERT OR UPDATE OR DELETE"):
    table = table if "." in table else f"tidegate.{table}"
    return (
        "CREATE FUNCTION pg_temp.f() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN {body}; RETURN NULL; END $$;"
        f"CREATE TRIGGER f AFTER {on} ON {table} FOR EACH ROW EXECUTE FUNCTION pg_temp.f()",
        "DROP FUNCTION pg_temp.f CASCADE",
    )


def revoked(table):
    what = f"ALL ON tidegate.{table}"
    return f"REVOKE {what} FROM current_user", f"GRANT {what} TO current_user"


def renamed(table, column=None):
    alter = "ALTER TABLE tidegate."
    if column:
        return f"{alter}{table} RENAME {column} TO gone", f"{alter}{table} RENAME gone TO {column}"
    return f"{alter}{table} RENAME TO gone", f"{alter}gone RENAME TO {table}"


BOTH = ["edge_table_lineages", "outbox", "source_metrics", "tombstones"]
INGEST = [
    *("staged_batches", "batch_ledger", "schema_reviews", "dead_letters", "ingress_positions"),
    *("device_statuses", "devices"),
]
KINDS = (constraint, trigger, revoked, renamed)
COLUMNS = [
    *(renamed("schema_reviews", name) for name in ("mapping", "reason", "schema")),
    *(renamed("edge_table_lineages", name) for name in ("holds", "source_table", "journal_epoch")),
    constraint("outbox", "encode(parcel, 'hex')::integer > 0"),  # It fails as a bad value would.
]


def stop_and_undo(rig, fault, attempt):
    rig.db.execute(fault[0])
    try:
        return attempt()
    finally:
        rig.db.execute(fault[1])


def test_no_fault_of_a_table_makes_a_dead_letter_even_of_a_lone_message(rig):
    faults = [kind(table) for table in BOTH + INGEST for kind in KINDS] + COLUMNS
    for n, fault in enumerate(faults, 1):
        records = [
            rig.record(rig.t.batch(rows(n, n), deletes=[{"id": -n}])),
            rig.record(TableScript(f"new{n}").batch(rows(1, 1))),
            rig.record({"format_version": 1, "request_kind": "status"}, Up.REQUEST, f"d{n}"),
            rig.record(b"{%d" % n),
        ]

        def attempt(records=records):
            with pytest.raises(psycopg.Error):
                ingest(rig.db, records)
            with pytest.raises(psycopg.Error):
                for record in records:
                    ingest(rig.db, [record])

        stop_and_undo(rig, fault, attempt)
        ingest(rig.db, records)
        found = (rig.ids(), rig.codes(), rig.errors())
        assert found == (list(range(n + 1)), ["invalid_json"] * n, []), fault


def test_a_value_that_postgres_refuses_is_a_dead_letter_and_blocks_nothing(rig):
    poison = TableScript("u").batch(rows(1, 1), schema_hash="\N{SNOWMAN}")
    messages = [rig.t.batch(rows(1, 1)), poison, rig.t.batch(rows(2, 2))]
    ingest(rig.db, [rig.record(message) for message in messages])
    assert (rig.ids(), rig.codes()) == ([0, 1, 2], ["internal_error"])
    assert "UntranslatableCharacter" in rig.column("SELECT detail FROM tidegate.dead_letters")[0]


def test_no_fault_of_a_table_trips_a_breaker_in_replay(rig):
    faults = [kind(table) for table in BOTH for kind in KINDS] + COLUMNS
    faults += [trigger("staged_batches"), renamed("staged_batches", "payload")]
    for n, fault in enumerate(faults):
        batch = TableScript(f"t{n}").batch(rows(1, 1), deletes=[{"id": 2}])
        ingest(rig.db, [rig.record(batch)])
        rig.approve(f"t{n}")

        def attempt():
            try:
                return [each.error for each in rig.replay() if isinstance(each, Stalled)]
            except psycopg.Error as refusal:  # Not even the queue could be read.
                return [refusal]

        (error,) = stop_and_undo(rig, fault, attempt)
        assert isinstance(error, psycopg.Error), fault
        rig.replay()
        assert (rig.ids(f"t{n}"), rig.errors()) == ([1], []), fault


def test_a_mirror_write_that_times_out_is_split_and_then_counts_as_a_failure(rig):
    slow = trigger(f"{rig.name}.t", "PERFORM pg_sleep(CASE new.id WHEN 3 THEN 600 ELSE 0 END)")
    records = [rig.record(rig.t.batch(rows(n, n))) for n in range(1, 5)]
    records.append(rig.record(TableScript("t").batch(rows(9, 9)), device="other"))
    rig.db.execute(f"{slow[0]}; SET statement_timeout = '1s'")
    ingest(rig.db, records)
    assert rig.ids() == [0, 1, 2, 9]
    assert rig.errors() == ["canceling statement due to statement timeout"]


def test_own_statements_that_time_out_are_run_again_without_the_timeout(rig):
    slow = trigger("source_metrics", "PERFORM pg_sleep(0.4) WHERE new.name = 'rows_mirrored'")
    ingest(rig.db, [rig.record(TableScript("u").batch(rows(1, 1)))])
    rig.approve("u")
    rig.db.execute(f"{slow[0]}; SET statement_timeout = '300ms'")
    ingest(rig.db, [rig.record(rig.t.batch(rows(1, 1)))])
    rig.replay()
    assert rig.column("SHOW statement_timeout") == ["300ms"]
    rig.db.execute(f"RESET statement_timeout; {slow[1]}")
    assert (rig.ids(), rig.ids("u"), rig.codes(), rig.errors()) == ([0, 1], [1], [], [])


def test_a_relay_that_times_out_is_run_again_and_delivers_once(rig):
    slow, kafka = trigger("events", "PERFORM pg_sleep(0.4)"), Recorder()
    rig.db.execute("DELETE FROM tidegate.outbox")
    ingest(rig.db, [rig.record(TableScript("u").batch(rows(1, 1)))])
    rig.db.execute(f"{slow[0]}; SET statement_timeout = '300ms'")
    relay_all(rig.db, kafka)
    rig.db.execute(f"RESET statement_timeout; {slow[1]}")
    assert [len(each) for each in kafka.sent.values()] == [1, 1]  # Its review, and its hold.
    assert rig.column("SELECT count(*) FROM tidegate.outbox") == [0]


def test_a_source_is_read_after_the_removal_that_it_waited_for(rig, dsn):
    def enter():
        with unit_of_work(rig.db, rig.name):
            pass

    waiting = "SELECT FROM pg_locks WHERE pid = %s AND NOT granted"
    pid = rig.db.info.backend_pid
    with connect(dsn, "test") as remover, ThreadPoolExecutor() as pool:
        with remover.transaction():
            locks.fence_source(remover, rig.source.id)
            with pytest.raises(locks.Fenced):
                ingest(rig.db, [rig.record(rig.t.batch(rows(1, 1)))])
            entering = pool.submit(enter)
            wait_until(lambda: remover.execute(waiting, [pid]).rowcount, "it does not wait")
            sources.purge_source(remover, rig.source)
        assert isinstance(entering.exception(), NotFound)


@pytest.mark.parametrize(
    ("table", "step"), [("batch_ledger", "ledger"), ("source_metrics", "metrics")]
)
def test_a_step_of_retention_that_fails_is_counted_and_stops_no_other(rig, table, step):
    def failures():
        return REGISTRY.get_sample_value("tidegate_retention_failures_total", {"step": step}) or 0

    def attempt():
        delete_expired(rig.db, Settings.model_construct(dead_letter_retention_hours=0))
        delete_old_history(rig.db, metrics_hours=0, audit_hours=0)

    ingest(rig.db, [rig.record(b"{")])
    before = failures()
    stop_and_undo(rig, revoked(table), attempt)
    assert (rig.codes(), rig.column("SELECT id FROM tidegate.audit_log")) == ([], [])
    assert failures() == before + 1
