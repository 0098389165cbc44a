"""Which relations and columns are exported, in which types, and how a part is recognized.

Each row has a *position*, which is when it was last written. A *part* is one file. It has the rows
from its start up to the next part's start, so new and changed rows gather in the last parts.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec

from tidegate.errors import NotFound

MAX_DECIMAL_DIGITS = 38
TIME_RANGES = {
    **dict.fromkeys(("date", "timestamp", "timestamptz"), ("0001-01-01", "10000-01-01")),
    "time": ("00:00", "24:00"),
}
"""The first value that readers of Parquet take, and the first after that which they do not."""
PARTS_PATTERN = r"^([0-9]{1,18}:[0-9]{1,18}:[0-9a-f]{16} )*$"

_TYPES = {
    "smallint": "int16",
    "integer": "int32",
    "bigint": "int64",
    "real": "float",
    "double precision": "double",
    "boolean": "bool",
    "bytea": "binary",
    "uuid": "uuid",
    "json": "json",
    "jsonb": "json",
    "int8multirange": "ranges",
    **{name: name for name in TIME_RANGES},
}


class Exportable(NamedTuple):
    """One of Tidegate's tables or views in a source's schema."""

    name: str
    kind: Literal["mirror", "record", "history", "status"]
    mirror: str | None
    source_table: str | None
    written_at: str | None
    """The column that gives a row its position, if the relation has it."""
    tables: list[str]
    """The tables that hold its rows."""
    partitions: int


class Held(NamedTuple):
    """What a caller has of a relation."""

    layout: str
    digests: dict[int, str]
    """By the start of each part."""

    @classmethod
    def parse(cls, layout: str, parts: str) -> "Held":
        pairs = (each.split(":", 1) for each in parts.split())
        return cls(layout, {int(start): digest for start, digest in pairs})


def format_parts(digests: Iterable[tuple[int, str]]) -> str:
    """List parts in one text, since a request may have only so many items."""
    return "".join(f"{start}:{digest} " for start, digest in digests)


def digest_of(rows: int, hash_sum: int) -> str:
    """Return a part's digest, from the number of its rows and the sum of their hashes."""
    return f"{rows}:{hash_sum % 2**64:016x}"


def layout_of(columns: object) -> str:
    """Return a digest of a relation's columns. Parts of another layout are never kept."""
    return hashlib.sha256(msgspec.json.encode(columns)).hexdigest()[:32]


def choose(
    found: Sequence[Exportable], table: str | None, held: Collection[str]
) -> list[Exportable]:
    """Return the relations to export: mirrors and records, and the others that the caller has.

    `table` is a mirror, or else any other relation by itself, or else a table of the devices.
    """
    usual = [each for each in found if each.kind in ("mirror", "record") or each.name in held]
    if table is None:
        return usual
    chosen = (
        [each for each in usual if each.mirror == table]
        or [each for each in found if each.name == table]
        or [each for each in usual if each.source_table == table]
    )
    if not chosen:
        raise NotFound(f"this source has no mirror of {table!r}")
    return chosen


def export_type(postgres_type: str, needs: Sequence[int] = ()) -> str | None:
    """Return the type that holds every value of a column exactly. Text holds any.

    A `numeric` needs so many digits before and after the point, and gets None if no decimal has
    them. A time needs 1 if a value is outside its range.
    """
    if postgres_type == "numeric":
        whole, scale = needs
        fits = whole + scale <= MAX_DECIMAL_DIGITS
        return f"decimal({MAX_DECIMAL_DIGITS},{scale})" if fits else None
    return "text" if any(needs) else _TYPES.get(postgres_type, "text")
