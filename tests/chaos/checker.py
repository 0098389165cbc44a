"""Holds the pipeline to its invariants. Each check returns what it found wrong, in words.

It runs none of the product's code: it reads the SQLite files, Postgres and Kafka for itself.
"""

import json
import sqlite3
from collections import Counter
from contextlib import closing

from psycopg.errors import InvalidSchemaName, UndefinedColumn, UndefinedTable

from tests.chaos import row_events
from tests.chaos.records import read_events, read_table
from tests.chaos.rig import WORKERS

NOT_THERE = (InvalidSchemaName, UndefinedTable, UndefinedColumn)

# It commits with each change of holds, whatever the product believes that it has announced.
_WITNESS = """
    CREATE SCHEMA IF NOT EXISTS witness;
    CREATE TABLE IF NOT EXISTS witness.changes (
        lineage_id bigint, before jsonb, after jsonb, above_version bigint, to_version bigint);
    ALTER TABLE witness.changes REPLICA IDENTITY FULL;
    CREATE OR REPLACE FUNCTION witness.note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO witness.changes
        SELECT new.id, before, new.holds, coalesce(old.state_version, 0), new.state_version
        FROM coalesce(old.holds, '{}') AS before WHERE before <> new.holds;
        RETURN NULL;
    END $$;
    CREATE OR REPLACE TRIGGER witness AFTER INSERT OR UPDATE ON tidegate.edge_table_lineages
    FOR EACH ROW EXECUTE FUNCTION witness.note();
"""

_LINEAGES = """
    WITH lineages AS (
        SELECT l.*, s.name AS source, d.name || '/' || l.source_table AS name
        FROM tidegate.edge_table_lineages l
        JOIN tidegate.devices d ON d.id = l.device_id
        JOIN tidegate.sources s ON s.id = l.source_id AND s.name = ANY (%s))
"""


def install_witness(rig):
    rig.query(_WITNESS)


def forget_history(rig):
    """For when Kafka has lost the events that told of it."""
    rig.query("TRUNCATE witness.changes")
    rig.query("DELETE FROM tidegate.edge_pending_controls WHERE closed_at IS NOT NULL")


def at_rest(fleet):
    """All that must hold once the devices have stopped writing. The quick checks go first."""
    return (
        holds(fleet) + controls(fleet) + mirrors(fleet) + counters(fleet)
        or faust_table(fleet)
        or events(fleet) + breakers(fleet)
    )


def behind_a_dam(fleet):
    staged = {name for _, _, name, _, (batches, *_) in _recount(fleet) if batches}
    tidal = {f"{device.name}/{device.tidal}" for device in fleet.devices.values()}
    waiting = [f"{name} still waits for the dam" for name in staged - tidal]
    waiting += [f"{name} has nothing staged" for name in tidal - staged]
    return waiting or counters(fleet) + faust_table(fleet)


def mirrors(fleet):
    """Every table equals its mirror, value by value and type by type."""
    findings = []
    for device in fleet.devices.values():
        with closing(sqlite3.connect(device.file)) as db:
            for table in (device.log, device.tidal, "settings"):
                columns = ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})"))
                if not columns:
                    continue
                rows = Counter(map(repr, db.execute(f"SELECT {columns}, NULL FROM {table}")))
                select = f"SELECT {columns}, _exact FROM {device.source}.{table} WHERE _device = %s"
                try:
                    mirrored = Counter(map(repr, fleet.rig.query(select, device.name)))
                except NOT_THERE:
                    mirrored = Counter()
                for side, only in (("lacks", rows - mirrored), ("has extra", mirrored - rows)):
                    if only:
                        what = f"{side} {only.total()} rows, such as {next(iter(only))}"
                        findings.append(f"the mirror of {device.name}/{table} {what}")
    return findings


def counters(fleet):
    """This holds at every moment, so it can be checked under load."""
    return [
        f"{name} counts {counted} staged batches, rows and bytes, and has {staged}"
        for _, _, name, counted, staged in _recount(fleet)
        if counted != staged
    ]


