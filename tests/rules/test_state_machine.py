"""Drives the rules through loss, repeats, reordering, approvals, failures, jobs and policies."""

import json
from contextlib import suppress
from itertools import count, pairwise
from types import SimpleNamespace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.rules.model import Cloud, Device
from tidegate.errors import Conflict
from tidegate.holds.rules import breaker, holds
from tidegate.holds.rules.identity import Identity
from tidegate.holds.rules.receipts import answer_status, apply_status
from tidegate.jobs.rules import PURPOSES
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Hold
from tidegate.schemas.events import (
    ControlRequested,
    GapRecorded,
    GenerationBegan,
    IngestionPaused,
    IngestionResumed,
)
from tidegate.schemas.uplink import ReportedGap, Status, TableStatus
from tidegate.sources.rules import Policy

KEYS = st.lists(st.integers(0, 3), max_size=3)
SCHEMAS = st.integers(1, 2)
FATES = st.sampled_from(["arrives", "arrives", "is delayed", "is lost"])
FAULTS = st.sampled_from([None, "locked", "broken"])
LIMITS = st.tuples(
    st.integers(1, 10),
    st.sampled_from([700, 2000, 10**6]),
    st.sampled_from([1, 50, 80, 100]),
    st.sampled_from([1, 500, 10**6]),
    st.sampled_from([0, 9000, 10_000]),
)
CHAINED_REFUSALS = {"sequence_gap", "stale_epoch", "lineage_over_capacity"}


