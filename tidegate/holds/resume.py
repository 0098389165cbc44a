"""The resume sweep: sets and releases the holds that no incoming message would change.

It also records the gaps that were found outside a lineage's own transaction.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from tidegate.db import clock
from tidegate.db.connections import Connection
from tidegate.db.faults import retry_without_timeout
from tidegate.errors import NotFound
from tidegate.holds.rules import holds
from tidegate.holds.rules.backlog import Backlog
from tidegate.ingest.store import pending_gaps
from tidegate.ingest.unit_of_work import Outcome, unit_of_work
from tidegate.lineages import store as lineages
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.lineages.store import Share
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import approve_by_policy, policy_covers, sample_rows
from tidegate.reviews.store import Review
from tidegate.sources.store import all_sources

_LINEAGES_AT_ONCE = 500


@dataclass
class Recheck:
    backlogs: list[Backlog]
    """Every lineage of the share that was behind when the sweep began."""
    outcomes: list[Outcome]
    errors: dict[str, Exception] = field(default_factory=dict)
    """Why the sweep could not finish a source, by its name."""


def recheck_holds(connection: Connection, share: Share) -> Recheck:
    """Reconsider the holds of every lineage in the share that is staged or held.

    It tries the rule on unlocked copies, and locks only the lineages that would change.
    """
    result, with_losses = Recheck([], []), defaultdict(list)
    for source, lineage_id in retry_without_timeout(
        connection, lambda: pending_gaps.lineages_with_losses(connection, share)
    ):
        with_losses[source].append(lineage_id)
    _run_in_chunks(connection, _record_losses, with_losses, result)
    if not (
        behind := retry_without_timeout(connection, lambda: lineages.list_behind(connection, share))
    ):
        return result
    policies = {source.id: source.policy for source in all_sources(connection)}
    totals = lineages.staged_bytes_of(connection, {each.source_id for each in behind})
    approved = _approved_reviews(connection, behind)
    changing = defaultdict(list)
    trial = Decisions(clock.now())
    for lineage in behind:
        if policy := policies.get(lineage.source_id):
            result.backlogs.append(Backlog.of(lineage, policy))
            before = (set(lineage.holds), lineage.awaited_reviews)
            holds.reconsider(lineage, policy, totals[lineage.source_id], approved, trial)
            if before != (set(lineage.holds), lineage.awaited_reviews):
                changing[lineage.source].append(lineage.id)
    _run_in_chunks(connection, reconsider_holds, changing, result)
    return result


def _run_in_chunks(
    connection: Connection,
    act: Callable[[Connection, str, Collection[int]], Outcome],
    ids_by_source: Mapping[str, list[int]],
    result: Recheck,
) -> None:
    for source, ids in ids_by_source.items():
        for start in range(0, len(ids), _LINEAGES_AT_ONCE):
            step = partial(act, connection, source, ids[start : start + _LINEAGES_AT_ONCE])
            if outcome := _run_step(connection, source, step, result.errors):
                result.outcomes.append(outcome)


def _record_losses(connection: Connection, source: str, lineage_ids: Collection[int]) -> Outcome:
    with unit_of_work(connection, source, wait=False) as work:
        locked = {lineage.id: lineage for lineage in work.lock(lineage_ids)}
        for lineage_id, loss in pending_gaps.take_losses(connection, locked):
            gaps.record_loss(locked[lineage_id], loss, work.out)
    return work.outcome


def reconsider_holds(connection: Connection, source: str, lineage_ids: Collection[int]) -> Outcome:
    """Lock these lineages, and set or release their holds from the current figures in Postgres.

    This is where a resume is decided. Raises `NotFound` if the source is gone, and `Fenced` during
    a removal.
    """
    with unit_of_work(connection, source, wait=False) as work:
        locked = work.lock(lineage_ids)
        approved = _approved_reviews(connection, locked)
        for lineage in locked:
            holds.reconsider(lineage, work.policy, work.source_bytes, approved, work.out)
    return work.outcome


def approve_additive(connection: Connection) -> dict[str, Exception]:
    """Approve the queued reviews that their source's policy covers. Returns errors by source.

    Ingest approves most at once. These were open when the policy changed, or their table was busy.
    """
    errors: dict[str, Exception] = {}
    queued = reviews.additive_and_queued(connection)
    policies = {each.id: each.policy for each in all_sources(connection)} if queued else {}
    for review in queued:
        if (policy := policies.get(review.source_id)) and policy_covers(policy, review):
            _run_step(connection, review.source, partial(_approve, connection, review), errors)
    return errors


def _approve(connection: Connection, review: Review) -> Outcome:
    with unit_of_work(connection, review.source, wait=False) as work:
        approve_by_policy(work, review, sample_rows(connection, review))
    return work.outcome


def _run_step(
    connection: Connection, source: str, step: Callable[[], Outcome], errors: dict[str, Exception]
) -> Outcome | None:
    """Run one transaction, and add its error to `errors`, so that the other steps still run."""
    try:
        return retry_without_timeout(connection, step)
    except NotFound:  # The source was deleted meanwhile.
        pass
    except Exception as error:
        if connection.closed:
            raise
        errors[source] = error
    return None


def _approved_reviews(connection: Connection, waiting: Iterable[Lineage]) -> set[int]:
    awaited = {review_id for lineage in waiting for review_id in lineage.awaited_reviews}
    return reviews.approved_among(connection, awaited)
