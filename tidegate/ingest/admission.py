"""Deduplicates and admits batches. The rules are in `tidegate.ingest.rules`."""

from collections import Counter
from typing import NamedTuple

from tidegate.holds.rules import holds
from tidegate.ingest import rules as sequencing
from tidegate.ingest.locking import Locked
from tidegate.ingest.rules import Admission
from tidegate.ingest.schema_resolver import SchemaResolver
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules import gaps, generations
from tidegate.lineages.rules.changes import Segment, cut_segment
from tidegate.lineages.rules.keys import row_keys
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_TABLES


class FreshRows(NamedTuple):
    """The rows of a batch that its lineage has not had before."""

    lineage: Lineage
    keys: list[str]
    admission: Admission


class Admitter:
    """Takes one transaction's batches in order, and collects a segment for each that it admits."""

    def __init__(self, work: UnitOfWork, locked: Locked) -> None:
        self._work, self._locked = work, locked
        self._schemas = SchemaResolver(work, locked.targets)
        self._bytes_to_stage = Counter[int]()
        self.segments: list[Segment] = []
        self.unapproved_reviews: set[int] = set()

    def deduplicate(self, uplink: Uplink, batch: Batch, *, retried: bool) -> FreshRows | None:
        """Find the batch's new rows, or return None if all of it is a duplicate.

        Raises `Refused` for a batch that is out of sequence. It changes nothing.
        """
        ledger, keys = self._work.ledger, row_keys(batch.rows)
        lineage = self._lineage_of(uplink, batch.source_table)
        outranked = ledger.outranked(lineage, batch.journal_epoch)
        admission = sequencing.admit(
            lineage, batch, keys, outranked, ledger.recall, retried=retried
        )
        return None if admission is None else FreshRows(lineage, keys, admission)

    def admit(self, uplink: Uplink, batch: Batch, fresh: FreshRows) -> None:
        """Accept the new rows and move the watermark. If it raises `Refused`, nothing changed."""
        work, ledger, (lineage, keys, admission) = self._work, self._work.ledger, fresh
        holds.check_ceiling(lineage, work.policy, self._bytes_to_stage.get(lineage.id, 0))
        review = self._schemas.review_for(lineage, batch)

        if not lineage.id:
            self._create(lineage)
        generations.note_boundary(lineage, batch, work.out)
        gaps.note_new_epoch(lineage, batch, work.out)
        if epoch := sequencing.accept(lineage, batch):
            ledger.outrank(lineage, epoch)
        if not batch.chained:
            ledger.remember(lineage, sequencing.ledger_entry(batch, keys))
        lineage.last_batch_at, lineage.ingress_partition = work.out.now, uplink.partition
        if not review.mapping:
            self.unapproved_reviews.add(review.id)
        rank = lineage.epoch_rank
        segment = cut_segment(lineage, batch, keys, review.id, rank, admission, uplink.payload)
        self.segments.append(segment)
        if lineage.staged_batches:
            self._bytes_to_stage[lineage.id] += len(segment.payload)

    def _lineage_of(self, uplink: Uplink, table: str) -> Lineage:
        """Return the locked lineage, or a blank one that is stored only if a batch is admitted."""
        device_id = self._locked.device_id(uplink)
        if lineage := self._locked.lineages.get((device_id, table)):
            return lineage
        if self._locked.table_counts[device_id] >= MAX_TABLES:
            raise Refused(Code.TOO_MANY_LINEAGES, f"this device already syncs {MAX_TABLES} tables")
        return Lineage(
            id=0,
            source_id=self._work.source.id,
            device_id=device_id,
            source=uplink.source,
            device=uplink.device,
            source_table=table,
        )

    def _create(self, lineage: Lineage) -> None:
        lineage.id = self._locked.spare_ids.pop()
        self._work.create(lineage)
        self._locked.lineages[lineage.device_id, lineage.source_table] = lineage
        self._locked.table_counts[lineage.device_id] += 1
