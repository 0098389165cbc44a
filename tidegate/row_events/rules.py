"""The fields of a row in a row event, and how they evolve as schemas are approved.

A field is never removed or retyped, and each may be null. So any version of a topic's schema can
read the records of any other.
"""

import json
import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from tidegate.mirror.rules.mapping import ColumnType, MappedColumn, Mapping, free_name
from tidegate.schemas.row_events import Json, envelope_schema

_AVRO_TYPES: dict[ColumnType, list[object]] = {
    ColumnType.BIGINT: ["long"],
    ColumnType.DOUBLE: ["double"],
    ColumnType.NUMERIC: ["long", "double"],  # What SQLite holds is one of the two.
    ColumnType.TEXT: ["string"],
    ColumnType.BYTEA: ["bytes"],
    ColumnType.BOOLEAN: ["boolean"],
    ColumnType.DATE: [{"type": "int", "logicalType": "date"}],
    ColumnType.TIMESTAMP: [{"type": "long", "logicalType": "local-timestamp-micros"}],
    ColumnType.TIMESTAMPTZ: [{"type": "long", "logicalType": "timestamp-micros"}],
    ColumnType.UUID: [{"type": "string", "logicalType": "uuid"}],
}


class Field(Struct, frozen=True):
    """A field's name and type, and the column that it was made for, by both of its names."""

    name: str
    type: ColumnType
    column: str
    source: str | None = None
    """The device's name for the column. None for Tidegate's own."""


EXACT = Field("_exact", ColumnType.TEXT, "_exact")
TS = Field("_ts", ColumnType.TIMESTAMPTZ, "_ts")
ROW_ID = Field("_row_id", ColumnType.TEXT, "_row_id")


def evolve(
    fields: Sequence[Field], mappings: Sequence[Mapping], *, telemetry: bool
) -> tuple[Field, ...]:
    """Return `fields`, and a new one for each mapped column that has none of its present type."""
    columns = [column for mapping in mappings for column in mapping.columns]
    known = {(field.column, field.type): field for field in fields}
    taken = {field.name for field in (*fields, EXACT, TS, ROW_ID)}
    wanted = {column.name for column in columns}
    for column in columns:
        if (column.name, column.type) not in known:
            name = _free_field_name(column, taken, wanted)
            known[column.name, column.type] = Field(name, column.type, column.name, column.source)
            taken.add(name)
    for own in (TS, ROW_ID, EXACT) if telemetry else (EXACT,):
        known.setdefault((own.column, own.type), own)
    return tuple(known.values())


def columns_filling(
    fields: Sequence[Field], mapping: Mapping, written: Collection[str]
) -> list[MappedColumn | None]:
    """Return the mapping's column that fills each field, if any does.

    `written` has the columns of all the table's mappings. A field whose column is not among them
    follows the device's column, so it outlives a rename in the mirror.
    """
    by_name = {column.name: column for column in mapping.columns}
    by_source: dict[str | None, MappedColumn] = {each.source: each for each in mapping.columns}
    return [
        by_name.get(field.column) if field.column in written else by_source.get(field.source)
        for field in fields
    ]


def schema_text(topic: str, fields: Sequence[Field]) -> str:
    """Return the Avro schema of a topic whose rows have these fields."""
    namespace = ".".join(map(_avro_name, topic.split(".")))
    return json.dumps(envelope_schema(namespace, topic, list(map(avro_field, fields))))


def avro_field(field: Field) -> Json:
    described = {"name": field.name, "type": ["null", *_AVRO_TYPES[field.type]], "default": None}
    return described if field.name == field.column else described | {"doc": field.column}


def _free_field_name(column: MappedColumn, taken: Collection[str], wanted: Collection[str]) -> str:
    name = _avro_name(column.name)
    if name == column.name and name in taken:
        name = f"{name}_as_{column.type.value.split()[0]}"
    # A column whose own name is valid has the first claim to it.
    return free_name(name, {*taken, *wanted} if name != column.name else taken, wanted)


def _avro_name(name: str) -> str:
    return re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)
