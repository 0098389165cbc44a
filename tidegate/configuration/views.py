"""A deployment's configuration as the API has it. As TOML, it is the operator's file."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec.structs import asdict, replace
from pydantic import Field, model_validator

from tidegate.api.fields import Body, Name, Text
from tidegate.configuration.state import ApprovedSchema, SourceConfig
from tidegate.mirror.rules.exact import STYLES
from tidegate.mirror.rules.mapping import (
    TIME_TYPES,
    ColumnType,
    Interval,
    MappedColumn,
    Mapping,
    PartitionChoice,
)
from tidegate.mirror.rules.spellings import (
    DATE_ONLY,
    MAX_ORDERED_KEYS,
    Spelling,
    Style,
    Trim,
    usual_spelling,
)
from tidegate.publications.views import DefinitionEntry
from tidegate.reviews.rules.schema import TableSchema
from tidegate.schemas.batch import Kind
from tidegate.schemas.readings import UNIX_READINGS, Reading, read_time
from tidegate.schemas.uplink import MAX_COLUMNS, Column
from tidegate.sources.rules import Policy
from tidegate.sources.views import PolicyPatch

_NO_NUL = r"^[^\x00]*$"
_EXAMPLE_TIME = datetime.fromisoformat("2000-01-31T12:00:00Z")

DeviceText = Annotated[str, Field(pattern=_NO_NUL)]


class ColumnEntry(Body):
    """A column as the device describes it, and where it goes."""

    name: DeviceText
    affinity: DeviceText = ""
    declared: DeviceText | None = Field(default=None, description="By default, the affinity")
    pk: Annotated[int, Field(ge=0, le=MAX_COLUMNS)] = 0
    not_null: bool = False
    type: Annotated[ColumnType, Field(strict=False)] | None = None
    mirror_name: Text | None = None
    ignore: bool = False
    time_example: Text | None = Field(default=None, description="How the device writes a time")
    time_trim: Trim = Field(default="", description="What it leaves out of that when it is zero")
    numbers_as_text: bool = False
    reading: Annotated[Reading, Field(strict=False)] | None = None
    style: Annotated[Style, Field(strict=False)] | None = None
    key_order: list[DeviceText] = Field(default=[], max_length=MAX_ORDERED_KEYS)
    fixed: bool = Field(default=False, description="Whether only an operator changes its type")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.type or self.ignore):
            raise ValueError(f"the column {self.name!r} needs a type, or ignore = true")
        if self.time_example is not None and not read_time(self.time_example):
            raise ValueError(f"the time_example of {self.name!r} is not an ISO 8601 time")
        if self.style and self.type and self.style not in STYLES.get(self.type, ()):
            raise ValueError(f"the style {self.style} of {self.name!r} is not one of {self.type}")
        return self

    @classmethod
    def of(cls, column: Column, declared: str, mapped: MappedColumn | None) -> Self:
        spelling = mapped.spelling if mapped else None
        return cls(
            name=column.name,
            affinity=column.decl_type_affinity,
            declared=None if declared == column.decl_type_affinity else declared,
            pk=column.pk_ordinal,
            not_null=column.not_null,
            type=mapped.type if mapped else None,
            mirror_name=mapped.name if mapped and mapped.name != column.name else None,
            ignore=mapped is None,
            time_example=replace(spelling, trim="").spell(_EXAMPLE_TIME) if spelling else None,
            time_trim=spelling.trim if spelling else "",
            numbers_as_text=bool(mapped and mapped.numbers_as_text),
            reading=mapped.reading if mapped else None,
            style=mapped.style if mapped else None,
            key_order=list(mapped.key_order) if mapped else [],
            fixed=bool(mapped and mapped.is_fixed),
        )

    def mapped(self) -> MappedColumn | None:
        if self.ignore or not self.type:
            return None
        return MappedColumn(
            source=self.name,
            name=self.name if self.mirror_name is None else self.mirror_name,
            type=self.type,
            spelling=self._spelling() if self.type in (*TIME_TYPES, ColumnType.TIME) else None,
            numbers_as_text=self.numbers_as_text and self.type is ColumnType.TEXT,
            reading=self.reading,
            style=self.style,
            key_order=tuple(self.key_order),
            is_fixed=self.fixed,
        )

    def _spelling(self) -> Spelling | None:
        if not self.time_example:
            return (
                None if self.reading else DATE_ONLY if self.type is ColumnType.DATE else Spelling()
            )
        spelling = usual_spelling([self.time_example])
        if not spelling.separator:
            return spelling
        digits = len(found[1]) if (found := re.match(r"[^.=]*\.([0-9]+)", self.time_example)) else 0
        trim = "" if self.time_trim == "fraction" and not digits else self.time_trim
        return replace(spelling, fraction_digits=0 if trim == "seconds" else digits, trim=trim)


class PartitionEntry(Body):
    column: Text
    interval: Annotated[Interval, Field(strict=False)]
    reading: Annotated[Reading, Field(strict=False)] | None = None
    ticks_per_second: Literal[1, 1000, 1_000_000, 1_000_000_000] | None = None
    """How files of earlier releases name a Unix reading."""

    def choice(self) -> PartitionChoice:
        reading = self.reading or UNIX_READINGS.get(self.ticks_per_second or 0)
        return PartitionChoice(self.column, self.interval, reading)


class MappingEntry(Body):
    """One approved schema of a device's table."""

    source_table: Annotated[str, Field(max_length=512, pattern=_NO_NUL)]
    mirror_table: Text | None = None
    schema_hash: Annotated[str, Field(min_length=1, max_length=128, pattern=_NO_NUL)]
    kind: Kind = "rows"
    inferred: bool = False
    partition: PartitionEntry | None = None
    columns: list[ColumnEntry] = Field(max_length=MAX_COLUMNS)

    @model_validator(mode="after")
    def _names_each_column_once(self) -> Self:
        if len({each.name for each in self.columns}) < len(self.columns):
            raise ValueError(f"the table {self.source_table!r} lists a column twice")
        return self

    @classmethod
    def of(cls, approved: ApprovedSchema) -> Self:
        schema, mapping = approved.schema, approved.mapping
        mapped = {each.source: each for each in mapping.columns}
        return cls(
            source_table=approved.source_table,
            mirror_table=None if mapping.table == approved.source_table else mapping.table,
            schema_hash=schema.schema_hash,
            kind=schema.kind,
            inferred=schema.inferred,
            partition=PartitionEntry(**asdict(approved.partition)) if approved.partition else None,
            columns=[
                ColumnEntry.of(c, schema.declared_types.get(c.name, ""), mapped.get(c.name))
                for c in schema.columns
            ],
        )

    def approved(self) -> ApprovedSchema:
        declared = {c.name: c.affinity if c.declared is None else c.declared for c in self.columns}
        schema = TableSchema(
            kind=self.kind,
            schema_hash=self.schema_hash,
            columns=tuple(Column(c.name, c.affinity, c.pk, c.not_null) for c in self.columns),
            declared_types={name: text[:200] for name, text in declared.items() if text},
            inferred=self.inferred,
        )
        mapping = Mapping(
            table=self.source_table if self.mirror_table is None else self.mirror_table,
            columns=tuple(filter(None, (each.mapped() for each in self.columns))),
            ignored=tuple(each.name for each in self.columns if each.ignore),
        )
        partition = self.partition.choice() if self.partition else None
        return ApprovedSchema(self.source_table, schema, mapping, partition)


