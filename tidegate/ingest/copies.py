"""Finds the rows that came to a device with a copy of another device's database."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import psycopg

from tidegate.db.faults import blame_database
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages import timelines
from tidegate.lineages.rules import record as rules
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.record import Life
from tidegate.lineages.rules.state import Hold, Lineage, Origin
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.mirror.history.record import RecordTable

# How many of a batch's keys are looked up on every device that had its database before.
_PROBED_KEYS = 8

Holders = dict[str, list[int]]
"""The devices that had a database before, the first first, each with its timelines of it."""


class WaitsForOriginal(psycopg.OperationalError):
    """Rows that may be copies are staged until the rows that they would be copies of are in."""


class Copies:
    """Knows, for one transaction, which devices had each database first."""

    def __init__(self, work: UnitOfWork, targets: Targets) -> None:
        self._connection, self._targets = work.connection, targets
        self._holders: dict[tuple[int, str], Holders] = {}

    def holders(self, segment: Segment, origin: Origin) -> Holders:
        """Return the devices that had a segment's database first, while its rows may be theirs."""
        lineage, database = segment.lineage, origin.database
        if not database or rules.is_settled(segment):
            return {}
        if (lineage.device_id, database) not in self._holders:
            with blame_database():
                found = timelines.earlier_holders(self._connection, lineage, database)
            self._holders[lineage.device_id, database] = found
        return self._holders[lineage.device_id, database]

    def await_original(
        self, lineage: Lineage, holders: Holders, writing: Collection[tuple[str, str]]
    ) -> None:
        """Raise `WaitsForOriginal` if the first holder has rows that are about to be written.

        `writing` has the device and the table of each lineage in this write.
        """
        first, table = next(iter(holders)), lineage.source_table
        with blame_database():
            found = list(
                all_lineages(self._connection, LineageFilter(lineage.source, first, table))
            )
        if (first, table) in writing or any(map(self._will_replay, found)):
            raise WaitsForOriginal(f"its database is a copy, and the rows of {first!r} go first")

    def _will_replay(self, lineage: Lineage) -> bool:
        """Return whether it has staged rows that wait for no operator."""
        approved = {each.id for each in self._targets.approved(lineage.source_table)}
        is_stuck = Hold.MATERIALIZATION in lineage.holds or {*lineage.awaited_reviews} - approved
        return bool(lineage.staged_batches and not is_stuck)


def mark_copies(table: RecordTable, new: Sequence[Life], holders: Holders, origin: Origin) -> int:
    """Mark the new rows that another device sent before its database was copied, and count them."""
    probed = new[:: max(len(new) // _PROBED_KEYS, 1)]
    devices = table.holders(list(holders), {each.key: each.birth or 0 for each in probed})
    keys = {each.key for each in new}
    known = table.lives(dict.fromkeys(devices, keys), with_ended=True)
    for device in devices:
        by_key = defaultdict(list)
        for life in known[device]:
            by_key[life.key].append(life)
        for life in (each for each in new if not each.copied_from):
            if found := rules.same_row(life.birth or 0, by_key[life.key], origin, holders[device]):
                life.copied_from = found.copied_from or device
    return sum(bool(each.copied_from) for each in new)
