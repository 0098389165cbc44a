"""What a regular column cannot give back is a small residue, and not a copy in `_exact`."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.pipeline.kept import maintain, set_policy
from tests.pipeline.test_values import Direct
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.erasure.service import erase_column
from tidegate.jobs import runner
from tidegate.mirror.read.reads import rows_of_schema
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType
from tidegate.mirror.schema import shadows
from tidegate.reviews import service as decisions
from tidegate.schemas.readings import Reading

DECLARED = {"at": "DATETIME", "doc": "JSON"}
SENT = [
    {"id": 1, "n": 1, "at": "2026-01-01T11:00:00.123456789+01:00", "doc": '{"b":1,"a":2}'},
    {"id": 2, "n": 1, "at": "2026-01-01T11:00:00.12345+01:00", "doc": '{"a":1,"b":2}'},
    {"id": 3, "n": 1, "at": "2026-07-01T12:00:00.12345678+02:00", "doc": '{"b":1,"a":2}'},
]
RESIDUES = [{"at": "789"}, {"doc": "0,1"}, {"at": "78+02:00"}]


@pytest.fixture
def table(rig):
    """It was approved empty. The row 4 is like the first, and has been deleted."""
    made = Direct(rig, DECLARED, [{"id": 1, "n": 1, "at": None, "doc": None}])
    made.send([*SENT, SENT[0] | {"id": 4}])
    made.settle()
    made.send([], deletes=[{"id": 4}])
    return made


def as_sent(table):
    review = table.review
    return [row.values for row in rows_of_schema(table.db, review, review.mapping)]


def amend(table, /, wait=runner.finish, **choices):
    decisions.approve_with_warnings(table.db, table.review, Choices(**choices), None, "test", wait)


def retyped(kind):
    return {"at": ColumnChoice(type=ColumnType(kind))}


def test_finer_digits_summer_time_and_key_order_need_no_exact(table):
    assert table.column("_exact", "v__all") == [None] * 4
    assert table.column("_tg_residue", "v__all") == [*RESIDUES, RESIDUES[0]]
    assert table.column("at")[2] == datetime(2026, 7, 1, 10, 0, 0, 123456, UTC)
    assert as_sent(table) == SENT
    table.send([SENT[1] | {"id": 1, "doc": None}])
    assert table.column("_tg_residue")[0] is None


@pytest.mark.parametrize("in_place_rows", [100, 1])
def test_originals_outlast_a_retype_and_the_way_back(table, monkeypatch, in_place_rows):
    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", in_place_rows)
    amend(table, columns=retyped("text"))
    assert table.column("at", "v__all") == [row["at"] for row in (*SENT, SENT[0])]
    assert table.column("_tg_residue", "v__all") == [None, RESIDUES[1], None, None]
    amend(table, columns=retyped("timestamptz"))
    assert as_sent(table) == SENT
    assert table.column("_exact", "v__all") == [None] * 4


def test_originals_outlast_each_step_of_a_retype_that_is_cancelled(table, monkeypatch):
    def cancel_once_filled(connection, job_id):
        while None in table.column("to_jsonb(v) -> '_exact' -> 'at'")[::2]:
            runner.take_step(connection, job_id)
            assert as_sent(table) == SENT
        runner.cancel(connection, job_id, "test")
        table.settle()
        raise InterruptedError

    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", 1)
    with pytest.raises(InterruptedError):
        amend(table, cancel_once_filled, columns=retyped("text"))
    assert (table.column("_tg_residue"), table.column("_exact")) == (RESIDUES, [None] * 3)


def test_originals_move_to_another_table(table):
    amend(table, table="moved")
    assert (as_sent(table), table.column("_tg_residue", "moved")) == (SENT, RESIDUES)


def test_erasures_find_a_value_by_its_residue_and_leave_none(table):
    where = Where("v", "at", SENT[0]["at"])
    assert erase_rows(table.db, table.rig.name, where, "test", dry_run=False).rows == 2
    erase_column(table.db, table.rig.name, "v", "at", "test", dry_run=False)
    assert table.column("_tg_residue", "v__all") == [RESIDUES[1], None]


def test_a_mirror_of_an_earlier_release_keeps_its_originals_in_exact(rig):
    table = Direct(rig, DECLARED, SENT[1:2])
    for name in ("v", "v__history"):
        rig.db.execute(f"ALTER TABLE {rig.name}.{name} DROP _tg_residue")
    table.send(SENT)
    table.settle()
    table.send([], deletes=[{"id": 3}])
    amend(table, columns=retyped("timestamp"))
    assert as_sent(table) == SENT[:2]
    assert table.column("_exact -> 'at'", "v__all") == [SENT[0]["at"], None, SENT[2]["at"]]


def test_a_retention_reads_the_number_that_the_device_sent(rig):
    def with_offset(hours_ago):
        """As EF Core writes a time in UTC+13. Verify goes by that clock, so the retention must."""
        local = datetime.now(UTC) - timedelta(days=30, hours=hours_ago - 13)
        return Reading.EF_CORE_OFFSET.number(local) + 13 * 60

    table = Direct(rig, {"at": "DATETIME"}, [{"id": 1, "n": 1, "at": None}])
    amend(table, columns={"at": ColumnChoice(reading=Reading.EF_CORE_OFFSET)})
    sent = [{"id": 1, "n": 1, "at": with_offset(20)}, {"id": 2, "n": 1, "at": with_offset(30)}]
    table.send(sent, keep_history=True)
    table.settle()
    assert (as_sent(table), table.column("_exact")) == (sent, [None] * 2)
    set_policy(rig, tables={"v": {"retention": {"column": "at", "days": 30}}})
    maintain(rig)
    assert as_sent(table) == sent[:1]
