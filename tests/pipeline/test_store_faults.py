"""A fault of Tidegate's own tables makes the pipeline wait, and is blamed on no message.

Each fault here touches only the test's own source. See test_blame.py for those that touch all.
"""

from contextlib import ExitStack, contextmanager

import httpx
import psycopg

from tests.pipeline.helpers import drained, ids, refusals, rows, start_syncing
from tidegate.agents.runtime.inbox import MAX_BYTES
from tidegate.db import locks
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource


@contextmanager
def refusing(db, source, table, event, when):
    """Have a trigger raise on the rows of a table for which `when` holds."""
    db.execute(
        "CREATE FUNCTION pg_temp.refuse() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE 'not today'; END $$;"
        f"CREATE TRIGGER {source.name} BEFORE {event} ON tidegate.{table} FOR EACH ROW"
        f" WHEN ({when}) EXECUTE FUNCTION pg_temp.refuse()"
    )
    try:
        yield
    finally:
        db.execute("DROP FUNCTION pg_temp.refuse CASCADE")


def failures(source, device):
    told = source.call("GET", f"/sources/{source.name}/devices/{device.name}/why")
    return [
        (each["summary"], *each["details"])
        for each in told["findings"]
        if each["cause"] == "worker_failing"
    ]


def unready(stack):
    urls = [url for part, url in stack.endpoints.monitor_urls.items() if "worker" in part]
    answers = [httpx.get(f"{url}/readyz", trust_env=False) for url in urls]
    return [answer.text.strip() for answer in answers if answer.status_code != 200]


def in_flight(source):
    return source.call("GET", f"/sources/{source.name}")["state"]["in_flight_bytes"]


def source_id(db, source):
    return db.execute("SELECT id FROM tidegate.sources WHERE name = %s", [source.name]).fetchone()[
        0
    ]


def test_ingest_waits_says_why_and_then_takes_every_row(stack, source, device, db):
    lineage = start_syncing(source, device)
    with (
        ScratchSource(stack.endpoints) as other,
        refusing(db, source, "batch_ledger", "INSERT", f"new.lineage_id = {lineage['id']}"),
    ):
        for n in range(1, 101):
            device.send("t", rows(n, n))
        said = wait_until(lambda: failures(source, device), "`why` names no failure")
        assert said == [("Messages cannot be ingested", "Postgres: not today")]
        expected = [f"ingest of {source.name}: Postgres: not today"]
        wait_until(lambda: unready(stack) == expected, lambda: f"probes say {unready(stack)}")
        start_syncing(other, neighbour := other.device())
        assert (failures(other, neighbour), ids(source)) == ([], [0])
    drained(source, device)
    assert (ids(source), refusals(source, device)) == (list(range(101)), [])
    wait_until(lambda: not failures(source, device) and not unready(stack), "it still fails")


def test_failing_sources_with_more_than_the_inbox_holds_starve_no_other(stack, source, device, db):
    with ExitStack() as made:
        count = MAX_BYTES // 9_000_000 + 2
        failing = [made.enter_context(ScratchSource(stack.endpoints)) for _ in range(count)]
        senders = {each: each.device() for each in failing}
        theirs = [start_syncing(*pair)["id"] for pair in senders.items()]
        with refusing(
            db, source, "batch_ledger", "INSERT", f"new.lineage_id = ANY (ARRAY{theirs})"
        ):
            for sender in senders.values():
                for n in range(1, 10):
                    sender.send("t", rows(n, n), padding="x" * 10**6)
            wait_until(lambda: min(map(in_flight, failing)) > 9_000_000, "not all is in Kafka")
            start_syncing(source, device)
        for each, sender in senders.items():
            drained(each, sender)
            assert (ids(each), refusals(each, sender)) == (list(range(10)), [])


def test_replay_waits_says_why_and_trips_no_breaker(stack, source, device, db):
    source.set_policy(materialization_failure_limit=1)
    device.send("t", rows(1, 3))
    mine = f"old.lineage_id = {source.lineage('t', staged_rows=3)['id']}"
    with (
        ScratchSource(stack.endpoints) as other,
        refusing(db, source, "staged_batches", "DELETE", mine),
    ):
        source.approve("t")
        said = wait_until(lambda: failures(source, device), "`why` names no failure")
        assert said == [("Staged rows cannot be replayed", "Postgres: not today")]
        for name in ("one", "two"):  # One for each lane.
            other.device(name).send("t", rows(1, 1))
            other.lineage("t", name, staged_rows=1)
        other.approve("t")
        for name in ("one", "two"):
            other.lineage("t", name, staged_rows=0)
    drained(source, device)
    assert (ids(source), source.items("/events", type="materialization_failed")) == ([1, 2, 3], [])
    wait_until(lambda: not failures(source, device) and not unready(stack), "it still fails")


def test_an_approval_by_policy_that_fails_stops_no_resume(source, device, db):
    lineage = start_syncing(source, device)
    device.table("t").columns["more"] = "INTEGER"
    device.send("t", rows(1, 2, more=1))
    source.lineage("t", holds=["schema_review"])
    with refusing(db, source, "audit_log", "INSERT", "new.actor = 'allow_additive_continue'"):
        source.set_policy(allow_additive_continue=True)
        (said,) = wait_until(lambda: failures(source, device), "`why` names no failure")
        assert said[1] == "Postgres: not today"
        source.set_policy(max_pending_rows_per_lineage=1)
        source.lineage("t", holds=["schema_review", "volume"])
        source.set_policy(max_pending_rows_per_lineage=100)
        source.lineage("t", holds=["schema_review"])
    assert drained(source, device)["id"] == lineage["id"]


def test_a_fenced_source_waits_without_a_lane_and_is_no_failure(stack, source, device, db):
    start_syncing(source, device)
    waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid = %s"
    with ScratchSource(stack.endpoints) as other:
        with psycopg.connect(source.endpoints.postgres_dsn) as remover:
            locks.fence_source(remover, source_id(db, source))
            device.send("t", rows(1, 1))
            wait_until(lambda: in_flight(source), "the batch has not reached Kafka")
            start_syncing(other, other.device())
            assert not db.execute(waiting, [source_id(db, source)]).rowcount
            assert (ids(source), failures(source, device)) == ([0], [])
        drained(source, device)
    assert ids(source) == [0, 1]
