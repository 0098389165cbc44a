"""The statements that change mirror tables. Each covers any number of rows and devices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from tidegate.db.connections import Connection, load_queries
from tidegate.mirror.layout import Layout
from tidegate.mirror.rules import residues
from tidegate.mirror.rules.cells import Cells, joined, joined_cells
from tidegate.mirror.rules.mapping import RECORD_COLUMNS, RESIDUE, Mapping
from tidegate.mirror.tables import array_literal, column_types, generation_column, quoted, run
from tidegate.mirror.write.copy import FEWEST_ROWS, Columns, copy_new
from tidegate.mirror.write.misfits import Misfits
from tidegate.schemas.batch import Kind
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row

_SQL = load_queries(__name__)
# Small batches share a statement, or a write to COPY, up to this many rows.
_PART_ROWS = 2000
_OWN = (
    ("_device", "text"),
    ("_key", "text"),
    ("_epoch", "integer"),
    ("_seq", "bigint"),
    ("_exact", "jsonb"),
)
_OWN_OF_SAMPLES = (("_ts", "timestamptz"), ("_row_id", "text"))
# Own columns that often have one value in all of a statement's rows. It is then sent only once.
_OFTEN_SAME = frozenset({"_device", "_epoch", "_exact", RESIDUE, *RECORD_COLUMNS})

KeyNames: TypeAlias = tuple[tuple[str, str], ...]
"""For each column of a key, its name in one schema and in another."""


@dataclass(frozen=True)
class Target:
    """Where the rows of one approved schema go."""

    source: str
    review_id: int
    kind: Kind
    mapping: Mapping
    foreign_columns: tuple[str, ...]
    """Those that only the table's other schemas have. This schema's rows are NULL in them."""
    other_key_names: tuple[KeyNames, ...] = ()
    """For each other schema that has the same key under other names."""
    layout: Layout = field(default_factory=Layout)

    @property
    def writes_residue(self) -> bool:
        """Whether its rows can have one. Other tables are spared the cost of the column."""
        kinds = (column.type for column in self.mapping.columns)
        return self.layout.has_residue and any(kind in residues.TYPES for kind in kinds)


class _Part(NamedTuple):
    """Rows with their devices, keys, epochs and generations, as lists of equal length."""

    devices: list[str]
    keys: list[str]
    epoch_ranks: list[int]
    generations: list[int]
    batches: list[ColumnarRows]
    record: list[list[object]]
    """Values for the first of the `RECORD_COLUMNS`."""


class Rows:
    """Collects the rows of one upsert, in which no device may have a key twice."""

    def __init__(self, record_width: int = 0) -> None:
        """With all the `RECORD_COLUMNS`, they replace the mirror's. Fewer are only for new rows."""
        self.record_width = record_width
        self.parts: list[_Part] = []
        self.has_later_generation = False
        self._only_first_inserts = True

    def add(
        self,
        device: str,
        epoch_rank: int,
        keys: list[str],
        rows: Sequence[Row],
        generation: int = 1,
        record: Sequence[Sequence[object]] = (),
    ) -> None:
        if not (count := len(keys)):
            return
        if not self.parts or len(self.parts[-1].keys) + count > _PART_ROWS:
            self.parts.append(_Part([], [], [], [], [], [[] for _ in record]))
        devices, all_keys, epoch_ranks, generations, batches, own = self.parts[-1]
        for column, values in zip(own, record, strict=True):
            column += values
        devices += [device] * count
        all_keys += keys
        epoch_ranks += [epoch_rank] * count
        generations += [generation] * count
        batches.append(ColumnarRows.of(rows))
        self.has_later_generation |= generation > 1
        is_first = epoch_rank == generation == 1
        self._only_first_inserts &= is_first and batches[-1].ops.count("insert") == count

    def look_new(self) -> bool:
        """Whether these are many inserts, none from a snapshot that replaces an earlier epoch."""
        return self._only_first_inserts and sum(len(e.keys) for e in self.parts) >= FEWEST_ROWS


