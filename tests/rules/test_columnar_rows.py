"""Columns give back exactly the rows that were sent, whichever decoder made them."""

import gc
import json
import tracemalloc
from datetime import UTC, datetime
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.rules.bad_messages import BAD_MESSAGES, ROWS
from tests.rules.test_decoding import JSON, outcome
from tests.rules.test_values import VALUES
from tidegate.mirror.rules.cells import joined_cells, to_cells
from tidegate.mirror.rules.mapping import Choices
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas import decode_batch
from tidegate.schemas.rejections import Refused
from tidegate.schemas.rows import ColumnarRows, SampleRow, row_key
from tidegate.schemas.uplink import Column, Row
from tidegate.testing.script import TableScript

NAMES = st.sampled_from(["", "a", "b", "é", "a b", "__class__", "column_1", "pk", "$rowid"])
KEYS = st.integers() | st.text('ab\n"')
ODD_KEYS = KEYS | st.text() | st.sampled_from(["k" * 200, "\0"])


@st.composite
def uniform_batches(draw):
    key, names = (draw(st.lists(NAMES, min_size=1, max_size=3, unique=True)) for _ in range(2))
    keys, values = draw(st.sampled_from([KEYS, ODD_KEYS])), VALUES.map(msgspec.to_builtins)
    rows = [
        {
            "commit_seq": seq,
            "op": draw(st.sampled_from(["insert", "update"])),
            "pk": {name: draw(keys) for name in draw(st.permutations(key))},
            "row": {name: draw(values) for name in names},
        }
        for seq in (1, 2, 3)
    ]
    return TableScript("t").batch({"id": n} for n in range(3)) | {"rows": rows}


def both_ways(payload):
    with patch.object(decode_batch, "UNIFORM_ROWS", 0):
        quick = outcome(ROWS, payload)
    with patch.object(decode_batch, "UNIFORM_ROWS", len(payload) + 1):
        return quick, outcome(ROWS, payload)


def is_uniform(batch):
    with patch.object(decode_batch, "UNIFORM_ROWS", 0):
        return decode_batch._decode_uniform(json.dumps(batch).encode()) is not None


def meaning(result):
    if isinstance(result, Refused):
        return result.code, result.detail
    rows = result.rows
    one_by_one = [rows[n] for n in range(len(rows))]
    whole = msgspec.json.encode([list(rows), one_by_one, rows[1:]], order="sorted")
    return msgspec.structs.replace(result, rows=[]), whole, rows.keys, rows.names()


@given(uniform_batches(), st.lists(NAMES, min_size=1, max_size=3, unique=True), st.booleans())
def test_a_uniform_batch_gives_the_same_rows_keys_and_cells(batch, other_names, as_sent):
    assume('"delete"' not in json.dumps(batch))
    quick, plain = both_ways(json.dumps(batch).encode())
    assert is_uniform(batch)
    assert meaning(quick) == meaning(plain)

    columns = tuple(map(Column, plain.rows.names() if as_sent else other_names))
    schema = TableSchema(kind="rows", schema_hash="h", columns=columns)
    mapping = propose(schema, [plain.rows[0].row], "t", [], Choices()).mapping
    # Twice, since a write that fails is made again from the same rows.
    cells = (to_cells(each.rows, mapping) for each in (quick, quick, plain))
    assert len({msgspec.json.encode([each.columns, each.exact]) for each in cells}) == 1


@given(
    uniform_batches(),
    st.integers(0, 2),
    st.sampled_from(["change", "pk", "row"]),
    NAMES | st.sampled_from(["commit_seq", "op", "row", '"', "\\", "\0"]),
    JSON | st.sampled_from(["delete", 0, 7, {}]),
)
def test_one_odd_row_fares_as_it_does_row_by_row(batch, index, part, name, value):
    change = batch["rows"][index]
    change.get(part, change)[name] = value
    quick, plain = both_ways(json.dumps(batch).encode())
    assert meaning(quick) == meaning(plain)


def test_rows_that_come_out_of_order_are_sorted():
    batch = TableScript("t").batch({"id": n} for n in range(3))
    quick, _ = both_ways(json.dumps(batch | {"rows": batch["rows"][::-1]}).encode())
    assert [row.commit_seq for row in quick.rows] == [1, 2, 3]