class Backpressure(RuleBasedStateMachine):
    @initialize(chained=st.booleans(), approved=st.sets(SCHEMAS), fault=FAULTS, limits=LIMITS)
    def start(self, chained, approved, fault, limits):
        self.cloud, self.device, self.wire = Cloud(), Device(chained), []
        self.cloud.fault = fault
        self.change_policy(limits)
        self.cloud.approved, self.lineage = approved, self.cloud.lineage
        self.newest, self.staged_at_pause = {}, None
        self.sender, self.uptime_ms, self.gap_ids = Identity(), 0, count()
        self.open_gaps, self.gap_events = set(), 0
        self.before_job = None

    def deliver(self, payload):
        at_ceiling, had_volume = self.at_ceiling(), Hold.VOLUME in self.lineage.holds
        before = (self.lineage.epoch_rank, self.lineage.server_watermark)
        outcome = self.cloud.receive(payload)
        after = (self.lineage.epoch_rank, self.lineage.server_watermark)
        source_over = self.cloud.source_bytes > self.cloud.policy.max_pending_bytes_per_source
        filled = outcome == "staged" and (self.fill() > 1 or source_over)
        assert (Hold.VOLUME in self.lineage.holds) == (had_volume or filled)
        assert at_ceiling or outcome != "lineage_over_capacity"
        if outcome in ("mirrored", "staged"):
            assert after >= before
            assert not at_ceiling
            reached = before[1] if after[0] == before[0] else 0
            assert json.loads(payload).get("prev_commit_seq", 0) <= reached
            assert self.cloud.receive(payload) == "duplicate"
        else:
            assert after == before
            allowed = CHAINED_REFUSALS if self.device.script.chained else {"lineage_over_capacity"}
            assert outcome in {"duplicate", *allowed}

    def fill(self):
        return max(
            self.lineage.staged_rows / self.cloud.policy.max_pending_rows_per_lineage,
            self.lineage.staged_bytes / self.cloud.policy.max_pending_bytes_per_lineage,
        )

    def at_ceiling(self):
        self.note_the_pause()
        if self.staged_at_pause is None:
            return False
        since = [each for each in self.cloud.staged if each not in self.staged_at_pause]
        return sum(len(each.payload) for each in since) >= self.cloud.policy.bytes_in_transit

    @invariant()
    def note_the_pause(self):
        if not self.lineage.device_paused:
            self.staged_at_pause = None
        elif self.staged_at_pause is None:
            self.staged_at_pause = set(self.cloud.staged)

    def send(self, payload, fate):
        if fate == "arrives":
            self.deliver(payload)
        if fate != "is lost":
            self.wire.append(payload)

    @rule(batches=st.lists(st.tuples(KEYS.filter(bool), KEYS, FATES), min_size=1, max_size=4))
    def write(self, batches):
        for upserts, deletes, fate in batches:
            self.send(self.device.write(upserts, deletes), fate)

    @precondition(lambda self: self.wire)
    @rule(data=st.data())
    def deliver_late_or_again(self, data):
        self.deliver(data.draw(st.sampled_from(self.wire)))

    @precondition(lambda self: self.device.script.chained)
    @rule(fate=FATES, database=st.sampled_from(["same", "replaced", None]), changed=KEYS)
    def snapshot(self, fate, database, changed):
        if database != "same":  # Rows go or change, and not by the application.
            self.device.writes += 1
            self.device.table = dict(list(self.device.table.items())[1:])
            self.device.table |= {key: {"id": key, "v": self.device.writes} for key in changed}
        for payload in self.device.snapshot(database):
            self.send(payload, fate)

    @rule(schema=SCHEMAS)
    def migrate(self, schema):
        self.device.schema = schema

    @rule(schema=SCHEMAS)
    def approve(self, schema):
        self.cloud.approved.add(schema)

    @rule(fault=FAULTS, seconds=st.integers(-5, 5))
    def change_the_weather(self, fault, seconds):
        self.cloud.fault = fault
        self.cloud.tick(seconds)

    @precondition(lambda self: not self.cloud.jobs)
    @rule(
        kind=st.sampled_from(sorted(PURPOSES)),
        table=st.sampled_from(["t", None, "another"]),
        device=st.sampled_from(["d", None, "another"]),
    )
    def begin_a_job(self, kind, table, device):
        job = SimpleNamespace(kind=kind, state="running", source_table=table, device=device)
        self.cloud.jobs = [job]
        if kind != "verify" and "another" not in (table, device):
            self.before_job = dict(self.cloud.mirror), self.lineage.materialization_failure_count

    @precondition(lambda self: self.cloud.jobs)
    @rule()
    def end_the_job(self):
        self.cloud.jobs, self.before_job = [], None

    @invariant()
    def nothing_is_written_under_a_job_and_waiting_for_it_is_no_failure(self):
        if self.before_job is not None:
            mirror, failures = self.before_job
            assert self.cloud.mirror == mirror
            assert self.lineage.materialization_failure_count <= failures

    @rule(limits=LIMITS)
    def change_policy(self, limits):
        rows, size, percent, transit, self.cloud.other_bytes = limits
        self.cloud.policy = Policy(
            max_pending_rows_per_lineage=rows,
            max_pending_bytes_per_lineage=size,
            resume_threshold_percent=percent,
            max_pending_bytes_per_source=10_000,
            materialization_failure_limit=2,
            incoming_queue_bytes=transit,
            in_flight_bytes=transit,
        )

    @precondition(lambda self: self.lineage.staged_rows > 1)
    @rule(unit=st.sampled_from(["rows", "bytes"]))
    def move_a_cap_across_its_edges(self, unit):
        staged, before = getattr(self.lineage, f"staged_{unit}"), self.cloud.policy
        roomy = Policy(resume_threshold_percent=50, materialization_failure_limit=2)
        for cap in (10**6, staged, staged - 1, 2 * staged, 2 * staged + 1):
            self.cloud.policy = roomy.model_copy(update={f"max_pending_{unit}_per_lineage": cap})
            self.sweep()
            self.note_the_pause()
        self.cloud.policy = before

    @rule(count=st.integers(1, 4))
    def replay(self, count):
        failures, tried = (
            self.lineage.materialization_failure_count,
            self.cloud.staged and not self.lineage.mirror_stopped and self.before_job is None,
        )
        self.cloud.replay(count)
        expected = {None: 0, "locked": failures, "broken": failures + 1}[self.cloud.fault]
        assert self.lineage.materialization_failure_count == (expected if tried else failures)

    @rule()
    def sweep(self):
        lineage, policy, before = self.lineage, self.cloud.policy, set(self.lineage.holds)
        for_source = lineage.held_for_source
        self.cloud.sweep()
        untouched = {Hold.MATERIALIZATION, Hold.OPERATOR, Hold.IDENTITY}
        assert before & untouched == set(lineage.holds) & untouched
        unapproved = any(each.review_id not in self.cloud.approved for each in self.cloud.staged)
        assert (Hold.SCHEMA_REVIEW in lineage.holds) == unapproved
        threshold = policy.resume_threshold_percent / 100
        fill = self.fill()
        source_full = self.cloud.source_bytes / policy.max_pending_bytes_per_source >= threshold
        stays = fill >= threshold or (for_source and source_full and bool(self.cloud.staged))
        assert (Hold.VOLUME in lineage.holds) == (fill > 1 or (Hold.VOLUME in before and stays))

    @rule(resume=st.booleans())
    def reset(self, resume):
        expected = set(self.lineage.holds) - {Hold.MATERIALIZATION}
        if self.lineage.materialization_failure_count and not resume:
            expected.add(Hold.OPERATOR)
        with suppress(Conflict):
            breaker.reset(self.lineage, "test", resume=resume, out=self.cloud.out)
        assert set(self.lineage.holds) == expected

    @rule(pause=st.booleans())
    def operate(self, pause):
        if pause:
            holds.set_hold(self.lineage, Hold.OPERATOR, "test", self.cloud.out)
        else:
            holds.release_hold(self.lineage, Hold.OPERATOR, self.cloud.out)

    @precondition(lambda self: self.device.script.chained and self.cloud.staged)
    @rule()
    def discard(self):
        holds.discard_staged(self.lineage, self.cloud.out)
        self.cloud.staged, self.lineage.snapshot_requested = [], True
        assert not {Hold.SCHEMA_REVIEW, Hold.VOLUME} & set(self.lineage.holds)

    @precondition(lambda self: self.device.script.chained)
    @rule()
    def hear_a_receipt(self):
        script, lineage = self.device.script, self.lineage
        receipt, current = self.cloud.receipt(script), script.epoch == lineage.journal_epoch
        assert receipt.server_watermark == (lineage.server_watermark if current else 0)
        assert (receipt.next == "continue") <= (receipt.server_watermark == script.seq)
        self.device.obey(receipt.paused, receipt.state_version)

    @precondition(lambda self: self.controls())
    @rule(data=st.data())
    def hear_any_control(self, data):
        control = data.draw(st.sampled_from(self.controls()))
        self.device.obey(control.control_kind == "pause_lineage", control.state_version)

    def send_status(self, instance, gap=None):
        self.uptime_ms += 15_000
        report = TableStatus("t", self.device.script.epoch, gap=gap)
        status = Status(1, "status", None, [report], instance_id=instance, uptime_ms=self.uptime_ms)
        given = {"t": self.lineage}, lambda *_: (), self.cloud.policy, self.cloud.out
        return answer_status(apply_status(status, self.sender, *given), *given)

    @precondition(lambda self: self.device.script.chained)
    @rule(has_twin=st.booleans())
    def report_with_a_twin_or_alone(self, has_twin):
        others = set(self.lineage.holds) - {Hold.IDENTITY}
        for instance in "ababa" if has_twin else "a" * 9:
            receipt = self.send_status(instance)
        assert set(self.lineage.holds) == others | ({Hold.IDENTITY} if has_twin else set())
        assert receipt.duplicate_identity == has_twin
        self.device.obey(receipt.tables[0].paused, receipt.tables[0].state_version)

    @precondition(lambda self: self.device.script.chained)
    @rule(cause=st.sampled_from(["queue_discarded", "journal_broken", None]))
    def report_a_gap_or_acknowledge(self, cause):
        if cause is None:
            with suppress(Conflict):
                gaps.acknowledge_gaps(self.lineage, "test", self.cloud.out)
            self.open_gaps = set()
            return
        gap = ReportedGap(str(next(self.gap_ids)), cause)
        for _ in range(2):
            assert self.send_status("a", gap).tables[0].gap_id == gap.id
        self.gap_events += cause not in self.open_gaps
        self.open_gaps.add(cause)

    @invariant()
    def a_gap_is_one_event_and_stays_open_until_it_is_acknowledged(self):
        assert sorted(gap.cause for gap in self.lineage.open_gaps) == sorted(self.open_gaps)
        assert sum(isinstance(e, GapRecorded) for e in self.cloud.out.events) == self.gap_events

    def controls(self):
        return [event for event in self.cloud.out.events if isinstance(event, ControlRequested)]

    @invariant()
    def counters_equal_what_is_staged(self):
        staged, lineage = self.cloud.staged, self.lineage
        recount = (
            len(staged),
            sum(len(s.rows) for s in staged),
            sum(len(s.payload) for s in staged),
        )
        assert (lineage.staged_batches, lineage.staged_rows, lineage.staged_bytes) == recount
        assert not staged or lineage.replay_at

    @invariant()
    def an_older_change_neither_overwrites_nor_revives(self):
        for key, version in self.cloud.tombstones.items():
            self.newest[key] = max(version, self.newest.get(key, version))
        for key, (version, _) in self.cloud.mirror.items():
            assert version >= self.newest.get(key, version)
            self.newest[key] = version

    @invariant()
    def only_the_application_destroys_a_row(self):
        kept = [*(row for _, row in self.cloud.mirror.values()), *self.cloud.history]
        assert all(row in kept or row in self.device.released for row in self.cloud.reached)

    @invariant()
    def each_generation_is_an_event(self):
        told = [e.generation for e in self.cloud.out.events if isinstance(e, GenerationBegan)]
        assert told == list(range(2, self.lineage.generation + 1))

    @invariant()
    def the_breaker_trips_at_its_limit(self):
        at_limit = self.lineage.materialization_failure_count >= 2
        assert (Hold.MATERIALIZATION in self.lineage.holds) == at_limit

    @invariant()
    def controls_alternate_and_a_review_sends_none(self):
        kinds = ["resume_lineage", *(control.control_kind for control in self.controls())]
        assert all(earlier != later for earlier, later in pairwise(kinds))
        assert (kinds[-1] == "pause_lineage") == bool(
            set(self.lineage.holds) - {Hold.SCHEMA_REVIEW}
        )

    @invariant()
    def events_tell_the_status_in_order(self):
        events = self.cloud.out.events
        assert all(a.state_version < b.state_version for a, b in pairwise(events))
        assert len({event.event_id for event in events}) == len(events)
        told = [e for e in events if isinstance(e, IngestionPaused | IngestionResumed)]
        assert set(self.lineage.holds) <= set(getattr(told[-1], "holds", []) if told else [])
        assert bool(self.lineage.holds) == (bool(told) and isinstance(told[-1], IngestionPaused))

    def teardown(self):
        """Once all is mended, the mirror equals the device and nothing stays paused."""
        if not hasattr(self, "cloud"):
            return
        cloud, device = self.cloud, self.device
        cloud.fault, cloud.approved = None, {1, 2}
        self.end_the_job()
        self.reset(resume=False)
        self.operate(pause=False)
        if device.script.chained:
            self.report_with_a_twin_or_alone(has_twin=False)
        for _ in range(3):
            for payload in [*self.wire, *device.batches]:
                cloud.sweep()
                cloud.replay(10**6)
                cloud.sweep()
                self.deliver(payload)
            cloud.sweep()
            cloud.replay(10**6)
            cloud.sweep()
            receipt = cloud.receipt(device.script)
            device.obey(receipt.paused, receipt.state_version)
            if receipt.next == "snapshot":
                device.snapshot()
        assert {row["id"]: row for _, row in cloud.mirror.values()} == device.table
        assert (self.lineage.holds, device.paused, receipt.next) == ({}, False, "continue")


TestBackpressure = Backpressure.TestCase
TestBackpressure.settings = settings(max_examples=400, stateful_step_count=50)
