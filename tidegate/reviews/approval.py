"""Carries out a schema's approval, and approves the schemas that a source's policy covers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import psycopg

from tidegate.access.audit import record_action
from tidegate.db import locks
from tidegate.db.connections import Connection, describe, is_transient, storable
from tidegate.db.notifications import Signal, notify
from tidegate.db.sessions import InUse, lock_to_alter
from tidegate.erasure import erased_columns
from tidegate.errors import Conflict, Invalid
from tidegate.ingest.store import staging
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs.steps import refuse_during_job
from tidegate.jobs.store import OWN_ACTOR
from tidegate.mirror import row_security
from tidegate.mirror.dependents import View
from tidegate.mirror.history.view import follow_record
from tidegate.mirror.pages import by_index
from tidegate.mirror.read import reads
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, Mapping
from tidegate.mirror.schema.conversion import convert_values
from tidegate.mirror.schema.ddl import plan_approval, register_table
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.store import HeldColumn, record_held_columns, rename_held_columns
from tidegate.mirror.tables import existing, quoted, run, short_lock_timeout
from tidegate.publications.built_in import publish_left_out
from tidegate.reviews import misfits, offers
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.proposal import choices_like, matching_pattern
from tidegate.reviews.rules.questions import Question, accepted, still_asked, with_new
from tidegate.reviews.rules.schema import Classification, classify, nearest
from tidegate.reviews.store import Review
from tidegate.row_events.publisher import ensure_row_topic
from tidegate.schemas.events import ReviewApproved, ReviewQueued
from tidegate.schemas.values import Value
from tidegate.sources.rules import Policy

log = logging.getLogger(__name__)

POLICY_ACTOR = "allow_additive_continue"
PATTERN_ACTOR = "auto_approve_tables"
_NO_OPERATORS = (POLICY_ACTOR, PATTERN_ACTOR, OWN_ACTOR)
# Reviews are never deleted, and a faulty agent could send a new hash with every batch.
MAX_APPROVED_BY_POLICY = 100
MAX_TABLES_BY_POLICY = 5000
SAMPLE_ROWS = 500
_COMPATIBLE = (Classification.COMPATIBLE_MAPPED, Classification.COMPATIBLE_ADDITIVE)
# The detail of these errors names objects. That of others may quote values.
_NAMES_A_DEPENDENT = (psycopg.errors.DependentObjectsStillExist, psycopg.errors.FeatureNotSupported)


def sample_rows(connection: Connection, review: Review) -> list[dict[str, Value]]:
    """Return some rows with this schema: staged ones, or else a sample file's or mirrored ones."""
    staged = staging.sample_rows(connection, review.id, review.schema.kind)
    if staged or not review.mapping:
        return staged or reviews.kept_samples(connection, review)
    mirrored = reads.rows_of_schema(connection, review, review.mapping)
    with connection.transaction(), by_index(connection):
        return [row.values for row in islice(mirrored, SAMPLE_ROWS)]


def policy_covers(policy: Policy, review: Review) -> bool:
    """Whether the policy may approve this review, as far as the review alone shows."""
    if matching_pattern(policy.auto_approve_tables, review.source_table) is not None:
        return review.classification is not Classification.BREAKING
    return policy.allow_additive_continue and review.classification in _COMPATIBLE


def approve_by_policy(
    work: UnitOfWork, review: Review, samples: Sequence[dict[str, Value]]
) -> Review | None:
    """Approve an additive schema, or the first of a table that a pattern names. Return its review.

    Returns None if the policy does not cover it, or if it cannot be done without waiting.
    """
    if not policy_covers(work.policy, review):
        return None
    connection = work.connection
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    if len(approved) >= MAX_APPROVED_BY_POLICY:
        return None
    try:
        with short_lock_timeout(connection), connection.transaction():
            locks.lock_mappings(connection, review.source_id, review.source_table)
            refuse_during_job(connection, review.source_id, review.source_table)
            review = reviews.get_review(connection, review.id)
            is_additive = review.classification in _COMPATIBLE
            choices = Choices() if is_additive else _choices_for_new_table(work, review)
            if review.status != "queued" or choices is None:
                return None
            plan = plan_approval(connection, review, choices, samples)
            is_risky = plan.conversions or plan.renames or plan.impact.views
            is_unclear = len(set(plan.suspects.values())) < len(plan.suspects)
            if is_risky or is_unclear or (is_additive and plan.suspects):
                # It only adds to the nearest schema, but that is not the one that devices have.
                reviews.reclassify(connection, review, Classification.AMBIGUOUS)
                return None
            by_flag = is_additive and work.policy.allow_additive_continue
            actor = POLICY_ACTOR if by_flag else PATTERN_ACTOR
            # Making again what somebody has dropped is for a person to decide.
            return None if plan.repairs else apply_approval(work, review, plan, actor)
    except (psycopg.errors.LockNotAvailable, InUse, Conflict, Invalid) as error:
        where = {"source": review.source, "table": review.source_table}
        log.info("review %d is not approved yet: %s", review.id, error, extra=where)
        return None


