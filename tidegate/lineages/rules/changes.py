"""Accepted batches and their net effect on the mirror."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from tidegate.holds.rules.breaker import Span
from tidegate.ingest.rules import Admission
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.rows import ColumnarRows

Version: TypeAlias = tuple[int, int]
"""An epoch's rank and a `commit_seq`. The greater is the newer."""


class Need(NamedTuple):
    """A table's changes up to a number, without which a batch shows only part of a transaction."""

    table: str
    epoch: str | None
    """The table's when the batch was accepted. None if it was in its first sync."""
    seq: int
    is_beside: bool = False
    """Whether the device sends that table at another pace. Only `together` then waits for it."""


class Segment(Struct, eq=False):
    """The new rows of one accepted batch."""

    lineage: Lineage
    batch: Batch
    review_id: int
    epoch_rank: int
    admission: Admission
    rows: ColumnarRows
    json: bytes
    """The batch as it was sent. It is empty for a compact one, until `payload` is read."""
    arrived_at: datetime | None = None
    """When it was staged, if it was."""
    needs: Sequence[Need] = ()

    @property
    def keys(self) -> list[str]:
        return self.rows.keys

    @property
    def payload(self) -> bytes:
        """The batch as JSON, which is what is staged and what the caps count."""
        if self.batch.compact and not self.json:
            self.json = self.batch.as_json()
        return self.json

    def may_be_of_snapshot(self, position: int) -> bool:
        """Return whether a row may be part of a snapshot, and not a live change.

        Only `every_change` tells a live insert from the rows of a snapshot that is under way.
        """
        lineage, batch = self.lineage, self.batch
        if batch.every_change:
            return batch.scanned
        end = lineage.snapshot_end_seq
        is_under_way = self.epoch_rank == lineage.epoch_rank and (
            end is None or batch.last_commit_seq <= end
        )
        return (is_under_way or batch.snapshot_complete) and self.rows.ops[position] == "insert"


class Upserts(Struct):
    """Rows to write, all from one segment."""

    segment: Segment
    rows: ColumnarRows
    earlier: Mapping[str, tuple[Segment, int]] = {}
    """By key, the segment and the `commit_seq` of the first change that a later one replaces."""

    @property
    def keys(self) -> list[str]:
        return self.rows.keys


class NetChange(Struct):
    """What one lineage's segments do to the mirror. Deletes come first; no key is there twice."""

    deletes: dict[str, Version]
    upserts: list[Upserts]
    complete_rank: int = 0
    """Rows of epochs ranked below this are deleted, because a snapshot has replaced them."""


def cut_segment(
    lineage: Lineage,
    batch: Batch,
    review_id: int,
    epoch_rank: int,
    admission: Admission,
    payload: bytes,
) -> Segment:
    rows = batch.rows if admission.fresh is None else batch.rows.take(admission.fresh)
    return Segment(lineage, batch, review_id, epoch_rank, admission, rows, payload)


def span_of(segments: Sequence[Segment]) -> Span:
    """Sum up segments. All rows count, but the range is the last epoch's, since numbers restart."""
    last = [each for each in segments if each.epoch_rank == segments[-1].epoch_rank]
    return Span(
        last[0].batch.journal_epoch,
        sum(len(each.rows) for each in segments),
        min(each.rows.seqs[0] if each.rows else each.batch.first_commit_seq for each in last),
        max(each.rows.seqs[-1] if each.rows else each.batch.last_commit_seq for each in last),
    )


def net_change(segments: Sequence[Segment], tombstones: Mapping[str, Version]) -> NetChange:
    """Merge one lineage's segments, given in the order they were accepted.

    `tombstones` must hold the earlier deletes of the keys in late segments.
    """
    complete_rank = max(map(completed_rank, segments))
    deletes: dict[str, Version] = {}
    upserts = []
    if not tombstones and _has_distinct_keys(segments):
        for segment in segments:
            rows = segment.rows
            if rows.apart:
                for n, values in rows.apart.items():
                    if values is None:
                        deletes[rows.keys[n]] = (segment.epoch_rank, rows.seqs[n])
                rows = rows.take([n for n, op in enumerate(rows.ops) if op != "delete"])
            upserts.append(Upserts(segment, rows))
        return NetChange(deletes, upserts, complete_rank)
    # Each key's newest version and, unless that is a delete, its segment's number and its position.
    newest: dict[str, tuple[Version, tuple[int, int] | None]] = {
        key: ((rank, seq + 1), None) for key, (rank, seq) in tombstones.items()
    }
    for number, segment in enumerate(segments):
        rows = segment.rows
        for n, key in enumerate(rows.keys):
            version, is_delete = (segment.epoch_rank, rows.seqs[n]), rows.ops[n] == "delete"
            if is_delete:
                deletes[key] = max(version, deletes.get(key, version))
            if key not in newest or version >= newest[key][0]:
                newest[key] = (version, None if is_delete else (number, n))
    earlier: dict[str, tuple[Segment, int]] = {}
    for number, segment in enumerate(segments):
        kept = []
        for n, key in enumerate(segment.keys):
            if newest[key][1] == (number, n):
                kept.append(n)
            elif key not in earlier:
                earlier[key] = (segment, segment.rows.seqs[n])
        upserts.append(Upserts(segment, segment.rows.take(kept), earlier))
    return NetChange(deletes, upserts, complete_rank)


def completed_rank(segment: Segment) -> int:
    """Return the segment's epoch rank if it removes the rows of earlier epochs, or else 0."""
    completes = segment.batch.snapshot_complete and not segment.batch.keep_history
    return segment.epoch_rank if completes else 0


def ended_rank(segment: Segment) -> int:
    """Like `completed_rank`, but also if those rows stay in the mirror, marked as ended."""
    return segment.epoch_rank if segment.batch.snapshot_complete else 0


def only_distinct_upserts(segments: Sequence[Segment]) -> bool:
    return _has_distinct_keys(segments) and not any("delete" in s.rows.ops for s in segments)


def _has_distinct_keys(segments: Iterable[Segment]) -> bool:
    keys: list[str] = []
    for segment in segments:
        keys += segment.rows.keys
    return len(keys) < 2 or len(set(keys)) == len(keys)
