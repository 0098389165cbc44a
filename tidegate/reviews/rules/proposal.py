"""Proposes a schema's mapping, and applies an operator's choices to it."""

from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tidegate.errors import Invalid
from tidegate.mirror.rules.evidence import Evidence, by_evidence, in_type, time_type
from tidegate.mirror.rules.exact import NUMBERS, common_type
from tidegate.mirror.rules.mapping import (
    OWN_COLUMNS,
    RECORD_COLUMNS,
    RESERVED_COLUMNS,
    TIME_TYPES,
    Choices,
    ColumnChoice,
    ColumnType,
    MappedColumn,
    Mapping,
    check_name,
    free_name,
)
from tidegate.reviews.rules.schema import TableSchema, retypes
from tidegate.schemas.readings import Reading, possible_readings
from tidegate.schemas.uplink import Column
from tidegate.schemas.values import Value

MAX_TABLE_COLUMNS = 1600
# A history table lacks the two columns of telemetry, and has `_mirrored_at` and five of its own.
MAX_MIRROR_COLUMNS = MAX_TABLE_COLUMNS - (len(OWN_COLUMNS) + len(RECORD_COLUMNS) + 4)
# A row must fit a page of 8 kB, less its header and Tidegate's own columns.
_ROW_BYTES = 7500
_WIDTHS = {ColumnType.BOOLEAN: 1, ColumnType.DATE: 4, ColumnType.UUID: 16}
_VARIABLE = (ColumnType.TEXT, ColumnType.BYTEA, ColumnType.JSONB)
_READ_TEXT = (*TIME_TYPES, ColumnType.TIME, ColumnType.UUID, ColumnType.JSONB)
_CORE_DATA_COLUMNS = ("Z_PK", "Z_ENT")
# For a caller with no clock.
_ANY_TIME = datetime(2027, 1, 1, tzinfo=UTC)
_MOVED_OUT_OF_ROW = 24


class Proposal(Struct):
    mapping: Mapping
    notes: list[str]
    no_room: list[str]
    """The columns that are ignored only because Postgres has no room for them."""
    warnings: list[str]


