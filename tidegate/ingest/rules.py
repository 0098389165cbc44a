"""Which rows of a batch are new, given that any batch may come twice, late or never."""

from collections.abc import Callable, Container, Iterable
from typing import TypeAlias
from zlib import crc32

from msgspec import Struct

from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.rejections import Code, Refused
from tidegate.wire.stamps import seq_of

Mark: TypeAlias = tuple[int, int]
"""A change that was accepted: its `commit_seq`, and the CRC-32 of its key."""


class DedupEntry(Struct):
    """An accepted batch of a device that does not chain."""

    batch_id: str
    first_seq: int
    last_seq: int
    marks: list[Mark]


Recall: TypeAlias = Callable[[Lineage, Batch], Iterable[DedupEntry]]
"""Gives the entries of the lineage's epoch that could hold one of the batch's numbers."""


class Admission(Struct, frozen=True):
    fresh: list[int] | None = None
    """Indexes of the rows that are new, or None for all of them."""
    late: bool = False
    """Whether a newer change to one of those rows may have come already."""


_ALL = Admission()


def admit(
    lineage: Lineage,
    batch: Batch,
    outranked: Container[str | None],
    recall: Recall,
    *,
    retried: bool = False,
) -> Admission | None:
    """Decide which rows of a batch are new. Returns None for a duplicate.

    Raises `Refused` for a batch that is out of sequence. It changes nothing: `accept` does that.
    """
    if lineage.epoch_rank and batch.kind != lineage.kind:
        detail = f"this table syncs as {lineage.kind}, so it cannot take {batch.kind}"
        raise Refused(Code.INVALID_PAYLOAD, detail)
    if batch.kind == "telemetry":
        return _admit_samples(lineage, batch, recall, retried)
    if batch.journal_epoch != lineage.journal_epoch:
        # Ranking a dead letter's epoch now could put it above one that the device began later.
        if batch.journal_epoch in outranked or (retried and lineage.epoch_rank):
            detail = f"epoch {batch.journal_epoch} is outranked by {lineage.journal_epoch}"
            raise Refused(Code.STALE_EPOCH, detail)
        _check_chain(batch, 0)
        return _ALL
    watermark = lineage.server_watermark
    _check_chain(batch, watermark)
    if batch.first_commit_seq > watermark:
        return _ALL
    if not batch.chained:
        return _admit_late(lineage, batch, recall)
    fresh = [n for n, seq in enumerate(batch.rows.seqs) if seq > watermark]
    return Admission(fresh) if fresh else None


def accept(lineage: Lineage, batch: Batch) -> str | None:
    """Move the watermark. Returns the epoch that the batch outranks, if it begins a new one."""
    outranked = None
    if batch.journal_epoch != lineage.journal_epoch or not lineage.epoch_rank:
        outranked, lineage.journal_epoch = lineage.journal_epoch, batch.journal_epoch
        lineage.epoch_rank += 1
        lineage.server_watermark, lineage.floor_seq = 0, -1
        lineage.snapshot_requested, lineage.unsent_rows = False, 0
        lineage.mirrored_seq, lineage.split, lineage.proof = 0, None, None
        lineage.in_first_sync = batch.origin is not None  # Only such a device sends proofs.
        lineage.snapshot_end_seq = None if batch.chained else 0
    if batch.snapshot_complete and lineage.snapshot_end_seq is None:
        lineage.snapshot_end_seq = batch.last_commit_seq
    lineage.server_watermark = max(lineage.server_watermark, batch.last_commit_seq)
    lineage.kind, lineage.keep_history = batch.kind, batch.keep_history
    lineage.every_change = batch.every_change
    if lineage.unsent_rows:
        lineage.unsent_rows = max(lineage.unsent_rows - len(batch.rows), 0)
    lineage.chained, lineage.bookmark = batch.chained, batch.bookmark
    if batch.stamps:
        lineage.highest_entry = max(lineage.highest_entry, seq_of(max(batch.stamps.values())))
    # A chained device's changes cannot arrive late, so its deletes need no tombstones.
    if batch.chained:
        lineage.floor_seq = lineage.server_watermark
    return outranked


def dedup_entry(batch: Batch) -> DedupEntry:
    marks = _marks(batch) if batch.kind == "rows" else []
    return DedupEntry(batch.batch_id, batch.first_commit_seq, batch.last_commit_seq, marks)


def _marks(batch: Batch) -> list[Mark]:
    return list(zip(batch.rows.seqs, map(crc32, map(str.encode, batch.rows.keys)), strict=True))


def _check_chain(batch: Batch, watermark: int) -> None:
    if (batch.prev_commit_seq or 0) > watermark:
        detail = f"prev_commit_seq is {batch.prev_commit_seq}, but the watermark is {watermark}"
        raise Refused(Code.SEQUENCE_GAP, detail)


def _admit_late(lineage: Lineage, batch: Batch, recall: Recall) -> Admission | None:
    entries = recall(lineage, batch)
    if not batch.rows:
        repeated = any(entry.batch_id == batch.batch_id for entry in entries)
        return None if repeated else Admission(late=True)
    unseen = set(marks := _marks(batch))
    for entry in entries:
        unseen.difference_update(entry.marks)
    fresh = [n for n, mark in enumerate(marks) if mark in unseen]
    if not fresh:
        return None
    if (oldest := batch.rows.seqs[fresh[0]]) <= lineage.floor_seq:
        detail = f"commit_seq {oldest} is too old: deletes up to {lineage.floor_seq} are forgotten"
        raise Refused(Code.TOO_LATE, detail)
    return Admission(fresh if len(fresh) < len(marks) else None, late=True)


def _admit_samples(
    lineage: Lineage, batch: Batch, recall: Recall, retried: bool
) -> Admission | None:
    number, watermark = batch.last_commit_seq, lineage.server_watermark
    if number > watermark or not lineage.epoch_rank:
        return _ALL
    if any(entry.batch_id == batch.batch_id for entry in recall(lineage, batch)):
        return None
    if retried:  # Samples overwrite nothing, so an operator may let them in out of order.
        return _ALL
    if number == watermark:
        raise Refused(Code.DUPLICATE_BATCH_SEQ, f"another batch has batch_seq {number}")
    raise Refused(Code.STALE_BATCH_SEQ, f"batch_seq {number} is below the watermark {watermark}")