def _keys_by_device(parts: Sequence[_Part]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for part in parts:
        for device, key in zip(part.devices, part.keys, strict=True):
            found[device].append(key)
    return found


def upsert(
    connection: Connection,
    target: Target,
    rows: Rows,
    check_odd: Callable[[Target, Cells], None] | None = None,
    before_overwrite: Callable[[dict[str, list[str]]], None] | None = None,
) -> None:
    """Insert or update rows. A row that the mirror holds in a newer version stays as it is.

    `check_odd` sees the cells in which some value does not fit, and may raise to stop the write.
    `before_overwrite` gets, by device, the keys that the mirror may have, while it still has them.
    """
    misfits, seen = Misfits(), set[int]()

    def columns_of(part: _Part) -> Columns:
        cells = joined_cells(part.batches, target.mapping, has_residue=target.layout.has_residue)
        if cells.odd and id(part) not in seen:  # After a failed COPY, a part comes again.
            seen.add(id(part))
            misfits.add(part.devices, cells)
            if check_odd:
                check_odd(target, cells)
        return _columns(target, part, cells)

    def with_schema(part: _Part) -> Columns:
        return [[target.review_id] * len(part.keys), *columns_of(part)]

    parts: Sequence[_Part] = rows.parts
    is_partitioned = bool(target.layout.partitioning)
    held: set[tuple[str, str]] = set()
    if is_partitioned:  # No index spans its partitions, so Postgres would see no conflict.
        held = lock_held_keys(
            connection, target.source, target.mapping.table, _keys_by_device(parts)
        )
    if not held and rows.look_new():
        table = quoted(target.source, target.mapping.table)
        names = ", ".join(quoted(name) for name, _ in _typed_columns(target, rows.record_width))
        parts = copy_new(connection, table, f"_schema, {names}", parts, with_schema)
    if before_overwrite and parts:
        before_overwrite(_keys_by_device(parts))
    generation = None  # The column's default is the first generation.
    if rows.has_later_generation:
        generation = generation_column(
            column_types(connection, target.source, target.mapping.table)
        )
    typed = _typed_columns(target, rows.record_width)
    often_same = [n for n, (name, _) in enumerate(typed) if name in _OFTEN_SAME]
    for part in parts:
        columns = columns_of(part) + ([part.generations] if generation else [])
        same = tuple(n for n in often_same if columns[n].count(columns[n][0]) == len(part.keys))
        for n in same:
            columns[n] = columns[n][:1]
        if is_partitioned:
            columns.append([each in held for each in zip(part.devices, part.keys, strict=True)])
            columns += [list({device for device, _ in held}), list({key for _, key in held})]
        statement = _upsert_statement(target, generation, rows.record_width, same)
        run(connection, statement, list(map(array_literal, columns)))
    misfits.save(connection, target.review_id)


def lock_held_keys(
    connection: Connection, source: str, table: str, keys: dict[str, list[str]]
) -> set[tuple[str, str]]:
    """Return those of each device's keys that the table has, and keep retention off their rows."""
    arrays = [array_literal(list(keys)), array_literal(list(map(array_literal, keys.values())))]
    return set(run(connection, _on(source, table, "held"), arrays))


def delete(
    connection: Connection, source: str, table: str, deletes: Sequence[tuple[str, str, int, int]]
) -> None:
    """Delete rows, each given by device, key and the delete's version. A newer row stays."""
    arrays = [array_literal(column) for column in zip(*deletes, strict=True)]
    run(connection, _on(source, table, "delete"), arrays)


def delete_older(
    connection: Connection, source: str, table: str, device: str, rank: int, keys: list[str] | None
) -> None:
    """Delete a device's rows of the epochs below a rank: those with these keys, or for None all."""
    listed = None if keys is None else array_literal(keys)
    run(connection, _on(source, table, "delete_older"), [device, rank, listed])


def claim(connection: Connection, source: str, table: str) -> None:
    """Take the table's write lock, failing at once if somebody has locked the whole table."""
    run(connection, _on(source, table, "claim"))


def _on(source: str, table: str, statement: str) -> str:
    return _SQL[statement].decode().format(table=quoted(source, table))


def _columns(target: Target, part: _Part, cells: Cells) -> Columns:
    """Return the part's values, a list for each column of `_typed_columns`."""
    seqs = joined([rows.seqs for rows in part.batches])
    own: Columns = [part.devices, part.keys, part.epoch_ranks, seqs, cells.exact]
    if target.kind == "telemetry":
        own += [joined([rows.extras[name] for rows in part.batches]) for name in ("ts", "row_id")]
    return [*own, *cells.columns, *[cells.residue] * target.writes_residue, *part.record]


def _typed_columns(target: Target, record_width: int) -> list[tuple[str, str]]:
    own = [*_OWN, *(_OWN_OF_SAMPLES if target.kind == "telemetry" else ())]
    own += [(column.name, column.type.value) for column in target.mapping.columns]
    own += [(RESIDUE, "jsonb")] * target.writes_residue
    return own + list(RECORD_COLUMNS.items())[:record_width]


@lru_cache(maxsize=256)
def _upsert_statement(
    target: Target, generation: str | None, record_width: int, same: tuple[int, ...]
) -> str:
    """It takes an array for each column. Those at the positions `same` have one value for all."""
    typed = _typed_columns(target, record_width) + ([(generation, "integer")] if generation else [])
    names = [quoted(name) for name, _ in typed]
    arrays = [f"${n}::{kind}[]" for n, (_, kind) in enumerate(typed, 1)]
    values = [f"({each})[1]" if n in same else f"unnest({each})" for n, each in enumerate(arrays)]
    kept = () if record_width == len(RECORD_COLUMNS) else RECORD_COLUMNS
    changes = [f"{quoted(n)} = excluded.{quoted(n)}" for n, _ in typed[2:] if n not in kept]
    changes += [f"{quoted(name)} = NULL" for name in target.foreign_columns]
    if target.layout.has_residue and not target.writes_residue:
        changes.append(f"{RESIDUE} = NULL")
    if target.layout.mirrored_at:
        changes.append(_SQL["stamp"].decode().format(name=quoted(target.layout.mirrored_at)))
    return (
        _SQL["upsert_partitioned" if target.layout.partitioning else "upsert"]
        .decode()
        .format(
            table=quoted(target.source, target.mapping.table),
            names=", ".join(names),
            review_id=target.review_id,
            arrays=", ".join(values),
            changes=", ".join(changes),
            is_held=len(typed) + 1,
            held_devices=len(typed) + 2,
            held_keys=len(typed) + 3,
        )
    )
