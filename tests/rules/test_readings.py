"""What frameworks write becomes a usable value, comes back exactly, and is never another value."""

import json
import random
import sqlite3
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tidegate.configuration.views import ColumnEntry
from tidegate.errors import Invalid
from tidegate.mirror.rules.cells import from_cells, to_cells
from tidegate.mirror.rules.evidence import Evidence, adapted, by_evidence, fix_for, in_type, offers
from tidegate.mirror.rules.exact import bulk_cells, from_column, to_column
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType, MappedColumn, Mapping
from tidegate.mirror.rules.residues import restored
from tidegate.mirror.rules.spellings import Spelling
from tidegate.reviews.adaptation import adaptations
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas.readings import NUMBER_READINGS, Reading, read_time
from tidegate.schemas.uplink import Column, Row
from tidegate.schemas.values import Tagged

NOW = datetime(2027, 1, 1, tzinfo=UTC)
AT = "2026-05-01T10:00:00.120000"
REF = "6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10"
with sqlite3.connect(":memory:") as _database:
    ((JULIAN,),) = _database.execute("SELECT julianday(?)", [AT])

# The declared type, a value, and the type and the cell that it must get.
WRITTEN = [
    ("DATETIME", "2026-05-01 10:00:00.120 +00:00", "timestamptz", AT),
    ("DATETIME", "2026-05-01 10:00:00.12 +0000 UTC", "timestamptz", AT),
    ("DATETIME", "2026-05-01 12:00:00.12 +0200 CEST", "timestamptz", AT),
    ("DATETIME", "2026-05-01 04:30:00.12-05:30", "timestamptz", AT),
    ("DATETIME", "2026-05-01T10:00:00.120Z", "timestamptz", AT),
    ("DATETIME", "2026-05-01 10:00:00.120000", "timestamp", AT),
    ("DATETIME", "2026-05-01T10:00:00.1200000", "timestamp", AT),
    ("DATETIME", "2026-05-01 10:00", "timestamp", "2026-05-01T10:00:00"),
    ("DATETIME", 1777629600120, "timestamptz", AT),
    ("DATETIME", 1777629600, "timestamptz", "2026-05-01T10:00:00"),
    ("DATETIME", 1777629600.12, "timestamptz", AT),
    ("DATETIME", JULIAN, "timestamptz", AT),
    ("DATETIME", 639132264001200000 + 2**62, "timestamptz", AT),
    ("DATE", "2026-05-01", "date", "2026-05-01T00:00:00"),
    ("DATE", 1777593600000, "date", "2026-05-01T00:00:00"),
    ("DATE", "2026-05-01 10:00:00.120", "timestamp", AT),
    ("BOOLEAN", "t", "boolean", "t"),
    ("BOOLEAN", "False", "boolean", "f"),
    ("TINYINT(1)", 1, "boolean", "t"),
    ("JSON", '{"a":1}', "jsonb", '{"a":1}'),
    ("JSON", '{"name": "caf\\u00e9", "id": 1}', "jsonb", '{"name": "caf\\u00e9", "id": 1}'),
    ("TIME", "07:30", "time", "07:30:00"),
    ("TIME", "2000-01-01 07:30:00", "time", "07:30:00"),
    ("UNIQUEIDENTIFIER", REF.upper(), "uuid", REF),
    ("UUID", REF.replace("-", ""), "uuid", REF),
    ("MONEY TEXT", "12.50", "numeric", "12.50"),
    ("INTEGER", 2.5, "numeric", "2.5"),
    ("STRING", "abc", "text", "abc"),
]


def column(kind="text", affinity="NUMERIC", **more):
    return MappedColumn("c", "c", ColumnType(kind), affinity, **more)


def mapped(declared, *values, affinity=None):
    affinity = affinity or ("INTEGER" if "INT" in declared else "NUMERIC")
    return by_evidence(column(affinity=affinity), Evidence(declared, values, NOW))


