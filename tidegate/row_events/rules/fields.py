"""The fields of a row in a row event, their Avro types, and how they evolve.

A field is never removed or retyped, and each may be null. So any version of a topic's schema can
read the records of any other.
"""

import json
import re
from collections.abc import Collection, Sequence
from functools import cached_property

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
    ColumnType.TIME: ["string"],
    ColumnType.JSONB: ["string"],
}
DIGITS, SCALE = 38, 18
# Flink and Kafka Connect read neither a union of numbers nor microseconds. Connect knows a time
# with no zone only by its own name for it.
_AVRO_TYPES_2: dict[ColumnType, Json] = {
    ColumnType.NUMERIC: {
        "type": "bytes",
        "logicalType": "decimal",
        "precision": DIGITS,
        "scale": SCALE,
    },
    ColumnType.TIMESTAMP: {
        "type": "long",
        "logicalType": "local-timestamp-millis",
        "connect.name": "org.apache.kafka.connect.data.Timestamp",
        "connect.version": 1,
    },
    ColumnType.TIMESTAMPTZ: {"type": "long", "logicalType": "timestamp-millis"},
}


class Field(Struct, frozen=True):
    """A field's name and type, and the column that it was made for, by both of its names."""

    name: str
    type: ColumnType
    column: str
    source: str | None = None
    """The device's name for the column. None for Tidegate's own."""
    version: int = 1
    """Which Avro type stands for `type`. Only numerics and times have a second."""

    @property
    def is_outdated(self) -> bool:
        return self.version == 1 and self.type in _AVRO_TYPES_2


EXACT = Field("_exact", ColumnType.TEXT, "_exact")
IDENTITY = {"_device": ColumnType.TEXT, "_key": ColumnType.TEXT}
_OF_SAMPLES = {"_ts": ColumnType.TIMESTAMPTZ, "_row_id": ColumnType.TEXT}


def evolve(
    fields: Sequence[Field], mappings: Sequence[Mapping], *, telemetry: bool
) -> tuple[Field, ...]:
    """Return `fields`, and a new one for each column that has none of its present type."""
    own = IDENTITY | (_OF_SAMPLES if telemetry else {})
    columns: list[tuple[str, ColumnType, str | None]] = [(*each, None) for each in own.items()]
    columns += [(c.name, c.type, c.source) for mapping in mappings for c in mapping.columns]
    columns.append((EXACT.column, EXACT.type, None))
    known = {(field.column, field.type) for field in fields if not field.is_outdated}
    evolved, taken = list(fields), {field.name for field in fields}
    wanted = {name for name, _, _ in columns} | _OF_SAMPLES.keys()
    for column, kind, source in columns:
        if (column, kind) not in known:
            name = _free_field_name(column, kind, taken, wanted)
            evolved.append(Field(name, kind, column, source, 2 if kind in _AVRO_TYPES_2 else 1))
            known.add((column, kind))
            taken.add(name)
    return tuple(evolved)


class Published(Struct, dict=True):
    """What decides how a table's rows are published: its mappings by review, and so many fields."""

    mappings: dict[int, Mapping]
    field_count: int

    @cached_property
    def _written(self) -> set[str]:
        return {column.name for each in self.mappings.values() for column in each.columns}

    def filling(self, fields: Sequence[Field], mapping: Mapping) -> list[MappedColumn | None]:
        """Return the mapping's column that fills each field, if any does.

        A field whose column no mapping writes follows the device's column, so it outlives a rename
        in the mirror.
        """
        by_name = {column.name: column for column in mapping.columns}
        by_source: dict[str | None, MappedColumn] = {each.source: each for each in mapping.columns}
        found = [
            by_name.get(each.column) if each.column in self._written else by_source.get(each.source)
            for each in fields[: self.field_count]
        ]
        return found + [None] * (len(fields) - len(found))


def schema_text(topic: str, fields: Sequence[Field]) -> str:
    """Return the Avro schema of a topic whose rows have these fields."""
    namespace = ".".join(map(_avro_name, topic.split(".")))
    return json.dumps(envelope_schema(namespace, topic, list(map(avro_field, fields))))


def avro_field(field: Field) -> Json:
    kinds = [_AVRO_TYPES_2[field.type]] if field.version == 2 else _AVRO_TYPES[field.type]
    described = {"name": field.name, "type": ["null", *kinds], "default": None}
    return described if field.name == field.column else described | {"doc": field.column}


def _free_field_name(
    column: str, kind: ColumnType, taken: Collection[str], wanted: Collection[str]
) -> str:
    name = _avro_name(column)
    if name == column and name in taken:
        name = f"{name}_as_{kind.value.split()[0]}"
    # A column whose own name is valid has the first claim to it.
    return free_name(name, {*taken, *wanted} if name != column else taken, wanted)


def _avro_name(name: str) -> str:
    return re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)
