"""Deduplicates and admits batches, and finds or opens the review of each one's schema.

The rules are in `tidegate.ingest.rules`.
"""

from collections import Counter
from typing import NamedTuple

from tidegate.holds.rules import holds
from tidegate.ingest import rules as sequencing
from tidegate.ingest.cuts.rules import needs_of
from tidegate.ingest.locking import Locked
from tidegate.ingest.rules import Admission
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages import timelines
from tidegate.lineages.rules import gaps, generations
from tidegate.lineages.rules.changes import Segment, cut_segment
from tidegate.lineages.rules.state import Lineage
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import approve_by_policy
from tidegate.reviews.rules.schema import TableSchema, classify, fingerprint, infer_columns, nearest
from tidegate.reviews.store import Review
from tidegate.schemas.batch import Batch, Columns
from tidegate.schemas.events import ReviewQueued
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_TABLES

MAX_UNAPPROVED = 100
# The limit is for each device, so that a faulty one cannot use up a whole source's allowance.
MAX_OPENED_BY_DEVICE = 2000
_MAX_KNOWN_HASHES = 2 * MAX_UNAPPROVED


class FreshRows(NamedTuple):
    """The rows of a batch that its lineage has not had before."""

    lineage: Lineage
    admission: Admission


class Admitter:
    """Takes one transaction's batches in order, and cuts a segment of each that it admits."""

    def __init__(self, work: UnitOfWork, locked: Locked) -> None:
        self._work, self._locked = work, locked
        self._schemas = SchemaResolver(work, locked.targets)
        self._bytes_to_stage = Counter[int]()
        self.unapproved_reviews: set[int] = set()

    def deduplicate(self, uplink: Uplink, batch: Batch, *, retried: bool) -> FreshRows | None:
        """Find the batch's new rows, or return None if all of it is a duplicate.

        Raises `Refused` for a batch that is out of sequence. It changes nothing.
        """
        dedup_log = self._work.dedup_log
        lineage = self._lineage_of(uplink, batch.source_table)
        outranked = dedup_log.outranked(lineage, batch.journal_epoch)
        admission = sequencing.admit(lineage, batch, outranked, dedup_log.recall, retried=retried)
        return None if admission is None else FreshRows(lineage, admission)

    def admit(self, uplink: Uplink, batch: Batch, fresh: FreshRows) -> Segment:
        """Accept the new rows and move the watermark. If it raises `Refused`, nothing changed."""
        work, dedup_log, (lineage, admission) = self._work, self._work.dedup_log, fresh
        holds.check_ceiling(lineage, work.policy, self._bytes_to_stage.get(lineage.id, 0))
        before = None
        if generations.needs_timelines(lineage, batch):
            before = timelines.of_device(work.connection, lineage.device_id)
            generations.check_timelines(batch, before)
        last_hash = lineage.known_schemas[-1][0] if lineage.known_schemas else None
        review = self._schemas.review_for(lineage, batch)

        if not lineage.id:
            self._create(lineage)
        if before is not None:
            after, is_migrated = list(before), batch.schema_hash != last_hash
            generations.note_boundary(lineage, batch, after, work.out, is_migrated=is_migrated)
            timelines.save(work.connection, lineage.device_id, sorted({*after} - {*before}))
        gaps.note_new_epoch(lineage, batch, work.out)
        if epoch := sequencing.accept(lineage, batch):
            dedup_log.outrank(lineage, epoch)
        if not batch.chained:
            dedup_log.remember(lineage, sequencing.dedup_entry(batch))
        lineage.last_batch_at, lineage.ingress_partition = work.out.now, uplink.partition
        if not review.mapping:
            self.unapproved_reviews.add(review.id)
        rank = lineage.epoch_rank
        segment = cut_segment(lineage, batch, review.id, rank, admission, uplink.payload)
        if batch.needs or batch.beside:
            known = self._locked.lineages
            segment.needs = needs_of(batch, lambda table: known.get((lineage.device_id, table)))
        if lineage.staged_batches:
            self._bytes_to_stage[lineage.id] += len(segment.payload)
        return segment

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