@pytest.mark.parametrize(("declared", "value", "kind", "cell"), WRITTEN)
def test_a_value_gets_its_type_at_a_review_or_when_it_is_the_first(declared, value, kind, cell):
    at_review = mapped(declared, value)
    afterwards = adapted(mapped(declared), Evidence(declared, [value], NOW))
    assert replace(afterwards, earlier_types=()) == at_review
    assert (at_review.type, *to_column(value, at_review)) == (kind, cell, True)
    assert repr(from_column(cell, at_review)) == repr(value)


@pytest.mark.parametrize("declared", ["", "ANY"])
def test_a_column_with_no_type_gets_one_that_holds_its_text_among_numbers(declared):
    kinds = [
        mapped(declared, 2**62, 5.5, 7, last, affinity="BLOB").type for last in ("Well 1", "12.50")
    ]
    assert kinds == ["text", "numeric"]


@pytest.mark.parametrize(("declared", "value"), [each[:2] for each in WRITTEN])
def test_a_configuration_file_keeps_how_a_column_is_written(declared, value):
    before = mapped(declared, value)
    after = ColumnEntry.of(Column("c"), declared, before).mapped()
    assert (after.type, after.form) == (before.type, before.form)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *[("bigint", each) for each in (2.5, 0.4, "2.75", "A1", 1e19, str(2**63))],
        *[("double precision", each) for each in (2**53 + 1, "0.10000000000000000001")],
        *[("boolean", each) for each in (2, -1, 0.5, "yes")],
        ("date", "2026-05-01 10:00:00"),
        *[("timestamp", each) for each in (799322400, "2026-02-30", "2026-05-01 10:00 EST")],
        *[("timestamp", each) for each in ("1777010112345", "2026-05-01 10.5", "2026-05-01+02:00")],
        *[("time", each) for each in ("24:00:00", "2026-05-01 07:30:00", 730)],
        *[("text", Tagged(text=each)) for each in (b"a\0b", b"\xff")],
        *[
            ("jsonb", each)
            for each in ('{"a":1,"a":2}', '"\\u0000"', '"\\ud800"', "NaN", "1e999999")
        ],
        ("jsonb", "[" * 101 + "]" * 101),
    ],
)
def test_a_column_is_null_rather_than_another_value(kind, value):
    assert to_column(value, column(kind)) == (None, False)


@given(
    st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["bigint", "double precision", "numeric"]),
    st.booleans(),
)
def test_any_number_in_a_column_equals_the_devices(number, kind, as_text):
    value = format(Decimal(repr(number)), "f") if as_text else number
    if (cell := to_column(value, column(kind))[0]) is not None:
        held = float(cell) if kind == "double precision" else Decimal(cell)
        assert held == number or Decimal(cell) == Decimal(repr(number))


def test_seconds_among_milliseconds_are_no_time_in_1970_but_an_unset_clock_is():
    held = mapped("DATETIME", 1777629600120)
    assert to_column(1777629600, held) == (None, False)
    assert to_column(5000, held) == ("1970-01-01T00:00:05", True)


def test_other_spellings_in_one_column_are_all_read():
    values = [each[1] for each in WRITTEN[:9] if each[3] == AT]
    values.append("2026-05-01 12:00:00.120000999 +0200 +02 m=+0.001200300")
    held = mapped("DATETIME", *values)
    assert {to_column(value, held)[0] for value in values} == {AT}


def _go_time(chance):
    fraction = f".{chance.randrange(10**9):09}".rstrip("0").rstrip(".")
    return f"2026-05-01 10:00:{chance.randrange(60):02}{fraction}"


def _document(chance, depth=2):
    names = chance.sample(["id", "name", "a b", "é", "", "z"], chance.randrange(1, 5))
    return {name: [_document(chance, depth - 1)] if depth else 1.5 for name in names}


