"""The chores with which Tidegate amends a mapping by itself, as `adaptation` decides."""

import logging
from collections import defaultdict
from typing import TypeAlias

from msgspec import Struct

from tidegate.corrections.restate import amending, published_form
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, Invalid
from tidegate.jobs.steps import Step
from tidegate.mirror.history import table as history
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.pages import Walk
from tidegate.mirror.read.misfits import exact_names
from tidegate.mirror.rules.mapping import MappedColumn
from tidegate.mirror.schema.conversion import reread_exact
from tidegate.reviews import misfits
from tidegate.reviews import store as reviews
from tidegate.reviews.adaptation import (
    Adaptation,
    adaptations_of_stored,
    decide,
    plan_retypes,
    until_retyped,
)
from tidegate.reviews.chores import Chore, Walking, carry_out
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.store import Review
from tidegate.row_events.rules.fields import Published

log = logging.getLogger(__name__)


class Reread(Walking, tag="reread"):
    """Writes cells again from `_exact`, after a mapping has learnt to read more of it."""

    was: Published | None = None
    """How the rows were published until then. None if an earlier release read them otherwise."""

    def visit(self, step: Step, table: str, page: str) -> None:
        connection, scope = step.connection, step.scope
        if not (names := exact_names(connection, table, page)):
            return
        mappings = reviews.mappings_by_id(connection, scope.source_id, scope.source_table or "")
        columns: defaultdict[str, dict[int, MappedColumn]] = defaultdict(dict)
        for holder in holders_of(connection, scope.source, mappings):
            for source in names if holder.relation == table else ():
                for review_id, column in holder.columns(source):
                    columns[column.name][review_id] = column
        for name, mapped in columns.items():
            reread_exact(connection, table, name, mapped, page)
        # Those are the rows that this transaction has written.
        amending(step, self.was).update(self.walk.table, f"{page} AND age(xmin) <= 0")


class Adapt(Struct, tag_field="chore", tag="adapt"):
    """Fits a schema's mapping to values: those that a write has met, or else those in `_exact`."""

    review_id: int
    wanted: list[Adaptation] | None = None
    keeps_types: bool = False
    """Whether an operator has cancelled the job. It then only lets the writes go on."""

    @property
    def may_retype(self) -> bool:
        return not self.keeps_types and any(each.may_retype for each in self.wanted or ())


class Recount(Struct, tag_field="chore", tag="recount"):
    """Follows `Reread`: the table's misfits have to be counted again."""

    review_id: int
    ends_upgrade: bool = False

    def run(self, connection: Connection) -> None:
        review = reviews.get_review(connection, self.review_id)
        misfits.ask_for_counts(connection, review)
        if self.ends_upgrade:
            misfits.note_reread(connection, review.source_id, review.source_table)


AnyChore: TypeAlias = Chore | Reread | Adapt | Recount


def rereads(
    connection: Connection, approved: list[Review], was: Published | None = None
) -> list[AnyChore]:
    """Return a chore for each mirror and history table of these reviews."""
    tables = sorted({each.mapping.table for each in approved if each.mapping})
    histories = sorted(history.history_tables(connection, approved[0].source, tables))
    return [Reread(Walk(name, is_history=name in histories), was) for name in (*tables, *histories)]


def adapt(step: Step, chore: Adapt) -> list[AnyChore]:
    """Change the mapping, and return the chores that this leaves."""
    work, connection, wanted = step.work, step.connection, chore.wanted
    review = reviews.get_review(connection, chore.review_id)
    if wanted is None:  # This reads the whole table, so it takes no lock.
        return [Adapt(review.id, adaptations_of_stored(connection, review, work.out.now))]
    locks.lock_mappings(connection, review.source_id, review.source_table)
    review = reviews.get_review(connection, review.id)
    assert review.mapping
    changes = decide(connection, review, wanted)
    retypes = [each for each in changes if each.retypes]
    chores: list[AnyChore] = []
    respelt = {each.after.source for each in changes if not each.retypes}
    if any(each.column in respelt for each in misfits.of_review(connection, review.id)):
        was = published_form(connection, work.source, review.source_table)
        chores = [*rereads(connection, [review], was), Recount(review.id)]
    reviews.remap(connection, review.id, until_retyped(review.mapping, changes))
    announced = len(work.out.events)
    try:
        with connection.transaction():
            if retypes and not chore.keeps_types:
                fixed = reviews.get_review(connection, review.id)
                choices, plan = plan_retypes(connection, fixed, retypes)
                unread = (each.after.source for each in retypes if each.adaptation.is_unread_time)
                plan.questions += [Question(name, "reading") for name in unread]
                chores += carry_out(work, fixed, choices, plan, step.actor)
    except (Conflict, Invalid) as error:
        del work.out.events[announced:]
        if len(retypes) > 1:  # What refuses one column must not keep the others back.
            alone = [each for each in changes if not each.retypes]
            reviews.remap(connection, review.id, until_retyped(review.mapping, alone))
            return chores + [Adapt(review.id, [each.adaptation]) for each in retypes]
        where = {"source": review.source, "table": review.source_table}
        log.info("%r keeps its type: %s", retypes[0].after.name, error, extra=where)
    return chores