def _choices_for_new_table(work: UnitOfWork, review: Review) -> Choices | None:
    """Follow the pattern's last approved table. Returns None if a person has to decide.

    A column that was erased from any of the pattern's tables is left out.
    """
    pattern = matching_pattern(work.policy.auto_approve_tables, review.source_table)
    decided = reviews.decided_tables(work.connection, review.source_id)
    if pattern is None or review.source_table in decided or len(decided) >= MAX_TABLES_BY_POLICY:
        return None
    erased = {
        each.name: ColumnChoice(ignore=True)
        for each in erased_columns.of_source(work.connection, review.source)
        if each.name in review.schema.names and matching_pattern([pattern], each.source_table)
    }
    for table, review_id in decided.items():
        if review_id and matching_pattern([pattern], table) is not None:
            sibling = reviews.get_review(work.connection, review_id)
            assert sibling.mapping
            alike = choices_like(sibling.mapping, review.schema, sibling.no_room)
            return Choices(columns=alike.columns | erased)
    return Choices(columns=erased)


def apply_approval(
    work: UnitOfWork, review: Review, plan: Plan, actor: str, patience: float = 0
) -> Review:
    """Run the DDL, store the mapping and announce it. The caller holds the lock on mappings.

    Raises `InUse` if an open transaction keeps the table from being altered for `patience` seconds.
    `tidegate.reviews.chores` does what this leaves to do to the rows that are mirrored already.
    """
    connection, table = work.connection, plan.mapping.table
    if plan.impact.obstacles:
        raise Conflict("; ".join(plan.impact.obstacles))
    lock_tables(connection, review.source, plan, patience)
    is_new = not existing(connection, review.source, [table])
    with refusal_as_conflict(table):
        # First, since the copy of a policy that the user has dropped would refuse a new type.
        row_security.follow_mirror(connection, review.source, table)
    for statement in (each for each in plan.ddl if each not in plan.later_ddl):
        with refusal_as_conflict(table, plan.view_of_statement.get(statement)):
            run(connection, statement)
    with refusal_as_conflict(table):
        for holder, each in () if plan.is_large else plan.all_conversions:
            name = plan.renamed.get(each.name, each.name) if holder == table else each.name
            convert_values(connection, quoted(review.source, holder), each, name)
        register_table(connection, review, plan)
        if is_new:
            row_security.inherit(connection, review.source, review.source_table, table)
        row_security.follow_mirror(connection, review.source, table)
        if not (plan.renamed or plan.conversions):  # Those the history table has to follow first.
            follow_record(connection, review.source, table)
        _record_columns(connection, review, plan)
        _remap_others(connection, review, plan)
        if actor == OWN_ACTOR:
            approved = reviews.adapt(connection, review, plan.mapping)
        else:
            approved = reviews.decide(connection, review, plan.mapping, actor, None)
    _follow_offers(connection, review, plan, actor, is_new=is_new)
    _reclassify_queued(connection, review)
    if plan.mapping.ignored:
        publish_left_out(connection, review.source_id)
    if work.policy.recording(review.source_table).row_events:
        where = (connection, review.source_id, review.source_table)
        ensure_row_topic(connection, reviews.of_table(*where, "approved"))
    action = "review.amend" if review.mapping else "review.approve"
    detail: dict[str, object] = {"source_table": review.source_table, "mirror_table": table}
    if plan.impact.warnings:
        detail["warnings"] = plan.impact.warnings
    record_action(connection, actor, action, review.source, str(review.id), detail)
    notify(connection, Signal.LINEAGES)
    header = reviews.event_header(approved, work.out.now)
    work.out.emit(ReviewApproved(**header, actor=actor, mirror_table=table))
    _follow_questions(work, review, approved, plan, actor)
    return approved


