"""The report of an erasure, as the client reads it."""

from tidegate.api.models import Model


class ErasedTable(Model):
    table: str
    columns: list[str]
    rows: int


class Erasure(Model):
    source: str
    source_table: str
    dry_run: bool
    device_columns: list[str]
    tables: list[ErasedTable]
    staged_batches: int
    dead_letters: int
    views: list[str]
    warnings: list[str]
    likely_renames: list[str]
