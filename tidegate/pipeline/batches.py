"""The way of a batch: refused, a duplicate, staged, or written to the mirror."""

from collections import Counter
from typing import TypeAlias

from tidegate.lineage import holds, sequencing
from tidegate.lineage.changes import Segment, cut_segment
from tidegate.lineage.keys import row_keys
from tidegate.lineage.model import Lineage
from tidegate.pipeline.materialize import materialize
from tidegate.pipeline.schema_resolver import SchemaResolver
from tidegate.pipeline.targets import Targets
from tidegate.pipeline.unit_of_work import UnitOfWork
from tidegate.schemas.batch import Batch
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_TABLES
from tidegate.store import lineages

Table: TypeAlias = tuple[int, str]
"""A device's id and a table's name."""


class Batches:
    """`sent` are the tables that batches name. Those and `others` get their lineages locked."""

    def __init__(self, work: UnitOfWork, sent: set[Table], others: set[Table]) -> None:
        self._work = work
        locked = work.lock_tables(sent | others)
        self.lineages = {(each.device_id, each.source_table): each for each in locked}
        self._targets = Targets(work)
        self._targets.load({table for _, table in sent})
        self._schemas = SchemaResolver(work, self._targets)
        self._table_counts, self._spare_ids = Counter[int](), iter(list[int]())
        if new := sent - self.lineages.keys():
            self._table_counts = lineages.count_tables(work.connection, {n for n, _ in new})
            self._spare_ids = iter(lineages.reserve_ids(work.connection, len(new)))
        self._accepted: list[Segment] = []
        self._for_mirror: list[Segment] = []

    def take(self, uplink: Uplink, device_id: int, batch: Batch, *, retried: bool) -> bool:
        """False for a duplicate. Raises `Refused`, and has changed nothing then."""
        work, ledger, table = self._work, self._work.ledger, batch.source_table
        lineage = self.lineages.get((device_id, table)) or self._new(uplink, device_id, table)
        keys = row_keys(batch.rows)
        outranked = ledger.outranked(lineage, batch.journal_epoch)
        admission = sequencing.admit(
            lineage, batch, keys, outranked, ledger.recall, retried=retried
        )
        if admission is None:
            return False
        holds.check_ceiling(lineage, work.policy)
        review = self._schemas.review_for(lineage, batch)

        if not lineage.id:
            lineage.id = next(self._spare_ids)
            work.create(lineage)
            self.lineages[device_id, table] = lineage
            self._table_counts[device_id] += 1
        if epoch := sequencing.accept(lineage, batch):
            ledger.outrank(lineage, epoch)
        if not batch.chained:
            ledger.remember(lineage, sequencing.ledger_entry(batch, keys))
        lineage.last_batch_at, lineage.ingress_partition = work.out.now, uplink.partition
        rank = lineage.epoch_rank
        segment = cut_segment(lineage, batch, keys, review.id, rank, admission, uplink.payload)
        self._accepted.append(segment)

        if not review.mapping:
            holds.await_review(lineage, review.id, work.out)
        # Behind anything staged, so that the mirror sees a lineage's changes in order.
        if (
            lineage.staged_batches
            or lineage.mirror_stopped
            or not self._targets.get(table, review.id)
        ):
            work.count_staged(segment)
        else:
            self._for_mirror.append(segment)
        return True

    def write(self) -> None:
        """What the mirror does not take is staged."""
        written = materialize(self._work, self._targets, self._for_mirror)
        for segment in self._for_mirror:
            if segment not in written:
                self._work.count_staged(segment)
        self._work.to_stage += [each for each in self._accepted if each not in written]

    def _new(self, uplink: Uplink, device_id: int, table: str) -> Lineage:
        if self._table_counts[device_id] >= MAX_TABLES:
            raise Refused(Code.TOO_MANY_LINEAGES, f"this device already syncs {MAX_TABLES} tables")
        return Lineage(
            id=0,
            source_id=self._work.source.id,
            device_id=device_id,
            source=uplink.source,
            device=uplink.device,
            source_table=table,
        )