class SchemaResolver:
    def __init__(self, work: UnitOfWork, targets: Targets) -> None:
        self._work, self._targets = work, targets
        self._seen: dict[int | str, Review] = {}
        self._awaited: dict[tuple[int, str], set[int]] = {}
        """The unapproved reviews of each lineage, with those that this transaction has met."""

    def review_for(self, lineage: Lineage, batch: Batch) -> Review:
        """Find or open the batch's schema review. If it raises `Refused`, nothing changed."""
        known = dict(lineage.known_schemas)
        found = batch.columns or self._by_hash_alone(batch, known.get(batch.schema_hash))
        if isinstance(found, Columns):
            found = self._by_fingerprint(batch.source_table, fingerprint(batch, found)) or found
        key = (lineage.device_id, lineage.source_table)
        awaited = self._awaited.get(key) or lineage.awaited_reviews
        settled = isinstance(found, Review) and (found.mapping or found.id in awaited)
        if not settled and len(awaited) >= MAX_UNAPPROVED:
            detail = f"{MAX_UNAPPROVED} schemas of this table already wait for a review"
            raise Refused(Code.TOO_MANY_LINEAGES, detail)
        review = found if isinstance(found, Review) else self._open(lineage, batch, found)
        if batch.indexes not in (None, review.schema.indexes):
            reviews.set_advice(self._work.connection, review.id, indexes=batch.indexes)
        if batch.references not in (None, review.schema.references):
            reviews.set_advice(self._work.connection, review.id, references=batch.references)
        if not review.mapping:
            self._awaited[key] = {*awaited, review.id}
        if lineage.known_schemas[-1:] != [(batch.schema_hash, review.id)]:  # The latest is last.
            known.pop(batch.schema_hash, None)
            pairs = [*known.items(), (batch.schema_hash, review.id)]
            lineage.known_schemas = pairs[-_MAX_KNOWN_HASHES:]
        return review

    def _by_hash_alone(self, batch: Batch, last_id: int | None) -> Review | Columns:
        """Find the schema of a batch that lists no columns.

        It is the one last sent with that hash, or another device's, or else that of the rows.
        """
        if last_id is not None:
            review = self._by_id(batch.source_table, last_id)
            if not review.schema.inferred or review.schema.names.issuperset(batch.rows.names()):
                return review
            return infer_columns(batch, review.schema.columns)
        work, names = self._work, batch.rows.names()
        for review in reviews.with_hash(
            work.connection, work.source.id, batch.source_table, batch.schema_hash
        ):
            if review.schema.kind == batch.kind and review.schema.names.issuperset(names):
                return review
        return infer_columns(batch)

    def _by_id(self, table: str, review_id: int) -> Review:
        for review in self._targets.approved(table):
            if review.id == review_id:
                return review
        if review_id not in self._seen:
            self._seen[review_id] = reviews.get_review(self._work.connection, review_id)
        return self._seen[review_id]

    def _by_fingerprint(self, table: str, wanted: str) -> Review | None:
        for review in self._targets.approved(table):
            if review.fingerprint == wanted:
                return review
        work = self._work
        if wanted not in self._seen and (
            found := reviews.find(work.connection, work.source.id, wanted)
        ):
            self._seen[wanted] = found
        return self._seen.get(wanted)

    def _open(self, lineage: Lineage, batch: Batch, columns: Columns) -> Review:
        work, table, name = self._work, batch.source_table, fingerprint(batch, columns)
        if reviews.count_opened_by(work.connection, lineage.device_id) >= MAX_OPENED_BY_DEVICE:
            detail = f"{MAX_OPENED_BY_DEVICE} schemas of this device already wait for a review"
            raise Refused(Code.TOO_MANY_LINEAGES, detail)
        declared = batch.declared_types or {}
        schema = TableSchema(
            kind=batch.kind,
            schema_hash=batch.schema_hash,
            columns=columns.items,
            declared_types={
                c.name: declared[c.name][:200] for c in columns.items if c.name in declared
            },
            inferred=batch.columns is None,
            indexes=batch.indexes or (),
            references=batch.references or (),
        )
        approved = [review.schema for review in self._targets.approved(table)]
        classification = classify(nearest(approved, schema), schema)
        created = reviews.create(
            work.connection, work.source.id, table, name, schema, classification, lineage.device_id
        )
        review = reviews.find(work.connection, work.source.id, name)
        assert review
        if created:
            header = reviews.event_header(review, work.out.now)
            work.out.emit(ReviewQueued(**header, device=lineage.device))
            samples = [row.row for row in batch.rows if row.row is not None]
            if decided := approve_by_policy(work, review, samples):
                self._targets.invalidate(table)
                return decided
        return review
