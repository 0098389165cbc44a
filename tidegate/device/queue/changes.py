"""The changes that wait for a receipt, each stored as the JSON that goes into a batch."""

from __future__ import annotations

import os
import sqlite3
import time
import uuid
from collections.abc import Sequence
from itertools import count, repeat
from typing import NamedTuple

from .record import CaptureRecord
from .state import State
from .stream import Progress

BATCH_ROWS = 4096
BATCH_BYTES = 512 * 1024
# An upper bound on the bytes of a batch other than its heading and rows.
ENVELOPE_BYTES = 900
# And on those that a change adds beside its body: its stamp, and when it was read.
STAMP_BYTES = 32


class Queued(NamedTuple):
    """A change in the queue."""

    seq: int
    body: bytes
    stamp: int
    # By `Timeline.seconds`. None if an earlier agent queued it.
    seen: int | None

    @property
    def op(self) -> str:
        return _op_of(self.body)


class ChangeQueue:
    """One table's queued changes, by sequence number. It keeps the counts in `record` right.

    A change with an empty body is a *marker*. It ends a snapshot or a cut when no row can.
    """

    def __init__(self, state: State, lineage_id: int, progress: Progress, record: CaptureRecord):
        self._run, self._id, self._progress, self._record = state.run, lineage_id, progress, record
        self._state = state

    def read_after(self, seq: int) -> sqlite3.Cursor:
        """Return the fields of each later `Queued`, in order. Close the cursor."""
        return self._run("queued_after", self._id, seq)

    def first_after(self, seq: int) -> int | None:
        first: int | None = self._run("first_queued", self._id, seq).fetchone()[0]
        return first

    def append(self, body: bytes, stamp: int = 0, seen: int | None = None) -> None:
        """Queue a change under the next number."""
        self._progress.queued += 1
        self.put(self._progress.queued, body, stamp, seen)

    def extend(self, bodies: Sequence[bytes], stamp: int, seen: int) -> None:
        """Queue changes under the next numbers."""
        seqs = count(self._progress.queued + 1)
        rows = zip(repeat(self._id), seqs, bodies, repeat(stamp), repeat(seen))
        self._state.insert("enqueue", rows)
        self._progress.queued += len(bodies)
        self._record.buffered_rows += len(bodies)
        self._record.buffered_bytes += sum(map(len, bodies))

    def put(self, seq: int, body: bytes, stamp: int = 0, seen: int | None = None) -> None:
        self._run("enqueue", self._id, seq, body, stamp, seen)
        self._record.buffered_rows += 1
        self._record.buffered_bytes += len(body)

    def remove(self, seq: int) -> tuple[str, int | None] | None:
        """Remove one change, if it is still queued, and return its op and when it was read."""
        queued = self._run("queued_change", self._id, seq).fetchone()
        if queued is None:
            return None
        size, start, seen = queued
        self._run("remove_change", self._id, seq)
        self._subtract(1, size)
        return _op_of(start), seen

    def remove_through(self, seq: int) -> None:
        rows, size = self._run("measure_queue", self._id, seq).fetchone()
        if rows:
            self._run("dequeue", self._id, seq)
            self._subtract(rows, size)
            self._record.scanned = [run for run in self._record.scanned if run[1] > seq]
        if not self._record.buffered_rows:
            self._record.first_read_at = 0

    def remove_marker(self, seq: int) -> None:
        self._subtract(self._run("remove_marker", self._id, seq).rowcount, 0)

    def mark_scanned(self, seq: int) -> None:
        """Note that the changes from `seq` on came from a scan, and not the journal of changes."""
        runs, last = self._record.scanned, self._progress.queued
        if runs and runs[-1][1] == seq - 1:
            self._record.scanned = [*runs[:-1], [runs[-1][0], last]]
        else:
            self._record.scanned = [*runs, [seq, last]]

    def scanned_run(self, seq: int) -> tuple[bool, int | None]:
        """Return whether a change came from a scan, and where the run of such changes ends.

        For a change from the journal, that is the last one before the next scanned run, if any.
        """
        for first, last in self._record.scanned:
            if seq <= last:
                return (True, last) if seq >= first else (False, first - 1)
        return False, None

    def _subtract(self, rows: int, size: int) -> None:
        self._record.buffered_rows -= rows
        self._record.buffered_bytes -= size


def encode_change(seq: int, op: str, key: str, row: bytes) -> bytes:
    """Return one element of a batch's `rows`."""
    return b'{"commit_seq":%d,"op":"%s","pk":%s,"row":%s}' % (seq, op.encode(), key.encode(), row)


def _op_of(body: bytes) -> str:
    return body[:60].partition(b'"op":"')[2][:6].decode()


def uuid7() -> str:
    """Return a new version 7 UUID."""
    # Nothing is ordered by the time in it, so a device with a wrong clock does no harm.
    raw = bytearray((time.time_ns() // 10**6 % 2**48).to_bytes(6, "big") + os.urandom(10))
    raw[6], raw[8] = 0x70 | raw[6] & 0x0F, 0x80 | raw[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(raw)))
