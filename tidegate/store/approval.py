"""Approves, amends and rejects schemas. Each is safe to repeat and to race."""

import logging
from collections.abc import Sequence
from itertools import islice

import psycopg

from tidegate.errors import Conflict, Invalid
from tidegate.lineage.mapping import Choices
from tidegate.lineage.schema import Classification, classify, nearest
from tidegate.schemas.events import ReviewApproved, ReviewRejected
from tidegate.schemas.values import Value
from tidegate.store import locks, mirror, mirror_reads, reviews, staging
from tidegate.store.amendment import carry_over
from tidegate.store.audit import record_action
from tidegate.store.database import Connection, describe, is_transient
from tidegate.store.mirror_plan import Plan, plan_approval, register_table
from tidegate.store.notifications import Signal, notify
from tidegate.store.reviews import Review
from tidegate.store.work import Work, working

log = logging.getLogger(__name__)

POLICY_ACTOR = "allow_additive_continue"
# Reviews are kept for good, and a faulty agent could send a new hash with every batch.
MOST_APPROVED_BY_POLICY = 100
_COMPATIBLE = (Classification.COMPATIBLE_MAPPED, Classification.COMPATIBLE_ADDITIVE)


def sample_rows(connection: Connection, review: Review) -> list[dict[str, Value]]:
    """Rows with this schema: staged ones, or else mirrored ones."""
    staged = staging.sample_rows(connection, review.id, review.schema.kind)
    if staged or not review.mapping:
        return staged
    mirrored = mirror_reads.rows_of_schema(connection, review, review.mapping)
    return [row.values for row in islice(mirrored, 500)]


def approve(
    connection: Connection, review: Review, choices: Choices, version: int | None, actor: str
) -> Review:
    """`version` is the `action_version` that the caller last saw, if it cares."""
    with working(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        repeated = review.mapping and version == review.action_version - 1
        if not repeated:
            _check_version(review, version)
        plan = plan_approval(connection, review, choices, sample_rows(connection, review))
        if plan.mapping == review.mapping and not plan.ddl:
            return review
        _check_version(review, version)
        return _carry_out(work, review, plan, actor)


def reject(
    connection: Connection, review: Review, reason: str | None, version: int | None, actor: str
) -> Review:
    with working(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        if review.status == "rejected" and version in (None, review.action_version - 1):
            return review
        _check_version(review, version)
        if review.status == "approved":
            raise Conflict(f"review {review.id} is approved: approve it again to amend its mapping")
        if review.status == "queued":
            review = reviews.decide(connection, review, None, actor, reason)
            reviews.announce(ReviewRejected, review, work.out, actor=actor, reason=reason)
            detail = {"source_table": review.source_table, "reason": reason}
            record_action(connection, actor, "review.reject", review.source, str(review.id), detail)
        return review


def approve_by_policy(
    work: Work, review: Review, samples: Sequence[dict[str, Value]]
) -> Review | None:
    """None if the policy does not cover it, or if it cannot be done without waiting."""
    if not (work.policy.allow_additive_continue and review.classification in _COMPATIBLE):
        return None
    connection = work.connection
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    if len(approved) >= MOST_APPROVED_BY_POLICY:
        return None
    try:
        with mirror.impatiently(connection), connection.transaction():
            locks.lock_mappings(connection, review.source_id, review.source_table)
            review = reviews.get_review(connection, review.id)
            if review.status != "queued":
                return None
            plan = plan_approval(connection, review, Choices(), samples)
            # Making again what somebody has dropped is for a person to decide.
            return None if plan.repairs else _carry_out(work, review, plan, POLICY_ACTOR)
    except (psycopg.errors.LockNotAvailable, Conflict, Invalid) as error:
        where = {"source": review.source, "table": review.source_table}
        log.info("review %d is not approved yet: %s", review.id, error, extra=where)
        return None


def _check_version(review: Review, version: int | None) -> None:
    if version not in (None, review.action_version):
        raise Conflict(
            f"review {review.id} is {review.status} at action_version {review.action_version}, "
            f"not {version}: look at it again"
        )


def _carry_out(work: Work, review: Review, plan: Plan, actor: str) -> Review:
    connection, table = work.connection, plan.mapping.table
    try:
        for statement in plan.ddl:
            mirror.run(connection, statement)
        register_table(connection, review, table)
        approved = reviews.decide(connection, review, plan.mapping, actor, None)
        carry_over(work, review, plan)
    except psycopg.Error as error:
        if is_transient(error):
            raise
        raise Conflict(f"Postgres refuses the change to {table}: {describe(error)}") from None
    _reclassify_queued(connection, review)
    action = "review.amend" if review.mapping else "review.approve"
    detail = {"source_table": review.source_table, "mirror_table": table}
    record_action(connection, actor, action, review.source, str(review.id), detail)
    notify(connection, Signal.LINEAGES)
    reviews.announce(ReviewApproved, approved, work.out, actor=actor, mirror_table=table)
    return approved


def _reclassify_queued(connection: Connection, review: Review) -> None:
    where = (connection, review.source_id, review.source_table)
    approved = [each.schema for each in reviews.of_table(*where, "approved")]
    for queued in reviews.of_table(*where, "queued"):
        classification = classify(nearest(approved, queued.schema), queued.schema)
        if classification is not queued.classification:
            reviews.reclassify(connection, queued, classification)
