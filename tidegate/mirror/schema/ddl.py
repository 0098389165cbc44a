"""Works out what approving a schema would do: its mapping, and the DDL. Nothing is changed.

The plan starts from the table as it really is, so approving again also repairs one that was
damaged by hand. No plan drops a column or its data.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from tidegate.db import clock
from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.erasure import erased_columns
from tidegate.erasure.rules import leave_out_erased
from tidegate.errors import Invalid
from tidegate.mirror.dependents import definition_of, indexes_of, views_of
from tidegate.mirror.history.table import history_column, history_table, history_tables
from tidegate.mirror.history.view import record_views
from tidegate.mirror.layout import (
    Layout,
    add_mirrored_at,
    layouts,
    mirrored_at_definition,
    name_mirrored_at,
)
from tidegate.mirror.rules.mapping import (
    RECORD_COLUMNS,
    RESIDUE,
    SPARE_GENERATION_COLUMN,
    Choices,
    ColumnChoice,
    Mapping,
    check_name,
    free_name,
)
from tidegate.mirror.schema import impact, partition_plan, shadows
from tidegate.mirror.schema.alteration import (
    Alteration,
    check_unoccupied,
    column_definition,
    history_only_columns,
)
from tidegate.mirror.schema.conversion import Conversion
from tidegate.mirror.schema.impact import Dependents
from tidegate.mirror.schema.indexes import plan_indexes
from tidegate.mirror.schema.left_out import find_suspects, left_out_warnings
from tidegate.mirror.schema.partitions import PartitionedTable
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.schema.values import StoredMisfits, assess_values
from tidegate.mirror.tables import column_types, existing, names_in_use, quoted
from tidegate.reviews import store as reviews
from tidegate.reviews.models import Effect
from tidegate.reviews.rules.proposal import MAX_TABLE_COLUMNS, propose
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value
from tidegate.sources.rules import Policy
from tidegate.sources.store import get_source

_SQL = load_queries(__name__)


def plan_approval(
    connection: Connection,
    review: Review,
    choices: Choices,
    samples: Sequence[dict[str, Value]],
    prepared: Mapping | None = None,
) -> Plan:
    """Work out the mapping and the DDL. Raises `Invalid` for choices that cannot be followed.

    `prepared` is the mapping of an earlier plan, whose shadow columns are there by now.
    """
    erased = erased_columns.of_table(connection, review.source, review.source_table)
    choices = decided = leave_out_erased(choices, review.schema.names, erased)
    now = clock.now()
    stored = StoredMisfits(connection, review, now)
    if not any(each.fitted for each in choices.columns.values()):
        choices = stored.with_fixes(choices)
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    others = [other for other in approved if other.id != review.id]
    base = reviews.compared_with(connection, review)
    precedents = [each.mapping for each in (review, base, *others) if each and each.mapping]
    table = _table(connection, review, base, choices.table)
    present = column_types(connection, review.source, table)
    suspects = {
        name: was
        for name, was in find_suspects(connection, review, approved, samples).items()
        if choices.columns.get(name, ColumnChoice()) == ColumnChoice()
    }
    columns = choices.columns | dict.fromkeys(suspects, ColumnChoice(ignore=True))
    choices = structs.replace(choices, columns=columns)
    taken = {*present, *history_only_columns(connection, review, table, present)}
    proposal = propose(review.schema, samples, table, precedents, choices, taken, now)
    plan = Plan(prepared or proposal.mapping, proposal.notes, suspects=suspects)
    plan.renames = impact.offered_renames(connection, review)
    impact.require_choices(plan.impact, plan.renames, plan.names, decided)
    assess_values(plan, review, samples, stored, present)
    plan.questions += [Question(name, "no_room") for name in proposal.no_room]
    if base and not review.mapping:
        ignored = set(plan.mapping.ignored)
        plan.questions += [
            q for q in base.questions if q.reason == "no_room" and q.column in ignored
        ]
    plan.impact.warnings += proposal.warnings
    lost = _written(approved, table) - present.keys()
    plan.repairs = bool(lost & plan.names if present else lost)
    known = layouts(connection, review.source_id, [review.source_table])
    plan.layout = known.get(table, Layout())
    if present:
        if plan.layout.mirrored_at in plan.names:
            raise Invalid(f"the column name {plan.layout.mirrored_at!r} is reserved")
        check_unoccupied(connection, review, approved, plan.mapping)
        Alteration(plan, review, approved, choices, present).decide()
        tables = [table, *history_tables(connection, review.source, [table])]
        if plan.conversions or choices.indexes:
            plan.is_large = bool(prepared) or shadows.is_large(connection, review.source, tables)
        _alter(connection, plan, review.source)
        _keep_mirrored_at(connection, plan, review, lost | present.keys())
        plan.locked = tables if plan.ddl else []
        partitioning = partition_plan.for_existing_table(plan, choices.partition)
        plan.layout = Layout(plan.layout.mirrored_at, partitioning)
    else:
        partitioning = partition_plan.for_new_table(
            connection, plan, review, choices.partition, samples
        )
        plan.layout = Layout(name_mirrored_at(lost | plan.names), partitioning)
        _create(connection, plan, review)
        if not partitioning and any(each.partitioning for each in known.values()):
            plan.notes.append(f"{table!r} is not partitioned, unless you choose that again")
    plan_indexes(connection, plan, review, choices.indexes)
    if review.mapping:
        _follow_up(connection, plan, review.source, review.mapping)
    if precedents:
        _check_what_is_left(connection, plan, review, precedents[0], choices)
    plan.impact.warnings += left_out_warnings(review, plan.mapping, suspects)
    if plan.needs_snapshot or plan.repairs:
        plan.notes.append("devices are asked for a snapshot, to fill in what the mirror lacks")
    if not present and review.schema.kind == "rows" and _keeps_deleted(connection, review):
        plan.notes.append(
            f"rows that devices delete will be kept, and shown in {table + '__all'!r}. To keep"
            " none, set the policy's history to displaced"
        )
    return plan


def _keeps_deleted(connection: Connection, review: Review) -> bool:
    # A configuration file is planned before its sources exist.
    policy = get_source(connection, review.source).policy if review.source_id else Policy()
    return policy.recording(review.source_table).history != "displaced"


def register_table(connection: Connection, review: Review, plan: Plan) -> None:
    values = [review.source_id, plan.mapping.table, review.source_table, review.schema.kind]
    partitioning = plan.layout.partitioning and as_json(plan.layout.partitioning)
    connection.execute(_SQL["register"], [*values, plan.layout.mirrored_at, partitioning])


def _written(approved: Sequence[Review], table: str) -> set[str]:
    mappings = [each.mapping for each in approved if each.mapping and each.mapping.table == table]
    return {column.name for mapping in mappings for column in mapping.columns}


def _table(connection: Connection, review: Review, base: Review | None, chosen: str | None) -> str:
    names = {"id": review.source_id, "name": review.source}
    owners = connection.execute(_SQL["names"], names).fetchall()
    own = [review.source_table, review.schema.kind]
    taken = {name for name, *owner in owners if owner != own}
    if chosen is not None:
        if check_name(chosen) in taken:
            said = f"{chosen!r} is taken by something other than this table's mirror"
            if old := next((table for name, table, _ in owners if name == chosen), None):
                said += f". If this is {old!r} renamed, set renamed_from in the agent's config"
            raise Invalid(said)
        return chosen
    for earlier in (review, base):
        if earlier and earlier.mapping and earlier.mapping.table not in taken:
            return earlier.mapping.table
    return free_name(review.source_table, taken)


def _create(connection: Connection, plan: Plan, review: Review) -> None:
    if not connection.execute(_SQL["schema_exists"], [review.source]).rowcount:
        plan.ddl.append(f"CREATE SCHEMA {quoted(review.source)}")
    table, telemetry = quoted(review.source, plan.mapping.table), review.schema.kind == "telemetry"
    # Indexes share their names with tables, and a renamed table keeps its indexes.
    seed = f"{plan.mapping.table}/{review.id}/{review.action_version}"
    index = f"_tg_{hashlib.sha256(seed.encode()).hexdigest()[:16]}"
    generation = SPARE_GENERATION_COLUMN if "_generation" in plan.names else "_generation"
    partitioning = plan.layout.partitioning
    assert plan.layout.mirrored_at
    lines = [
        '_device text COLLATE "C" NOT NULL',
        *(["_ts timestamptz NOT NULL", "_row_id text"] if telemetry else []),
        *map(column_definition, plan.mapping.columns),
        "_exact jsonb",
        # In this order Postgres pads none of these: two integers, then 8 bytes each, then text.
        *([] if telemetry else [f"{generation} integer NOT NULL DEFAULT 1"]),
        "_epoch integer NOT NULL",
        mirrored_at_definition(plan.layout.mirrored_at),
        "_seq bigint NOT NULL",
        "_schema bigint NOT NULL",
        *([] if telemetry else [f"{name} {kind}" for name, kind in RECORD_COLUMNS.items()]),
        f"{RESIDUE} jsonb",
        '_key text COLLATE "C" NOT NULL',
        *([] if partitioning else [f"CONSTRAINT {index} PRIMARY KEY (_device, _key)"]),
    ]
    create = f"CREATE TABLE {table} (\n    " + ",\n    ".join(lines) + "\n)"
    if partitioning:
        plan.ddl.append(f"{create} PARTITION BY RANGE ({quoted(partitioning.column)})")
        ((now,),) = connection.execute("SELECT now() AT TIME ZONE 'UTC'")
        taken = {plan.mapping.table, *names_in_use(connection, review.source)}
        plan.ddl += PartitionedTable(
            review.source, plan.mapping.table, partitioning
        ).first_partitions(now, taken)
    else:
        plan.ddl.append(create)
    if telemetry:
        plan.ddl.append(f"CREATE INDEX {index}_time ON {table} (_device, _ts)")


def _alter(connection: Connection, plan: Plan, source: str) -> None:
    """Write the DDL for the decided changes.

    Postgres retypes no column that a view reads, so those views are dropped and made again. That
    comes before any rename, since their definitions have the old names.
    """
    table = quoted(source, plan.mapping.table)
    dependents = _dependents(connection, source, plan.mapping.table)
    rebuilt = dependents.views_reading([each.name for each in plan.conversions])
    if plan.is_large:
        plan.conversions = shadows.with_shadows(plan.conversions)
    for view in reversed(rebuilt):
        plan.add_for_view(view, [view.drop])
    for conversion in plan.conversions:
        plan.ddl += conversion.statements(table)
    if history := history_table(connection, source, plan.mapping.table):
        for conversion in _in_history(connection, source, history, plan.conversions):
            plan.ddl += conversion.statements(quoted(source, history))
            plan.history_conversions.append((history, conversion))
    if plan.is_large and plan.conversions:
        shadows.follow_columns(connection, plan, source)
    for view in rebuilt:
        plan.add_for_view(view, definition_of(connection, view))
    plan.refreshed = [view for view in rebuilt if view.materialized and view.populated]
    for name, new_name in plan.renamed.items():
        plan.ddl.append(f"ALTER TABLE {table} RENAME COLUMN {quoted(name)} TO {quoted(new_name)}")
    plan.ddl += [f"ALTER TABLE {table} ADD COLUMN {column_definition(each)}" for each in plan.added]
    impact.warn_of_conversions(plan.impact, plan.conversions, dependents)
    plan.impact.add(dependents.using(plan.renamed), Effect.FOLLOWS_RENAME, plan.renamed)


def _keep_mirrored_at(connection: Connection, plan: Plan, review: Review, taken: set[str]) -> None:
    """Add `_mirrored_at` to a table that lacks it and has room."""
    if plan.layout.mirrored_at:
        return
    table = quoted(review.source, plan.mapping.table)
    ((used,),) = connection.execute(_SQL["columns_used"], [table])
    if used + len(plan.added) + len(plan.conversions) < MAX_TABLE_COLUMNS:
        name = name_mirrored_at(taken | plan.names)
        plan.layout = Layout(name, plan.layout.partitioning)
        plan.ddl += add_mirrored_at(table, name)


def _check_what_is_left(
    connection: Connection, plan: Plan, review: Review, old: Mapping, choices: Choices
) -> None:
    """Find what devices wrote until now, and do not write with this mapping."""
    record = record_views(connection, review.source, [old.table])
    dependents = _dependents(connection, review.source, old.table, record)
    left = None
    if old.table == plan.mapping.table:
        written, sent = plan.names, review.schema.names
        names = [column.name for column in old.columns if column.source in sent]
        left = [name for name in names if plan.renamed.get(name, name) not in written]
    impact.warn_of_stale(plan.impact, old, left, dependents, choices.allow_stale_views)
    if left is not None and not review.mapping:
        earlier = [each.mapping for each in impact.predecessors(connection, review) if each.mapping]
        dropped = impact.dropped_columns(earlier, review.schema, plan.mapping)
        impact.warn_of_dropped(plan.impact, dropped, plan.renames, dependents)
        impact.warn_of_new_key(connection, plan.impact, review, plan.mapping)


def _in_history(
    connection: Connection, source: str, history: str, conversions: Sequence[Conversion]
) -> Iterator[Conversion]:
    """Yield the same changes of type for the columns that the history table has."""
    present = column_types(connection, source, history)
    for each in conversions:
        if present.get(name := history_column(each.name)) == each.old_type:
            yield replace(
                each, name=name, retired=each.retired and free_name(each.retired, present)
            )


def _dependents(
    connection: Connection, source: str, table: str, views: Sequence[str] = ()
) -> Dependents:
    """Find the views and indexes of a mirror table, of its history table and of these views."""
    tables = [table, *history_tables(connection, source, [table])]
    indexes = [index for each in tables for index in indexes_of(connection, source, each)]
    return Dependents(views_of(connection, source, *tables, *views), indexes)


def _follow_up(connection: Connection, plan: Plan, source: str, old: Mapping) -> None:
    is_there = existing(connection, source, [old.table])
    present = column_types(connection, source, old.table) if is_there else {}
    held = {column.source: column for column in old.columns if column.name in present}
    plan.needs_snapshot = not present
    plan.moves_values = bool(present) and plan.mapping.table != old.table
    if plan.moves_values:
        plan.notes.append(f"this schema's rows are copied from {old.table!r}, which stays")
    for column in plan.mapping.columns:
        if (was := held.get(column.source)) is None:
            plan.needs_snapshot = True
        elif plan.renamed.get(was.name, was.name) != column.name:
            plan.moves_values = True
            plan.notes.append(f"this schema's values move from {was.name!r} to {column.name!r}")
