"""Works out what approving a schema would do: its mapping, and the DDL. Nothing is changed.

The plan starts from the table as it really is, so approving again also repairs one that was
damaged by hand. No plan drops a column or its data.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from tidegate.errors import Invalid
from tidegate.mapping.model import (
    SPARE_GENERATION_COLUMN,
    Choices,
    MappedColumn,
    Mapping,
    check_name,
    free_name,
)
from tidegate.mapping.proposal import propose
from tidegate.mirror.tables import column_types, quoted
from tidegate.schemas.values import Value
from tidegate.store import reviews
from tidegate.store.database import Connection
from tidegate.store.queries import load_queries
from tidegate.store.reviews import Review

_SQL = load_queries("ddl", __package__)


@dataclass
class Plan:
    mapping: Mapping
    notes: list[str]
    ddl: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """Columns of the mirror table, from the old name to the new."""
    moves_values: bool = False
    """Whether an amendment has to write the schema's mirrored rows again."""
    needs_snapshot: bool = False
    """Whether it asks for values that only the schema's devices have."""
    repairs: bool = False
    """Whether it makes again what was dropped by hand, and with it the values of any schema."""


def plan_approval(
    connection: Connection, review: Review, choices: Choices, samples: Sequence[dict[str, Value]]
) -> Plan:
    """Work out the mapping and the DDL. Raises `Invalid` for choices that cannot be followed."""
    approved = reviews.of_table(connection, review.source_id, review.source_table, "approved")
    others = [other for other in approved if other.id != review.id]
    base = reviews.compared_with(connection, review)
    precedents = [each.mapping for each in (review, base, *others) if each and each.mapping]
    table = _table(connection, review, base, choices.table)
    present = column_types(connection, review.source, table)
    proposal = propose(review.schema, samples, table, precedents, choices, present)
    plan = Plan(proposal.mapping, proposal.notes)
    lost = _written(approved, table) - present.keys()
    plan.repairs = bool(lost & {each.name for each in plan.mapping.columns} if present else lost)
    if present:
        _alter(plan, review, present, _written(others, table))
    else:
        _create(connection, plan, review)
    if review.mapping:
        _follow_up(connection, plan, review.source, review.mapping)
    if plan.needs_snapshot or plan.repairs:
        plan.notes.append("devices are asked for a snapshot, to fill in what the mirror lacks")
    return plan


def register_table(connection: Connection, review: Review, table: str) -> None:
    values = [review.source_id, table, review.source_table, review.schema.kind]
    connection.execute(_SQL["register"], values)


def _written(approved: Sequence[Review], table: str) -> set[str]:
    mappings = [each.mapping for each in approved if each.mapping and each.mapping.table == table]
    return {column.name for mapping in mappings for column in mapping.columns}


def _table(connection: Connection, review: Review, base: Review | None, chosen: str | None) -> str:
    owners = connection.execute(_SQL["names"], {"id": review.source_id, "name": review.source})
    own = [review.source_table, review.schema.kind]
    taken = {name for name, *owner in owners if owner != own}
    if chosen is not None:
        if check_name(chosen) in taken:
            raise Invalid(f"{chosen!r} is taken by something other than this table's mirror")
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
    is_taken = any(column.name == "_generation" for column in plan.mapping.columns)
    generation = SPARE_GENERATION_COLUMN if is_taken else "_generation"
    lines = [
        '_device text COLLATE "C" NOT NULL',
        *(["_ts timestamptz NOT NULL", "_row_id text"] if telemetry else []),
        *map(_definition, plan.mapping.columns),
        "_exact jsonb",
        *([] if telemetry else [f"{generation} integer NOT NULL DEFAULT 1"]),
        '_key text COLLATE "C" NOT NULL',
        "_epoch integer NOT NULL",
        "_seq bigint NOT NULL",
        "_schema bigint NOT NULL",
        f"CONSTRAINT {index} PRIMARY KEY (_device, _key)",
    ]
    plan.ddl.append(f"CREATE TABLE {table} (\n    " + ",\n    ".join(lines) + "\n)")
    if telemetry:
        plan.ddl.append(f"CREATE INDEX {index}_time ON {table} (_device, _ts)")


def _alter(plan: Plan, review: Review, present: dict[str, str], shared: set[str]) -> None:
    alter = f"ALTER TABLE {quoted(review.source, plan.mapping.table)}"
    old = review.mapping if review.mapping and review.mapping.table == plan.mapping.table else None
    before = {column.source: column for column in old.columns} if old else {}
    wanted = {column.name for column in plan.mapping.columns}

    def rename(name: str, new_name: str) -> None:
        plan.ddl.append(f"{alter} RENAME COLUMN {quoted(name)} TO {quoted(new_name)}")
        plan.renamed[name], present[new_name] = new_name, present.pop(name)

    for column in plan.mapping.columns:
        was = before.get(column.source)
        own = was.name if was and was.name in present and was.name not in shared else None
        if present.get(column.name) == column.type:
            continue
        if column.name in present:
            if own != column.name:
                raise Invalid(
                    f"the mirror's column {column.name!r} is {present[column.name]} and in other "
                    f"use: to make {column.source!r} {column.type}, give it another name too"
                )
            retired = free_name(f"{own}_was_{present[own].split()[0]}", present.keys() | wanted)
            plan.notes.append(f"the values that {own!r} holds now stay in {retired!r}")
            rename(own, retired)
        elif own and present[own] == column.type and own not in wanted:
            rename(own, column.name)
            continue
        plan.ddl.append(f"{alter} ADD COLUMN {_definition(column)}")


def _follow_up(connection: Connection, plan: Plan, source: str, old: Mapping) -> None:
    present = column_types(connection, source, old.table)
    held = {column.source: column for column in old.columns if column.name in present}
    plan.needs_snapshot = not present
    plan.moves_values = bool(present) and plan.mapping.table != old.table
    for column in plan.mapping.columns:
        if (was := held.get(column.source)) is None:
            plan.needs_snapshot = True
        elif plan.renamed.get(was.name, was.name) != column.name or was.type != column.type:
            plan.moves_values = True


def _definition(column: MappedColumn) -> str:
    return f"{quoted(column.name)} {column.type}"
