"""Tidegate's own Avro encoding of rows, against the `avro` library's reader."""

import io
import json

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from avro.io import BinaryDecoder, DatumReader
from hypothesis import given
from hypothesis import strategies as st

from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping
from tidegate.row_events.rules import avro_field, encode_rows, evolve, schema_text
from tidegate.schemas.uplink import Row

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


@given(st.sampled_from(PLAIN), st.lists(VALUES, min_size=1, max_size=5))
def test_each_value_comes_back_from_its_field_or_from_exact(kind, values):
    mapping = Mapping("t", (MappedColumn("v", "v", kind),))
    fields = evolve((), [mapping], telemetry=False)
    record = {"type": "record", "name": "Row", "fields": list(map(avro_field, fields))}
    reader = DatumReader(avro.schema.parse(json.dumps(["null", record])))
    rows = [Row(1, "insert", {"id": 1}, {"v": value}) for value in values]

    for value, encoded in zip(values, encode_rows(rows, mapping, fields, {"v"}), strict=True):
        read = reader.read(BinaryDecoder(io.BytesIO(encoded)))
        assert json.loads(read["_exact"] or "{}").get("v", read["v"]) == value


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
