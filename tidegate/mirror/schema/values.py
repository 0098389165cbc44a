"""What a plan says about values: which do not fit, the fix for those, and more useful types."""

from collections.abc import Container, Sequence
from datetime import datetime

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.read.misfits import exact_values, holds_values
from tidegate.mirror.rules.evidence import (
    Evidence,
    adapted,
    fix_for,
    is_unread_time,
    offers,
    open_readings,
)
from tidegate.mirror.rules.mapping import Choices, ColumnChoice
from tidegate.mirror.schema.plan import Misfit, Plan
from tidegate.reviews import misfits
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.proposal import evidence_of
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value
from tidegate.terminal import counted

_EXAMPLES = 3


class StoredMisfits:
    """The misfits that a review's rows have in the mirror, with some of their values."""

    def __init__(self, connection: Connection, review: Review, now: datetime) -> None:
        self._connection, self._review, self.now = connection, review, now
        found = misfits.of_review(connection, review.id) if review.mapping else []
        mappings = {}
        if found:
            mappings = reviews.mappings_by_id(connection, review.source_id, review.source_table)
        self._holders = holders_of(connection, review.source, mappings)
        self.rows = {each.column: each.rows for each in found}
        self.evidence: dict[str, Evidence] = {}
        for name, _, devices in found:
            values = exact_values(connection, self._holders, review.id, name, devices)
            self.evidence[name] = evidence_of(review.schema, name, values, now)

    def with_fixes(self, choices: Choices) -> Choices:
        """Propose a type that holds them, for each column that is asked about and not chosen."""
        review, fixes = self._review, {}
        asked = {each.column for each in review.open_questions if each.reason == "misfits"}
        for column in review.mapping.columns if review.mapping else ():
            name, choice = column.source, choices.columns.get(column.source, ColumnChoice())
            is_free = replace(choice, ignore=choice.ignore or None, name=None) == ColumnChoice()
            if name in asked and is_free and (evidence := self.evidence.get(name)):
                if open_readings(column, evidence):  # Only an operator can say what they are.
                    continue
                is_empty = not holds_values(self._connection, self._holders, review.id, name)
                if fix := fix_for(column, evidence, is_empty=is_empty):
                    fixes[name] = replace(choice, fitted=fix)
        return replace(choices, columns=choices.columns | fixes)


def assess_values(
    plan: Plan,
    review: Review,
    samples: Sequence[dict[str, Value]],
    stored: StoredMisfits,
    present: Container[str],
) -> None:
    """Fill in a plan's `misfits`, `offers` and `questions`, and warn of what would be NULL.

    `present` are the columns that the mirror has already.
    """
    now = stored.now
    for column in plan.mapping.columns:
        name = column.source
        evidence = evidence_of(review.schema, name, (row.get(name) for row in samples), now)
        found, known = evidence.misfits(column), stored.evidence.get(name)
        if found and not known:  # The first write of those may widen the column.
            found = evidence.misfits(adapted(column, evidence))
        if known and known.values:
            remain = known.misfits(column)
            examples = known.values[:_EXAMPLES]
            plan.misfits.append(Misfit(name, stored.rows[name], None, examples, not remain))
            if remain and not found:
                plan.impact.warnings.append(f"values of {name!r} still do not fit {column.type}")
            evidence = evidence._replace(values=[*known.values, *evidence.values])
        elif found:
            sampled = len(evidence.values)
            plan.misfits.append(Misfit(name, len(found), sampled, found[:_EXAMPLES], False))
        if found:
            sampled = sum(row.get(name) is not None for row in samples)
            plan.impact.warnings.append(
                f"{len(found):,} of {counted(sampled, 'sample value')} of {name!r} do not fit "
                f"{column.type}. The column is NULL for those, and _exact keeps them"
            )
        plan.offers += offers(column, evidence)
        if column.name not in present and is_unread_time(column, evidence):
            plan.questions.append(Question(name, "reading"))
            plan.impact.warnings.append(
                f"the numbers in {name!r} are not read as times until you choose their reading"
            )
