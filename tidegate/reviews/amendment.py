"""The job that takes an approval through the rows that are mirrored already.

It is a list of chores. A large table's retype fills shadow columns first and is approved last, so
until then it has changed nothing and can be cancelled. Any other approval commits first.
"""

import logging
from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from typing import TypeAlias

from msgspec import Struct

from tidegate.corrections.restate import Restate, amending, published_form, restatements
from tidegate.db import locks
from tidegate.db.connections import Connection
from tidegate.db.sessions import lock_to_alter
from tidegate.erasure.rows.job import EraseRows, tasks_after_approval
from tidegate.errors import Conflict, Invalid
from tidegate.holds.receipts import ask_for_snapshot
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Task, Wait, begin, table_job
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.gaps import Loss, record_loss
from tidegate.lineages.rules.state import Decisions
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View
from tidegate.mirror.history import table as history
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.history.record import RecordTable
from tidegate.mirror.history.view import follow_record
from tidegate.mirror.pages import Walk, by_index
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.read.misfits import exact_names
from tidegate.mirror.rules.mapping import Choices, MappedColumn, Mapping
from tidegate.mirror.schema import shadows
from tidegate.mirror.schema.conversion import Conversion, fill_shadow, reread_exact, tidy_exact
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.mirror.write import writes
from tidegate.reviews import misfits
from tidegate.reviews import store as reviews
from tidegate.reviews.adaptation import (
    Adaptation,
    adaptations_of_stored,
    decide,
    plan_retypes,
    until_retyped,
)
from tidegate.reviews.approval import apply_approval, lock_tables, refusal_as_conflict, sample_rows
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.store import Review
from tidegate.row_events.rules import Published

log = logging.getLogger(__name__)

# How long one attempt waits for the transactions that have the table. Its writes wait meanwhile.
_PATIENCE_SECONDS = 0.5


class _Walking(Struct, tag_field="chore"):
    """A chore that visits each page of a table."""

    walk: Walk

    def visit(self, step: Step, table: str, page: str) -> None:
        raise NotImplementedError


class Fill(_Walking, tag="fill"):
    conversion: Conversion

    def visit(self, step: Step, table: str, page: str) -> None:
        fill_shadow(step.connection, table, self.conversion, page)


class Tidy(_Walking, tag="tidy"):
    """Takes out of `_exact` what only the type that has gone needed."""

    name: str
    mapped: dict[int, MappedColumn]

    def visit(self, step: Step, table: str, page: str) -> None:
        tidy_exact(step.connection, table, self.name, self.mapped, page)


class Reread(_Walking, tag="reread"):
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


class Move(_Walking, tag="move"):
    """Writes a schema's rows again, from where `old` has their values."""

    review_id: int
    old: Mapping

    def visit(self, step: Step, table: str, page: str) -> None:
        connection, target = step.connection, _target(step.work, step.scope, self.review_id)
        if self.walk.is_history:
            history.write_again(connection, target, self.old, page)
            return
        # Only the columns that values move out of go NULL. One that is left out keeps its values.
        vacated = {c.name for c in self.old.columns if c.source not in target.mapping.ignored}
        emptied = tuple(name for name in target.foreign_columns if name in vacated)
        rows = writes.Rows()
        for each in reads.rows_in_page(connection, target.source, self.review_id, self.old, page):
            rows.add(
                each.device, each.epoch_rank, [each.key], [image_of(each).row], each.generation
            )
        writes.upsert(connection, replace(target, foreign_columns=emptied), rows)
        moved_to = target.mapping.table
        had_record = "_tg_row" in column_types(connection, target.source, self.old.table)
        if self.old.table != moved_to and target.layout.has_record and had_record:
            record = RecordTable(connection, target.source, moved_to, target.layout)
            record.carry(self.old.table, page)


class Statement(Struct, tag_field="chore", tag="statement"):
    """Builds an index or fills a materialized view. No reader of the mirror waits for it."""

    table: str
    sql: str
    view: View | None = None


class Switch(Struct, tag_field="chore", tag="switch"):
    """Approves the schema, with the filled shadows in the place of the old columns."""

    review_id: int
    choices: Choices
    mapping: Mapping
    filled: list[tuple[str, Conversion]]


