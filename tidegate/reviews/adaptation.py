"""Decides how Tidegate fits a mapping to a column's values by itself, where that loses nothing.

A write that meets such values stages its rows, and begins an amendment with the chore `Adapt`.
"""

from collections.abc import Mapping as Lookup
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.mirror.dependents import definition_of, is_published, views_of
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.history.table import history_tables
from tidegate.mirror.history.view import record_views
from tidegate.mirror.read.misfits import exact_names, exact_values, holds_values
from tidegate.mirror.rules.evidence import adapted, is_placeholder, is_unread_time
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType, MappedColumn, Mapping
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.mirror.schema.plan import Plan
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.proposal import evidence_of
from tidegate.reviews.rules.schema import TableSchema
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value


class Adaptation(Struct, frozen=True):
    """What one column should become. It has no values, which might have to be erased one day."""

    before: MappedColumn
    if_empty: MappedColumn
    otherwise: MappedColumn
    is_unread_time: bool

    @property
    def may_retype(self) -> bool:
        return {self.if_empty.type, self.otherwise.type} != {self.before.type}


class Change(Struct, frozen=True):
    """An adaptation, once it is known whether the column is empty."""

    adaptation: Adaptation
    after: MappedColumn
    is_empty: bool

    @property
    def retypes(self) -> bool:
        return self.after.type is not self.adaptation.before.type


def adaptations(
    schema: TableSchema, odd: Lookup[MappedColumn, Sequence[Value]], now: datetime
) -> list[Adaptation]:
    """Return the changes that these columns' values call for."""
    found = []
    for column, values in odd.items():
        telling = values if column.is_seen else (v for v in values if not is_placeholder(v, column))
        if not (evidence := evidence_of(schema, column.source, telling, now)).values:
            continue
        unchanged = replace(column, is_seen=True)
        otherwise = adapted(unchanged, evidence)
        if_empty = otherwise if column.is_seen else adapted(column, evidence)
        if not otherwise == if_empty == unchanged:
            is_unread = is_unread_time(if_empty, evidence)
            found.append(Adaptation(column, if_empty, otherwise, is_unread))
    return found


def adaptations_of_stored(
    connection: Connection, review: Review, now: datetime
) -> list[Adaptation]:
    """Return the changes that the values in `_exact` call for."""
    assert review.mapping
    holders = holders_of(connection, review.source, {review.id: review.mapping})
    own = f"_schema = {review.id}"
    names = {name for each in holders for name in exact_names(connection, each.relation, own)}
    odd = {
        column: values
        for column in review.mapping.columns
        if column.source in names
        and (values := exact_values(connection, holders, review.id, column.source))
    }
    return adaptations(review.schema, odd, now)


def decide(connection: Connection, review: Review, wanted: Sequence[Adaptation]) -> list[Change]:
    """Settle the adaptations that still apply. The caller holds the lock on mappings."""
    assert review.mapping
    mappings = reviews.mappings_by_id(connection, review.source_id, review.source_table)
    holders, changes = holders_of(connection, review.source, mappings), []
    for each in (each for each in wanted if each.before in review.mapping.columns):
        # Schemas share a column's type, but each has its own way to write the values.
        retypes = each.if_empty.type is not each.before.type
        is_empty = not each.before.is_seen and not holds_values(
            connection, holders, review.id, each.before.source, of_any_schema=retypes
        )
        changes.append(Change(each, each.if_empty if is_empty else each.otherwise, is_empty))
    return changes


def until_retyped(mapping: Mapping, changes: Sequence[Change]) -> Mapping:
    """Return the mapping with the changes that need no DDL, and with the other columns fixed.

    So if a retype is refused or cancelled, writes go on, and its misfits open the review.
    """
    new = {
        each.after.source: replace(each.adaptation.before, is_fixed=True)
        if each.retypes
        else each.after
        for each in changes
    }
    return replace(mapping, columns=tuple(new.get(each.source, each) for each in mapping.columns))


def plan_retypes(
    connection: Connection, review: Review, changes: Sequence[Change]
) -> tuple[Choices, Plan]:
    """Plan changes of type. Raises `Conflict` or `Invalid` if an operator has to decide."""
    choices = Choices(columns={c.after.source: ColumnChoice(fitted=c.after) for c in changes})
    plan = plan_approval(connection, review, choices, [])
    if plan.repairs or plan.needs_snapshot or plan.moves_values:
        raise Conflict("somebody has dropped a part of the table")
    if {each.name for each in plan.conversions} != {each.after.name for each in changes}:
        raise Conflict("somebody has changed a column's type")
    for conversion in plan.conversions:
        if any(old.is_fixed for r, (old, _) in conversion.mapped.items() if r != review.id):
            raise Conflict(f"the type of {conversion.name!r} was chosen for another schema")
    if is_published(connection, review.source, plan.mapping.table):
        raise Conflict("a logical replica may have the table, and would keep the old type")
    integers = [
        each.after.name
        for each in changes
        if each.adaptation.before.type is ColumnType.BIGINT and not each.is_empty
    ]
    table = [plan.mapping.table]
    beside = [*history_tables(connection, review.source, table)]
    beside += record_views(connection, review.source, table)
    for view in views_of(connection, review.source, *table, *beside):
        if view.uses(integers) and " / " in definition_of(connection, view)[0]:
            raise Conflict(f"the {view.kind} {view} may rely on division dropping the remainder")
    return choices, plan
