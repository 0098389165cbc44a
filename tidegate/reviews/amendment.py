"""Brings the rows that are already mirrored in line with an amended or repaired mapping."""

from dataclasses import replace
from itertools import islice

from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.gaps import Loss, record_loss
from tidegate.lineages.service import ask_for_snapshot
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.history import table as history
from tidegate.mirror.read import reads
from tidegate.mirror.read.images import image_of
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.schema.plan import Plan
from tidegate.mirror.write import writes
from tidegate.reviews.store import Review

_ROWS_AT_ONCE = 1000


def update_mirrored_rows(work: UnitOfWork, before: Review, plan: Plan) -> None:
    """Move mirrored values to their new columns, and ask for snapshots of what is missing.

    Call it once the DDL has run and the new mapping is stored.
    """
    table = plan.mapping.table
    old = plan.after_ddl(before.id, before.mapping) if before.mapping else plan.mapping
    target = Targets(work).get(before.source_table, before.id)
    assert target
    history.follow_amendment(
        work.connection, target, old, plan.renamed, moves_values=plan.moves_values
    )
    if plan.moves_values:
        _write_again(work, before, target, old)
    if not (plan.repairs or plan.needs_snapshot or table != old.table):
        return
    connection, wanted = work.connection, LineageFilter(before.source, None, before.source_table)
    senders = set(
        lineages.ids_with_schema(connection, before.source_id, before.source_table, before.id)
    )
    # A lineage may have rows of a schema that it no longer sends, so this looks at every one.
    for lineage in work.lock([each.id for each in lineages.all_lineages(connection, wanted)]):
        lacks = plan.repairs and table in lineage.mirror_tables
        if old.table in lineage.mirror_tables:
            if lineage.id in senders:
                lineage.wrote_to(table)
                lacks |= plan.needs_snapshot
            elif table not in lineage.mirror_tables:
                lineage.mirror_tables.insert(0, table)
        if lacks and lineage.chained:
            ask_for_snapshot(work, lineage)
        elif lacks:
            record_loss(lineage, Loss.NO_SNAPSHOT, work.out)


def _write_again(work: UnitOfWork, review: Review, target: writes.Target, old: Mapping) -> None:
    # Only the columns that values move out of go NULL. One that is left out keeps its values.
    vacated = {column.name for column in old.columns if column.source not in target.mapping.ignored}
    emptied = tuple(name for name in target.foreign_columns if name in vacated)
    target = replace(target, foreign_columns=emptied)
    mirrored = reads.rows_of_schema(work.connection, review, old)
    while chunk := list(islice(mirrored, _ROWS_AT_ONCE)):
        rows = writes.Rows()
        for each in chunk:
            rows.add(
                each.device, each.epoch_rank, [each.key], [image_of(each).row], each.generation
            )
        writes.upsert(work.connection, target, rows)