class DropShadows(Struct, tag_field="chore", tag="drop_shadows"):
    columns: list[tuple[str, str]]
    """Pairs of a table and a column."""


class EraseAgain(Struct, tag_field="chore", tag="erase_again"):
    """Erases the rows that only a rename shows to be erased ones."""

    task: EraseRows


class Adapt(Struct, tag_field="chore", tag="adapt"):
    """Fits a schema's mapping to values: those that a write has met, or else those in `_exact`."""

    review_id: int
    wanted: list[Adaptation] | None = None


class Recount(Struct, tag_field="chore", tag="recount"):
    """Follows `Reread`: the table's misfits have to be counted again."""

    review_id: int
    ends_upgrade: bool = False


Chore: TypeAlias = (
    Fill
    | Tidy
    | Reread
    | Move
    | Statement
    | Switch
    | DropShadows
    | EraseAgain
    | Adapt
    | Recount
    | Restate
)


class Amend(Task, tag="amendment"):
    chores: list[Chore]

    @property
    def cancellable(self) -> bool:
        return any(isinstance(each, Switch) for each in self.chores)

    def count(self, step: Step) -> int:
        walks = [each.walk for each in self.chores if isinstance(each, _Walking | Restate)]
        walks += [w for e in self.chores if isinstance(e, EraseAgain) for w in e.task.walks]
        for each in self.chores:
            if isinstance(each, Adapt) and any(a.may_retype for a in each.wanted or ()):
                mapping = reviews.get_review(step.connection, each.review_id).mapping
                walks += [Walk(mapping.table)] * 2 if mapping else []  # To fill, and to tidy.
        return sum(each.rows_left(step.connection, step.scope.source) for each in walks)

    def advance(self, step: Step) -> bool:
        if not self.chores:
            return False
        connection, source = step.connection, step.scope.source
        match chore := self.chores[0]:
            case _Walking(walk=walk):
                with refusal_as_conflict(walk.table), by_index(connection):
                    if isinstance(chore, Move):  # It may have to wait, so before the walk moves.
                        _target(step.work, step.scope, chore.review_id)
                    elif isinstance(chore, Reread):
                        step.wait_for_lane(*amending(step, chore.was).lane)
                    if page := walk.next_page(connection, source):
                        chore.visit(step, quoted(source, walk.table), page.where)
                        step.rows += page.rows
                        return True
            case Statement():
                with refusal_as_conflict(chore.table, chore.view):
                    run(connection, chore.sql)
            case Switch():
                # Consumers are told once the rows are final, and tidying still changes them.
                tidying = list(takewhile(lambda each: isinstance(each, Tidy), self.chores[1:]))
                following = [*_switch(step, chore), *tidying]
                following.sort(key=lambda each: isinstance(each, Restate))
                self.chores[1 : 1 + len(tidying)] = following
            case Restate():
                with refusal_as_conflict(chore.walk.table):
                    if chore.advance(step):
                        return True
            case Adapt():
                self.chores[1:1] = _adapt(step, chore)
            case Recount():
                review = reviews.get_review(connection, chore.review_id)
                misfits.ask_for_counts(connection, review)
                if chore.ends_upgrade:
                    misfits.note_reread(connection, review.source_id, review.source_table)
            case DropShadows():
                _drop_shadows(step, chore)
            case EraseAgain():
                if chore.task.advance(step):
                    return True
        del self.chores[0]
        # The next chore may be long, so it gets a transaction that holds none of this one's locks.
        if not step.is_first:
            step.end()
        return bool(self.chores)

    def turn_back(self) -> bool:
        (filled,) = (each.filled for each in self.chores if isinstance(each, Switch))
        self.chores = [DropShadows([(table, each.shadow or "") for table, each in filled])]
        for table, each in filled:
            mapped = {review_id: old for review_id, (old, _) in each.mapped.items()}
            self.chores.append(Tidy(_walk(table, filled[0][0]), each.name, mapped))
        return True

    def give_up(self) -> bool:
        if self.cancellable:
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
    chores = _begin(work, review, choices, plan, actor)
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
    chores: list[Chore] = [Adapt(each.id) for each in approved]
    chores += [*_rereads(connection, approved), Recount(first.id, ends_upgrade=True)]
    scope = Scope(first.source_id, first.source, first.source_table)
    jobs.create(connection, scope, Amend(chores), jobs.OWN_ACTOR)


