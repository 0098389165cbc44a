"""What an approval leaves to do to the rows that are mirrored already, as a list of chores.

A large table's retype fills shadow columns first and is approved last, so until then it has
changed nothing and can be cancelled. Any other approval commits first.
"""

from dataclasses import replace
from typing import TypeAlias

from msgspec import Struct

from tidegate.corrections.restate import Restate, published_form, restatements
from tidegate.db import locks
from tidegate.db.sessions import lock_to_alter
from tidegate.erasure.rows.job import EraseRows, tasks_after_approval
from tidegate.errors import Conflict
from tidegate.holds.receipts import ask_for_snapshot
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs.rules import Scope
from tidegate.jobs.steps import Step, Wait
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.gaps import Loss, record_loss
from tidegate.lineages.rules.state import Decisions
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View
from tidegate.mirror.history import table as history
from tidegate.mirror.history.record import RecordTable
from tidegate.mirror.history.view import follow_record
from tidegate.mirror.pages import Walk
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.rules.mapping import Choices, MappedColumn, Mapping
from tidegate.mirror.schema import shadows
from tidegate.mirror.schema.conversion import Conversion, fill_shadow, tidy_exact
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.mirror.write import writes
from tidegate.publications.built_in import publish_left_out
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import apply_approval, lock_tables, refusal_as_conflict, sample_rows
from tidegate.reviews.store import Review

# How long one attempt waits for the transactions that have the table. Its writes wait meanwhile.
_PATIENCE_SECONDS = 0.5


class Walking(Struct, tag_field="chore"):
    """A chore that visits each page of a table."""

    walk: Walk

    def visit(self, step: Step, table: str, page: str) -> None:
        raise NotImplementedError


class Fill(Walking, tag="fill"):
    conversion: Conversion
    all_fit: bool = True
    """Whether both types have held every value so far."""

    def visit(self, step: Step, table: str, page: str) -> None:
        self.all_fit &= fill_shadow(step.connection, table, self.conversion, page)


class Tidy(Walking, tag="tidy"):
    """Takes out of `_exact` what only the type that has gone needed."""

    name: str
    mapped: dict[int, MappedColumn]

    def visit(self, step: Step, table: str, page: str) -> None:
        tidy_exact(step.connection, table, self.name, self.mapped, page)


class Move(Walking, tag="move"):
    """Writes a schema's rows again, from where `old` has their values."""

    review_id: int
    old: Mapping

    def visit(self, step: Step, table: str, page: str) -> None:
        connection, target = step.connection, target_of(step.work, step.scope, self.review_id)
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
    keeps_values: bool = False
    """Whether each shadow equals its column. No row has to be written a second time then."""


class DropShadows(Struct, tag_field="chore", tag="drop_shadows"):
    columns: list[tuple[str, str]]
    """Pairs of a table and a column."""


class EraseAgain(Struct, tag_field="chore", tag="erase_again"):
    """Erases the rows that only a rename shows to be erased ones."""

    task: EraseRows


Chore: TypeAlias = Fill | Tidy | Move | Statement | Switch | DropShadows | EraseAgain | Restate


def carry_out(
    work: UnitOfWork, review: Review, choices: Choices, plan: Plan, actor: str
) -> list[Chore]:
    """Begin with a plan, and return the chores that are left. Hold the lock on mappings."""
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
    chores: list[Chore] = [Fill(walk_over(holder, table), each) for holder, each in filled]
    chores += [Statement(table, each) for each in builds]
    may_keep_values = all(each.is_between_numbers for _, each in filled)
    chores.append(Switch(review.id, choices, plan.mapping, filled, may_keep_values))
    for holder, each in filled:
        name = plan.renamed.get(each.name, each.name)
        name = name if holder == table else history.history_column(name)
        mapped = {review_id: new for review_id, (_, new) in each.mapped.items()}
        chores.append(Tidy(walk_over(holder, table), name, mapped))
    return chores


def switch(step: Step, chore: Switch) -> list[Chore]:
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
    return _approve(work, review, plan, step.actor, keeps_values=chore.keeps_values)


def drop_shadows(step: Step, chore: DropShadows) -> None:
    connection, source = step.connection, step.scope.source
    present = existing(connection, source, [table for table, _ in chore.columns])
    if present:
        tables = [quoted(source, table) for table in sorted(present)]
        lock_to_alter(connection, tables, _PATIENCE_SECONDS)
    for table, name in (pair for pair in chore.columns if pair[0] in present):
        with refusal_as_conflict(table):
            run(connection, f"ALTER TABLE {quoted(source, table)} DROP IF EXISTS {quoted(name)}")


def _approve(
    work: UnitOfWork, before: Review, plan: Plan, actor: str, *, keeps_values: bool = False
) -> list[Chore]:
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
    if before.mapping and set(before.mapping.ignored) - set(plan.mapping.ignored):
        # Or a device would begin its snapshot, and still leave the column out.
        publish_left_out(work.connection, before.source_id, at_once=True)
    if plan.moves_values:
        chores.append(Move(Walk(old.table), before.id, old))
        if in_history:
            chores.append(Move(Walk(in_history.table, is_history=True), before.id, in_history))
    chores += [Statement(table, view.refresh, view) for view in plan.refreshed]
    chores += map(EraseAgain, tasks_after_approval(work, before))
    chores += [Statement(table, each) for each in plan.later_ddl]
    where = (work.connection, work.source, before)
    return [*chores, *restatements(*where, plan, was, keeps_values=keeps_values)]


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


def target_of(work: UnitOfWork, scope: Scope, review_id: int) -> writes.Target:
    assert scope.source_table
    if not (target := Targets(work).get(scope.source_table, review_id)):
        raise Wait
    return target


def walk_over(table: str, mirror: str) -> Walk:
    return Walk(table, is_history=table != mirror)