def propose(
    schema: TableSchema,
    samples: Sequence[dict[str, Value]],
    table: str,
    precedents: Sequence[Mapping],
    choices: Choices,
    existing: Iterable[str] = (),
    now: datetime = _ANY_TIME,
) -> Proposal:
    """Map `schema` into `table`. Raises `Invalid` for choices that cannot be followed.

    `precedents` are the approved mappings of the same source table, the nearest first. A column
    goes where they put it, so that old and new versions of an application share the mirror. If
    its affinity has changed, that mirror column gets a type that holds both versions' values.
    `existing` are the table's columns, of which some may be a user's own, or hold stale values.
    `now` decides which numbers could be times.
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
        evidence = evidence_of(schema, column.name, (row.get(column.name) for row in samples), now)
        name = None if choice.name is None else check_name(choice.name)
        if name is None and earlier and earlier.name not in chosen and earlier.name not in used:
            name = earlier.name
        shared = held.get(name or "")
        if shared and shared.source != column.name and shared.source in names:
            shared = None  # That column is still sent, so this one does not continue it.
        alone = _mapped_alone(column, evidence, [earlier, shared])
        if choice.model and earlier and earlier.satisfies(choice.model):
            choice = replace(choice, type=earlier.type, reading=None)
        kind = _chosen_type(choice, alone) or alone.type
        # Naming the text column that it has anyway asks for its own type there, which is refused.
        insists = choice.name and shared and shared is earlier and shared.type is ColumnType.TEXT
        if shared and not (_chosen_type(choice, alone) or insists):
            if wider := _shared_type(shared, alone.type, evidence):
                kind = wider
            elif choice.name is None:
                name = shared = None
        if name is None:
            name = free_name(column.name, taken, names)
            if name != column.name:
                notes.append(f"{column.name!r} is too long or taken, so it becomes {name!r}")
        size = _width(kind, evidence.values)
        too_many = name not in present and len(present) >= MAX_MIRROR_COLUMNS
        if (too_many or width + size > _ROW_BYTES) and choice == ColumnChoice() and not earlier:
            no_room.append(column.name)
            continue
        width += size
        present.add(name)
        taken.add(name)
        used.add(name)
        mapped = choice.fitted or _as_chosen(alone, kind, shared, choice, evidence)
        if choice.model and not (earlier or evidence.values):
            mapped = replace(choice.model, source=column.name, affinity=alone.affinity)
        columns.append(replace(mapped, name=name))
    _check_distinct(columns)
    warnings = [
        f"{len(no_room)} columns, from {first!r} on, are ignored: "
        "a Postgres table holds no more than 1,600 columns and 8 kB a row"
        for first in no_room[:1]
    ]
    mapping = Mapping(table, tuple(columns), (*ignored, *no_room))
    return Proposal(mapping, notes + warnings, no_room, warnings)


def evidence_of(schema: TableSchema, name: str, values: Iterable[Value], now: datetime) -> Evidence:
    """Return what a schema and some values say of one of its columns."""
    is_core_data = tuple(column.name for column in schema.columns[:2]) == _CORE_DATA_COLUMNS
    known = Reading.SECONDS_SINCE_2001 if is_core_data else None
    present: list[Value] = [value for value in values if value is not None]
    return Evidence(schema.declared_types.get(name, ""), present, now, known)


def _mapped_alone(
    column: Column, evidence: Evidence, models: Iterable[MappedColumn | None]
) -> MappedColumn:
    """Map a column like the first model that has its affinity, or else by its values."""
    affinity = column.decl_type_affinity.upper()
    says_nothing = affinity == "BLOB" and not (evidence.declared or evidence.values)
    for model in models:
        if model and (says_nothing or not retypes(Column(column.name, model.affinity), column)):
            return replace(model, source=column.name, affinity=affinity)
    return by_evidence(MappedColumn(column.name, column.name, ColumnType.TEXT, affinity), evidence)


def _chosen_type(choice: ColumnChoice, alone: MappedColumn) -> ColumnType | None:
    if choice.fitted:
        return choice.fitted.type
    if not choice.reading:
        return choice.type
    if choice.reading is Reading.ISO_8601 or choice.type not in (None, *TIME_TYPES):
        raise Invalid(
            f"a reading says what the numbers in a column of times count, so {alone.source!r} "
            f"cannot be {choice.type or 'read'} as {choice.reading}: choose a time type for it"
        )
    return choice.type or (alone.type if alone.type in TIME_TYPES else time_type(choice.reading))


def _shared_type(held: MappedColumn, wanted: ColumnType, evidence: Evidence) -> ColumnType | None:
    """Return the type that a mirror column needs for values that alone would get `wanted`."""
    if held.type in _READ_TEXT and not evidence.misfits(in_type(held, held.type, evidence)):
        is_plain = wanted is ColumnType.TEXT or (wanted in NUMBERS and evidence.values)
        if is_plain:
            return held.type
    return common_type(held.type, wanted)


def _as_chosen(
    alone: MappedColumn,
    kind: ColumnType,
    shared: MappedColumn | None,
    choice: ColumnChoice,
    evidence: Evidence,
) -> MappedColumn:
    """Give a column the type that was chosen for it, or that it shares with another schema."""
    mapped = alone
    if kind is not alone.type or choice.reading not in (None, alone.reading):
        reading = choice.reading or alone.reading
        if kind in TIME_TYPES and choice.type and not (reading or choice.model):
            reading = _only_reading(alone.source, evidence)
        mapped = in_type(alone, kind, evidence, reading)
        if shared and shared.type is kind and not (evidence.values or choice.reading):
            mapped = replace(shared, source=alone.source, affinity=alone.affinity, is_seen=False)
        has_numbers = alone.regular_reading or (alone.type in NUMBERS and not alone.style)
        as_text = bool(shared and has_numbers) and kind is ColumnType.TEXT
        mapped = replace(mapped, numbers_as_text=as_text)
    if choice.model:
        is_edited = bool(shared) and kind is not alone.type
        return replace(mapped, is_fixed=mapped.is_fixed or choice.model.is_fixed or is_edited)
    return replace(mapped, is_fixed=True) if choice.type or choice.reading else mapped


def _only_reading(name: str, evidence: Evidence) -> Reading | None:
    """Return how to read the numbers that an operator calls times. Raises `Invalid` if in doubt."""
    if evidence.reading or not (possible := possible_readings(evidence.numbers, evidence.now)):
        return evidence.reading
    if len(possible) > 1:
        first = evidence.numbers[0]
        times = ", and ".join(f"{each.time_of(first)} as {each}" for each in possible)
        raise Invalid(f"choose a reading for {name!r}: its {first} is {times}")
    return possible[0]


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


def _width(kind: ColumnType, values: Sequence[Value]) -> int:
    """Estimate the bytes that a column takes in a Postgres row."""
    if kind not in _VARIABLE:
        return _WIDTHS.get(kind, 8)
    longest = max((len(str(value).encode()) for value in values), default=3)
    return min(longest + 1, _MOVED_OUT_OF_ROW)


def matching_pattern(patterns: Iterable[str], table: str) -> str | None:
    """Return the first pattern that matches the whole name. As in SQLite, case does not matter."""
    return next((each for each in patterns if fnmatchcase(table.lower(), each.lower())), None)


def choices_like(sibling: Mapping, schema: TableSchema, no_room: Container[str] = ()) -> Choices:
    """Choose for a new table's columns what was approved for another of the same pattern.

    So a column that an operator ignored yesterday is not mirrored today. Nobody chose to ignore
    those that the sibling had `no_room` for.
    """
    mapped = {each.source: each for each in sibling.columns}
    columns = {}
    for column in schema.columns:
        model = mapped.get(column.name)
        if column.name in sibling.ignored and column.name not in no_room:
            columns[column.name] = ColumnChoice(ignore=True)
        elif model and not retypes(Column(column.name, model.affinity), column):
            columns[column.name] = ColumnChoice.like(model)
    return Choices(columns=columns)