def _rereads(
    connection: Connection, approved: list[Review], was: Published | None = None
) -> list[Chore]:
    tables = sorted({each.mapping.table for each in approved if each.mapping})
    histories = sorted(history.history_tables(connection, approved[0].source, tables))
    return [Reread(Walk(name, is_history=name in histories), was) for name in (*tables, *histories)]


def _adapt(step: Step, chore: Adapt) -> list[Chore]:
    work, connection, wanted = step.work, step.connection, chore.wanted
    review = reviews.get_review(connection, chore.review_id)
    if wanted is None:  # This reads the whole table, so it takes no lock.
        return [Adapt(review.id, adaptations_of_stored(connection, review, work.out.now))]
    locks.lock_mappings(connection, review.source_id, review.source_table)
    review = reviews.get_review(connection, review.id)
    assert review.mapping
    changes = decide(connection, review, wanted)
    retypes = [each for each in changes if each.retypes]
    chores: list[Chore] = []
    respelt = {each.after.source for each in changes if not each.retypes}
    if any(each.column in respelt for each in misfits.of_review(connection, review.id)):
        was = published_form(connection, work.source, review.source_table)
        chores = [*_rereads(connection, [review], was), Recount(review.id)]
    reviews.remap(connection, review.id, until_retyped(review.mapping, changes))
    announced = len(work.out.events)
    try:
        with connection.transaction():
            if retypes:
                fixed = reviews.get_review(connection, review.id)
                choices, plan = plan_retypes(connection, fixed, retypes)
                unread = (each.after.source for each in retypes if each.adaptation.is_unread_time)
                plan.questions += [Question(name, "reading") for name in unread]
                chores += _begin(work, fixed, choices, plan, step.actor)
    except (Conflict, Invalid) as error:
        del work.out.events[announced:]
        if len(retypes) > 1:  # What refuses one column must not keep the others back.
            alone = [each for each in changes if not each.retypes]
            reviews.remap(connection, review.id, until_retyped(review.mapping, alone))
            return chores + [Adapt(review.id, [each.adaptation]) for each in retypes]
        where = {"source": review.source, "table": review.source_table}
        log.info("%r keeps its type: %s", retypes[0].after.name, error, extra=where)
    return chores


def _begin(
    work: UnitOfWork, review: Review, choices: Choices, plan: Plan, actor: str
) -> list[Chore]:
    if plan.is_large and plan.conversions:
        return _prepare(work, review, choices, plan, actor)
    return _approve(work, review, plan, actor)


def _prepare(
    work: UnitOfWork, review: Review, choices: Choices, plan: Plan, actor: str
) -> list[Chore]:
    """Add the shadow columns, and return the chores of a large table's retype."""
    connection, table, filled = work.connection, plan.mapping.table, plan.all_conversions
    if plan.impact.obstacles:
        raise Conflict("; ".join(plan.impact.obstacles))
    lock_tables(connection, review.source, plan, _PATIENCE_SECONDS)
    with refusal_as_conflict(table):
        builds = shadows.add_shadows(connection, plan, review.source)
    with connection.transaction(force_rollback=True):  # Learn now what Postgres would refuse then.
        trial = UnitOfWork(connection, work.source, Decisions(work.out.now))
        apply_approval(trial, review, plan, actor)
    chores: list[Chore] = [Fill(_walk(holder, table), each) for holder, each in filled]
    chores += [Statement(table, each) for each in builds]
    chores.append(Switch(review.id, choices, plan.mapping, filled))
    for holder, each in filled:
        name = plan.renamed.get(each.name, each.name)
        name = name if holder == table else history.history_column(name)
        mapped = {review_id: new for review_id, (_, new) in each.mapped.items()}
        chores.append(Tidy(_walk(holder, table), name, mapped))
    return chores


