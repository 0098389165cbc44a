"""Where a schema's columns go in the mirror, and in which type."""

import hashlib
from collections.abc import Container
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self

from msgspec import Struct

from tidegate.errors import Invalid
from tidegate.mirror.rules.spellings import Spelling, Style
from tidegate.schemas.readings import Reading

MAX_NAME_BYTES = 63
RESIDUE = "_tg_residue"
"""See `residues`. A mirror that was made by a release up to 3b29d6c has no such column."""
OWN_COLUMNS = ("_device", "_exact", RESIDUE, "_key", "_epoch", "_seq", "_schema", "_ts", "_row_id")
# The mirror's `_generation` has this name where a user's column had taken the other.
SPARE_GENERATION_COLUMN = "_tidegate_generation"
# What the record says of a row. A new row needs only the first four.
RECORD_COLUMNS = {
    "_tg_row": "bigint",
    "_tg_born": "bigint",
    "_tg_birth": "bigint",
    "_tg_created_at": "timestamptz",
    "_tg_life": "int8multirange",
    "_tg_deleted_at": "timestamptz",
    "_tg_ended_by": "text",
    "_tg_copied_from": "text",
}
RESERVED_COLUMNS = frozenset(
    {
        *OWN_COLUMNS,
        *RECORD_COLUMNS,
        SPARE_GENERATION_COLUMN,
        "tableoid",
        "xmin",
        "cmin",
        "xmax",
        "cmax",
        "ctid",
    }
)


def parse_time(text: str) -> datetime | None:
    """Parse a cell's time into UTC with no zone attached. `read_time` is for a device's text."""
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


class ColumnType(StrEnum):
    BIGINT = "bigint"
    DOUBLE = "double precision"
    NUMERIC = "numeric"
    TEXT = "text"
    BYTEA = "bytea"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    UUID = "uuid"
    TIME = "time"
    JSONB = "jsonb"


TIME_TYPES = (ColumnType.DATE, ColumnType.TIMESTAMP, ColumnType.TIMESTAMPTZ)
"""From the narrowest to the widest."""
NUMBER_TYPES = (ColumnType.BIGINT, ColumnType.DOUBLE, ColumnType.NUMERIC)


class MappedColumn(Struct, frozen=True):
    """Where the device's column `source` goes: the mirror column's name and type."""

    source: str
    name: str
    type: ColumnType
    affinity: str = ""
    spelling: Spelling | None = None
    """How the device writes times, so that they can be given back letter for letter."""
    numbers_as_text: bool = False
    """Whether a text such as `12` stands for a number, in a column that was widened to text."""
    reading: Reading | None = None
    """What the numbers in a column of times count. With no `spelling`, it gives numbers back."""
    style: Style | None = None
    """How the device writes other values as text."""
    key_order: tuple[str, ...] = ()
    """The order of the keys in the device's JSON, which `jsonb` does not keep."""
    is_seen: bool = False
    """Whether values have shown how the device writes it. Until then the first ones decide."""
    is_fixed: bool = False
    """Whether only an operator changes its type."""
    earlier_types: tuple[ColumnType, ...] = ()
    """Those that Tidegate has changed by itself. A configuration file may still name one."""

    @property
    def regular_reading(self) -> Reading | None:
        """The reading, if the device writes the column's times as numbers and not as text."""
        return None if self.spelling else self.reading

    @property
    def form(self) -> tuple[object, ...]:
        """All that decides, beside the type, which value a cell stands for."""
        return self.spelling, self.reading, self.style, self.key_order, self.numbers_as_text

    def satisfies(self, wanted: "MappedColumn") -> bool:
        """Whether it is as `wanted`, or was until Tidegate changed its type."""
        has_grown = wanted.type in self.earlier_types and not wanted.is_fixed
        is_same = wanted.type is self.type and wanted.reading in (None, self.reading)
        return has_grown or (is_same and self.is_fixed >= wanted.is_fixed)


class Mapping(Struct, frozen=True):
    """The mirror table of an approved schema, its columns, and the device's ignored columns."""

    table: str
    columns: tuple[MappedColumn, ...]
    ignored: tuple[str, ...] = ()

    def continues(self, earlier: "Mapping") -> bool:
        """Return whether rows that were written with `earlier` are where this would put them."""
        placed = {column.source: column.name for column in earlier.columns}
        placed |= dict.fromkeys(earlier.ignored, "")
        moved = any(placed.get(each.source, each.name) != each.name for each in self.columns)
        return self.table == earlier.table and not moved

    def places_like(self, other: "Mapping") -> bool:
        """Whether it puts every column where `other` does, in a type that satisfies that."""
        mine, theirs = ({(c.source, c.name): c for c in each.columns} for each in (self, other))
        is_same = self.table == other.table and mine.keys() == theirs.keys()
        return is_same and all(mine[place].satisfies(theirs[place]) for place in mine)


class ColumnChoice(Struct, frozen=True):
    """An operator's choices for one column. What is left out stays as proposed."""

    ignore: bool | None = None
    name: str | None = None
    type: ColumnType | None = None
    reading: Reading | None = None
    """What its numbers count. With no `type`, the column becomes one of times."""
    model: MappedColumn | None = None
    """Stands in for samples, where no earlier mapping has the column."""
    fitted: MappedColumn | None = None
    """The mapping that Tidegate has fitted to the column's values. It is taken as it is."""

    @classmethod
    def like(cls, column: MappedColumn) -> Self:
        """Return the choice that maps a column in the same way."""
        return cls(False, column.name, column.type, column.reading, column)


class Interval(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


class PartitionChoice(Struct, frozen=True):
    """The time column to partition a new mirror table by, and how much a partition covers."""

    column: str
    interval: Interval = Interval.MONTH
    reading: Reading | None = None
    """For a column of numbers. It may be left out if the samples allow only one."""


class Choices(Struct, frozen=True):
    """An operator's changes to a proposed mapping, with columns by the device's names."""

    table: str | None = None
    columns: dict[str, ColumnChoice] = {}
    allow_stale_views: bool = False
    """Whether to go ahead if a view reads a column or table that is no longer written."""
    partition: PartitionChoice | None = None
    indexes: tuple[str, ...] = ()
    """The offered indexes to make, by name."""


def free_name(wanted: str, taken: Container[str], reserved: Container[str] = ()) -> str:
    """Return `wanted` or, if that is too long or taken, its start with a suffix derived from it.

    A suffixed name also avoids `reserved`: the names that others want unchanged.
    """
    name, seed = wanted, wanted.encode()
    while (
        not 0 < len(name.encode()) <= MAX_NAME_BYTES
        or name in taken
        or (name != wanted and name in reserved)
    ):
        seed = hashlib.sha256(seed).digest()
        suffix = f"_{seed.hex()[:8]}"
        name = wanted.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
    return name


def check_name(name: str) -> str:
    """Return a name that an operator chose, unchanged. Raises `Invalid` if it cannot be used."""
    if not name or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise Invalid(f"{name!r} cannot be a name: use 1 to {MAX_NAME_BYTES} printable bytes")
    return name
