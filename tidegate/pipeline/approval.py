"""Carries out a schema's approval, and approves the schemas that a source's policy covers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import psycopg

from tidegate.errors import Conflict, Invalid
from tidegate.mapping.model import Choices
from tidegate.mapping.schema import Classification, classify, nearest
from tidegate.mirror import reads
from tidegate.mirror.ddl import Plan, plan_approval, register_table
from tidegate.mirror.tables import run, short_lock_timeout
from tidegate.pipeline.unit_of_work import UnitOfWork
from tidegate.schemas.events import ReviewApproved
from tidegate.schemas.values import Value
from tidegate.store import locks, reviews, staging
from tidegate.store.audit import record_action
from tidegate.store.database import Connection, describe, is_transient
from tidegate.store.notifications import Signal, notify
from tidegate.store.reviews import Review

log = logging.getLogger(__name__)

POLICY_ACTOR = "allow_additive_continue"
# Reviews are never deleted, and a faulty agent could send a new hash with every batch.
MOST_APPROVED_BY_POLICY = 100
_COMPATIBLE = (Classification.COMPATIBLE_MAPPED, Classification.COMPATIBLE_ADDITIVE)


def sample_rows(connection: Connection, review: Review) -> list[dict[str, Value]]:
    """Return some rows with this schema: staged ones, or else mirrored ones."""
    staged = staging.sample_rows(connection, review.id, review.schema.kind)
    if staged or not review.mapping:
        return staged
    mirrored = reads.rows_of_schema(connection, review, review.mapping)
    return [row.values for row in islice(mirrored, 500)]


def approve_by_policy(
    work: UnitOfWork, review: Review, samples: Sequence[dict[str, Value]]
) -> Review | None:
    """Approve an additive schema, and return its review.

    Returns None if the policy does not cover it, or if it cannot be done without waiting.
    """
    if not (work.policy.allow_additive_continue and review.classification in _COMPATIBLE):
        return None
    connection = work.connection
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    if len(approved) >= MOST_APPROVED_BY_POLICY:
        return None
    try:
        with short_lock_timeout(connection), connection.transaction():
            locks.lock_mappings(connection, review.source_id, review.source_table)
            review = reviews.get_review(connection, review.id)
            if review.status != "queued":
                return None
            plan = plan_approval(connection, review, Choices(), samples)
            # Making again what somebody has dropped is for a person to decide.
            return None if plan.repairs else apply_approval(work, review, plan, POLICY_ACTOR)
    except (psycopg.errors.LockNotAvailable, Conflict, Invalid) as error:
        where = {"source": review.source, "table": review.source_table}
        log.info("review %d is not approved yet: %s", review.id, error, extra=where)
        return None


def apply_approval(work: UnitOfWork, review: Review, plan: Plan, actor: str) -> Review:
    """Run the DDL, store the mapping and announce it. The caller holds the lock on mappings."""
    connection, table = work.connection, plan.mapping.table
    with refusal_as_conflict(table):
        for statement in plan.ddl:
            run(connection, statement)
        register_table(connection, review, table)
        approved = reviews.decide(connection, review, plan.mapping, actor, None)
    _reclassify_queued(connection, review)
    action = "review.amend" if review.mapping else "review.approve"
    detail = {"source_table": review.source_table, "mirror_table": table}
    record_action(connection, actor, action, review.source, str(review.id), detail)
    notify(connection, Signal.LINEAGES)
    header = reviews.event_header(approved, work.out.now)
    work.out.emit(ReviewApproved(**header, actor=actor, mirror_table=table))
    return approved


@contextmanager
def refusal_as_conflict(table: str) -> Iterator[None]:
    """Raise `Conflict` in place of a permanent error from Postgres."""
    try:
        yield
    except psycopg.Error as error:
        if is_transient(error):
            raise
        raise Conflict(f"Postgres refuses the change to {table}: {describe(error)}") from None


def _reclassify_queued(connection: Connection, review: Review) -> None:
    where = (connection, review.source_id, review.source_table)
    approved = [each.schema for each in reviews.of_table(*where, "approved")]
    for queued in reviews.of_table(*where, "queued"):
        classification = classify(nearest(approved, queued.schema), queued.schema)
        if classification is not queued.classification:
            reviews.reclassify(connection, queued, classification)
