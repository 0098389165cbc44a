"""What Tidegate does about a column's values with no operator, and what it then tells one."""

from datetime import datetime
from decimal import Decimal

import psycopg
import pytest

from tests.pipeline.helpers import rows
from tests.pipeline.kept import set_policy
from tests.pipeline.test_values import REF, Direct
from tidegate.diagnosis.gather import gather_facts
from tidegate.diagnosis.rules.diagnose import diagnose
from tidegate.fleet.store import get_device
from tidegate.ingest.transaction import ingest
from tidegate.jobs import runner
from tidegate.jobs import store as jobs
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType
from tidegate.reviews import service as decisions
from tidegate.reviews.views import detail_review
from tidegate.sources.store import get_source
from tidegate.testing.script import TableScript

PLAIN = {"id": 2, "n": 1777629600, "ref": REF, "note": "tea"}


def findings(rig, table="v"):
    source = get_source(rig.db, rig.name)
    facts = gather_facts(rig.db, source, get_device(rig.db, source, "d"), "connected", table)
    return {each.cause: each for each in diagnose(facts).tables[0].findings}


def test_why_points_to_the_offers_that_an_empty_approval_could_not_show(rig):
    table = Direct(rig, {"ref": "TEXT", "note": "TEXT"}, [dict.fromkeys(PLAIN) | {"id": 1}])
    assert "types_offered" not in findings(rig)
    table.send([PLAIN])
    rig.db.execute("UPDATE tidegate.type_offers SET rests_until = now()")
    table.settle()

    note = findings(rig)["types_offered"]
    assert (note.problem, note.details) == (False, ["n: timestamptz", "ref: uuid"])
    assert note.command[-3:] == ["reviews", "show", str(table.review.id)]
    assert not table.review.open_questions
    taken = Choices(columns={"ref": ColumnChoice(type=ColumnType.UUID)})
    decisions.approve(rig.db, table.review, taken, None, "ann")
    table.send([PLAIN | {"id": 3}])
    rig.db.execute("UPDATE tidegate.type_offers SET rests_until = now()")
    table.settle()
    assert "types_offered" not in findings(rig)


@pytest.mark.parametrize("by_policy", [False, True])
def test_offers_are_pointed_to_only_if_no_operator_was_shown_them(rig, by_policy):
    set_policy(rig, auto_approve_tables=["v"] * by_policy)
    ingest(rig.db, [rig.record(TableScript("v").batch([PLAIN]))])
    if not by_policy:
        rig.approve("v")
    rig.sweep()
    rig.replay()
    assert rig.ids("v") == [2]
    assert ("types_offered" in findings(rig)) == by_policy


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ([1777629600, 1777629600120], {"unix_seconds", "unix_milliseconds"}),
        ([20260501100000], {"unix_milliseconds", "unix_microseconds"}),
    ],
)
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_declared_time_whose_numbers_fit_no_reading_asks(rig, numbers, shown, is_empty):
    sent = [{"id": n, "n": 1, "at": each} for n, each in enumerate(numbers)]
    table = Direct(rig, {"at": "DATETIME"}, [sent[0] | {"at": None}] if is_empty else sent)
    table.send(sent)
    table.settle()
    assert [each.column for each in table.review.open_questions] == ["at"]
    assert shown <= {each.reading for each in detail_review(rig.db, table.review, None).offers}


def test_the_upgrade_keeps_the_times_that_an_earlier_release_read(rig):
    written = ["20260501T100000", " 2026-05-01 10 ", "2026-W18-5T12:00:00,0+02", "20260501T1000Z"]
    sent = [{"id": n, "n": 1, "at": "2026-05-01 10:00:00"} for n in range(5)]
    table = Direct(rig, {"at": "DATETIME"}, sent)
    for number, text in enumerate(written):  # As release 3b29d6c wrote them.
        kept = "_exact = jsonb_build_object('at', %s::text)"
        rig.db.execute(f"UPDATE {rig.name}.v SET {kept} WHERE id = %s", [text, number])
    rig.db.execute("UPDATE tidegate.schema_reviews SET needs_reread = true")
    table.settle()
    assert table.column("at") == [datetime(2026, 5, 1, 10)] * 5


def test_a_retype_by_tidegate_leaves_the_decision_to_whoever_made_it(rig):
    table = Direct(rig, {}, [{"id": 1, "n": 1}])
    before = table.review
    table.send([{"id": 2, "n": 2.5}])
    table.settle()
    assert table.column("n") == [1, Decimal("2.5")]
    assert (table.review.decided_by, table.review.decided_at) == ("test", before.decided_at)
    assert table.review.action_version > before.action_version


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_open_reader_keeps_only_the_tables_new_rows_waiting_and_is_named(rig, dsn, is_cancelled):
    table = Direct(rig, {}, [{"id": 1, "n": 1}])
    with psycopg.connect(dsn, application_name="notebook") as analyst:
        analyst.execute(f"SELECT FROM {rig.name}.v")
        table.send([{"id": 2, "n": 2.5}])
        (job,) = jobs.running(rig.db, rig.source.id)
        while not jobs.get_job(rig.db, job.id).error:
            runner.take_step(rig.db, job.id)
        assert "'notebook'" in findings(rig)["job_stuck"].details[0]
        ingest(rig.db, [rig.record(rig.t.batch(rows(1, 1)))])
        assert (table.column("n"), rig.ids()) == ([1], [0, 1])
        if is_cancelled:
            runner.cancel(rig.db, job.id, "ann")
            runner.finish_now(rig.db, rig.source.id)
            table.settle()
            assert table.column("n") == [1, None]
    runner.finish_now(rig.db, rig.source.id)
    table.settle()
    assert table.column("n") == [1, None if is_cancelled else Decimal("2.5")]
    assert [each.column for each in table.review.open_questions] == ["n"] * is_cancelled
