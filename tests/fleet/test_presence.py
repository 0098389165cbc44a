"""A device that falls silent, on the running stack; and the two views for analysts."""

import secrets

import httpx
import psycopg
import pytest

from tests.pipeline.helpers import rows, start_syncing
from tidegate.fleet.presence import check_presence
from tidegate.local.waiting import wait_until
from tidegate.outbox import store as outbox
from tidegate.outbox.rules import UNSORTED
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Up


def announced(source):
    return [each["type"].split(".")[2] for each in source.items("/events", type="edge_device")]


def test_a_silent_device_shows_as_offline_everywhere_and_is_announced(cli, source, device, name):
    start_syncing(source, device)
    source.set_policy(offline_after_seconds=2)
    wait_until(lambda: announced(source) == ["went_offline"], "nothing is announced")

    assert cli.json("devices show", name)["health"] == "offline"
    assert f"{name}/t offline" in cli.out("lineages list --source", source.name)
    assert f"\n{source.name} 0 0 0 1 0 1 not proved\n" in cli.out("status")
    assert "offline: 1 device: device-1" in cli.out("why", source.name, status=1)
    assert "went_offline" in cli.out("events list --source", source.name)
    metrics = httpx.get(f"{source.endpoints.monitor_urls['api']}/metrics", trust_env=False).text
    assert f'tidegate_source_devices{{health="offline",source="{source.name}"}} 1.0' in metrics

    source.set_policy(offline_after_seconds=600)
    device.send("t", rows(1, 1))
    wait_until(lambda: announced(source)[1:] == ["came_online"], "its return is not announced")
    assert cli.out("why", source.name).endswith("Nothing needs attention.")


def test_silence_counts_only_while_the_source_is_heard(rig):
    def events_after(statement):
        rig.db.execute(statement)
        assert check_presence(rig.db) == {}
        entries = map(outbox.decode_messages, outbox.take(rig.db, UNSORTED)[0])
        return [e.TYPE.split(".")[2] for each in entries for e in each.events if not e.source_table]

    an_hour_ago = "now() - interval '1 hour'"
    long_heard = f"UPDATE tidegate.presence_checks SET listening_since = {an_hour_ago}"
    lease = f"INSERT INTO tidegate.source_leases VALUES ({rig.source.id}, 'c', 1, 'infinity')"
    assert not events_after(
        f"UPDATE tidegate.edge_table_lineages SET last_batch_at = {an_hour_ago}"
    )
    assert not events_after(long_heard)  # It has no connector.
    assert not events_after(lease)  # It has only just got one.
    assert not events_after(f"{long_heard}, checked_at = {an_hour_ago}")  # No worker ran.
    stuck = f"""
        DELETE FROM tidegate.source_metrics;
        INSERT INTO tidegate.source_states VALUES ({rig.source.id}, 1000)"""
    assert not events_after(f"{long_heard}; {stuck}")
    assert events_after(f"{long_heard}; DELETE FROM tidegate.source_states") == ["went_offline"]
    assert not events_after(long_heard)


@pytest.fixture
def analyst(source, db):
    """A connection with the grants that docs/reference/access.md gives."""
    if not (admin_dsn := source.endpoints.postgres_admin_dsn):
        pytest.skip("it needs the right to create a role")
    role = f"reader_{secrets.token_hex(4)}"
    with psycopg.connect(admin_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role}")
        db.execute(f"""
            GRANT USAGE ON SCHEMA {source.name} TO {role};
            GRANT SELECT ON ALL TABLES IN SCHEMA {source.name} TO {role};
            ALTER DEFAULT PRIVILEGES IN SCHEMA {source.name} GRANT SELECT ON TABLES TO {role}""")
        admin.execute(f"SET ROLE {role}; SET search_path = {source.name}")
        yield admin
        admin.execute(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")


def test_an_analyst_reads_the_two_views_and_only_of_that_source(
    cli, source, chained, name, analyst
):
    start_syncing(source, chained)
    chained.send("_devices", rows(1, 2))
    cli.run("devices label", name, "site=Oslo")
    reported = {"source_table": "t", "buffered_rows": 4, "capture_error": "broken"}
    chained.publish(
        {"format_version": 1, "request_kind": "status", "tables": [reported]}, Up.REQUEST
    )
    cli.why(name, "capture_broken")
    tables = """
        SELECT source_table, mirror_table, staged_rows, buffered_rows, holds, open_gaps,
               device_fault, oldest_staged_at IS NULL FROM _tables ORDER BY 1"""
    with ScratchSource(source.endpoints) as other:
        other.account("foreign")
        joined = "SELECT labels ->> 'site', is_offline, id FROM t JOIN _devices USING (_device)"
        assert analyst.execute(joined).fetchall() == [("Oslo", False, 0)]
        assert analyst.execute(tables).fetchall() == [
            ("_devices", None, 2, None, ["schema_review"], 0, None, False),
            ("t", "t", 0, 4, [], 0, "broken", True),
        ]
        # A filter that fails on another source's device would show that it was run on it.
        probing = "SELECT _device FROM _devices WHERE 1 / (length(_device) - 7) > 0"
        assert analyst.execute(probing).fetchall() == [("device-1",)]
        for hidden in (f"{other.name}._devices", "tidegate.device_contacts"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                analyst.execute(f"SELECT FROM {hidden}")
    assert source.approve("_devices")["mapping"]["table"] != "_devices"


def test_a_view_takes_no_name_that_a_table_has(rig):
    source = sources.create_source(rig.db, f"{rig.name}_old", Policy())
    rig.db.execute(f"CREATE SCHEMA {source.name} CREATE TABLE _tables (id integer)")
    for _ in range(2):
        sources.create_views(rig.db, source)
        assert rig.column(f"SELECT views FROM tidegate.sources WHERE id = {source.id}") == [
            ["_devices", "_tidegate_tables", "_source", "_corrections", "_publications"]
        ]


def test_a_revoked_device_is_not_announced_or_counted_as_offline(cli, source, device, name):
    for each in (device, source.device("other")):
        each.send("t", rows(1, 1))
    wait_until(lambda: len(source.items("/lineages")) == 2, "a batch is missing")
    cli.run("devices revoke --yes", name)
    source.set_policy(offline_after_seconds=2)
    wait_until(lambda: announced(source), "nothing is announced")
    assert [each["device"] for each in source.items("/events", type="edge_device")] == ["other"]
    assert [each["health"] for each in source.items("/devices")] == ["problem", "offline"]
