"""Decoding into columns changes nothing but the speed."""

import gc
import json
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.rules.bad_messages import BAD_MESSAGES, ROWS
from tests.rules.test_decoding import JSON, outcome
from tests.rules.test_values import VALUES
from tidegate.lineages.rules.changes import row_keys
from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.mapping import Choices
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas import decode_plain
from tidegate.schemas.rejections import Refused
from tidegate.schemas.uniform import UniformRows
from tidegate.schemas.uplink import Column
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
    with patch.object(decode_plain, "UNIFORM_ROWS", 0):
        quick = outcome(ROWS, payload)
    with patch.object(decode_plain, "UNIFORM_ROWS", len(payload) + 1):
        return quick, outcome(ROWS, payload)


def meaning(result):
    if isinstance(result, Refused):
        return result.code, result.detail
    rows = result.rows
    one_by_one = [rows[n] for n in range(len(rows))]
    whole = msgspec.json.encode([list(rows), one_by_one, rows[1:]], order="sorted")
    return msgspec.structs.replace(result, rows=[]), whole, row_keys(rows), result.column_names()


@given(uniform_batches(), st.lists(NAMES, min_size=1, max_size=3, unique=True), st.booleans())
def test_a_uniform_batch_gives_the_same_rows_keys_and_cells(batch, other_names, as_sent):
    assume('"delete"' not in json.dumps(batch))
    quick, plain = both_ways(json.dumps(batch).encode())
    assert isinstance(quick.rows, UniformRows)
    assert isinstance(plain.rows, list)
    assert meaning(quick) == meaning(plain)

    columns = tuple(map(Column, plain.column_names() if as_sent else other_names))
    schema = TableSchema(kind="rows", schema_hash="h", columns=columns)
    mapping = propose(schema, [plain.rows[0].row], "t", [], Choices()).mapping
    # Twice, since a write that fails is made again from the same rows.
    cells = {msgspec.json.encode(to_cells(each.rows, mapping)) for each in (quick, quick, plain)}
    assert len(cells) == 1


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
    quick, _ = both_ways(json.dumps(script.batch([{"é": 1, "b": "x", "a": 3}])).encode())
    assert isinstance(quick.rows, UniformRows)
    assert row_keys(quick.rows) == ['{"a":3,"b":"x","é":1}']


def test_a_wide_table_goes_row_by_row():
    wide = {"id": 1} | {f"c{n}": n for n in range(decode_plain.MAX_NAMES)}
    quick, _ = both_ways(json.dumps(TableScript("t").batch([wide])).encode())
    assert [row.row for row in quick.rows] == [wide]
    assert isinstance(quick.rows, list)


def test_ever_new_columns_leave_a_bounded_number_of_types():
    gc.disable()
    try:
        for n in range(2 * decode_plain.MAX_DECODERS):
            both_ways(json.dumps(TableScript("t").batch([{"id": 1, f"c{n}": 1}])).encode())
        kept = len(decode_plain._PlainBatch.__subclasses__())
    finally:
        gc.enable()
    assert 0 < kept <= decode_plain.MAX_DECODERS
