"""A table's schema, and how a new one compares with those that are approved."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from tidegate.schemas.batch import Batch, Columns, Kind
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_COLUMNS, Column, TableIndex


class TableSchema(Struct, frozen=True, kw_only=True):
    kind: Kind
    schema_hash: str
    columns: tuple[Column, ...]
    declared_types: dict[str, str] = {}
    inferred: bool = False
    """Whether the columns were read off the rows, because the device never described them."""
    indexes: tuple[TableIndex, ...] = ()
    """The device's indexes. They are no part of the schema's identity."""
    references: tuple[str, ...] = ()
    """The tables that its foreign keys refer to. Neither are they."""

    @property
    def names(self) -> set[str]:
        return {column.name for column in self.columns}


class Classification(StrEnum):
    """How a new schema differs from an approved one, from the least to the most risky."""

    COMPATIBLE_MAPPED = "compatible_mapped"
    COMPATIBLE_ADDITIVE = "compatible_additive"
    AMBIGUOUS = "ambiguous"
    BREAKING = "breaking"


class Diff(Struct):
    added: list[Column]
    removed: list[Column]
    changed: list[tuple[Column, Column]]

    def __len__(self) -> int:
        return len(self.added) + len(self.removed) + len(self.changed)


def fingerprint(batch: Batch, columns: Columns) -> str:
    """Return a schema's identity within a source. One hash with other columns is another schema."""
    return _digest(batch.source_table, batch.kind, batch.schema_hash, columns.digest)


def schema_fingerprint(table: str, schema: TableSchema) -> str:
    """Return the fingerprint that a batch with this schema will have."""
    return _digest(table, schema.kind, schema.schema_hash, Columns.of(list(schema.columns)).digest)


def infer_columns(batch: Batch, known: Iterable[Column] = ()) -> Columns:
    """The known columns, and those that only the batch's rows have. Raises `Refused`."""
    columns = {column.name: column for column in known}
    key = sorted(batch.rows[0].pk) if batch.kind == "rows" and batch.rows else []
    key = [name for name in key if name != "$rowid" and "\0" not in name]
    hints = batch.hinted_columns.items if batch.hinted_columns else ()
    affinities = {hint.name: hint.decl_type_affinity for hint in hints}
    for name in (*key, *batch.rows.names()):
        ordinal = key.index(name) + 1 if name in key else 0
        columns.setdefault(name, Column(name, affinities.get(name, ""), ordinal))
        if len(columns) > MAX_COLUMNS:
            raise Refused(Code.INVALID_PAYLOAD, f"`$.rows` bring the columns to over {MAX_COLUMNS}")
    return Columns.of(list(columns.values()))


def diff(old: TableSchema | None, new: TableSchema) -> Diff:
    """Return the columns that `new` adds, removes and changes."""
    before = {column.name: column for column in old.columns} if old else {}
    added = [column for column in new.columns if column.name not in before]
    kept = [(before.pop(column.name), column) for column in new.columns if column.name in before]
    return Diff(added, list(before.values()), [(was, now) for was, now in kept if was != now])


def classify(old: TableSchema | None, new: TableSchema) -> Classification:
    """Say how risky the change from `old` to `new` is. A first schema is ambiguous."""
    if old is None:
        return Classification.AMBIGUOUS
    changes = diff(old, new)
    retyped = any(retypes(was, now) for was, now in changes.changed)
    if retyped or _key(old) != _key(new) or old.kind != new.kind:
        return Classification.BREAKING
    if changes.removed and not new.inferred:  # Rows may just not show a column.
        # With a column added too, it may be a rename, which only a person can tell.
        return Classification.AMBIGUOUS if changes.added else Classification.BREAKING
    if any(column.not_null for column in changes.added):
        return Classification.AMBIGUOUS
    return Classification.COMPATIBLE_ADDITIVE if changes.added else Classification.COMPATIBLE_MAPPED


def nearest(approved: Iterable[TableSchema], new: TableSchema) -> TableSchema | None:
    """Return the approved schema that differs least from `new`. Of equally near ones, the first."""
    order = list(Classification)
    return min(
        approved,
        key=lambda old: (order.index(classify(old, new)), len(diff(old, new))),
        default=None,
    )


def retypes(was: Column, now: Column) -> bool:
    """Return whether a column's affinity changed.

    An affinity that is not known, as in an inferred schema, agrees with any.
    """
    before, after = was.decl_type_affinity.upper(), now.decl_type_affinity.upper()
    return bool(before and after) and before != after


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _key(schema: TableSchema) -> set[str]:
    return {column.name for column in schema.columns if column.pk_ordinal}
