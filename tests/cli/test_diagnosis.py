"""The rules of `why`, for the causes that are slow to bring about and for every mix of them."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tidegate.diagnosis.rules.backlog import seconds_to_cap
from tidegate.diagnosis.rules.diagnose import diagnose
from tidegate.diagnosis.rules.facts import (
    AwaitedReview,
    Facts,
    Growth,
    OpenControl,
    Pipeline,
    TableFacts,
    tidegate,
)
from tidegate.holds.rules.holds import below_threshold
from tidegate.lineages.rules.state import Hold, HoldNote, Lineage
from tidegate.outbox.rules import Lane
from tidegate.schemas.uplink import Condition, TableStatus
from tidegate.sources.rules import Caps, Policy
from tidegate.topics.kafka import CONTROLS, EVENTS
from tidegate.ui.cli.commands.policy import parse_policy
from tidegate.wire.messages import DROPPED

NOW = datetime(2030, 1, 1, tzinfo=UTC)
EPOCH = "019b5390-0000-7b22-8000-000000000002"


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def lineage(*holds, **fields):
    names = {"source": "s", "device": "d", "source_table": "t", "journal_epoch": EPOCH}
    notes = {hold: HoldNote(ago(60), "a reason") for hold in holds}
    return Lineage(id=1, source_id=1, device_id=1, holds=notes, **names, **fields)


def facts(table=None, pipeline=(), **fields):
    usual = Facts(
        now=NOW,
        source="s",
        device="d",
        policy=Policy(),
        pipeline=replace(Pipeline(worker_seen_at=ago(1)), **dict(pipeline)),
        presence="connected",
        created_at=ago(9999),
        last_seen_at=ago(5),
        reported_at=ago(30),
        tables=[table or TableFacts(name="t", lineage=lineage())],
    )
    return replace(usual, **fields)


def stuck(seconds, topic=CONTROLS.name, **fields):
    return [Lane(topic=topic, oldest_at=ago(seconds), waiting_seconds=seconds, **fields)]


def causes(given):
    told = diagnose(given)
    return [finding.cause for finding in (*told.findings, *told.tables[0].findings)]


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ({"worker_seen_at": ago(10)}, []),
        ({"worker_seen_at": None}, ["workers_down"]),
        ({"worker_seen_at": ago(11), "lanes": stuck(99)}, ["workers_down"]),
        ({"worker_seen_at": ago(11), "halted_since": ago(99)}, ["workers_down"]),
        ({"lanes": stuck(15)}, []),
        ({"lanes": stuck(16)}, ["outbox_stuck"]),
        ({"lanes": stuck(1, error="refused")}, ["outbox_stuck"]),
        ({"lanes": stuck(16, "integration.rows.other.t")}, []),
        ({"lanes": stuck(16, EVENTS[0].name)}, ["events_delayed"]),
        ({"lanes": stuck(0, EVENTS[0].name, dropped_events=3)}, ["events_dropped"]),
        ({"enabled": False, "has_connector": False}, ["source_disabled"]),
        ({"halted_since": ago(2)}, []),
        ({"halted_since": ago(11)}, ["source_halted"]),
        ({"stalled_since": ago(16)}, ["ingest_stalled"]),
        ({"stalled_since": ago(16), "ingested_at": ago(1)}, ["ingest_stalled"]),
        ({"stalled_since": ago(40), "halted_since": ago(30)}, ["ingest_stalled"]),
        (
            {"stalled_since": ago(16), "halted_since": ago(30), "ingested_at": ago(9)},
            ["source_halted"],
        ),
        ({"too_large_bytes": 10**8, "last_overflow_at": ago(5)}, ["source_queue_full"]),
        ({"queue_bytes": 44_999_999, "queue_messages": 9}, ["source_queued"]),
        ({"queue_bytes": 45_000_000}, ["source_queue_full"]),
        ({"queue_bytes": 1, "last_overflow_at": ago(5)}, ["source_queue_full"]),
        ({"last_overflow_at": ago(5)}, ["source_overflowed"]),
        ({"last_overflow_at": ago(121)}, []),
    ],
)
def test_the_pipeline_s_cause_is_named_and_its_effects_are_not(pipeline, expected):
    assert causes(facts(pipeline=pipeline))[:-1] == expected


def test_an_open_control_is_put_down_to_the_device_only_while_the_pipeline_works():
    table = TableFacts(name="t", lineage=lineage(), control=OpenControl("pause_lineage", ago(9), 2))
    for pipeline, blamed in (({}, True), ({"lanes": stuck(20)}, False)):
        (finding,) = diagnose(facts(table, pipeline)).tables[0].findings
        assert (finding.cause, bool(finding.command)) == ("control_unacknowledged", blamed)


def test_a_device_is_silent_after_three_of_its_own_intervals():
    quiet = {"last_seen_at": ago(1000), "reported_at": ago(1000)}
    assert causes(facts(**quiet, status_interval=340)) == ["up_to_date"]
    assert causes(facts(**quiet, status_interval=330)) == ["silent", "nothing_staged"]
    lately = {"last_seen_at": ago(170), "reported_at": ago(170)}
    assert causes(facts(**lately, status_interval=1)) == ["up_to_date"]


def test_a_device_is_not_blamed_for_what_nobody_could_hear():
    quiet = {"last_seen_at": ago(600), "reported_at": ago(600)}
    assert causes(facts(**quiet)) == ["silent", "nothing_staged"]
    assert causes(facts(**quiet, presence="broker_down")) == ["broker_down", "nothing_staged"]
    assert causes(facts(last_seen_at=ago(600), reported_at=None)) == ["up_to_date"]


@pytest.mark.parametrize(
    ("watermark", "last_batch", "expected"),
    [(100, 60, "catching_up"), (40_000, 1, "catching_up"), (90_100, 1, "up_to_date")],
)
def test_a_reported_buffer_counts_until_it_can_have_arrived(watermark, last_batch, expected):
    report = TableStatus("t", EPOCH.upper(), published_commit_seq=100, buffered_rows=90_000)
    synced = lineage(server_watermark=watermark, last_batch_at=ago(last_batch))
    assert causes(facts(TableFacts(name="t", lineage=synced, report=report))) == [expected]


@pytest.mark.parametrize(
    ("growth", "seconds"),
    [
        (Growth(100, 1, 10), 60),
        (Growth(100, 50_000, 10), 18),
        (Growth(0, 0, 10), None),
        (Growth(100, 1, 0.2), None),
    ],
)
def test_the_time_to_the_cap_is_to_the_nearer_one(growth, seconds):
    staged = lineage(staged_rows=400, staged_bytes=10_000)
    assert seconds_to_cap(staged, Caps(1000, 100_000, 80), growth) == seconds


def test_a_name_that_starts_with_a_dash_stays_a_name():
    words = tidegate("policy set", "-s", "a=1", table="-t")
    assert words == ["tidegate", "policy", "set", "--table=-t", "--", "-s", "a=1"]


@given(
    holds=st.sets(st.sampled_from(Hold)),
    rows=st.integers(1, 10**7),
    size=st.integers(1, 10**11),
    percent=st.integers(1, 100),
)
def test_each_hold_is_told_and_the_cap_s_command_would_lift_it(holds, rows, size, percent):
    error = "no column" if Hold.MATERIALIZATION in holds else None
    staged = {"staged_batches": 1, "staged_rows": rows, "staged_bytes": size}
    table = TableFacts(
        name="t", lineage=lineage(*holds, materialization_last_error=error, **staged)
    )
    if Hold.SCHEMA_REVIEW in holds:
        table.reviews = [AwaitedReview(7, "queued", "breaking", None, None, None)]
    policy = Policy(resume_threshold_percent=percent)
    over = Hold.VOLUME in holds and not below_threshold(rows, size, policy.caps("t"))

    told = diagnose(facts(table, policy=policy))

    problems = {each.cause: each for each in told.tables[0].findings if each.problem}
    expected = {
        "duplicate_identity": Hold.IDENTITY in holds,
        "breaker_tripped": Hold.MATERIALIZATION in holds,
        "in_review": Hold.SCHEMA_REVIEW in holds,
        "at_cap": over,
        "operator_paused": Hold.OPERATOR in holds,
    }
    assert list(problems) == [cause for cause, holds_it in expected.items() if holds_it]
    assert told.healthy == (not problems)
    assert told.tables[0].findings[Hold.IDENTITY in holds].figures["staged_rows"] == rows
    if over:
        raised = policy.model_copy(update=parse_policy(problems["at_cap"].command[4:-1]))
        assert below_threshold(rows, size, raised.caps("t"))


def test_a_dropped_table_is_no_problem_even_in_review_and_at_its_cap():
    staged = {"staged_batches": 1, "staged_rows": 10**6, "staged_bytes": 1}
    table = TableFacts(
        name="t",
        lineage=lineage(Hold.SCHEMA_REVIEW, Hold.VOLUME, **staged),
        report=TableStatus("t", capture_error=DROPPED),
        reviews=[AwaitedReview(7, "queued", "breaking", None, None, None)],
    )
    assert causes(facts(table)) == ["table_dropped", "in_review", "at_cap"]
    assert diagnose(facts(table)).healthy
    assert causes(facts(TableFacts(name="t", lineage=lineage(), is_unlisted=True))) == [
        "not_synced"
    ]


@pytest.mark.parametrize(
    ("kind", "cause", "healthy"),
    [
        ("rows_skipped", "rows_skipped", False),
        ("table_withheld", "table_withheld", False),
        ("of_a_newer_agent", "device_fault", False),
        ("table_unsupported", "not_synced", True),
    ],
)
def test_a_table_with_a_condition_is_never_up_to_date(kind, cause, healthy):
    table = TableFacts(name="t", lineage=lineage(), conditions=[Condition(kind, "a detail", "t")])
    assert (causes(facts(table)), diagnose(facts(table)).healthy) == ([cause], healthy)
