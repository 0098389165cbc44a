"""What capture remembers of a table across a restart. The field names are stored, as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .continuity import Continuity


@dataclass
class CaptureRecord:
    """One table's schema, its places in the journals, and the size of its queue."""

    # The schema of the epoch's rows, as `headings.heading` gives it, and its columns' names.
    heading: str = ""
    columns: list[str] = field(default_factory=list)
    # How many of the last columns were added within the epoch. The change that first had the
    # newest of them, and the `schema_hash` before.
    added_columns: int = 0
    extended_at: int = 0
    extended_hash: str = ""
    # The changes up to this number may be from another database than the rows that they replace.
    unproven_to: int = 0
    # Whether a comparison that stands in for a snapshot is under way.
    is_comparing: bool = False
    keep_history: bool = False
    every_change: bool = False
    journal_position: list[int] = field(default_factory=list)
    # With `every_change`: the place in the journal of changes, and the names that its keys have.
    change_position: list[int] = field(default_factory=list)
    identity: list[str] = field(default_factory=list)
    # The database's `schema_version` when that journal was last read to its end.
    indexes_version: int = 0
    # The first and last number of each queued run of rows that came from a scan, not that journal.
    scanned: list[list[int]] = field(default_factory=list)
    # The place, in wire values, up to which a snapshot has read. None when none is under way.
    snapshot_after: list[Any] | None = None
    # How many keys `SentRows` has.
    ledger_rows: int = 0
    buffered_rows: int = 0
    buffered_bytes: int = 0
    error: str | None = None
    # The id, cause and detail of a gap that the cloud has not recorded yet.
    gap: dict[str, str] | None = None
    continuity: Continuity = field(default_factory=Continuity)
    # The fields of an `emptying.Numbering`, for a table with `keep_history`.
    numbering: list[Any] = field(default_factory=list)

    @property
    def can_have_gaps(self) -> bool:
        """Whether the queue may hold changes that no snapshot could bring back."""
        return self.keep_history or self.every_change

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> CaptureRecord:
        # A file of format 1 has only the place up to which the journal was read.
        before = dict.fromkeys(("bookmark", "rows_bookmark"), fields["journal_position"])
        return cls(
            **{**fields, "continuity": Continuity.from_json(fields.get("continuity", before))}
        )