@pytest.mark.parametrize(
    ("declared", "write"),
    [
        ("DATETIME", lambda c: _go_time(c) + c.choice(["+01:00", "+02:00", "Z"])),
        (
            "DATETIME",
            lambda c: f"{_go_time(c)} {c.choice(['+0100 CET', '+0200 CEST', '-0330 -0330'])}",
        ),
        ("DATETIME", lambda c: f"{_go_time(c)} +0000 UTC m=+{c.random() * 100:.9f}"),
        ("DATETIME", lambda c: f"2026-05-01 10:00:00.{c.randrange(10**7):07}".rstrip("0")),
        ("DATETIME", lambda c: f"2026-05-01T10:00:00.{c.randrange(100):07}"),
        ("DATETIME", lambda c: f"2026-05-01 10:00:00.120 {c.choice(['+01:00', '+02:00'])}"),
        ("DATETIME", lambda c: 1777629600 * 10**9 + c.randrange(10**12)),
        ("DATETIME", lambda c: 639132264001200000 + 2**62 + c.randrange(10**9)),
        ("DATETIME", lambda c: 1777629600 + c.random() * 1000),
        ("DATETIME", lambda c: JULIAN + c.random()),
        ("TIME", lambda c: f"07:30:00.{c.randrange(10**7):07}"),
        ("JSON", lambda c: json.dumps(_document(c))),
    ],
)
def test_a_regular_column_comes_back_from_its_residues_and_needs_no_exact(declared, write):
    chance = random.Random(1)
    values = [write(chance) for _ in range(200)]
    mapping = Mapping("t", (mapped(declared, *values[:20]),))
    rows = [Row(1, "insert", {}, {"c": value}) for value in values]
    cells = to_cells(rows, mapping, has_residue=True)
    assert (set(cells.exact), cells.odd, any(cells.residue)) == ({None}, {}, True)
    assert cells.columns == to_cells(rows, mapping).columns
    (texts,) = cells.columns
    if declared == "JSON":  # Postgres has an order of its own.
        texts = [json.dumps(json.loads(text), sort_keys=True) for text in texts]
    back = zip(texts, cells.residue, strict=True)
    assert [from_cells({"c": text}, None, mapping, left)["c"] for text, left in back] == values


def test_a_residue_does_not_hide_an_edit_of_its_cell():
    held = mapped("JSON", '{"a":1,"b":2}')
    assert restored('{"a": 1, "b": 2}', "1,0", held) == '{"b":2,"a":1}'
    assert restored('{"a": 1, "b": 2, "c": 3}', "1,0", held) == '{"a":1,"b":2,"c":3}'


def test_ef_cores_offset_is_taken_off():
    local = 639132264001200 - 5 * 36_000_000
    assert Reading.EF_CORE_OFFSET.time_of(local << 11 | -300 & 0x7FF).isoformat() == AT


@pytest.mark.parametrize("reading", NUMBER_READINGS)
def test_every_millisecond_comes_back_from_every_reading(reading):
    rng, held = random.Random(1), column("timestamptz", reading=reading)
    times = [
        datetime(2003, 1, 1) + timedelta(milliseconds=rng.randrange(10**12)) for _ in range(300)
    ]
    numbers = [reading.number_of(each) for each in times]
    assert [to_column(each, held) for each in numbers] == [(t.isoformat(), True) for t in times]
    assert bulk_cells(numbers, held) in (None, [each.isoformat() for each in times])


