"""Proposes a schema's mapping, and applies an operator's choices to it."""

import uuid
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tidegate.errors import Invalid
from tidegate.mirror.rules.exact import NUMBERS, widened
from tidegate.mirror.rules.mapping import (
    DATE_ONLY,
    OWN_COLUMNS,
    RECORD_COLUMNS,
    RESERVED_COLUMNS,
    Choices,
    ColumnChoice,
    ColumnType,
    MappedColumn,
    Mapping,
    Spelling,
    check_name,
    free_name,
    usual_spelling,
)
from tidegate.reviews.rules.schema import TableSchema, retypes
from tidegate.schemas.uplink import Column
from tidegate.schemas.values import Tagged, Value

MAX_TABLE_COLUMNS = 1600
# A history table lacks the two columns of telemetry, and has `_mirrored_at` and five of its own.
MAX_MIRROR_COLUMNS = MAX_TABLE_COLUMNS - (len(OWN_COLUMNS) + len(RECORD_COLUMNS) + 4)
# A row must fit a page of 8 kB, less its header and Tidegate's own columns.
_ROW_BYTES = 7500
_WIDTHS = {ColumnType.BOOLEAN: 1, ColumnType.DATE: 4, ColumnType.UUID: 16}
_VARIABLE = (ColumnType.TEXT, ColumnType.BYTEA)
_MOVED_OUT_OF_ROW = 24


class Proposal(Struct):
    mapping: Mapping
    notes: list[str]


def propose(
    schema: TableSchema,
    samples: Sequence[dict[str, Value]],
    table: str,
    precedents: Sequence[Mapping],
    choices: Choices,
    existing: Iterable[str] = (),
) -> Proposal:
    """Map `schema` into `table`. Raises `Invalid` for choices that cannot be followed.

    `precedents` are the approved mappings of the same source table, the nearest first. A column
    goes where they put it, so that old and new versions of an application share the mirror. If
    its affinity has changed, that mirror column gets a type that holds both versions' values.
    `existing` are the table's columns, of which some may be a user's own, or hold stale values.
    """
    if unknown := choices.columns.keys() - schema.names:
        raise Invalid(f"the schema has no column {min(unknown)!r}")
    here = [mapping for mapping in precedents if mapping.table == table]
    held = {column.name: column for mapping in reversed(here) for column in mapping.columns}
    present = set(held)
    chosen = {choice.name for choice in choices.columns.values() if choice.name}
    taken, names = {*RESERVED_COLUMNS, *present, *chosen, *existing}, schema.names
    known = _earlier_decisions([*here, *precedents])
    columns: list[MappedColumn] = []
    ignored, no_room, notes = [], [], []
    used: set[str] = set()
    width = 0
    for column in schema.columns:
        choice = choices.columns.get(column.name, ColumnChoice())
        earlier = known.get(column.name)
        was_ignored = column.name in known and earlier is None and choice == ColumnChoice()
        if choice.ignore or was_ignored:
            ignored.append(column.name)
            continue
        values: list[Value] = [v for row in samples if (v := row.get(column.name)) is not None]
        name = None if choice.name is None else check_name(choice.name)
        if name is None and earlier and earlier.name not in chosen and earlier.name not in used:
            name = earlier.name
        shared = held.get(name or "")
        if shared and shared.source != column.name and shared.source in names:
            shared = None  # That column is still sent, so this one does not continue it.
        alone = _mapped_alone(column, schema, values, [earlier, shared])
        kind = choice.type or alone.type
        # Naming the text column that it has anyway asks for its own type there, which is refused.
        insists = choice.name and shared and shared is earlier and shared.type is ColumnType.TEXT
        if shared and not (choice.type or insists):
            if wider := widened(shared, alone.type, values):
                kind = wider
            elif choice.name is None:
                name = shared = None
        if name is None:
            name = free_name(column.name, taken, names)
            if name != column.name:
                notes.append(f"{column.name!r} is too long or taken, so it becomes {name!r}")
        size = _width(kind, values)
        too_many = name not in present and len(present) >= MAX_MIRROR_COLUMNS
        if (too_many or width + size > _ROW_BYTES) and choice == ColumnChoice() and not earlier:
            no_room.append(column.name)
            continue
        width += size
        present.add(name)
        taken.add(name)
        used.add(name)
        mapped = alone
        if kind is not alone.type:
            spelling = _spelling(kind, values)
            if shared and shared.type is kind and not values:
                spelling = shared.spelling
            as_text = bool(shared) and kind is ColumnType.TEXT and alone.type in NUMBERS
            mapped = replace(alone, type=kind, spelling=spelling, numbers_as_text=as_text)
        if not (earlier or values):
            mapped = _as_described(mapped, choice)
        columns.append(replace(mapped, name=name))
    if no_room:
        notes.append(
            f"{len(no_room)} columns, from {no_room[0]!r} on, are ignored: "
            "a Postgres table holds no more than 1,600 columns and 8 kB a row"
        )
    _check_distinct(columns)
    return Proposal(Mapping(table, tuple(columns), (*ignored, *no_room)), notes)


