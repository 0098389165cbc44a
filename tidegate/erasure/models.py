"""The report of an erasure."""

from dataclasses import field

from tidegate.answers import Model


class ErasedTable(Model):
    table: str
    columns: list[str]
    rows: int


class Erasure(Model):
    """What erasing a column has changed or, in a dry run, would change."""

    source: str
    source_table: str
    dry_run: bool
    device_columns: list[str] = field(default_factory=list)
    tables: list[ErasedTable] = field(default_factory=list)
    staged_batches: int = 0
    dead_letters: int = 0
    views: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    likely_renames: list[str] = field(default_factory=list)
    """Columns that look like this one under another name. They are not erased."""
