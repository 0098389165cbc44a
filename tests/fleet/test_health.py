"""The fleet's one query finds what `why` finds for each device, in a database of random states."""

import random
import secrets
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import cycle

import msgspec
import pytest

from tidegate.db import heartbeats
from tidegate.db.connections import as_json
from tidegate.diagnosis.gather import gather_facts
from tidegate.diagnosis.rules.completeness import CONDITION_CAUSES
from tidegate.diagnosis.rules.diagnose import diagnose
from tidegate.diagnosis.service import diagnose_source
from tidegate.errors import Invalid
from tidegate.fleet import store as devices
from tidegate.fleet.health import WORST_FIRST, DeviceFilter, assess, find_devices
from tidegate.publications import store as publications
from tidegate.publications.rules import Definition, TableSpec
from tidegate.publications.service import Publishing
from tidegate.reviews.rules.questions import Question
from tidegate.schemas.uplink import Holding, Report, Status
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.wire.messages import DROPPED

EPOCH = "019b5390-0000-7b22-8000-000000000002"
KINDS = [*CONDITION_CAUSES, "new"]


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def insert(db, table, **row):
    columns = ", ".join(row)
    return db.execute(
        f"INSERT INTO tidegate.{table} ({columns}) SELECT {columns}"
        f" FROM json_populate_record(NULL::tidegate.{table}, %s::json) RETURNING *",
        [as_json(row)],
    ).fetchone()[0]


def report(db, device_id, seconds_ago, **fields):
    status = msgspec.convert({"format_version": 1, "request_kind": "status", **fields}, Status)
    devices.record_statuses(db, {device_id: status})
    db.execute(
        "UPDATE tidegate.device_statuses SET reported_at = %s WHERE device_id = %s",
        [ago(seconds_ago), device_id],
    )