@given(
    st.builds(
        Spelling,
        st.sampled_from(" T"),
        st.sampled_from([3, 6, 7]),
        st.sampled_from(["", "Z", " +00:00", " +0000 UTC", "-05:30"]),
        st.sampled_from(["", "zeros", "fraction", "seconds"]),
    ),
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=3),
    st.integers(0, 32),
    st.text("0123456789 T:.\n", max_size=2),
)
def test_the_fast_way_agrees_with_the_slow_one_in_any_spelling(spelling, times, place, typo):
    if spelling.trim == "seconds":
        spelling = replace(spelling, fraction_digits=0)
    held, texts = column("timestamptz", spelling=spelling), [spelling.spell(each) for each in times]
    texts[-1] = texts[-1][:place] + typo + texts[-1][place + len(typo) :]
    assert spelling.fits(texts) == all(to_column(text, held)[1] for text in texts)
    if cells := bulk_cells([None, *texts], held):
        assert [cells[0], *map(read_time, cells[1:])] == [None, *map(read_time, texts)]


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("JSON", '{"b":1.5,"a":["é"]}', ['{"a":[],"b":1}']),
        ("JSON", "[1]", ["1,[2", "3]"]),
        ("JSON", '{"b": 1}', ['{"b": 1e+22}']),
        ("TIME", "07:30:00", ["24:00:00"]),
        ("TIME", "07:30", ["07:30:00"]),
        ("UUID", REF, [REF.upper()]),
        ("UUID", REF, [f"{REF}\n{REF}", ""]),
        ("DATETIME", "2026-05-01 10:00:00+02:00", ["0001-01-01 00:00:00+02:00"]),
    ],
)
def test_the_fast_way_takes_regular_text_and_no_other(declared, good, bad):
    held = mapped(declared, good)
    assert bulk_cells([good, None, good], held)
    assert bulk_cells([good, *bad], held) is None


def test_whole_seconds_first_do_not_put_every_later_row_into_exact():
    first, later = "2026-05-01 10:00:00", "2026-05-01 10:00:01.123456"
    held = adapted(mapped("DATETIME", first), Evidence("DATETIME", [later], NOW))
    assert [to_column(each, held)[1] for each in (first, later)] == [True, True]


def test_json_keys_that_may_be_data_stay_out_of_the_mapping():
    held = mapped("JSON", json.dumps({"to": {"ann@example.org": 1, "+4912345": 2}}))
    assert held.key_order == ("to",)


def offered(name, declared, *values):
    evidence = Evidence(declared, values, NOW)
    affinity = {"FLOAT": "REAL", "TIMESTAMP": "NUMERIC"}.get(declared, declared)
    held = by_evidence(MappedColumn(name, name, ColumnType.TEXT, affinity), evidence)
    return [(each.reading or each.type, each.example[:10]) for each in offers(held, evidence)]


@pytest.mark.parametrize(
    ("name", "declared", "value", "expected"),
    [
        ("dateTime", "INTEGER", 1777629600, [("unix_seconds", "2026-05-01")]),
        ("last_updated_ts", "FLOAT", 1777629600.123, [("unix_seconds", "2026-05-01")]),
        ("created", "INTEGER", 1777629600120, [("unix_milliseconds", "2026-05-01")]),
        ("Created", "TEXT", "2026-05-01 10:00:00.1234567", [("timestamp", "2026-05-01")]),
        ("Price", "TEXT", "12.5", [("numeric", "12.5")]),
        (
            "seen",
            "TIMESTAMP",
            799322400,
            [("unix_seconds", "1995-05-01"), ("seconds_since_2001", "2026-05-01")],
        ),
        (
            "Ticks",
            "INTEGER",
            639132264001200000,
            [("unix_nanoseconds", "1990-04-03"), ("dotnet_ticks", "2026-05-01")],
        ),
        (
            "Offset",
            "INTEGER",
            639132264001200 << 11,
            [("unix_nanoseconds", "2011-06-24"), ("ef_core_offset", "2026-05-01")],
        ),
        ("bytes", "INTEGER", 799322400, []),
        ("zip", "TEXT", "01234", []),
    ],
)
def test_what_is_offered(name, declared, value, expected):
    assert offered(name, declared, value) == expected


def schema(*names):
    columns = tuple(Column(name, "NUMERIC") for name in names)
    declared = {names[-1]: "TIMESTAMP"}
    return TableSchema(kind="rows", schema_hash="h", columns=columns, declared_types=declared)


