"""Writes each version of a row, and each delete, to the history table: `history = "all"`.

An entry says what the row was from its `_recorded_at` on. The entries of displaced rows
in the same table say what it was until then, and have other reasons.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from collections.abc import Mapping as Lookup
from itertools import groupby
from typing import NamedTuple

from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.lineages.rules.versions import Changes, Image
from tidegate.mirror.history.table import aligned_history, history_column
from tidegate.mirror.read.images import Wanted
from tidegate.mirror.rules.cells import Cells, to_cells
from tidegate.mirror.rules.mapping import RECORD_COLUMNS, RESIDUE, Mapping
from tidegate.mirror.tables import array_literal, quoted, run
from tidegate.mirror.write.copy import Columns
from tidegate.mirror.write.misfits import Misfits

_SQL = load_queries(__name__)
_OWN = (
    *(("_device", "text"), ("_key", "text"), ("_op", "text"), ("_reason", "text")),
    *(("_generation", "integer"), ("_epoch", "integer"), ("_seq", "bigint"), ("_exact", "jsonb")),
)


class Entry(NamedTuple):
    device: str
    key: str
    op: str
    reason: str
    image: Image


def record_baseline(
    connection: Connection, source: str, table: str, mirrored_at: str | None, rows: Sequence[Wanted]
) -> None:
    """Copy those of these mirror rows that have no version in the history table.

    They are from before the policy asked for it. Call it before they are changed.
    """
    history = aligned_history(connection, source, table)
    statement = _SQL["baseline"].decode()
    statement = statement.format(
        history=quoted(source, history.name),
        table=quoted(source, table),
        generation=quoted(history.generation),
        names=", ".join(quoted(history_column(name)) for name in history.columns),
        columns=", ".join(f"mirror.{quoted(name)}" for name in history.columns),
        since=quoted("mirror", mirrored_at) if mirrored_at else "NULL",
    )
    devices = [each.device for each in rows for _ in each.keys]
    keys = [key for each in rows for key in each.keys]
    run(connection, statement, [array_literal(devices), array_literal(keys)])


def record_versions(
    connection: Connection, source: str, mappings: Lookup[int, Mapping], changes: Iterable[Changes]
) -> None:
    """Add an entry for each change, in order. A delete's has the row as it last stood."""
    for review_id, entries in groupby(_entries(changes), lambda entry: entry.image.review_id):
        if mapping := mappings.get(review_id):
            insert_entries(connection, source, review_id, mapping, list(entries))


def _entries(changes: Iterable[Changes]) -> Iterator[Entry]:
    for each in changes:
        device, reason = each.origin.lineage.device, each.origin.reason.value
        for key, before, row in zip(each.keys, each.before, each.rows, strict=True):
            if before and row.row is None:
                yield Entry(device, key, "delete", reason, before)
            else:
                yield Entry(device, key, "update" if before else "insert", reason, each.after(row))


def insert_entries(
    connection: Connection,
    source: str,
    review_id: int,
    mapping: Mapping,
    entries: list[Entry],
    record: Columns | None = None,
    check_odd: Callable[[Cells], None] | None = None,
) -> None:
    """Add entries of one schema. `record` has their `RECORD_COLUMNS`, if they end rows.

    `check_odd` sees the cells if some value does not fit, and may raise to stop the write.
    """
    history = aligned_history(connection, source, mapping.table)
    devices, keys, ops, reasons, images = zip(*entries, strict=True)
    has_residue = RESIDUE in history.columns
    cells = to_cells([image.row for image in images], mapping, has_residue=has_residue)
    if check_odd and cells.odd:
        check_odd(cells)
    typed = list(_OWN)
    columns: Columns = [devices, keys, ops, reasons, [image.generation for image in images]]
    columns += [*zip(*(image.version for image in images), strict=True), cells.exact]
    for column, values in zip(mapping.columns, cells.columns, strict=True):
        # A column of an old schema may have been dropped by hand.
        if column.name in history.columns:
            typed.append((history_column(column.name), column.type.value))
            columns.append(values)
    if has_residue:
        typed.append((RESIDUE, "jsonb"))
        columns.append(cells.residue)
    if record:
        typed += RECORD_COLUMNS.items()
        columns += record
        misfits = Misfits()
        misfits.add(devices, cells)
        misfits.save(connection, review_id)
    else:
        with blame_database():
            connection.execute(_SQL["has_versions"], [source, mapping.table])
    statement = _SQL["versions"].decode()
    statement = statement.format(
        history=quoted(source, history.name),
        names=", ".join(quoted(name) for name, _ in typed),
        review_id=review_id,
        arrays=", ".join(f"unnest(${n}::{kind}[])" for n, (_, kind) in enumerate(typed, 1)),
    )
    run(connection, statement, list(map(array_literal, columns)))
