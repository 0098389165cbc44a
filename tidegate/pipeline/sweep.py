"""The resume sweep: sets and releases the holds that no message will."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from tidegate.errors import NotFound
from tidegate.lineage import holds
from tidegate.lineage.backlog import Backlog
from tidegate.lineage.model import Decisions
from tidegate.pipeline.approval import approve_by_policy, sample_rows
from tidegate.pipeline.unit_of_work import Outcome, unit_of_work
from tidegate.store import lineages, reviews
from tidegate.store.database import Connection
from tidegate.store.lineages import Share
from tidegate.store.sources import all_sources

_LINEAGES_AT_ONCE = 500


@dataclass
class Sweep:
    backlogs: list[Backlog]
    """Every lineage of the share that was behind when the sweep began."""
    outcomes: list[Outcome]


def sweep(connection: Connection, share: Share) -> Sweep:
    """It tries the rule on unlocked copies, and locks only the lineages that would change."""
    result = Sweep([], [])
    if not (behind := lineages.behind(connection, share)):
        return result
    policies = {source.id: source.policy for source in all_sources(connection)}
    totals = lineages.staged_bytes_of(connection, {each.source_id for each in behind})
    awaited = {review_id for each in behind for review_id in each.awaited_reviews}
    approved = reviews.approved_among(connection, awaited)
    changing = defaultdict(list)
    trial = Decisions(datetime.now(UTC))
    for lineage in behind:
        if policy := policies.get(lineage.source_id):
            result.backlogs.append(Backlog.of(lineage, policy))
            before = (set(lineage.holds), lineage.awaited_reviews)
            holds.reconsider(lineage, policy, totals[lineage.source_id], approved, trial)
            if before != (set(lineage.holds), lineage.awaited_reviews):
                changing[lineage.source].append(lineage.id)
    for source, ids in changing.items():
        for start in range(0, len(ids), _LINEAGES_AT_ONCE):
            with suppress(NotFound):  # The source was deleted meanwhile.
                with unit_of_work(connection, source) as work:
                    for lineage in work.lock(ids[start : start + _LINEAGES_AT_ONCE]):
                        holds.reconsider(
                            lineage, work.policy, work.source_bytes, approved, work.out
                        )
                result.outcomes.append(work.outcome)
    return result


def approve_additive(connection: Connection) -> None:
    """For reviews that were open when the policy changed, or whose table was busy at first."""
    for review in reviews.additive_and_queued(connection):
        with suppress(NotFound), unit_of_work(connection, review.source) as work:
            approve_by_policy(work, review, sample_rows(connection, review))
