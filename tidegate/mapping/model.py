"""Where a schema's columns go in the mirror, and under what names."""

import hashlib
from collections.abc import Container
from enum import StrEnum

from msgspec import Struct

from tidegate.errors import Invalid
from tidegate.mapping.times import Spelling

MAX_NAME_BYTES = 63
OWN_COLUMNS = ("_device", "_exact", "_key", "_epoch", "_seq", "_schema", "_ts", "_row_id")
RESERVED_COLUMNS = frozenset({*OWN_COLUMNS, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})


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
    source: str
    name: str
    type: ColumnType
    affinity: str = ""
    spelling: Spelling | None = None
    """How the device writes times, so that they can be given back letter for letter."""


class Mapping(Struct, frozen=True):
    table: str
    columns: tuple[MappedColumn, ...]
    ignored: tuple[str, ...] = ()


class ColumnChoice(Struct, frozen=True):
    """An operator's say on one column. What is left out stays as proposed."""

    ignore: bool | None = None
    name: str | None = None
    type: ColumnType | None = None


class Choices(Struct, frozen=True):
    table: str | None = None
    columns: dict[str, ColumnChoice] = {}


def free_name(wanted: str, taken: Container[str], spoken_for: Container[str] = ()) -> str:
    """`wanted`, or where Postgres cannot take that, its start with a suffix derived from it.

    A suffixed name also keeps clear of `spoken_for`: the names that others want as they are.
    """
    name, seed = wanted, wanted.encode()
    while (
        not 0 < len(name.encode()) <= MAX_NAME_BYTES
        or name in taken
        or (name != wanted and name in spoken_for)
    ):
        seed = hashlib.sha256(seed).digest()
        suffix = f"_{seed.hex()[:8]}"
        name = wanted.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
    return name


def check_name(name: str) -> str:
    """A name that an operator chose is used as it is, or not at all."""
    if not name or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise Invalid(f"{name!r} cannot be a name: use 1 to {MAX_NAME_BYTES} printable bytes")
    return name
