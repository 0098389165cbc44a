"""Resumes with the periodic sweep an hour away, so that only the backlog agent can start them."""

import json
import tempfile
import time
from pathlib import Path

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.pipeline.helpers import drained, ids, rows, start_syncing
from tidegate.local.control import LocalStack
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

pytestmark = pytest.mark.server

LAST_SWEEP = "tidegate_worker_last_sweep_timestamp_seconds"


@pytest.fixture(scope="module")
def hourly():
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-hourly-") as folder,
        LocalStack(Path(folder), settings={"TIDEGATE_SWEEP_SECONDS": "3600"}) as stack,
    ):
        yield stack


@pytest.fixture
def source(hourly):
    with ScratchSource(hourly.endpoints) as made:
        yield made


@pytest.fixture
def db(source):
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as connection:
        connection.execute(f"SET search_path = {source.name}")
        yield connection


def gauge(source, name):
    text = httpx.get(f"{source.endpoints.monitor_urls['worker-1']}/metrics", trust_env=False).text
    return sum(
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and sample.labels.get("source", source.name) == source.name
    )


def wait_for_staged_rows(source, count):
    """The gauge is set from the table, so this shows that the agent has kept it."""
    wait_until(lambda: gauge(source, "tidegate_staged_rows") == count, f"not {count} staged rows")


def last_sweep_once_idle(source):
    """The set-up wakes the sweep, which rests for up to a second between two runs."""
    wait_until(lambda: time.time() - gauge(source, LAST_SWEEP) > 3, "the sweep keeps running")
    return gauge(source, LAST_SWEEP)


def test_the_agent_resumes_a_lineage_that_replay_has_drained(source, db):
    device = source.device()
    source.set_policy(max_pending_rows_per_lineage=3)
    start_syncing(source, device)
    # Unlike an approval or a new policy, the end of a lock notifies nobody.
    with db.transaction():
        db.execute("LOCK TABLE t")
        device.send("t", rows(1, 4))
        assert device.next_control()["control_kind"] == "pause_lineage"
        wait_for_staged_rows(source, 4)
        swept_at = last_sweep_once_idle(source)

    assert device.next_control()["control_kind"] == "resume_lineage"
    drained(source, device)
    assert ids(source) == [0, 1, 2, 3, 4]
    wait_for_staged_rows(source, 0)
    assert gauge(source, LAST_SWEEP) == swept_at


def test_the_table_resumes_a_lineage_once_another_has_made_room_in_the_source(source, db):
    device = source.device()
    for table in ("large", "small"):
        start_syncing(source, device, table)
    large = device.table("large").batch(rows(1, 200))
    source.set_policy(max_pending_bytes_per_source=len(json.dumps(large)))
    with psycopg.connect(source.endpoints.postgres_dsn) as other:
        other.execute(f"LOCK TABLE {source.name}.small")
        with db.transaction():
            db.execute("LOCK TABLE large")
            device.publish(large)
            source.lineage("large", staged_rows=200, holds=[])
            device.send("small", rows(1, 1))
            pause = device.next_control()
            assert (pause["source_table"], pause["control_kind"]) == ("small", "pause_lineage")
            wait_for_staged_rows(source, 201)
            assert source.lineage("small")["holds"] == ["volume"]
            swept_at = last_sweep_once_idle(source)

        resume = device.next_control()
        assert (resume["source_table"], resume["control_kind"]) == ("small", "resume_lineage")
        wait_for_staged_rows(source, 1)
        assert gauge(source, LAST_SWEEP) == swept_at