class RandomFleet:
    def __init__(self, rig, seed):
        self.db, self.source, self.chance = rig.db, rig.source, random.Random(seed)
        self.skew = random.Random(seed)
        copy = """
            INSERT INTO tidegate.schema_reviews
                (source_id, source_table, fingerprint, schema, classification, status)
            SELECT source_id, 'other', %(status)s, schema, 'breaking', %(status)s
            FROM tidegate.schema_reviews LIMIT 1 RETURNING id"""
        self.reviews = [
            self.db.execute(copy, {"status": status}).fetchone()[0]
            for status in ("queued", "rejected")
        ]
        asking = """
            INSERT INTO tidegate.schema_reviews
                (source_id, source_table, fingerprint, schema, classification, status, mapping,
                 questions)
            SELECT source_id, 'c', md5(%(asked)s), schema, classification, status, mapping,
                   %(asked)s::text::jsonb
            FROM tidegate.schema_reviews WHERE status = 'approved' LIMIT 1 RETURNING id"""
        self.asking = [
            self.db.execute(asking, {"asked": as_json([question])}).fetchone()[0]
            for reason in ("misfits", "reading", "no_room")
            for question in (Question("v", reason), Question("v", reason, is_accepted=True))
        ]

    def rarely(self, share=0.08):
        return self.chance.random() < share

    def add_device(self, name):
        account = self.chance.choice([name] * 9 + [None])
        device_id = insert(
            self.db,
            "devices",
            source_id=self.source.id,
            name=name,
            username=account,
            revoked_at=ago(1) if self.rarely(0.03) else None,
            enrolment=self.chance.choice([None, "imported", "enrolled" if account else "replaced"]),
            lost_account="" if account is None and name.endswith(("0", "5")) else None,
        )
        if name.endswith("7") and len(name) > 3:
            kind = self.skew.choice(["enrolment", "password", "issued"])
            when = ago(self.skew.choice([-60, 1000]))
            refused = {"kind": kind, "reason": "no", "first_at": when, "last_at": when}
            insert(self.db, "refused_units", source_id=self.source.id, name=name, **refused)
        if name.endswith("3") and len(name) > 3:
            insert(self.db, "rotations", device_id=device_id, requested_by="ann")
        silent_for = 5000 if self.rarely() else 0
        tables = [table for table in "abc" if self.rarely(0.6)]
        for table in tables:
            self.add_lineage(device_id, table, silent_for)
        if silent_for or self.rarely(0.85):
            self.add_status(device_id, silent_for)
        for table in (None, "a", "b"):
            if self.rarely():
                insert(
                    self.db,
                    "dead_letters",
                    **{"source_id": self.source.id, "device": name, "source_table": table},
                    **{"channel": "", "ingress_partition": 0, "detail": "", "size": 1},
                    code=self.chance.choice(["invalid_json"] * 3 + ["unknown_reference"]),
                    digest=secrets.token_hex(8),
                    last_seen_at=ago(self.chance.uniform(0, 30)),
                )
        return device_id

    def publish(self, device_ids):
        """Release a table, and have some of the devices stand in each way with it."""
        self.db.execute(f"CREATE VIEW {self.source.name}.cards AS SELECT 1 AS id")
        table = TableSpec(f"{self.source.name}.cards", "cards", ["id"])
        Publishing(self.db, self.source, "test").create("cards", Definition([table]))
        ((edition,),) = self.db.execute("SELECT DISTINCT edition FROM tidegate.deliveries")
        held = [{}, {"error": "no"}, {"applied": edition}, {"applied": edition, "drifted": True}]
        reports = {
            number: Report(
                1, "receive", "r", ["cards"][: n % 5], [Holding("cards", edition, **state)]
            )
            for n, (number, state) in enumerate(zip(device_ids[::7], cycle(held)))
        }
        publications.save_reports(self.db, reports)
        self.db.execute(f"DROP VIEW {self.source.name}.cards")

    def add_lineage(self, device_id, table, silent_for):
        names = ("schema_review", "volume", "materialization", "operator", "identity")
        holds = {hold: {"since": ago(9), "reason": "so"} for hold in names if self.rarely()}
        staged = 10**6 if "volume" in holds else int("schema_review" in holds or self.rarely())
        gap = {"id": "g", "cause": "c", "detail": "", "acknowledged_at": None}
        gap |= {"recorded_at": ago(9), "last_recorded_at": ago(9)}
        review = self.asking[device_id % 6] if table == "c" and device_id % 5 == 0 else None
        if review in self.asking[:2]:
            counted = {"name": "v", "device_name": "v", "rows": 1}
            insert(self.db, "misfits", device_id=device_id, review_id=review, **counted)
        lineage_id = insert(
            self.db,
            "edge_table_lineages",
            **{"source_id": self.source.id, "device_id": device_id, "source_table": table},
            **{"kind": "rows", "ingress_partition": 0, "holds": holds, "journal_epoch": EPOCH},
            **{"staged_batches": min(staged, 1), "staged_rows": staged, "staged_bytes": staged},
            known_schemas=[["h", review]] if review else [],
            server_watermark=self.chance.choice([0, 100, 200]),
            chained=self.rarely(0.8),
            snapshot_requested=self.rarely(),
            awaited_reviews=[self.chance.choice(self.reviews)] * ("schema_review" in holds),
            materialization_last_error="no"
            if "materialization" in holds or self.rarely()
            else None,
            mirror_wait_reason="locked" if self.rarely(0.3) else None,
            gaps=[gap | {"acknowledged_at": self.chance.choice([None, ago(1)])}] * self.rarely(),
            last_batch_at=ago(silent_for + self.chance.uniform(0, 30)),
        )
        if self.rarely():
            insert(
                self.db,
                "edge_pending_controls",
                **{"device_id": device_id, "source_table": table, "lineage_id": lineage_id},
                **{"control_kind": "pause_lineage", "server_watermark": 0, "state_version": 1},
                control_id=str(uuid.UUID(int=self.chance.getrandbits(128))),
                created_at=ago(self.chance.choice([-600, 60])),
                resend_at=ago(0),
            )

    def add_status(self, device_id, silent_for):
        choice = self.chance.choice
        tables = [
            {
                "source_table": table,
                "journal_epoch": choice([EPOCH, EPOCH.upper(), None]),
                "published_commit_seq": 100,
                "buffered_rows": choice([0, 0, 0, 50, 2**63 - 1]),
                "capture_error": choice([None] * 12 + [DROPPED, DROPPED, "broken", "said", ""]),
                "gap": {"id": "g", "cause": choice(["state_lost", "x"])} if self.rarely() else None,
                "snapshot": {"rows_done": 1} if self.rarely() else None,
            }
            for table in "abc"
            if self.rarely(0.65)
        ]
        conditions = [
            {"kind": kind, "detail": "said", "source_table": choice([None, "a", "b"])}
            for kind in KINDS
            if self.rarely(0.03)
        ]
        seconds = silent_for + self.chance.uniform(0, 30)
        report(self.db, device_id, seconds, tables=tables, conditions=conditions, instance_id="i")
        if self.rarely(0.03):
            self.db.execute(
                "UPDATE tidegate.device_statuses SET identity = %s::jsonb WHERE device_id = %s",
                [as_json({"duplicate_since": ago(1)}), device_id],
            )


def keep_the_pipeline_up(rig):
    heartbeats.beat(rig.db, "worker", "test")
    rig.db.execute("DELETE FROM tidegate.outbox")
    rig.db.execute(
        "INSERT INTO tidegate.source_leases VALUES (%s, 'c', 1, 'infinity') ON CONFLICT DO NOTHING",
        [rig.source.id],
    )


