"""What capture remembers of a table across a restart. The field names are stored, as JSON."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .continuity import Continuity


class Share(NamedTuple):
    """One table's changes in a cut: see `link/cutter.py`."""

    # The same for all shares of a cut, and higher than that of any earlier one in the queues.
    number: int
    last_seq: int
    # The cloud's time before which the table has no later change, if that is known.
    through: int | None
    # The table and its partners, each with its epoch and last change. That is 0 in a snapshot.
    reach: list[tuple[str, str, int]]
    # The journal entry up to which the table's changes are all in earlier shares.
    after_entry: int


@dataclass
class CaptureRecord:
    """One table's schema, its places in the journals, and the size of its queue."""

    # The schema of the epoch's rows, as `headings.heading` gives it, and its columns' names.
    heading: str = ""
    columns: list[str] = field(default_factory=list)
    # The names that the application has given the table since, in order.
    later_names: list[str] = field(default_factory=list)
    # The names that its keys are made of.
    identity: list[str] = field(default_factory=list)
    # Where those rows come from, as `Timeline.origin` gives it, and the first change that does.
    origin: dict[str, Any] = field(default_factory=dict)
    origin_at: int = 0
    # How many of the last columns were added within the epoch. The change that first had the
    # newest of them, and the `schema_hash` before.
    added_columns: int = 0
    extended_at: int = 0
    extended_hash: str = ""
    # The changes up to this number may be to other rows than those that they replace.
    unproven_to: int = 0
    # Whether a comparison that stands in for a snapshot is under way.
    is_comparing: bool = False
    # The journal entry at which the changes that the next comparison finds are said to be made.
    blind_at: int = 0
    keep_history: bool = False
    every_change: bool = False
    # While the journal is read again for births: the last entry that was. Entries after
    # `live_after` are changes that nobody has seen, as they are after a restore.
    replayed_to: int | None = None
    live_after: int | None = None
    # The database's `schema_version` at the last look.
    schema_number: int = 0
    # The last entry at which the table was given new triggers.
    renewed_at: int = 0
    # The place in the table's own journal, until a state file of format 1 or 2 is taken over.
    journal_position: list[int] = field(default_factory=list)
    # With `every_change`: the place in the journal of changes.
    change_position: list[int] = field(default_factory=list)
    # From when that journal has lost its triggers until the next snapshot: the last entry before.
    changes_ended_at: int = 0
    # The database's `schema_version` when that journal was last read to its end.
    indexes_version: int = 0
    # The first and last number of each queued run of rows that came from a scan, not that journal.
    scanned: list[list[int]] = field(default_factory=list)
    # The place, in wire values, up to which a snapshot has read. None when none is under way.
    snapshot_after: list[Any] | None = None
    # How many keys `SentRows` has, how many `ChangedRows` has, and how many of those are due.
    ledger_rows: int = 0
    marked_rows: int = 0
    changed_rows: int = 0
    buffered_rows: int = 0
    buffered_bytes: int = 0
    # The journal entry at which the first row was read since the queue was last empty, or 0.
    first_read_at: int = 0
    # The number of the epoch's last delete. 0 if rows ended only before, and None if never.
    deleted_at: int | None = None
    # How many rows came and went between two polls, as they do in a table that is a queue.
    brief_rows: int = 0
    # How many rows were changed and then deleted between two polls. Their last values are lost.
    stale_rows: int = 0
    # The shares that are not receipted yet. Since the last: its partners, and the changes that
    # newer ones have replaced.
    shares: list[Share] = field(default_factory=list)
    partners: list[str] = field(default_factory=list)
    superseded: int = 0
    # The journal entry up to which its changes are all in shares, or at which its snapshot began.
    shared_entry: int = 0
    # The last change when the journal was last read to its end, and one that the cloud waits for.
    cut_at: int = 0
    promised: int = 0
    # Whether it has sent changes outside a cut, whose partners the cloud has not been told.
    is_ahead: bool = False
    # By `schema_hash`: the columns that some batch of the epoch was sent without.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    # Each column whose queued values stay on the device, with the withheld one that it may be.
    kept_back: dict[str, str] = field(default_factory=dict)
    # Whether the whole queue stays, since it is not known what the cloud's exclusions let go.
    is_kept_back: bool = False
    error: str | None = None
    # The id, cause, detail and lost rows of a gap that the cloud has not recorded yet.
    gap: dict[str, Any] | None = None
    continuity: Continuity = field(default_factory=Continuity)

    def leave_cuts(self, table: str) -> None:
        """Give up the shares of this table, and keep their partners for the next."""
        named = [*(name for each in self.shares for name, _, _ in each.reach), *self.partners]
        self.partners = [name for name in dict.fromkeys(named) if name != table]
        self.shares, self.superseded, self.is_ahead = [], 0, bool(self.partners)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> CaptureRecord:
        # A file of format 1 has only the place up to which the journal was read.
        before = dict.fromkeys(("bookmark", "rows_bookmark"), fields["journal_position"])
        stored = fields.get("continuity", before)
        kept = {each.name for each in dataclasses.fields(cls)} & fields.keys()
        record = cls(**{name: fields[name] for name in kept - {"continuity"}})
        record.continuity = Continuity.from_json(stored, record.heading)
        record.shares = [Share(*each) for each in record.shares]
        if "bookmark" in stored:  # It may be ahead of the place, and only it tells a restore.
            record.journal_position = [*record.journal_position[:2], *stored["bookmark"]]
        return record
