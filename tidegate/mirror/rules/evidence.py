"""Which type a column's declaration and values call for, at a review and afterwards."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from typing import NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tidegate.mirror.rules.exact import STYLES, common_type, is_misfit, to_column, with_type
from tidegate.mirror.rules.mapping import NUMBER_TYPES, TIME_TYPES, ColumnType, MappedColumn
from tidegate.mirror.rules.residues import to_cell
from tidegate.mirror.rules.spellings import (
    DATE_ONLY,
    Spelling,
    read_json,
    usual_key_order,
    usual_spelling,
)
from tidegate.schemas.readings import (
    NUMBER_READINGS,
    Reading,
    certain_reading,
    plausible_readings,
    possible_readings,
    read_any_time,
)
from tidegate.schemas.values import Tagged, Value

# The first pattern that a declared type matches says what the application means to store.
_DECLARED = {
    re.compile(r"^DATE$"): ColumnType.DATE,
    re.compile(r"DATE|TIMESTAMP"): ColumnType.TIMESTAMP,
    re.compile(r"^TIME\b"): ColumnType.TIME,
    re.compile(r"BOOL|^BIT$|^TINYINT ?\(1\)"): ColumnType.BOOLEAN,
    re.compile(r"^(UUID|GUID|UNIQUEIDENTIFIER)"): ColumnType.UUID,
    re.compile(r"JSON"): ColumnType.JSONB,
    re.compile(r"DECIMAL|MONEY"): ColumnType.NUMERIC,
}
_NAMES_A_TIME = re.compile(r"(?i)time|date|stamp|_(at|on|ts)$|(?-i:[a-z]At$)|^(at|ts)$")
_MONEY = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_ENOUGH_VALUES = 500
_UNSET_CLOCK = 1_000_000  # Below the Julian days, which are the smallest numbers of any reading.


class Offer(Struct, frozen=True):
    """A type that a column's values plainly allow. `example` is what the first would be."""

    column: str
    type: ColumnType
    reading: Reading | None
    example: str


class Evidence(NamedTuple):
    """What is known of one column. `values` has no NULL."""

    declared: str
    values: Sequence[Value]
    now: datetime
    known_reading: Reading | None = None
    """The reading that the table's framework always uses."""

    @property
    def numbers(self) -> list[int | float]:
        return [each for each in self.values if isinstance(each, int | float)]

    @property
    def texts(self) -> list[str]:
        return [each for each in self.values[:_ENOUGH_VALUES] if isinstance(each, str)]

    @property
    def declared_type(self) -> ColumnType | None:
        declared = self.declared.upper().strip()
        return next((kind for each, kind in _DECLARED.items() if each.search(declared)), None)

    @property
    def reading(self) -> Reading | None:
        """What the numbers count if they are times, unless that is in doubt."""
        numbers = self.numbers
        return (self.known_reading or certain_reading(numbers, self.now)) if numbers else None

    def misfits(self, column: MappedColumn) -> list[Value]:
        return [each for each in self.values if is_misfit(each, column)]


def by_evidence(column: MappedColumn, evidence: Evidence) -> MappedColumn:
    """Map a column in its declared type if most values are of that, and else by the values."""
    if kind := evidence.declared_type:
        mapped = _suited(in_type(column, kind, evidence), evidence)
        misfits = evidence.misfits(mapped)
        # A number is no misspelt boolean or UUID, but shows that the column is something else.
        allowed = 0 if kind in (ColumnType.BOOLEAN, ColumnType.UUID) else len(evidence.values) / 2
        is_plain_number = kind is ColumnType.NUMERIC and not evidence.texts
        if len(misfits) <= allowed and not is_plain_number:
            return mapped
    mapped = _widened(in_type(column, _plain_type(column.affinity, evidence), evidence), evidence)
    # With no type declared, text among numbers is no mistake, as in a table of names and values.
    is_untyped = column.affinity == "BLOB" and mapped.type in NUMBER_TYPES
    if is_untyped and any(isinstance(each, str) for each in evidence.misfits(mapped)):
        return in_type(column, ColumnType.TEXT, evidence)
    return mapped