def faust_table(fleet):
    """Both its changelog, and what the workers have in memory as their gauges show it."""
    rig, recount, findings = fleet.rig, _recount(fleet), []
    table = read_table(rig)
    for lineage_id, _, name, _, (_, *staged) in recount:
        entry = json.loads(table.get(str(lineage_id), "null"))
        logged = entry and [entry["staged_rows"], entry["staged_bytes"]]
        if logged != (staged if any(staged) else None):
            findings.append(f"the changelog has {logged} for {name}, which has staged {staged}")
    for source in fleet.sources:
        rows = sum(staged[1] for _, owner, _, _, staged in recount if owner == source)
        shown = [rig.gauge(each, "tidegate_staged_rows", source=source) or 0 for each in WORKERS]
        if sum(shown) != rows:
            findings.append(f"the workers show {shown} rows for {source}, which has staged {rows}")
    return findings


def holds(fleet):
    held = _query(fleet, "SELECT name, holds FROM lineages WHERE holds <> '{}'")
    return [f"{name} is held for {', '.join(names)}" for name, names in held] + [
        f"{device.name} still pauses {table}"
        for device in fleet.devices.values()
        for table in device.paused_tables()
    ]


def controls(fleet):
    unanswered = """
        SELECT name, control_kind FROM tidegate.edge_pending_controls
        JOIN lineages ON lineages.id = lineage_id WHERE closed_at IS NULL"""
    return [f"{name} has an open {kind}" for name, kind in _query(fleet, unanswered)]


def events(fleet):
    """Kafka has an event for every hold that was set, every resume and every control."""
    paused = _events(fleet, "edge_table_lineage.ingestion_paused")
    resumed = _events(fleet, "edge_table_lineage.ingestion_resumed")
    told = {}
    for event in (*paused, *resumed):
        key = (event["lineage_id"], event.get("hold", "resume"))
        told.setdefault(key, []).append(event["state_version"])
    findings = [
        f"no event tells of the {change} of {name} at version {to}"
        for name, lineage_id, change, above, to in status_changes(fleet)
        if not any(above < version <= to for version in told.get((lineage_id, change), ()))
    ]
    requested = {event["control_id"] for event in _events(fleet, "edge_ingest_control.requested")}
    sent = """
        SELECT name, control_id::text FROM tidegate.edge_pending_controls
        JOIN lineages ON lineages.id = lineage_id"""
    return findings + [
        f"no event tells of control {control_id} of {name}"
        for name, control_id in _query(fleet, sent)
        if control_id not in requested
    ]


def breakers(fleet):
    """No fault counts toward a breaker, even once."""
    failed = _events(fleet, "edge_export_segment.materialization_failed")
    counting = (
        "SELECT materialization_last_error FROM lineages WHERE materialization_failure_count > 0"
    )
    errors = [event["error"] for event in failed] + [row[0] for row in _query(fleet, counting)]
    return [f"a mirror write failed: {error}" for error in errors]


def losses(fleet):
    """Short of a disaster, no device has to make up for the cloud, and nothing is refused.

    A message that never reached the broker is the exception: the next batch leaves a gap, and the
    next status refers to an unknown one. And each failover or restore that took back an agent's
    watermark may cost that table one snapshot.
    """
    epochs = "SELECT id, name, epoch_rank FROM lineages WHERE source_table <> 'settings'"
    again = [
        name
        for lineage_id, name, rank in _query(fleet, epochs)
        if rank > 1 + fleet.setback.watermarks[lineage_id]
    ]
    refused = """
        SELECT device, code, detail FROM tidegate.dead_letters
        WHERE source_id IN (SELECT source_id FROM lineages) AND code <> ALL (%s)
          AND NOT (code = 'unknown_reference' AND channel = 'sync/ingest/request')"""
    return [f"{name} needed a second snapshot" for name in again] + [
        f"a message of {device} was refused as {code}: {detail}"
        for device, code, detail in _query(fleet, refused, ["sequence_gap", "stale_epoch"])
    ]


