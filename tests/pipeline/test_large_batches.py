"""Several large batches in one transaction. A review stages them, so that they replay together."""

import gc

import pytest

from tests.pipeline.helpers import as_sent, drained, rows
from tidegate.ingest.transaction import ingest
from tidegate.mirror.write.copy import copy_new
from tidegate.schemas.rows import ColumnarRows


def replayed(source, device):
    source.lineage("t", device.name, server_watermark=device.table("t").seq)
    source.approve("t")
    lineage = drained(source, device)
    assert lineage["materialization_failure_count"] == 0
    return {row["id"]: row for row in as_sent(source, lineage)}


def test_those_that_copy_cannot_take_go_in_beside_those_that_it_can(source, device):
    notes = ["plain", "two\nlines", 'a "quote" and a \\', 7, "[a], [b]"]
    batches = [rows(400 * n, 400 * n + 399, note=note) for n, note in enumerate(notes)]
    batches.append(rows(-3, -1, note="a small one"))
    for batch in batches:
        device.send("t", batch)
    assert replayed(source, device) == {row["id"]: row for batch in batches for row in batch}


def test_the_last_change_to_a_row_wins(source, device):
    device.send("t", rows(1, 400, note="first"))
    device.send("t", rows(201, 600, note="second"))
    device.send("t", deletes=[{"id": 1}, {"id": 600}])
    expected = rows(2, 200, note="first") + rows(201, 599, note="second")
    assert replayed(source, device) == {row["id"]: row for row in expected}


@pytest.mark.parametrize("existing", [0, 1199])
def test_one_row_that_exists_loses_none_of_the_others(source, device, existing):
    device.send("t", rows(existing, existing, note="old"))
    replayed(source, device)
    # A new column opens another review, for the same mirror table.
    device.table("t").columns["more"] = "INTEGER"
    sent = rows(0, 1199, note="new", more=1)
    sent[500]["note"] = "two\nlines"
    for first in (0, 400, 800):
        device.send("t", sent[first : first + 400])
    assert replayed(source, device) == {row["id"]: row for row in sent}


@pytest.mark.parametrize("case", ["copied", "upserted", "refused"])
def test_rows_are_freed_with_their_transaction_and_need_no_collector(rig, case):
    def held():
        return [e for e in gc.get_objects() if type(e) is ColumnarRows and len(e) == 777]

    if case == "refused":
        rig.db.execute(f"ALTER TABLE {rig.name}.t ADD CHECK (id < 700)")
    first = 0 if case == "upserted" else 1
    record = rig.record(rig.t.batch(rows(first, first + 776)))
    gc.collect()
    gc.disable()
    try:
        ingest(rig.db, [record])
        assert len(held()) == 0
    finally:
        gc.enable()
    assert len(rig.ids()) == {"copied": 778, "upserted": 777, "refused": 1}[case]


@pytest.mark.parametrize("first", [[1, 2], [1] * 5000], ids=["alone", "after one of Postgres"])
def test_an_error_of_python_during_a_copy_is_raised_and_writes_nothing(db, first):
    def columns_of(part):
        if part is None:
            raise MemoryError
        return [part]

    db.execute("CREATE TEMP TABLE copied (id integer PRIMARY KEY)")
    with pytest.raises(MemoryError):
        copy_new(db, "copied", "id", [first, None, [3]], columns_of)
    assert db.execute("SELECT id FROM copied").fetchall() == []