def _switch(step: Step, chore: Switch) -> list[Chore]:
    work, connection = step.work, step.connection
    review = reviews.get_review(connection, chore.review_id)
    locks.lock_mappings(connection, review.source_id, review.source_table)
    samples = sample_rows(connection, review)
    plan = plan_approval(connection, review, chore.choices, samples, chore.mapping)
    if plan.all_conversions != chore.filled:
        raise Conflict(f"somebody has changed the columns of {plan.mapping.table!r} meanwhile")
    lock_tables(connection, review.source, plan, _PATIENCE_SECONDS)
    with refusal_as_conflict(plan.mapping.table):
        shadows.swap_indexes(connection, plan, review.source)
    return _approve(work, review, plan, step.actor)


def _drop_shadows(step: Step, chore: DropShadows) -> None:
    connection, source = step.connection, step.scope.source
    present = existing(connection, source, [table for table, _ in chore.columns])
    if present:
        tables = [quoted(source, table) for table in sorted(present)]
        lock_to_alter(connection, tables, _PATIENCE_SECONDS)
    for table, name in (pair for pair in chore.columns if pair[0] in present):
        with refusal_as_conflict(table):
            run(connection, f"ALTER TABLE {quoted(source, table)} DROP IF EXISTS {quoted(name)}")


def _approve(work: UnitOfWork, before: Review, plan: Plan, actor: str) -> list[Chore]:
    """Approve the schema, and return what that leaves to do to the mirrored rows."""
    was = published_form(work.connection, work.source, before.source_table)
    apply_approval(work, before, plan, actor, _PATIENCE_SECONDS)
    table = plan.mapping.table
    old = plan.after_ddl(before.id, before.mapping) if before.mapping else plan.mapping
    target = Targets(work).get(before.source_table, before.id)
    assert target
    chores: list[Chore] = []
    with refusal_as_conflict(table):
        in_history = history.follow_amendment(work.connection, target, old, plan.renamed)
        plan.refreshed += follow_record(work.connection, before.source, table, plan.renamed)
        if plan.repairs or plan.needs_snapshot or table != old.table:
            _tell_lineages(work, before, plan, old.table)
    if plan.moves_values:
        chores.append(Move(Walk(old.table), before.id, old))
        if in_history:
            chores.append(Move(Walk(in_history.table, is_history=True), before.id, in_history))
    chores += [Statement(table, view.refresh, view) for view in plan.refreshed]
    chores += map(EraseAgain, tasks_after_approval(work, before))
    chores += [Statement(table, each) for each in plan.later_ddl]
    return [*chores, *restatements(work.connection, work.source, before, plan, was)]


def _tell_lineages(work: UnitOfWork, before: Review, plan: Plan, old_table: str) -> None:
    """Note where the lineages' rows are now, and ask for snapshots of what the mirror lacks."""
    connection, table = work.connection, plan.mapping.table
    wanted = LineageFilter(before.source, None, before.source_table)
    senders = set(
        lineages.ids_with_schema(connection, before.source_id, before.source_table, before.id)
    )
    # A lineage may have rows of a schema that it no longer sends, so this looks at every one.
    for lineage in work.lock([each.id for each in lineages.all_lineages(connection, wanted)]):
        lacks = plan.repairs and table in lineage.mirror_tables
        if old_table in lineage.mirror_tables:
            if lineage.id in senders:
                lineage.wrote_to(table)
                lacks |= plan.needs_snapshot
            elif table not in lineage.mirror_tables:
                lineage.mirror_tables.insert(0, table)
        if lacks and lineage.chained:
            ask_for_snapshot(work, lineage)
        elif lacks:
            record_loss(lineage, Loss.NO_SNAPSHOT, work.out)


def _target(work: UnitOfWork, scope: Scope, review_id: int) -> writes.Target:
    assert scope.source_table
    if not (target := Targets(work).get(scope.source_table, review_id)):
        raise Wait
    return target


def _walk(table: str, mirror: str) -> Walk:
    return Walk(table, is_history=table != mirror)