def replays(fleet):
    """The row events of each table that keeps pausing add up to its mirror."""
    tables = sorted({(device.source, device.tidal) for device in fleet.devices.values()})
    return [finding for table in tables for finding in row_events.differences(fleet.rig, *table)]


def health(fleet):
    """No agent is shown as anything but well, once all else is.

    A table whose receipted deletes a failover or a restore took back may say so in a gap. So may
    one whose rows came and went while its agent was down, if it counts no more than there were.
    """
    missable = {(d.source, d.name, d.tidal): d.missable_rows() for d in fleet.devices.values()}
    for each in fleet.items("/lineages", open_gaps=True):
        explained = {"cloud_lost_rows"} if fleet.setback.watermarks[each["id"]] else set()
        missed = sum(gap["rows"] for gap in each["gaps"] if gap["cause"] == "deleted_unsent")
        if 0 < missed <= missable.get((each["source"], each["device"], each["source_table"]), 0):
            explained.add("deleted_unsent")
        if {gap["cause"] for gap in each["gaps"]} <= explained:
            fleet.acknowledge_gaps(each)
    agents = {device.name for device in fleet.devices.values() if device.log == "log"}
    return [
        f"{each['name']} is shown as {each['health']}: {each['causes']}"
        for each in fleet.items("/devices")
        if each["name"] in agents and each["health"] != "ok"
    ]


def formats(fleet):
    """Each agent has sent the format that it was given, so the run has mixed them."""
    sent = """
        SELECT split_part(name, '/', 1) FROM lineages
        JOIN tidegate.compact_headings USING (device_id)"""
    compact = {name for (name,) in _query(fleet, sent)}
    return [
        f"{device.name} has not sent the format {device.wire_format}"
        for device in fleet.devices.values()
        if (device.name in compact) != (device.wire_format == "compact")
    ]


def integrity(rig):
    """No agent has damaged its application's database."""
    return [
        finding for file in sorted(rig.devices_dir.rglob("*.db")) for finding in damage_to(file)
    ]


def damage_to(file):
    try:
        with closing(sqlite3.connect(file, timeout=60)) as db:
            ((verdict,),) = db.execute("PRAGMA integrity_check(1)")
    except sqlite3.DatabaseError as error:
        verdict = error
    return [] if verdict == "ok" else [f"{file} is damaged: {verdict}"]


def status_changes(fleet):
    """What the witness saw: each hold that was set, and each "resume"."""
    seen = "SELECT name, c.* FROM witness.changes c JOIN lineages ON id = lineage_id"
    return [
        (name, lineage_id, change, above, to)
        for name, lineage_id, before, after, above, to in _query(fleet, seen)
        for change in (after.keys() - before.keys() if after else ["resume"])
    ]


def _recount(fleet):
    """For each lineage its counters, and the same figures from the staged payloads themselves."""
    statement = """
        SELECT id, source, name, staged_batches, staged_rows, staged_bytes,
               ARRAY(SELECT payload FROM tidegate.staged_batches b
                     WHERE lineage_id = lineages.id ORDER BY b.id),
               ARRAY(SELECT cardinality(fresh) FROM tidegate.staged_batches b
                     WHERE lineage_id = lineages.id ORDER BY b.id)
        FROM lineages"""
    found = []
    for lineage_id, source, name, *counted, payloads, fresh in _query(fleet, statement):
        rows = [
            len(json.loads(payload)["rows"]) if new is None else new
            for payload, new in zip(payloads, fresh, strict=True)
        ]
        staged = [len(payloads), sum(rows), sum(map(len, payloads))]
        found.append((lineage_id, source, name, counted, staged))
    return found


def _query(fleet, statement, *values):
    return fleet.rig.query(_LINEAGES + statement, fleet.sources, *values)


def _events(fleet, name):
    return read_events(fleet.rig, name, fleet.sources)