def in_type(
    column: MappedColumn, kind: ColumnType, evidence: Evidence, reading: Reading | None = None
) -> MappedColumn:
    """Map a column in a given type, spelt so that most of the values come back from it."""
    texts, sample = evidence.texts, evidence.values[:_ENOUGH_VALUES]
    mapped = MappedColumn(column.source, column.name, kind, column.affinity, is_seen=bool(sample))
    mapped = replace(mapped, is_fixed=column.is_fixed, earlier_types=column.earlier_types)
    if kind in TIME_TYPES:
        reading = reading or evidence.reading
        spelling = DATE_ONLY if kind is ColumnType.DATE else usual_spelling(texts)
        is_number = reading and len(texts) * 2 <= len(sample)
        return replace(mapped, spelling=None if is_number else spelling, reading=reading)
    if kind is ColumnType.TIME:
        mapped = replace(mapped, spelling=replace(usual_spelling(texts), separator=" ", zone=""))
    elif kind is ColumnType.JSONB:
        documents = (parsed.document for text in texts if (parsed := read_json(text)))
        mapped = replace(mapped, key_order=usual_key_order(documents))
    if not texts:
        return mapped
    styled = [mapped, *(replace(mapped, style=style) for style in STYLES.get(kind, ()))]
    return max(styled, key=lambda each: sum(to_cell(value, each)[1] for value in sample))


def adapted(column: MappedColumn, evidence: Evidence) -> MappedColumn:
    """Return the mapping that a column takes by itself for these values. It loses nothing.

    If it `is_seen`, what it holds comes back as before. Otherwise it must hold no value yet.
    """
    if column.is_seen:
        wanted = _widened(_respelt(column, evidence), evidence)
    else:
        wanted = in_type(column, column.type, evidence, column.reading)
        if not column.is_fixed:
            # Earlier releases did not note that an operator chose a type, so any other may be that.
            guess = by_evidence(column, evidence._replace(values=())).type
            suited = _suited(wanted, evidence) if guess in TIME_TYPES else wanted
            wanted = _widened(suited, evidence)
            holds_text = guess is ColumnType.TEXT and (column.numbers_as_text or evidence.texts)
            is_guess = column.type is guess and not holds_text
            if is_guess or len(evidence.misfits(wanted)) * 2 > len(evidence.values):
                wanted = by_evidence(wanted, evidence)
    if wanted.type is column.type:
        return wanted
    return replace(wanted, earlier_types=(*column.earlier_types, column.type))


def is_placeholder(value: Value, column: MappedColumn) -> bool:
    """Whether a misfit only stands for "none" or for an unset clock, and so shows no type."""
    is_time = column.type in TIME_TYPES
    if isinstance(value, str):
        is_blank = not value.strip() or (is_time and value.startswith("0000-00-00"))
    else:
        is_blank = is_time and isinstance(value, int | float) and abs(value) < _UNSET_CLOCK
    return is_blank and is_misfit(value, column)


def fix_for(column: MappedColumn, evidence: Evidence, *, is_empty: bool) -> MappedColumn | None:
    """Return a mapping that holds a column's values and these misfits too, if there is one."""
    free = replace(column, is_fixed=False)
    own = by_evidence(free, evidence)
    candidates = [own] if is_empty else [_widened(_respelt(free, evidence), evidence)]
    if column.type is ColumnType.BOOLEAN and own.type is ColumnType.NUMERIC:
        own = replace(own, type=ColumnType.BIGINT)
    for kind in (common_type(column.type, own.type), ColumnType.NUMERIC, ColumnType.TEXT):
        if kind and common_type(column.type, kind) is kind:
            candidates.append(with_type(free, in_type(free, kind, evidence)))
    best = min(candidates, key=lambda each: len(evidence.misfits(each)))
    return best if len(evidence.misfits(best)) < len(evidence.misfits(column)) else None


def open_readings(column: MappedColumn, evidence: Evidence) -> list[Reading]:
    """Return the readings to choose from, for numbers that are plainly times and not read yet."""
    numbers, now = evidence.numbers, evidence.now
    if column.reading or not numbers:
        return []
    is_meant = column.type in TIME_TYPES or evidence.declared_type in TIME_TYPES
    is_mostly = len(numbers) * 2 > len(evidence.values)
    # Many a count is a plausible number of seconds since 2001.
    plausible = set(plausible_readings(numbers, now)) - {Reading.SECONDS_SINCE_2001}
    if is_meant or (is_mostly and (plausible or _NAMES_A_TIME.search(column.source))):
        found = possible_readings(numbers, now)
        if found or not (is_meant and column.type in NUMBER_TYPES):
            return found
        # It was declared as a time, so show whatever a reading makes of any of them.
        some = numbers[:_ENOUGH_VALUES]
        found = [e for e in NUMBER_READINGS if any(map(e.possible(now).holds, some))]
        return found or [each for each in NUMBER_READINGS if any(map(each.time_of, some))]
    return []


def is_unread_time(column: MappedColumn, evidence: Evidence) -> bool:
    """Whether a column that is declared as a time holds numbers, for want of a certain reading."""
    is_unread = column.type in NUMBER_TYPES and not column.is_fixed
    is_meant = is_unread and evidence.declared_type in TIME_TYPES
    return is_meant and bool(evidence.numbers)