class SourceEntry(Body):
    enabled: bool = True
    policy: PolicyPatch = Field(default=PolicyPatch(), description="What is left out is default")
    mappings: list[MappingEntry] = Field(default=[])
    publications: dict[Name, DefinitionEntry] = Field(default={})


class ConfigDocument(Body):
    """Sources, their policies and their approved mappings. It has no secret."""

    format_version: Literal[1]
    sources: dict[Name, SourceEntry] = Field(default={})

    @classmethod
    def of(cls, configs: list[SourceConfig]) -> Self:
        entries = {
            each.name: SourceEntry(
                enabled=each.enabled,
                policy=PolicyPatch(**each.policy.model_dump(mode="json", exclude_defaults=True)),
                mappings=[MappingEntry.of(approved) for approved in each.approved],
                publications={n: DefinitionEntry.of(d) for n, d in each.publications.items()},
            )
            for each in configs
        }
        return cls(format_version=1, sources=entries)

    def configs(self, max_payload_bytes: int) -> list[SourceConfig]:
        return [
            SourceConfig(
                name=name,
                enabled=entry.enabled,
                policy=entry.policy.applied_to(Policy(), max_payload_bytes),
                approved=[each.approved() for each in entry.mappings],
                publications={n: each.definition() for n, each in entry.publications.items()},
            )
            for name, entry in self.sources.items()
        ]
