"""Tidegate's own Avro encoding of rows and events, against stock readers."""

import io
import json
from datetime import datetime
from decimal import Decimal

import avro.schema
import fastavro
import msgspec
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from hypothesis import given
from hypothesis import strategies as st

from tests.consumers.following import replay_strictly
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Changes, Origin, Reason
from tidegate.mirror.rules.exact import from_column
from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping, Spelling
from tidegate.row_events.publisher import RowEncoder
from tidegate.row_events.records import records_of
from tidegate.row_events.rules.encoded import field_texts
from tidegate.row_events.rules.encoding import encode_rows
from tidegate.row_events.rules.fields import Field, Published, avro_field, evolve, schema_text
from tidegate.schemas.row_events import RowEventBatch
from tidegate.schemas.uplink import Row

AT = datetime(2026, 1, 2, 3, 4, 5)
VALUES = st.one_of(
    st.none(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")),
)
PLAIN = [ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC, ColumnType.TEXT]
NAMES = st.sampled_from(["a", "b", "a b", "a_b", "a_as_text", "1", "é"])
MAPPINGS = st.dictionaries(NAMES, st.sampled_from(ColumnType), min_size=1).map(
    lambda types: Mapping("t", tuple(MappedColumn(n, n, kind) for n, kind in types.items()))
)


def encoded(values, mapping, fields):
    rows = [Row(1, "insert", {"id": 1}, each) for each in values]
    filling = Published({1: mapping}, len(fields)).filling(fields, mapping)
    return encode_rows(rows, "till", ['{"id":1}'] * len(rows), mapping, fields, filling)


def read_back(values, kind, fields=()):
    """Publish the values of a column `v`, on a topic that has these fields, and read the rows."""
    mapping = Mapping("t", (MappedColumn("v", "v", kind, spelling=Spelling(" ", 6)),))
    fields = evolve(fields, [mapping], telemetry=False)
    record = {"type": "record", "name": "Row", "fields": list(map(avro_field, fields))}
    rows = encoded([{"v": each} for each in values], mapping, fields)
    return [fastavro.schemaless_reader(io.BytesIO(row), ["null", record]) for row in rows]


@given(st.sampled_from(PLAIN), st.lists(VALUES, min_size=1, max_size=5))
def test_each_value_comes_back_from_its_field_or_from_exact(kind, values):
    for value, read in zip(values, read_back(values, kind), strict=True):
        held = read["v"]
        if isinstance(held, Decimal) and isinstance(value, float):
            held = float(held)
        assert json.loads(read["_exact"] or "{}").get("v", held) == value
        assert (read["_device"], read["_key"]) == ("till", '{"id":1}')


def test_a_numeric_is_a_decimal_and_a_time_has_milliseconds():
    numbers = read_back([-(2**63), 19.99, 1e-30], ColumnType.NUMERIC)
    assert [each["v"] for each in numbers] == [-(2**63), Decimal("19.99"), 0]
    assert [bool(each["_exact"]) for each in numbers] == [False, False, True]
    (money,) = read_back(["12345678901234567.89"], ColumnType.NUMERIC)
    assert money["v"] == Decimal("12345678901234567.89")

    sent = ["1969-12-31 23:59:59.120000", "2026-01-02 03:04:05.120999"]
    whole, finer = read_back(sent, ColumnType.TIMESTAMP)
    assert (whole["v"], whole["_exact"]) == (datetime.fromisoformat(sent[0]), None)
    assert (finer["v"].microsecond, json.loads(finer["_exact"])) == (120_000, {"v": sent[1]})


@pytest.mark.parametrize(
    ("kind", "sent", "old", "new"),
    [
        ("numeric", 2.5, 2.5, Decimal("2.5")),
        ("timestamp", f"{AT}.000999", AT.replace(microsecond=999), AT),
    ],
)
def test_a_released_topic_keeps_its_fields_as_they_were_and_gains_others(kind, sent, old, new):
    stored = [{"name": "v", "type": kind, "column": "v", "source": "v"}]
    stored.append({"name": "_exact", "type": "text", "column": "_exact", "source": None})
    (row,) = read_back([sent], ColumnType(kind), msgspec.convert(stored, tuple[Field, ...]))

    assert list(row) == ["v", "_exact", "_device", "_key", f"v_as_{kind}"]
    assert (row["v"], type(row["v"]), row["_exact"]) == (old, type(old), None)
    assert row[f"v_as_{kind}"] == new


@pytest.mark.parametrize(
    ("kind", "sent"), [("numeric", -19.99), ("numeric", 100), ("timestamp", f"{AT}.120000")]
)
def test_an_erasure_can_read_a_value_back_from_a_waiting_event(kind, sent):
    column = MappedColumn("v", "v", ColumnType(kind), spelling=Spelling(" ", 6))
    fields = evolve((), [mapping := Mapping("t", (column,))], telemetry=False)
    (row,) = encoded([{"v": sent}], mapping, fields)
    (text,) = field_texts(row, fields, [each for each in fields if each.source]).values()
    assert from_column(text, column) == sent


def published(changes, limit=10**6):
    """Return the events of changes to one row. Each is an op, and the `v` before and after."""
    columns = (MappedColumn("id", "id", ColumnType.BIGINT), MappedColumn("v", "v", ColumnType.TEXT))
    fields, batch = evolve((), [Mapping("t", columns)], telemetry=False), RowEventBatch(1, 1)
    lineage = Lineage(id=1, source_id=1, device_id=1, source="s", device="till", source_table="t")
    own = Changes(Origin(lineage, Reason.DEVICE, "e", 1, 1, 1))
    for seq, (op, *values) in enumerate(changes):
        before, after = (Row(seq, "insert", {"id": 1}, v and {"id": 1, "v": v}) for v in values)
        own.add(op, '{"id":1}', own.after(before) if before.row else None, after)
    RowEncoder(fields, {1: Mapping("t", columns)}, AT).add_to(batch, own)
    values = [value for _, value in records_of(batch, fields, 1, limit, tombstones=False).pairs]
    assert max(map(len, values)) <= limit
    schema = json.loads(schema_text("t", fields))
    return [fastavro.schemaless_reader(io.BytesIO(value[5:]), schema) for value in values]


@given(st.lists(st.tuples(st.sampled_from("ur"), st.integers(1, 1200)), min_size=1, max_size=6))
def test_each_before_is_the_last_after_however_large_the_rows(steps):
    values = ["x" * size for _, size in steps]
    changes = [("c", None, "first")]
    changes += zip([op for op, _ in steps], ["first", *values], values, strict=False)
    events = published([*changes, ("d", values[-1], None)], limit=1000)

    assert replay_strictly(events) == {}
    assert len({each["event_id"] for each in events}) == len(events)
    for value, event in zip(values, [e for e in events[1:] if e["after"]], strict=True):
        is_whole = event["after"]["v"] == value
        assert is_whole == (event["omitted"] == []) and (is_whole or len(value) > 700)


def test_an_erased_rows_delete_names_the_row_and_has_no_value():
    (event,) = published([("d", None, None)])
    assert event["before"] == {
        **{"_device": "till", "_key": '{"id":1}', "id": 1},
        **{"v": None, "_exact": None},
    }


@given(st.lists(MAPPINGS, min_size=2, max_size=4))
def test_every_version_of_a_schema_reads_every_other(mappings):
    fields, schemas = (), []
    for count in range(1, len(mappings) + 1):
        fields = evolve(fields, mappings[:count], telemetry=False)
        schemas.append(avro.schema.parse(schema_text("integration.rows.s-1.t", fields)))

    for reader in schemas:
        for writer in schemas:
            result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)
            assert result.compatibility is SchemaCompatibilityType.compatible, result.messages