def ask(work: UnitOfWork, review: Review, questions: Sequence[Question]) -> None:
    """Store an approved review's questions, and announce it if that opens the review again."""
    is_news = any(not each.is_accepted for each in set(questions) - set(review.questions))
    asked = reviews.set_questions(work.connection, review, questions, is_news=is_news)
    if is_news:
        work.out.emit(ReviewQueued(**reviews.event_header(asked, work.out.now), device=""))


def _follow_offers(
    connection: Connection, before: Review, plan: Plan, actor: str, *, is_new: bool
) -> None:
    """Note the new columns whose offers nobody was shown. An operator's amendment has seen all."""
    is_operator = actor not in _NO_OPERATORS
    if before.mapping and is_operator and before.mapping.table == plan.mapping.table:
        offers.forget_offered(connection, before)
    elif not before.mapping:
        new = plan.mapping.columns if is_new else plan.added
        unshown = [each.source for each in new if not (is_operator and each.is_seen)]
        offers.watch(connection, before, unshown, [e for e in plan.offers if e.column in unshown])


def _follow_questions(
    work: UnitOfWork, before: Review, after: Review, plan: Plan, actor: str
) -> None:
    """An operator's approval answers the review's questions. Tidegate's own leaves them open.

    A first approval answers no question of a reading, which `approve --all` would never show.
    """
    known = still_asked(before.questions, before.mapping or plan.mapping, plan.mapping)
    questions = with_new(known, plan.questions)
    if actor not in _NO_OPERATORS:
        unread = [each for each in questions if each.reason == "reading" and not before.mapping]
        questions = with_new(unread, accepted(questions))
    ask(work, after, questions)
    if plan.conversions or (before.mapping and not plan.mapping.places_like(before.mapping)):
        changed = [*(each.name for each in plan.conversions), *plan.renamed]
        changed += {each.name for each in held_columns(before.mapping)} - plan.names
        misfits.ask_for_counts(work.connection, after, changed)


def lock_tables(connection: Connection, source: str, plan: Plan, patience: float) -> None:
    """Lock the tables that a plan alters, without making their readers queue."""
    if plan.locked:
        with refusal_as_conflict(plan.mapping.table):
            lock_to_alter(connection, [quoted(source, name) for name in plan.locked], patience)


@contextmanager
def refusal_as_conflict(table: str, view: View | None = None) -> Iterator[None]:
    """Raise `Conflict` in place of a permanent error from Postgres."""
    try:
        yield
    except psycopg.Error as error:
        if is_transient(error):
            raise
        said = describe(error)
        if isinstance(error, _NAMES_A_DEPENDENT) and error.diag.message_detail:
            said += f" ({storable(error.diag.message_detail)})"
        if view:
            raise Conflict(
                f"the {view.kind} {view} cannot follow the change to {table}: {said}. Change or "
                "drop it first, or choose the type that the column has now"
            ) from None
        raise Conflict(f"Postgres refuses the change to {table}: {said}") from None


def _record_columns(connection: Connection, review: Review, plan: Plan) -> None:
    """Remember where the device's columns have been, so that they can be erased one day."""
    table = plan.mapping.table
    retired = [
        HeldColumn(table, each.retired, old.source)
        for each in plan.conversions
        for old, _ in each.mapped.values()
        if each.retired
    ]
    record_held_columns(connection, review.source_id, [*retired, *held_columns(review.mapping)])
    for name, new_name in plan.renamed.items():
        rename_held_columns(connection, review.source_id, table, name, new_name)
    record_held_columns(connection, review.source_id, held_columns(plan.mapping))


def held_columns(mapping: Mapping | None) -> list[HeldColumn]:
    """Return the mirror columns that a mapping writes, each with the device's name for it."""
    if not mapping:
        return []
    return [HeldColumn(mapping.table, each.name, each.source) for each in mapping.columns]


def _remap_others(connection: Connection, review: Review, plan: Plan) -> None:
    """Give a retyped column its new type in the other schemas that share it."""
    sharing = {review_id for each in plan.conversions for review_id in each.mapped}
    for review_id in sorted(sharing - {review.id}):
        mapping = reviews.get_review(connection, review_id).mapping
        assert mapping
        reviews.remap(connection, review_id, plan.after_ddl(review_id, mapping))


def _reclassify_queued(connection: Connection, review: Review) -> None:
    where = (connection, review.source_id, review.source_table)
    approved = [each.schema for each in reviews.of_table(*where, "approved")]
    for queued in reviews.of_table(*where, "queued"):
        classification = classify(nearest(approved, queued.schema), queued.schema)
        if classification is not queued.classification:
            reviews.reclassify(connection, queued, classification)