def offers(column: MappedColumn, evidence: Evidence) -> list[Offer]:
    """Return the more useful types that a column of plain numbers or text could have."""
    found = [
        in_type(column, time_type(reading), evidence, reading)
        for reading in open_readings(column, evidence)
    ]
    if column.type is ColumnType.TEXT and (texts := evidence.texts):
        kinds = [ColumnType.DATE, ColumnType.TIME, ColumnType.UUID]
        kinds += [ColumnType.BOOLEAN] * (not any(map(str.isdigit, texts)))
        kinds += [ColumnType.JSONB] * all(text.lstrip()[:1] in ("{", "[") for text in texts)
        kinds += [ColumnType.NUMERIC] * all(map(_MONEY.fullmatch, texts))
        if all(text.startswith("2000-01-01 ") for text in texts):
            kinds.remove(ColumnType.DATE)
        plain = replace(column, is_fixed=False)
        typed = (_suited(in_type(plain, kind, evidence), evidence) for kind in kinds)
        found += [each for each in typed if not evidence.misfits(each)][:1]
    return [
        Offer(column.source, each.type, each.reading, _example(each, evidence)) for each in found
    ]


def time_type(reading: Reading) -> ColumnType:
    """Return the type for a reading's times. Only .NET's plain ticks are in no known zone."""
    return ColumnType.TIMESTAMP if reading is Reading.DOTNET_TICKS else ColumnType.TIMESTAMPTZ


def _example(column: MappedColumn, evidence: Evidence) -> str:
    cells = (to_column(value, column)[0] for value in evidence.values)
    text = next(filter(None, cells), "")[:60]
    return text.replace("T", " ") if column.type in TIME_TYPES else text


def _suited(column: MappedColumn, evidence: Evidence) -> MappedColumn:
    """Give a column of times that holds none yet the one of their types that its values need."""
    if column.type not in TIME_TYPES or column.type is ColumnType.TIMESTAMPTZ:
        return column
    if column.type is ColumnType.DATE and not _has_clock_times(column, evidence):
        return column
    wide = in_type(column, ColumnType.TIMESTAMP, evidence, column.reading)
    if reading := wide.regular_reading:
        return replace(wide, type=time_type(reading))
    has_zone = wide.spelling and wide.spelling.zone
    return replace(wide, type=ColumnType.TIMESTAMPTZ) if has_zone else wide


def _has_clock_times(column: MappedColumn, evidence: Evidence) -> bool:
    moments = [read_any_time(each) for each in evidence.values if isinstance(each, str)]
    moments += map(column.reading.time_of, evidence.numbers) if column.reading else ()
    return any(moment and moment.time() != time.min for moment in moments)


def _respelt(column: MappedColumn, evidence: Evidence) -> MappedColumn:
    """Learn more of how a column's times are written. Those that it holds come back as before."""
    if column.type not in TIME_TYPES:
        return column
    if not column.reading and (reading := evidence.reading):
        column = replace(column, spelling=column.spelling or Spelling(), reading=reading)
    spelling = column.spelling
    if spelling and spelling.separator and not (spelling.fraction_digits or spelling.trim):
        finer = usual_spelling([*evidence.texts, spelling.spell(datetime(2000, 1, 2, 3, 4, 5))])
        finer = replace(finer, trim=finer.trim or "fraction")
        if finer.fraction_digits and replace(finer, fraction_digits=0, trim="") == spelling:
            return replace(column, spelling=finer)
    return column


def _widened(column: MappedColumn, evidence: Evidence) -> MappedColumn:
    """Widen a column within its family: numbers stay numbers, and times stay times."""
    if column.is_fixed:
        return column
    if column.type is ColumnType.DATE and _has_clock_times(column, evidence):
        return replace(column, type=_suited(column, evidence).type)
    if column.type in (ColumnType.BIGINT, ColumnType.DOUBLE):
        wide = replace(column, type=ColumnType.NUMERIC)
        if not all(is_misfit(value, wide) for value in evidence.misfits(column)):
            return wide
    return column


def _plain_type(affinity: str, evidence: Evidence) -> ColumnType:
    values = evidence.values
    blobs = sum(isinstance(value, Tagged) and value.blob is not UNSET for value in values)
    if blobs * 2 > len(values):
        return ColumnType.BYTEA
    if sum(isinstance(value, str) for value in values) * 2 > len(values) or affinity == "TEXT":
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
    is_blob = "BLOB" in (evidence.declared.upper() or affinity)
    return ColumnType.BYTEA if is_blob else ColumnType.TEXT
