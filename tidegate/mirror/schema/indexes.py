"""Offers a device's key and indexes as indexes on the mirror's typed columns."""

from collections.abc import Collection

from tidegate.db.connections import Connection, load_queries
from tidegate.errors import Invalid
from tidegate.mirror.rules.mapping import ColumnType, free_name
from tidegate.mirror.schema.plan import OfferedIndex, Plan
from tidegate.mirror.tables import quoted
from tidegate.reviews.rules.schema import TableSchema
from tidegate.reviews.store import Review

_SQL = load_queries(__name__)
KEY = "key"
# Postgres allows 32, and `_device` is one.
_MAX_COLUMNS = 31


def plan_indexes(
    connection: Connection, plan: Plan, review: Review, chosen: Collection[str]
) -> None:
    """Fill in the plan's offers, and the DDL of those that are chosen and do not exist.

    None is unique: a kept table may use a key again. Raises `Invalid` for one that is not offered.
    """
    table, mapped = (
        quoted(review.source, plan.mapping.table),
        {c.source: c for c in plan.mapping.columns},
    )
    present = [
        [plan.renamed.get(name, name) for name in names]
        for (names,) in connection.execute(_SQL["columns"], [table])
    ]
    for name, sent in _on_device(review.schema).items():
        if not (sent and set(sent) <= mapped.keys()):
            continue
        columns = [mapped[each] for each in dict.fromkeys(sent)][:_MAX_COLUMNS]
        names = ["_device", *(column.name for column in columns)]
        if any(names == offer.columns for offer in plan.offered_indexes):
            continue
        exists = any(other[: len(names)] == names for other in present)
        plan.offered_indexes.append(
            OfferedIndex(name, names, exists, name in chosen and not exists)
        )
        if name in chosen and not exists:
            plan.ddl.append(f"CREATE INDEX ON {table} ({', '.join(map(quoted, names))})")
            if plan.is_large:
                plan.later_ddl.append(plan.ddl[-1])
            if any(column.type in (ColumnType.TEXT, ColumnType.BYTEA) for column in columns):
                plan.notes.append(
                    f"a row with over about 2,700 bytes in the index {name!r} trips the breaker"
                )
    offered = [offer.name for offer in plan.offered_indexes]
    if unknown := set(chosen) - set(offered):
        listed = ", ".join(map(repr, offered)) or "none"
        raise Invalid(f"no index {min(unknown)!r} is offered. With this mapping there is: {listed}")


def _on_device(schema: TableSchema) -> dict[str, list[str]]:
    key = sorted((each for each in schema.columns if each.pk_ordinal), key=lambda c: c.pk_ordinal)
    found = {KEY: [column.name for column in key]}
    for index in schema.indexes:
        found[index.name if index.name not in found else free_name(index.name, found)] = list(
            index.columns
        )
    return found
