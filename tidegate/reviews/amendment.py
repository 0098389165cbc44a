"""The job that amends a mirror. It does the `chores` of an approval, and those of `adapting`."""

from itertools import takewhile

from tidegate.corrections.restate import Restate, amending
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task, begin, table_job
from tidegate.mirror.pages import Walk, by_index
from tidegate.mirror.rules.mapping import Choices
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.tables import quoted, run
from tidegate.reviews import store as reviews
from tidegate.reviews.adaptation import (
    Adaptation,
)
from tidegate.reviews.adapting import Adapt, AnyChore, Recount, Reread, adapt, rereads
from tidegate.reviews.approval import refusal_as_conflict
from tidegate.reviews.chores import (
    DropShadows,
    EraseAgain,
    Fill,
    Move,
    Statement,
    Switch,
    Tidy,
    Walking,
    carry_out,
    drop_shadows,
    switch,
    target_of,
    walk_over,
)
from tidegate.reviews.store import Review


class Amend(Task, tag="amendment"):
    chores: list[AnyChore]

    @property
    def cancellable(self) -> bool:
        return bool(self._switch) or (
            bool(self.chores) and all(isinstance(e, Adapt) and e.may_retype for e in self.chores)
        )

    @property
    def _switch(self) -> Switch | None:
        return next((each for each in self.chores if isinstance(each, Switch)), None)

    def count(self, step: Step) -> int:
        chores = self.chores
        if self._switch and self._switch.keeps_values:
            chores = [each for each in chores if not isinstance(each, Tidy)]
        walks = [each.walk for each in chores if isinstance(each, Walking | Restate)]
        walks += [w for e in self.chores if isinstance(e, EraseAgain) for w in e.task.walks]
        for each in self.chores:
            if isinstance(each, Adapt) and each.may_retype:
                mapping = reviews.get_review(step.connection, each.review_id).mapping
                walks += [Walk(mapping.table)] * 2 if mapping else []  # To fill, and to tidy.
        return sum(each.rows_left(step.connection, step.scope.source) for each in walks)

    def advance(self, step: Step) -> bool:
        if not self.chores:
            return False
        connection, source = step.connection, step.scope.source
        match chore := self.chores[0]:
            case Walking(walk=walk):
                with refusal_as_conflict(walk.table), by_index(connection):
                    if isinstance(chore, Move):  # It may have to wait, so before the walk moves.
                        target_of(step.work, step.scope, chore.review_id)
                    elif isinstance(chore, Reread):
                        step.wait_for_lane(*amending(step, chore.was).lane)
                    if page := walk.next_page(connection, source):
                        chore.visit(step, quoted(source, walk.table), page.where)
                        step.rows += page.rows
                        return True
                if isinstance(chore, Fill) and self._switch:
                    self._switch.keeps_values &= chore.all_fit
            case Statement():
                with refusal_as_conflict(chore.table, chore.view):
                    run(connection, chore.sql)
            case Switch():
                # Consumers are told once the rows are final, and tidying still changes them.
                tidying = list(takewhile(lambda each: isinstance(each, Tidy), self.chores[1:]))
                following = [*switch(step, chore), *(() if chore.keeps_values else tidying)]
                following.sort(key=lambda each: isinstance(each, Restate))
                self.chores[1 : 1 + len(tidying)] = following
            case Restate():
                with refusal_as_conflict(chore.walk.table):
                    if chore.advance(step):
                        return True
            case Adapt():
                self.chores[1:1] = adapt(step, chore)
            case Recount():
                chore.run(connection)
            case DropShadows():
                drop_shadows(step, chore)
            case EraseAgain():
                if chore.task.advance(step):
                    return True
        del self.chores[0]
        # The next chore may be long, so it gets a transaction that holds none of this one's locks.
        if not step.is_first:
            step.end()
        return bool(self.chores)

    def turn_back(self) -> bool:
        if not self._switch:
            adapting = (each for each in self.chores if isinstance(each, Adapt))
            self.chores = [Adapt(e.review_id, e.wanted, keeps_types=True) for e in adapting]
            return True
        filled = self._switch.filled
        self.chores = [DropShadows([(table, each.shadow or "") for table, each in filled])]
        for table, each in filled:
            mapped = {review_id: old for review_id, (old, _) in each.mapped.items()}
            self.chores.append(Tidy(walk_over(table, filled[0][0]), each.name, mapped))
        return True

    def give_up(self) -> bool:
        if self._switch:
            return self.turn_back()
        # Moved values have no way back. But the mirror is right without an index or a view,
        # and verify reports the cells that could not be read again.
        return isinstance(self.chores[0], Statement | Reread) and bool(self.chores.pop(0))


def begin_amendment(
    work: UnitOfWork, review: Review, choices: Choices, plan: Plan, actor: str
) -> int | None:
    """Carry out a plan, and return the job that does the rest of it, if there is one.

    The caller holds the lock on mappings.
    """
    scope = Scope(review.source_id, review.source, review.source_table)
    chores: list[AnyChore] = [*carry_out(work, review, choices, plan, actor)]
    if plan.is_large and chores:  # The tables may be locked, so this transaction has to end.
        return jobs.create(work.connection, scope, Amend(chores), actor)
    return begin(work.connection, scope, Amend(chores), actor, work)


def begin_adapting(work: UnitOfWork, review: Review, wanted: list[Adaptation]) -> None:
    """Begin the job that fits a mapping to values, unless another write or a job is ahead."""
    connection, table = work.connection, review.source_table
    is_mine = locks.try_lock_values(connection, review.source_id, table)
    if is_mine and not table_job(connection, review.source_id, table):
        scope = Scope(review.source_id, review.source, table)
        jobs.create(connection, scope, Amend([Adapt(review.id, wanted)]), jobs.OWN_ACTOR)


def begin_rereading(connection: Connection, approved: list[Review]) -> None:
    """Begin the job that corrects what an earlier release stored of one table's schemas."""
    first = approved[0]
    chores: list[AnyChore] = [Adapt(each.id) for each in approved]
    chores += [*rereads(connection, approved), Recount(first.id, ends_upgrade=True)]
    scope = Scope(first.source_id, first.source, first.source_table)
    jobs.create(connection, scope, Amend(chores), jobs.OWN_ACTOR)
