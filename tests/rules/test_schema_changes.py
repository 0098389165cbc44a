"""The rules of widening, of likely renames and of erasing, with no server."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tidegate.erasure.rules import mirror_names, without_any_trace, without_columns
from tidegate.holds.rules.breaker import may_be_mid_transaction
from tidegate.mirror.rules.cells import Cell, convert_cell, from_cells
from tidegate.mirror.rules.exact import exact_json, to_column, with_type
from tidegate.mirror.rules.mapping import Choices, ColumnType, MappedColumn, Mapping, free_name
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.renames import likely_renames
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas.uplink import Column
from tidegate.schemas.values import canonical

NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
VALUES = NUMBERS | NUMBERS.map(str) | st.text(max_size=5) | st.sampled_from(["nan", "1_0", " 1"])


def schema(text, **declared):
    """From `name:AFFINITY` words. The affinity is REAL unless given."""
    columns = [Column(*f"{word}:REAL".split(":")[:2]) for word in text.split()]
    return TableSchema(
        kind="rows", schema_hash=text, columns=tuple(columns), declared_types=declared
    )


@given(VALUES, st.sampled_from([ColumnType.BIGINT, ColumnType.NUMERIC, ColumnType.DOUBLE]))
@example(float("inf"), ColumnType.BIGINT)
@example(float("-inf"), ColumnType.DOUBLE)
def test_any_value_survives_a_widening_to_text(value, kind):
    value = canonical(value)  # As every decoder gives it.
    old = MappedColumn("v", "v", kind, "NUMERIC")
    new = with_type(old, MappedColumn("v", "v", ColumnType.TEXT))
    text, fits = to_column(value, old)
    text, exact, _ = convert_cell(Cell(text, None if fits else exact_json({"v": value})), old, new)
    back = from_cells({"v": text}, exact, Mapping("t", (new,)))["v"]
    assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    ("old", "declared", "first", "new", "second", "name", "kind"),
    [
        ("INTEGER", "", 1, "REAL", None, "v", "numeric"),
        ("INTEGER", "", 1, "BLOB", None, "v", "bigint"),
        ("NUMERIC", "BOOLEAN", 1, "INTEGER", 5, "v", "bigint"),
        ("NUMERIC", "DATETIME", "2026-01-02 03:04:05", "TEXT", "2026-01-02", "v", "timestamp"),
        ("NUMERIC", "DATETIME", "2026-01-02 03:04:05", "TEXT", "soon", "v", "text"),
        ("BLOB", "BLOB", None, "TEXT", "a", free_name("v", {"v"}), "text"),
    ],
)
def test_the_type_that_two_versions_share(old, declared, first, new, second, name, kind):
    before = propose(schema(f"v:{old}", v=declared), [{"v": first}], "t", [], Choices()).mapping
    after = propose(schema(f"v:{new}"), [{"v": second}], "t", [before], Choices()).mapping
    assert (after.columns[0].name, after.columns[0].type) == (name, kind)


@pytest.mark.parametrize(
    ("old", "new", "renames"),
    [
        ("id a b c", "id x y z", {"x": "a", "y": "b", "z": "c"}),
        ("id a k b:TEXT", "id k y:TEXT x", {"y": "b", "x": "a"}),
        ("id gone humidity", "id humidity_pct", {"humidity_pct": "humidity"}),
        ("id cents:INTEGER", "id price", {"price": "cents"}),
        ("id Note:TEXT", "id note:TEXT", {"note": "Note"}),
        ("id note:TEXT", "id weight", {}),
        ("id a", "id a b", {}),
    ],
)
def test_likely_renames(old, new, renames):
    assert likely_renames(schema(old), schema(new)) == renames


@given(st.lists(st.dictionaries(st.sampled_from(["a", "é", "rows", "row"]), VALUES.map(str))))
def test_erasing_keeps_a_batchs_size_and_other_values(values):
    payload = json.dumps({"é": 1, "rows": [{"row": each} for each in values] + [{"row": None}]})
    cleaned = without_columns(payload.encode(), ["é", "rows"])
    kept = [{name: each[name] for name in each.keys() & {"a", "row"}} for each in values]
    assert json.loads(cleaned) == {"é": 1, "rows": [{"row": each} for each in [*kept, None]]}
    assert len(cleaned) == len(payload)


@pytest.mark.parametrize(
    ("payload", "is_kept"),
    [
        (b'{"rows": [{"values": {"phone": "555"}}]}', False),
        (b'{"rows": [{"row": {"phone": "555', False),
        ('{"rows": [{"row": {"phone": "555"}}]}'.encode("utf-16"), False),
        (b'{"declared_types": {"phone": "TEXT"}, "rows": [{"row": null}]}', True),
        (b"a telephone", True),
    ],
)
def test_a_malformed_message_goes_whole_only_if_it_may_have_the_column(payload, is_kept):
    assert without_any_trace(payload, ["phone"]) == (payload if is_kept else None)


def test_columns_that_the_first_release_left_behind_are_found_by_name():
    long = "p" * 60
    for name in ("phone", long):
        second = free_name(name, {name})
        left = [name, second, free_name(f"{name}_was_bigint", ())]
        present = [*left, "phone_type", "phone_was_text", "_device"]
        assert mirror_names([name], [("other", "phone_was_text")], present) == left


@pytest.mark.parametrize(
    ("rows", "quiet", "stuck", "waits"),
    [(256, 29, 179, True), (255, 0, 0, False), (256, 30, 30, False), (256, 0, 180, False)],
)
def test_a_duplicate_waits_only_for_a_transaction_that_may_go_on(rows, quiet, stuck, waits):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    lineage = SimpleNamespace(last_batch_at=now - timedelta(seconds=quiet))
    assert may_be_mid_transaction(lineage, rows, 1, now - timedelta(seconds=stuck), now) is waits
