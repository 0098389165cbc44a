"""A source's metrics group."""

import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.pipeline.helpers import drained, rows
from tests.sources.clients import ok
from tidegate.db.connections import connect
from tidegate.db.periodic_tasks import delete_old_history
from tidegate.local.waiting import wait_until

OUTCOMES = ("received", "parsed", "duplicate", "rejected")


@pytest.fixture
def db(stack):
    with connect(stack.endpoints.postgres_dsn, "tests") as connection:
        yield connection


def plant(db, tenant, at, **values):
    for name, value in values.items():
        row = [tenant.id, at, name, value]
        db.execute("INSERT INTO tidegate.source_metrics VALUES (%s, %s, %s, %s)", row)


def test_every_message_is_accounted_for(new):
    tenant, other = new.tenant(in_flight_bytes=10_000), new.tenant()
    device = tenant.device()
    first, second = (json.dumps(device.table("t").batch(rows(n, n + 2))).encode() for n in (1, 4))

    for payload in (first, first, b"{", b"{", b"x" * 20_000):
        device.publish(payload)
    tenant.approve("t")
    tenant.lineage("t", status="active", staged_rows=0)
    device.publish(second)
    drained(tenant, device)

    totals = tenant.totals()
    assert [totals[f"messages_{outcome}"] for outcome in OUTCOMES] == [6, 2, 1, 3]
    shares = [len(first) + len(second), len(first), 20_002]
    assert [totals[f"bytes_{outcome}"] for outcome in OUTCOMES] == [sum(shares), *shares]
    assert totals["rejected_by_code"] == {"invalid_json": 2, "payload_too_large": 1}
    assert (totals["rows_staged"], totals["rows_mirrored"]) == (3, 6)
    assert 0 < totals["latency_seconds_mean"] <= totals["latency_seconds_max"]
    assert other.totals()["messages_received"] == 0
    tenant.wait_for(in_flight_bytes=0, halted_since=None, queue_bytes=0)


def test_history_comes_in_steps_that_sum_counts_and_keep_peaks(api, new, db):
    tenant = new.tenant()
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=3)
    for seconds, value in ((-10, 1000), (0, 1), (50, 4), (120, 2), (180, 1000)):
        at = start + timedelta(seconds=seconds)
        plant(db, tenant, at, messages_received=value, queue_bytes_max=value)
    end = start + timedelta(seconds=179)
    query = {"from": start.isoformat(), "to": end.replace(tzinfo=None).isoformat(), "step": 55}

    group = ok(api.get(f"{tenant.path}/metrics", params=query))

    assert (group["group"], group["step"]) == (f"{tenant.name}-metrics", 60)
    figures = [*group["points"], group["totals"]]
    assert [each["messages_received"] for each in figures] == [5, 0, 2, 7]
    assert [each["queue_bytes_max"] for each in figures] == [4, 0, 2, 4]
    assert datetime.fromisoformat(group["points"][2]["at"]) == start + timedelta(minutes=2)


def test_any_range_gives_a_bounded_answer_or_a_reason(api, new):
    path = f"{new.tenant().path}/metrics"
    early, late = "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"

    widest = ok(api.get(path, params={"from": early, "to": late, "step": 1}))
    backwards = api.get(path, params={"from": late, "to": early})

    assert 1000 < len(widest["points"]) <= 2002
    assert (backwards.status_code, backwards.json()["detail"]) == (422, "`from` is later than `to`")


def test_old_history_is_forgotten(new, db):
    tenant, now = new.tenant(), datetime.now(UTC)
    for hours in (4, 6):
        at = now - timedelta(hours=hours)
        plant(db, tenant, at, overflows=hours)
        db.execute(
            "INSERT INTO tidegate.audit_log (at, actor, action, subject) VALUES (%s, %s, '', '')",
            [at - timedelta(hours=10), tenant.name],
        )

    delete_old_history(db, metrics_hours=5, audit_hours=15)

    kept = db.execute("SELECT value FROM tidegate.source_metrics WHERE source_id = %s", [tenant.id])
    assert kept.fetchall() == [(4,)]
    kept = db.execute("SELECT at FROM tidegate.audit_log WHERE actor = %s", [tenant.name])
    assert kept.fetchall() == [(now - timedelta(hours=14),)]


def test_prometheus_gets_the_live_figures_of_a_source_with_no_connector(stack, new):
    tenant = new.tenant(incoming_queue_bytes=500)
    tenant.set_enabled(False)
    expected = {
        "queue_limit_bytes": 500.0,
        "has_connector": 0.0,
        "enabled": 0.0,
        "queue_bytes": 0.0,
    }

    def scraped():
        text = httpx.get(f"{stack.endpoints.monitor_urls['api']}/metrics", trust_env=False).text
        series = (f'tidegate_source_{k}{{source="{tenant.name}"}} {v}' for k, v in expected.items())
        return set(series) <= set(text.splitlines())

    wait_until(scraped, "a series is missing", step=0.2)