@pytest.mark.parametrize("case", [n for n, each in enumerate(BAD_MESSAGES) if each[0] == ROWS])
def test_a_refusal_is_the_same(case):
    quick, plain = both_ways(BAD_MESSAGES[case][1])
    assert isinstance(quick, Refused)
    assert meaning(quick) == meaning(plain)


def test_a_key_has_its_names_sorted_however_they_came():
    script = TableScript("t")
    script.key = ("é", "b", "a")
    batch = script.batch([{"é": 1, "b": "x", "a": 3}])
    quick, plain = both_ways(json.dumps(batch).encode())
    assert is_uniform(batch)
    assert quick.rows.keys == plain.rows.keys == ['{"a":3,"b":"x","é":1}']


def test_a_wide_table_goes_row_by_row():
    wide = {"id": 1} | {f"c{n}": n for n in range(decode_batch.MAX_NAMES)}
    quick, _ = both_ways(json.dumps(TableScript("t").batch([wide])).encode())
    assert [row.row for row in quick.rows] == [wide]
    assert not is_uniform(TableScript("t").batch([wide]))


@st.composite
def any_rows(draw):
    """Deletes, and upserts that mostly have the same columns."""
    names = st.lists(NAMES, max_size=3, unique=True)
    usual, rows = draw(names), []
    for seq in range(draw(st.integers(0, 6))):
        pk = {name: draw(VALUES) for name in sorted(draw(names.filter(bool)))}
        own = draw(st.sampled_from([usual, usual, None]) | names)
        values = None if own is None else {name: draw(VALUES) for name in own}
        rows.append(Row(seq, "delete" if own is None else "update", pk, values))
    return rows


@given(any_rows(), st.sets(st.integers(0, 5)), st.sets(NAMES))
def test_any_rows_come_back_whole_and_in_part(rows, chosen, erased):
    held = ColumnarRows.of(rows)
    assert repr(list(held)) == repr([held[n] for n in range(len(rows))]) == repr(rows)
    assert held.keys == [row_key(row.pk) for row in rows]
    assert held.names() == list({name: 1 for row in rows for name in row.row or ()})
    positions = sorted(chosen.intersection(range(len(rows))))
    assert repr(list(held.take(positions))) == repr([rows[n] for n in positions])
    assert held.take(positions).keys == [held.keys[n] for n in positions]
    assert [row.row for row in held.without(erased)] == [
        row.row and {name: value for name, value in row.row.items() if name not in erased}
        for row in rows
    ]


@given(st.lists(any_rows(), min_size=1, max_size=3))
def test_batches_that_are_written_together_give_each_row_its_own_cells(batches):
    batches = [[row for row in rows if row.row is not None] for rows in batches]
    schema = TableSchema(kind="rows", schema_hash="h", columns=(Column("a"),))
    mapping = propose(schema, [], "t", [], Choices()).mapping
    together = joined_cells(list(map(ColumnarRows.of, batches)), mapping)
    alone = [to_cells([row], mapping) for rows in batches for row in rows]
    assert together.exact == [cells.exact[0] for cells in alone]
    assert len(together.columns[0]) == len(alone)


def test_a_rows_extras_follow_it():
    times = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    rows = [SampleRow(1, "insert", {"n": t.day}, {"v": 1}, ts=t, row_id=None) for t in times]
    assert list(ColumnarRows.of(rows).take([0, 2])) == [rows[0], rows[2]]


def test_one_wide_row_among_many_others_takes_little_memory():
    wide = Row(0, "insert", {"id": 0}, {f"c{n}": n for n in range(1500)})
    others = [Row(n, "update", {"id": n}, {f"d{n}": 1}) for n in range(1, 4000)]
    tracemalloc.start()
    try:
        ColumnarRows.of([wide, *others])
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_ever_new_columns_leave_a_bounded_number_of_types():
    gc.disable()
    try:
        for n in range(2 * decode_batch.MAX_DECODERS):
            both_ways(json.dumps(TableScript("t").batch([{"id": 1, f"c{n}": 1}])).encode())
        kept = len(decode_batch._PlainBatch.__subclasses__())
    finally:
        gc.enable()
    assert 0 < kept <= decode_batch.MAX_DECODERS
