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


class RowErasure(Model):
    """What erasing rows has removed or, in a dry run, would remove. It lacks their value."""

    source: str
    source_table: str
    dry_run: bool
    device_columns: list[str] = field(default_factory=list)
    device: str | None = None
    """The one device whose rows were chosen. Null for all."""
    rows: int = 0
    """In the mirror and its history. A row counts once, however many versions it has."""
    devices: list[str] = field(default_factory=list)
    """Those that had any such row, stored or staged."""
    tables: list[ErasedTable] = field(default_factory=list)
    staged_batches: int = 0
    dead_letters: int = 0
    sample_rows: int = 0
    views: list[str] = field(default_factory=list)
    """The materialized views that are refreshed."""
    warnings: list[str] = field(default_factory=list)
