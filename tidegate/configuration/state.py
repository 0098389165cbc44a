"""The configuration that a deployment has, or that a file asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tidegate.db.connections import Connection
from tidegate.mirror.layout import Layout, layouts
from tidegate.mirror.rules.mapping import (
    Choices,
    ColumnChoice,
    ColumnType,
    Mapping,
    PartitionChoice,
)
from tidegate.publications.rules import Definition
from tidegate.publications.store import list_publications
from tidegate.retention.rules import SAMPLE_TIME
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.schema import TableSchema, schema_fingerprint
from tidegate.schemas.readings import NUMBER_READINGS
from tidegate.sources import store as sources
from tidegate.sources.rules import Policy
from tidegate.sources.store import Source


@dataclass(frozen=True)
class ApprovedSchema:
    source_table: str
    schema: TableSchema
    mapping: Mapping
    partition: PartitionChoice | None = None

    @property
    def fingerprint(self) -> str:
        return schema_fingerprint(self.source_table, self.schema)

    def choices(self) -> Choices:
        """Return the choices that leave nothing of the mapping to a proposal."""
        columns = dict.fromkeys(self.mapping.ignored, ColumnChoice(ignore=True))
        columns |= {each.source: ColumnChoice.like(each) for each in self.mapping.columns}
        return Choices(self.mapping.table, columns, partition=self.partition)


@dataclass(frozen=True)
class SourceConfig:
    name: str
    enabled: bool
    policy: Policy
    approved: list[ApprovedSchema]
    publications: dict[str, Definition] = field(default_factory=dict)


def export_sources(connection: Connection, only: str | None) -> list[SourceConfig]:
    """Read every source, or only one. A table's schemas come in the order they were met."""
    found = [sources.get_source(connection, only)] if only else sources.all_sources(connection)
    return [
        SourceConfig(
            each.name,
            each.enabled,
            each.policy,
            _approved(connection, each),
            published(connection, each),
        )
        for each in sorted(found, key=lambda source: source.name)
        if not each.deleted_at
    ]


def published(connection: Connection, source: Source) -> dict[str, Definition]:
    found = list_publications(connection, source.id)
    return {each.name: each.definition for each in found if not each.is_built_in}


def _approved(connection: Connection, source: Source) -> list[ApprovedSchema]:
    found = reviews.list_reviews(
        connection, source=source.name, source_table=None, status="approved", after=0, limit=None
    )
    known = layouts(connection, source.id, {each.source_table for each in found})
    return [
        ApprovedSchema(
            each.source_table,
            each.schema,
            each.mapping,
            _partition(each.mapping, known.get(each.mapping.table, Layout())),
        )
        for each in sorted(found, key=lambda review: review.source_table)
        if each.mapping
    ]


def _partition(mapping: Mapping, layout: Layout) -> PartitionChoice | None:
    """Return the choice that partitions a new table in this way, if the mapping has the column."""
    cut = layout.partitioning
    if cut and cut.column in {SAMPLE_TIME, *(each.name for each in mapping.columns)}:
        is_number = cut.reading in NUMBER_READINGS
        return PartitionChoice(cut.column, cut.interval, cut.reading if is_number else None)
    return None


def place_of(source: str, index: int, approved: ApprovedSchema) -> str:
    """Say where a mapping is in the file."""
    return f"sources.{source}.mappings.{index} (table {approved.source_table!r})"


def contradictions(source: SourceConfig) -> Iterator[str]:
    """Yield each contradiction with its place."""
    schemas: dict[str, int] = {}
    owners: dict[str, tuple[str, str]] = {}
    types: dict[tuple[str, str], tuple[ColumnType, int]] = {}
    for index, each in enumerate(source.approved):
        place, table = place_of(source.name, index, each), each.mapping.table
        if (first := schemas.setdefault(each.fingerprint, index)) != index:
            yield f"{place}: mappings.{first} has the same schema"
        own = (each.source_table, each.schema.kind)
        if (owner := owners.setdefault(table, own)) != own:
            yield f"{place}: {table!r} is already the mirror of the {owner[1]} of {owner[0]!r}"
            continue
        for column in each.mapping.columns:
            kind, first = types.setdefault((table, column.name), (column.type, index))
            if kind is not column.type and first != index:
                yield (
                    f"{place}: the mirror's column {column.name!r} is {column.type} here, "
                    f"and {kind} in mappings.{first}"
                )