def _mapped_alone(
    column: Column, schema: TableSchema, values: list[Value], models: Iterable[MappedColumn | None]
) -> MappedColumn:
    """Map a column like the first model that has its affinity, or else by its values."""
    affinity = column.decl_type_affinity.upper()
    declared = schema.declared_types.get(column.name, "")
    says_nothing = affinity == "BLOB" and not (declared or values)
    for model in models:
        if model and (says_nothing or not retypes(Column(column.name, model.affinity), column)):
            return replace(model, source=column.name, affinity=affinity)
    kind = _type_for(column, declared, values)
    return MappedColumn(column.name, column.name, kind, affinity, _spelling(kind, values))


def _as_described(column: MappedColumn, choice: ColumnChoice) -> MappedColumn:
    """Take from the choice what samples would have shown."""
    is_timestamp = column.type in (ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)
    return replace(
        column,
        spelling=(is_timestamp and choice.spelling) or column.spelling,
        numbers_as_text=column.numbers_as_text
        or (choice.numbers_as_text and column.type is ColumnType.TEXT),
    )


def _earlier_decisions(precedents: Sequence[Mapping]) -> dict[str, MappedColumn | None]:
    """What the nearest precedent did with each source column. None is for an ignored one."""
    decided: dict[str, MappedColumn | None] = {}
    for mapping in reversed(precedents):
        decided |= dict.fromkeys(mapping.ignored)
        decided |= {column.source: column for column in mapping.columns}
    return decided


def _check_distinct(columns: list[MappedColumn]) -> None:
    seen: set[str] = set()
    for column in columns:
        if column.name in RESERVED_COLUMNS:
            raise Invalid(f"the column name {column.name!r} is reserved")
        if column.name in seen:
            raise Invalid(f"two columns would be named {column.name!r}")
        seen.add(column.name)


def _type_for(column: Column, declared: str, values: list[Value]) -> ColumnType:
    """Choose a Postgres type from a column's declaration and its sample values."""
    declared, affinity = declared.upper(), column.decl_type_affinity.upper()
    texts = [value for value in values if isinstance(value, str)]
    if "DATE" in declared or "TIMESTAMP" in declared:
        spelling, times = usual_spelling(texts)
        if times * 2 >= len(values):
            if declared == "DATE" and (spelling == DATE_ONLY or not values):
                return ColumnType.DATE
            return ColumnType.TIMESTAMPTZ if spelling.zone else ColumnType.TIMESTAMP
    if "BOOL" in declared and all(value in (0, 1) for value in values):
        return ColumnType.BOOLEAN
    if declared in ("UUID", "GUID") and len(texts) == len(values) and all(map(_is_uuid, texts)):
        return ColumnType.UUID
    blobs = sum(isinstance(value, Tagged) and value.blob is not UNSET for value in values)
    if blobs * 2 > len(values):
        return ColumnType.BYTEA
    if len(texts) * 2 > len(values) or affinity == "TEXT":
        return ColumnType.TEXT
    floats = any(isinstance(value, float) for value in values)
    if affinity == "REAL" or (floats and not affinity):
        return ColumnType.DOUBLE
    if affinity == "INTEGER":
        return ColumnType.BIGINT
    if affinity == "NUMERIC" or floats:
        return ColumnType.NUMERIC
    if values:
        return ColumnType.BIGINT
    return ColumnType.BYTEA if "BLOB" in (declared or affinity) else ColumnType.TEXT


def _spelling(kind: ColumnType, values: list[Value]) -> Spelling | None:
    if kind is ColumnType.DATE:
        return DATE_ONLY
    if kind in (ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ):
        return usual_spelling(value for value in values if isinstance(value, str))[0]
    return None


def _width(kind: ColumnType, values: list[Value]) -> int:
    """Estimate the bytes that a column takes in a Postgres row."""
    if kind not in _VARIABLE:
        return _WIDTHS.get(kind, 8)
    longest = max((len(str(value).encode()) for value in values), default=3)
    return min(longest + 1, _MOVED_OUT_OF_ROW)


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def matching_pattern(patterns: Iterable[str], table: str) -> str | None:
    """Return the first pattern that matches the whole name. As in SQLite, case does not matter."""
    return next((each for each in patterns if fnmatchcase(table.lower(), each.lower())), None)


def choices_like(sibling: Mapping, schema: TableSchema) -> Choices:
    """Choose for a new table's columns what was approved for another of the same pattern.

    So a column that an operator ignored yesterday is not mirrored today.
    """
    mapped = {each.source: each for each in sibling.columns}
    columns = {}
    for column in schema.columns:
        model = mapped.get(column.name)
        if column.name in sibling.ignored:
            columns[column.name] = ColumnChoice(ignore=True)
        elif model and not retypes(Column(column.name, model.affinity), column):
            columns[column.name] = ColumnChoice.like(model)
    return Choices(columns=columns)