def test_a_number_that_could_be_two_times_is_read_only_when_something_says_which():
    def reading(table, **choice):
        choices = Choices(columns={"ZAT": ColumnChoice(**choice)})
        proposal = propose(table, [{"ZAT": 799322400}], "t", [], choices, now=NOW)
        return proposal.mapping.columns[-1].reading

    assert reading(schema("ZAT")) is None
    assert reading(schema("Z_PK", "Z_ENT", "ZAT")) is Reading.SECONDS_SINCE_2001
    assert reading(schema("ZAT"), reading=Reading.UNIX_SECONDS) is Reading.UNIX_SECONDS
    with pytest.raises(Invalid, match=r"1995-05-01 .* as unix_seconds, and 2026-05-01"):
        reading(schema("ZAT"), type=ColumnType.TIMESTAMP)


VALUES = st.sampled_from([each[1] for each in WRITTEN] + [0, 7, 2**60, "", Tagged(blob=b"x")])
DECLARED = st.sampled_from(sorted({each[0] for each in WRITTEN} | {""}))


@given(DECLARED, st.lists(st.lists(VALUES, min_size=1, max_size=3), max_size=5))
def test_adapting_comes_to_an_end_and_keeps_what_a_column_holds(declared, batches):
    table = replace(schema("c"), declared_types={"c": declared})
    held, stored = mapped(declared), []
    for values in batches:
        for _ in range(3):
            if not (wanted := adaptations(table, {held: values}, NOW)):
                break
            held = wanted[0].otherwise if stored else wanted[0].if_empty
        assert not wanted
        assert all(repr(from_column(cell, held)) == repr(value) for cell, value in stored)
        stored += [(cell, v) for v in values for cell, fits in [to_column(v, held)] if fits]


@pytest.mark.parametrize(
    ("kind", "misfit", "fix"),
    [
        ("bigint", 2.5, "numeric"),
        ("bigint", "n/a", "text"),
        ("boolean", 2, "bigint"),
        ("timestamp", "soon", "text"),
        ("text", Tagged(blob=b"x"), None),
    ],
)
def test_the_fix_for_a_misfit(kind, misfit, fix):
    held = in_type(column(is_fixed=True), ColumnType(kind), Evidence("", [], NOW))
    found = fix_for(held, Evidence("", [misfit], NOW), is_empty=False)
    assert (found and found.type) == fix


@pytest.mark.parametrize(
    ("declared", "first", "value", "kind"),
    [
        ("DATETIME", "", "2026-05-01 10:00:00", "timestamp"),
        ("DATETIME", "0000-00-00 00:00:00", "2026-05-01 10:00:00", "timestamp"),
        ("DATETIME", 0, "2026-05-01 10:00:00", "timestamp"),
        ("DATETIME", 5000, 1777629600120, "timestamptz"),
        ("JSON", "", "[1]", "jsonb"),
        ("BOOLEAN", " ", "t", "boolean"),
        ("INTEGER", "", 7, "bigint"),
        ("", 0, 7, "bigint"),
    ],
)
def test_a_placeholder_that_comes_first_does_not_decide_the_type(declared, first, value, kind):
    table = replace(schema("c"), declared_types={"c": declared})
    held = mapped(declared, affinity=None if declared else "BLOB")
    for values in ([first], [first, first, value]):
        for each in adaptations(table, {held: values}, NOW):
            held = each.if_empty
    assert (held.type, to_column(value, held)[1]) == (kind, True)


@pytest.mark.parametrize("declared", ["INTEGER", "DECIMAL", "DATETIME"])
def test_text_that_an_operator_chose_in_an_earlier_release_stays_text(declared):
    stored = column("text", "INTEGER" if "INT" in declared else "NUMERIC")
    assert adapted(stored, Evidence(declared, [1777629600], NOW)).type == "text"


def test_a_time_that_an_operator_chose_in_an_earlier_release_gains_no_zone():
    stored = column("timestamp", "INTEGER", spelling=Spelling())
    after = adapted(stored, Evidence("INTEGER", [1777629600], NOW))
    assert (after.type, to_column(1777629600, after)[1]) == ("timestamp", True)
