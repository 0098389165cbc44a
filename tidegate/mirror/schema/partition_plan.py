"""Decides whether an approval partitions its mirror table, and refuses to change that later."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.lineages.store import follows_deletes
from tidegate.mirror.rules.mapping import PartitionChoice
from tidegate.mirror.rules.partitioning import Partitioning, choose_partitioning
from tidegate.mirror.schema.plan import Plan
from tidegate.retention.rules import SAMPLE_TIME
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value


def for_new_table(
    connection: Connection,
    plan: Plan,
    review: Review,
    choice: PartitionChoice | None,
    samples: Sequence[dict[str, Value]],
) -> Partitioning | None:
    """Return how to partition a new table. A table that is recreated keeps its partitioning."""
    if choice is None:
        was = plan.layout.partitioning
        return was if was and was.column in (*plan.names, SAMPLE_TIME) else None
    if follows_deletes(connection, review.source_id, review.source_table):
        raise Invalid(
            f"only telemetry and tables with keep_history can be partitioned, and no device has "
            f"keep_history on {review.source_table!r}"
        )
    ((now,),) = connection.execute("SELECT now()")
    return choose_partitioning(choice, review.schema.kind, plan.mapping, samples, now)


def for_existing_table(plan: Plan, choice: PartitionChoice | None) -> Partitioning | None:
    """Return the table's partitioning after the plan's DDL. Raises `Invalid` if that changes it."""
    table, was = plan.mapping.table, plan.layout.partitioning
    now = was and replace(was, column=plan.renamed.get(was.column, was.column))
    if choice:
        by_source = {column.source: column.name for column in plan.mapping.columns}
        names = (choice.column, by_source.get(choice.column))
        typed = [c.reading for c in plan.mapping.columns if now and c.name == now.column]
        readings = (None, now and now.reading, *typed)
        is_same = now and now.interval is choice.interval and choice.reading in readings
        if not (now and now.column in names and is_same):
            raise Invalid(
                f"{table!r} exists, and cannot be partitioned anew: choose another table too, "
                "and the rows are copied there"
            )
    for each in plan.conversions:
        if was and each.name == was.column:
            raise Invalid(
                f"{table!r} is partitioned by {each.name!r}, so that cannot become {each.new_type}:"
                f" choose the type {each.old_type} for it, or another table"
            )
    return now
