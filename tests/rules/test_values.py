"""The fast ways agree with the slow ones, and a value that is said to fit does."""

from datetime import datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.mirror.rules.exact import bulk_cells, exact_json, from_column, to_column
from tidegate.mirror.rules.mapping import (
    RESERVED_COLUMNS,
    Choices,
    ColumnType,
    MappedColumn,
    parse_time,
)
from tidegate.mirror.rules.spellings import DATE_ONLY, Spelling
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas.rows import ColumnarRows, row_key
from tidegate.schemas.uplink import Column, Row
from tidegate.schemas.values import Tagged, Value, canonical

INTEGERS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TEXTS = (
    st.text()
    | st.datetimes().map(lambda t: datetime.isoformat(t, " ", "seconds"))
    | st.uuids().map(str)
)
TAGGED = st.binary().map(lambda b: Tagged(blob=b)) | st.binary().map(lambda b: Tagged(text=b))
VALUES = st.none() | INTEGERS | FLOATS | TEXTS | TAGGED | st.just(Tagged(real="-Infinity"))
COLUMNS = st.sampled_from(ColumnType).map(lambda kind: MappedColumn("c", "c", kind, "BLOB"))


@given(VALUES, COLUMNS)
def test_a_value_comes_back_from_its_column_or_from_exact(value, column):
    text, fits = to_column(value, column)
    kept = msgspec.json.decode(exact_json({"c": value}), type=dict[str, Value])["c"]
    assert repr(from_column(text, column) if fits else kept) == repr(canonical(value))
    assert "\0" not in (text or "")


@given(st.one_of(st.lists(kind | st.none()) for kind in (INTEGERS, FLOATS, TEXTS, VALUES)), COLUMNS)
def test_a_column_takes_the_fast_way_only_if_every_value_fits(values, column):
    assert bulk_cells(values, column) is None or all(to_column(v, column)[1] for v in values)


@given(st.lists(st.dictionaries(st.text(max_size=2), VALUES, min_size=1, max_size=2), max_size=4))
def test_a_key_does_not_depend_on_its_batch_or_on_the_order_of_its_columns(pks):
    rows = [Row(1, "delete", pk) for pk in pks]
    assert ColumnarRows.of(rows).keys == [row_key(dict(reversed(pk.items()))) for pk in pks]


def test_keys_are_the_same_exactly_where_sqlite_says_so():
    keys = [
        row_key({"id": value}) for value in (1, "1", Tagged(blob=b"1"), 1.5, 1.0, Tagged(text=b"1"))
    ]
    assert (len(set(keys[:4])), keys[4:]) == (4, keys[:2])


@given(
    st.lists(
        st.text("aé_", max_size=70) | st.sampled_from(sorted(RESERVED_COLUMNS)),
        min_size=1,
        unique=True,
    )
)
def test_any_columns_get_names_that_postgres_takes_and_keep_them(names):
    schema = TableSchema(kind="rows", schema_hash="h", columns=tuple(map(Column, names)))
    mapping = propose(schema, [], "t", [], Choices()).mapping
    given_names = {column.name for column in mapping.columns}
    assert len(given_names - RESERVED_COLUMNS) == len(names)
    assert all(0 < len(name.encode()) <= 63 for name in given_names)
    assert propose(schema, [], "t", [mapping], Choices()).mapping == mapping


def test_a_whole_float_is_an_integer_only_where_sqlite_would_make_it_one():
    def fits(value, affinity):
        return to_column(value, MappedColumn("c", "c", ColumnType.BIGINT, affinity))[1]

    assert fits(14.0, "INTEGER")
    assert not fits(-(2.0**63), "INTEGER")
    assert not fits(14.0, "NUMERIC")  # As a STRICT table's ANY is reported.


@given(
    st.builds(
        Spelling, st.sampled_from(" T"), st.integers(0, 6), st.sampled_from(["", "Z", "+00:00"])
    )
    | st.just(DATE_ONLY),
    st.lists(st.datetimes(), min_size=1, max_size=3),
    st.integers(0, 32),
    st.text("0123456789 T:-+.Z\n٣", max_size=2),
)
def test_times_fit_exactly_if_they_would_be_spelt_the_same(spelling, times, place, typo):
    texts = [spelling.spell(time) for time in times]
    assert spelling.fits(texts)
    texts[-1] = text = texts[-1][:place] + typo + texts[-1][place + max(1, len(typo)) :]
    time = parse_time(text)
    assert spelling.fits(texts) == bool(time and spelling.spell(time) == text)


@pytest.mark.parametrize(
    "texts",
    [
        ["2026-01-02 24:00:00+00:00"],
        ["2026-01-02 03:04:05+01:00"],
        ["2026-01-02 03:04:05+00:00\n2026-01-02 03:04:05+00:00", ""],
    ],
)
def test_times_that_only_look_right_do_not_fit(texts):
    assert not Spelling(zone="+00:00").fits(texts)
