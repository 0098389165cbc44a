"""Where a schema's columns go in the mirror, and how a device spells times as text."""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from typing import Self

from msgspec import Struct

from tidegate.errors import Invalid
from tidegate.schemas.readings import Reading

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_ANY = re.compile(rf"{_DATE}(?:([ T]){_TIME}(?:\.([0-9]+))?(Z|[+-][0-9]{{2}}:[0-9]{{2}})?)?")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")

MAX_NAME_BYTES = 63
OWN_COLUMNS = ("_device", "_exact", "_key", "_epoch", "_seq", "_schema", "_ts", "_row_id")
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


class Spelling(Struct, frozen=True):
    """One way to write a time. With no separator, it is a date alone."""

    separator: str = " "
    fraction_digits: int = 0
    zone: str = ""
    """Nothing, or a way to say UTC. Postgres keeps no offset, so no other could be given back."""

    def spell(self, time: datetime) -> str:
        """Format a UTC time in this spelling."""
        if not self.separator:
            return time.date().isoformat()
        text = time.replace(tzinfo=None).isoformat(self.separator, "microseconds")
        return text[: 20 + self.fraction_digits if self.fraction_digits else 19] + self.zone

    def fits(self, texts: Sequence[str]) -> bool:
        """Whether `spell` would give back every one of these."""
        lines = "\n".join([*texts, ""]).encode(errors="replace")
        if lines.translate(_DIGITS_AS_ZEROS) != _outline(self) * len(texts):
            return False
        # The outline lets through other offsets, and hour 24, which Python 3.14 reads.
        if self.separator and (
            f"{self.separator}24".encode() in lines
            or lines.count(f"{self.zone}\n".encode()) != len(texts)
        ):
            return False
        try:
            return all(map(datetime.fromisoformat, texts))
        except ValueError:  # The 30th of February, say.
            return False


DATE_ONLY = Spelling(separator="")


def parse_time(text: str) -> datetime | None:
    """Parse an ISO 8601 time into UTC with no zone attached. None if it is not one."""
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


def usual_spelling(texts: Iterable[str]) -> tuple[Spelling, int]:
    """The spelling of most of these, and how many of them are times at all."""
    counts: Counter[Spelling] = Counter()
    for text in texts:
        if (found := _ANY.fullmatch(text)) and parse_time(text):
            separator, fraction, zone = found.groups("")
            zone = zone if zone in ("", "Z") else "+00:00"
            counts[Spelling(separator, min(len(fraction), 6), zone)] += 1
    return (counts.most_common(1)[0][0] if counts else Spelling()), counts.total()


@cache
def _outline(spelling: Spelling) -> bytes:
    """Return the shape of a time in this spelling, with every digit as zero."""
    return f"{spelling.spell(datetime(2000, 1, 1))}\n".encode().translate(_DIGITS_AS_ZEROS)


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
        """Whether both put every column in the same place, with the same type."""
        mine, theirs = (
            {(each.source, each.name, each.type) for each in mapping.columns}
            for mapping in (self, other)
        )
        return self.table == other.table and mine == theirs


class ColumnChoice(Struct, frozen=True):
    """An operator's choices for one column. What is left out stays as proposed."""

    ignore: bool | None = None
    name: str | None = None
    type: ColumnType | None = None
    spelling: Spelling | None = None
    numbers_as_text: bool = False
    """These two stand in for samples. They count only where no earlier mapping has the column."""

    @classmethod
    def like(cls, column: MappedColumn) -> Self:
        """Return the choice that maps a column in the same way."""
        return cls(False, column.name, column.type, column.spelling, column.numbers_as_text)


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
