"""Rules for tables that a policy approves by their names, such as one table a day."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from tidegate.mirror.rules.mapping import Choices, ColumnChoice, Mapping
from tidegate.reviews.rules.schema import TableSchema, retypes
from tidegate.schemas.uplink import Column


def matching_pattern(patterns: Iterable[str], table: str) -> str | None:
    """Return the first pattern that matches the whole name. As in SQLite, case does not matter."""
    return next((each for each in patterns if fnmatchcase(table.lower(), each.lower())), None)


def choices_like(sibling: Mapping, schema: TableSchema) -> Choices:
    """Choose for a new table's columns what was approved for another of the same pattern.

    So a column that an operator ignored yesterday is not mirrored today.
    """
    mapped = {each.source: each for each in sibling.columns}
    columns = {}
    for column in schema.columns:
        model = mapped.get(column.name)
        if column.name in sibling.ignored:
            columns[column.name] = ColumnChoice(ignore=True)
        elif model and not retypes(Column(column.name, model.affinity), column):
            columns[column.name] = ColumnChoice.like(model)
    return Choices(columns=columns)