def test_the_fleet_s_causes_are_those_of_each_device_s_diagnosis(rig):
    fleet, seen = RandomFleet(rig, seed=1), Counter()
    ids = [fleet.add_device(f"d{n}") for n in range(400)]
    fleet.publish(ids)
    ids.append(insert(rig.db, "devices", source_id=rig.source.id, name="empty"))
    report(rig.db, ids[-1], 1)
    assessed, shut_out = assess(rig.db, ids), {"revoked", "not_enrolled", "password_lost"}
    shut_out |= {"locked_out", "enrolment_refused"}

    for device in devices.find_by_ids(rig.db, ids):
        keep_the_pipeline_up(rig)
        told = diagnose(facts := gather_facts(rig.db, rig.source, device, "unknown", None))
        findings = [*told.findings, *(each for table in told.tables for each in table.findings)]
        causes = {each.cause.replace("silent", "offline") for each in findings if each.problem}
        if device.last_seen_at is None and not causes & shut_out:
            causes = causes - {"nothing_sent"} | {"never_seen"}
        if causes & {"offline", *shut_out} or "Two agents" in str(told.findings):
            causes -= {"control_unacknowledged"}
        health, found, _ = assessed[device.id]
        assert set(found) == causes, device.name
        is_kept_out = device.revoked_at or facts.refused_unit
        if not device.last_seen_at or (device.last_seen_at < ago(1000) and not is_kept_out):
            assert health == ("offline" if device.last_seen_at else "never_seen")
        else:
            assert (health == "problem") == (not told.healthy), device.name
        if told.healthy and {"catching_up", "snapshot_requested"} & {f.cause for f in findings}:
            assert health == "behind", device.name
        if findings and {each.cause for each in findings} == {"up_to_date"}:
            assert health == "ok", device.name
        seen.update([*found, health])

    assert seen.keys() >= {*WORST_FIRST, "ok", "behind", "problem"}
    whole = diagnose_source(rig.db, rig.source, "unknown", {})
    assert [(each.cause, each.devices) for each in whole.problems] == [
        (cause, count(assessed, cause)) for cause in WORST_FIRST
    ]
    assert all("just changed" not in each.finding.summary for each in whole.problems)


def count(assessed, cause):
    return sum(cause in each.causes for each in assessed.values())


@pytest.mark.parametrize(
    ("policy", "interval", "limit"),
    [
        ({}, 1, Policy().offline_after_seconds),
        ({}, 100, 300),
        ({"offline_after_seconds": 20}, 1, 20),
    ],
)
def test_a_device_is_offline_after_the_policy_s_limit_or_three_intervals(
    rig, policy, interval, limit
):
    # As an earlier release stored it: with no field that it did not know.
    rig.db.execute("UPDATE tidegate.sources SET policy = %s::jsonb", [as_json(policy)])
    device_id = insert(rig.db, "devices", source_id=rig.source.id, name="quiet")
    for silence, health in ((limit - 10, "ok"), (limit + 1, "offline")):
        report(rig.db, device_id, silence, status_interval=interval, tables=[{"source_table": "t"}])
        assert assess(rig.db, [device_id])[device_id].health == health


def test_devices_are_filtered_sorted_and_paged(rig):
    source = sources.create_source(rig.db, f"{rig.name}_listed", Policy())
    names = {}
    for name, site, silence, version, buffered, sent in [
        ("a", "Oslo", 9, "0.10.0", 5, 300),
        ("b", "Bergen", 900, "0.9.0", 0, 100),
        ("c", "Oslo", None, None, 0, 0),
        ("d", None, 3, "0.9.0", 70, 200),
    ]:
        labels = {"site": site} if site else {}
        number = insert(rig.db, "devices", source_id=source.id, name=name, labels=labels)
        names[number] = name
        if silence:
            tables = [{"source_table": "t", "buffered_rows": buffered}]
            report(rig.db, number, silence, agent_version=version, tables=tables)
            devices.record_traffic(rig.db, {number: sent})

    def listed(sort="created", offset=0, limit=10, **wanted):
        total, ids = find_devices(rig.db, DeviceFilter(source.name, **wanted), sort, offset, limit)
        return "".join(map(names.get, ids)) + str(total)

    assert [listed(sort) for sort in ("-name", "health", "last_seen", "-backlog", "bytes")] == [
        *("dcba4", "bcad4", "cbad4", "dabc4", "cbda4")
    ]
    assert [listed(sort) for sort in ("agent_version", "label:Site", "-label:site")] == [
        *("cbda4", "bacd4", "acbd4")
    ]
    assert (listed(offset=1, limit=2), listed(offset=9)) == ("bc4", "4")
    assert (listed(labels={"site": "Oslo"}), listed(search="bERG"), listed(search="%")) == (
        *("ac2", "b1", "0"),
    )
    assert (listed(agent_version="0.9.0"), listed(min_backlog=6), listed(min_bytes=200)) == (
        *("bd2", "d1", "ad2"),
    )
    assert (listed(seen_before=ago(60)), listed(seen_after=ago(60))) == ("b1", "ad2")
    with pytest.raises(Invalid, match="sort by one of"):
        listed("id; DROP TABLE tidegate.devices")
