"""An operator's decisions on schema reviews. Each is safe to repeat, or to run concurrently."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.erasure import erased_columns
from tidegate.errors import Conflict
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.gaps import Loss, record_loss
from tidegate.lineages.service import ask_for_snapshot
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.history import table as history
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.rules.mapping import Choices, Mapping
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.write import writes
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import (
    apply_approval,
    refresh_views,
    refusal_as_conflict,
    sample_rows,
)
from tidegate.reviews.rules.schema import TableSchema, classify, nearest, schema_fingerprint
from tidegate.reviews.store import Review
from tidegate.schemas.events import ReviewQueued, ReviewRejected
from tidegate.schemas.values import Value

_ROWS_AT_ONCE = 1000


class Approved(NamedTuple):
    review: Review
    warnings: list[str]


def approve(
    connection: Connection, review: Review, choices: Choices, version: int | None, actor: str
) -> Review:
    """Like `approve_with_warnings`, and return only the review."""
    return approve_with_warnings(connection, review, choices, version, actor).review


def approve_with_warnings(
    connection: Connection, review: Review, choices: Choices, version: int | None, actor: str
) -> Approved:
    """Approve a schema, or amend the mapping of one that is approved.

    `version` is the `action_version` that the caller last saw, if it cares.
    """
    with unit_of_work(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        repeated = review.mapping and version == review.action_version - 1
        if not repeated:
            _check_version(review, version)
        plan = plan_approval(connection, review, choices, sample_rows(connection, review))
        if plan.mapping == review.mapping and not plan.ddl:
            return Approved(review, [])
        _check_version(review, version)
        approved = apply_approval(work, review, plan, actor)
        with refusal_as_conflict(plan.mapping.table):
            update_mirrored_rows(work, review, plan)
        refresh_views(connection, plan)
        return Approved(approved, plan.impact.warnings)


def open_ahead(
    connection: Connection,
    source: str,
    table: str,
    schema: TableSchema,
    samples: list[dict[str, Value]],
    actor: str,
) -> Review:
    """Open the review of a schema that no device may have sent yet, or return the one it has."""
    with unit_of_work(connection, source) as work:
        source_id, name = work.source.id, schema_fingerprint(table, schema)
        locks.lock_mappings(connection, source_id, table)
        approved = [
            each.schema for each in reviews.of_table(connection, source_id, table, "approved")
        ]
        classification = classify(nearest(approved, schema), schema)
        created = reviews.create(connection, source_id, table, name, schema, classification)
        review = reviews.find(connection, source_id, name)
        assert review
        if samples and not review.mapping:
            erased = {each.name for each in erased_columns.of_table(connection, source, table)}
            rows = [{n: v for n, v in row.items() if n not in erased} for row in samples]
            reviews.keep_samples(connection, review, rows)
        if created:
            work.out.emit(ReviewQueued(**reviews.event_header(review, work.out.now), device=""))
            detail = {"source_table": table}
            record_action(connection, actor, "review.open", source, str(review.id), detail)
        return review


def reject(
    connection: Connection, review: Review, reason: str | None, version: int | None, actor: str
) -> Review:
    """Reject a queued schema. Its rows stay staged."""
    with unit_of_work(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        if review.status == "rejected" and version in (None, review.action_version - 1):
            return review
        _check_version(review, version)
        if review.status == "approved":
            raise Conflict(f"review {review.id} is approved: approve it again to amend its mapping")
        if review.status == "queued":
            review = reviews.decide(connection, review, None, actor, reason)
            header = reviews.event_header(review, work.out.now)
            work.out.emit(ReviewRejected(**header, actor=actor, reason=reason))
            detail = {"source_table": review.source_table, "reason": reason}
            record_action(connection, actor, "review.reject", review.source, str(review.id), detail)
        return review


def _check_version(review: Review, version: int | None) -> None:
    if version not in (None, review.action_version):
        raise Conflict(
            f"review {review.id} is {review.status} at action_version {review.action_version}, "
            f"not {version}: look at it again"
        )


def update_mirrored_rows(work: UnitOfWork, before: Review, plan: Plan) -> None:
    """Move mirrored values to their new columns, and ask for snapshots of what is missing.

    Call it once the DDL has run and the new mapping is stored.
    """
    table = plan.mapping.table
    old = plan.after_ddl(before.id, before.mapping) if before.mapping else plan.mapping
    target = Targets(work).get(before.source_table, before.id)
    assert target
    history.follow_amendment(
        work.connection, target, old, plan.renamed, moves_values=plan.moves_values
    )
    if plan.moves_values:
        _write_again(work, before, target, old)
    if not (plan.repairs or plan.needs_snapshot or table != old.table):
        return
    connection, wanted = work.connection, LineageFilter(before.source, None, before.source_table)
    senders = set(
        lineages.ids_with_schema(connection, before.source_id, before.source_table, before.id)
    )
    # A lineage may have rows of a schema that it no longer sends, so this looks at every one.
    for lineage in work.lock([each.id for each in lineages.all_lineages(connection, wanted)]):
        lacks = plan.repairs and table in lineage.mirror_tables
        if old.table in lineage.mirror_tables:
            if lineage.id in senders:
                lineage.wrote_to(table)
                lacks |= plan.needs_snapshot
            elif table not in lineage.mirror_tables:
                lineage.mirror_tables.insert(0, table)
        if lacks and lineage.chained:
            ask_for_snapshot(work, lineage)
        elif lacks:
            record_loss(lineage, Loss.NO_SNAPSHOT, work.out)


def _write_again(work: UnitOfWork, review: Review, target: writes.Target, old: Mapping) -> None:
    # Only the columns that values move out of go NULL. One that is left out keeps its values.
    vacated = {column.name for column in old.columns if column.source not in target.mapping.ignored}
    emptied = tuple(name for name in target.foreign_columns if name in vacated)
    target = replace(target, foreign_columns=emptied)
    mirrored = reads.rows_of_schema(work.connection, review, old)
    while chunk := list(islice(mirrored, _ROWS_AT_ONCE)):
        rows = writes.Rows()
        for each in chunk:
            rows.add(
                each.device, each.epoch_rank, [each.key], [image_of(each).row], each.generation
            )
        writes.upsert(work.connection, target, rows)
