"""Reads snapshots, comparisons and journals of changes, no faster than the link can take them."""

from __future__ import annotations

from typing import Callable

from ..capture.tables import Tables
from ..queue.lineage import LocalLineage
from .pacing import Link
from .scheduler import Scheduler

_SCANS_PER_STEP = 8
# How much of a snapshot is queued while it cannot be sent.
_WAITING_SCAN_BYTES = 256 * 1024


class Scans:
    """One step's reads. With `hurry`, a comparison does not rest between its pieces."""

    def __init__(
        self, tables: Tables, scheduler: Scheduler, link: Link, now: float, *, hurry: bool
    ) -> None:
        self._tables, self._scheduler, self._link = tables, scheduler, link
        self._now, self._hurry, self._has_more = now, hurry, False

    def take_turns(self, is_held: Callable[[LocalLineage], bool]) -> bool:
        """Give each table a turn, and return whether there is more to read."""
        scans = _SCANS_PER_STEP
        for lineage in self._tables.awake:
            may_scan = scans > 0 and lineage.has_room and not is_held(lineage)
            scans -= self._read(lineage, may_scan=may_scan)
            lineage.pass_seals()
        return self._has_more or scans < _SCANS_PER_STEP or self._tables.is_behind

    def _read(self, lineage: LocalLineage, *, may_scan: bool) -> bool:
        """Queue a table's changes. Return whether a piece of a snapshot or comparison was read."""
        tables, link, now = self._tables, self._link, self._now
        self._has_more |= tables.read_last_changes(lineage, now)
        if not (capture := tables.readable_capture(lineage.name, now)):
            return False
        if lineage.row_limit.note_connection(link.max_payload, link.age):
            capture.suspect_rows()
        with tables.isolate_errors(lineage, now):
            self._has_more |= capture.read_changes()
            # A scan queues one batch at a time, so that a live row waits for one at most.
            size = self._scheduler.batch_size(lineage.name, link)
            if lineage.stream.may_drain(now):
                may_scan &= link.room > 0 and lineage.stream.may_send(now)
                may_scan &= lineage.unsent_bytes < size
            else:  # Rows that are pruned before they can be sent are safe only in the queue.
                may_scan &= capture.in_snapshot or lineage.record.is_comparing
                may_scan &= lineage.record.buffered_bytes < _WAITING_SCAN_BYTES
            if may_scan and capture.scan(now, size, hurry=self._hurry):
                # Move the table to the end, so that a large one cannot take every scan.
                tables.lineages[lineage.name] = tables.lineages.pop(lineage.name)
                return True
        return False
