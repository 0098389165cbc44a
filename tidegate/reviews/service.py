"""An operator's decisions on schema reviews. Each is safe to repeat, or to run concurrently."""

import time
from collections.abc import Callable
from typing import NamedTuple

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.db.sessions import InUse
from tidegate.erasure import erased_columns
from tidegate.erasure.rows.rules import Sieve
from tidegate.errors import Conflict
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.jobs.runner import Waiter, finish
from tidegate.jobs.steps import refuse_during_job
from tidegate.mirror.rules.mapping import Choices, Mapping
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.reviews import store as reviews
from tidegate.reviews.amendment import begin_amendment
from tidegate.reviews.approval import (
    sample_rows,
)
from tidegate.reviews.rules.questions import accepted
from tidegate.reviews.rules.schema import TableSchema, classify, nearest, schema_fingerprint
from tidegate.reviews.store import Review
from tidegate.schemas.events import ReviewQueued, ReviewRejected
from tidegate.schemas.values import Value

# For how long an approval tries to alter a table that is in use, and how long it pauses between.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 3, 0.2

Check = Callable[[Review, Mapping], None]


class Approved(NamedTuple):
    review: Review
    warnings: list[str]


def approve(
    connection: Connection, review: Review, choices: Choices, version: int | None, actor: str
) -> Review:
    """Like `approve_with_warnings`, and return only the review."""
    return approve_with_warnings(connection, review, choices, version, actor).review


def approve_with_warnings(
    connection: Connection,
    review: Review,
    choices: Choices,
    version: int | None,
    actor: str,
    wait: Waiter = finish,
    check: Check | None = None,
) -> Approved:
    """Approve a schema, or amend the mapping of one that is approved.

    `version` is the `action_version` that the caller last saw, if it cares. `check` is given the
    review and its new mapping under the lock, and may raise to refuse them.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            warnings, job_id = _begin_approval(connection, review, choices, version, actor, check)
            break
        except InUse:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE_SECONDS)
    if job_id:
        wait(connection, job_id)
    return Approved(reviews.get_review(connection, review.id), warnings)


def _begin_approval(
    connection: Connection,
    review: Review,
    choices: Choices,
    version: int | None,
    actor: str,
    check: Check | None,
) -> tuple[list[str], int | None]:
    """Return the plan's warnings, and the job that has yet to finish the approval."""
    with unit_of_work(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        refuse_during_job(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        # Only the same caller's request can be a repeat: another's proposal was not this mapping.
        is_own = review.mapping and review.decided_by == actor
        repeated = is_own and version == review.action_version - 1
        if not repeated:
            _check_version(review, version)
        plan = plan_approval(connection, review, choices, sample_rows(connection, review))
        if check:
            check(review, plan.mapping)
        if plan.mapping == review.mapping and not (plan.ddl or review.open_questions):
            return [], None
        _check_version(review, version)
        return plan.impact.warnings, begin_amendment(work, review, choices, plan, actor)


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
            sieve = Sieve(each for each in work.erased_values if each.source_table == table)
            wanted = (row for row in samples if not sieve.find(None, row))
            rows = [{n: v for n, v in row.items() if n not in erased} for row in wanted]
            reviews.keep_samples(connection, review, rows)
        if created:
            work.out.emit(ReviewQueued(**reviews.event_header(review, work.out.now), device=""))
            detail = {"source_table": table}
            record_action(connection, actor, "review.open", source, str(review.id), detail)
        return review


def reject(
    connection: Connection, review: Review, reason: str | None, version: int | None, actor: str
) -> Review:
    """Reject a queued schema, whose rows stay staged, or the fix for an approved one."""
    with unit_of_work(connection, review.source) as work:
        locks.lock_mappings(connection, review.source_id, review.source_table)
        review = reviews.get_review(connection, review.id)
        if review.status == "rejected" and version in (None, review.action_version - 1):
            return review
        _check_version(review, version)
        if review.open_questions:
            columns = [each.column for each in review.open_questions]
            kept = {"source_table": review.source_table, "columns": columns, "reason": reason}
            record_action(connection, actor, "review.keep", review.source, str(review.id), kept)
            return reviews.set_questions(
                connection, review, accepted(review.questions), is_news=True
            )
        if review.status == "approved":
            raise Conflict(f"review {review.id} is approved: approve it again to amend its mapping")
        if review.status == "queued":
            refuse_during_job(connection, review.source_id, review.source_table)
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
