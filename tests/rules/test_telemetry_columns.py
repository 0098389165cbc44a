"""`schema_columns` on a telemetry batch gives its fields their types."""

import pytest

from tests.rules.bad_messages import SAMPLES, samples
from tidegate.mirror.rules.mapping import Choices, ColumnType
from tidegate.reviews.rules.proposal import propose
from tidegate.reviews.rules.schema import TableSchema, infer_columns
from tidegate.schemas.decode import decode

TABLE = {
    "columns": [
        {"name": "ts", "decl_type_affinity": "TEXT", "pk_ordinal": 1, "not_null": True},
        {"name": "c", "decl_type_affinity": "REAL", "pk_ordinal": 2, "not_null": True},
    ]
}


@pytest.mark.parametrize(
    ("sent", "proposed"),
    [
        (TABLE, ColumnType.DOUBLE),
        ({"columns": TABLE["columns"][:1]}, ColumnType.BIGINT),
        (None, ColumnType.BIGINT),
        ({"columns": []}, ColumnType.BIGINT),
        (["c"], ColumnType.BIGINT),
    ],
)
def test_a_whole_number_in_a_real_column_is_proposed_as_a_float(sent, proposed):
    batch = decode(SAMPLES, samples(schema_columns=sent))
    schema = TableSchema(kind="telemetry", schema_hash="h", columns=infer_columns(batch).items)

    mapping = propose(schema, [row.row for row in batch.rows], "s", [], Choices()).mapping

    assert [(column.name, column.type) for column in mapping.columns] == [("c", proposed)]
    assert not schema.columns[0].pk_ordinal
