"""Finds the mappings of a file that contradict each other, which no deployment could have."""

from collections.abc import Iterator

from tidegate.configuration.state import ApprovedSchema, SourceConfig
from tidegate.mirror.rules.mapping import ColumnType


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
