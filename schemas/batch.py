"""A checked batch of either kind, as the rest of the cloud sees it."""

import hashlib
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Column, SentOrigin, TableIndex

Kind: TypeAlias = Literal["rows", "telemetry"]
_NONE: Mapping[int, int] = MappingProxyType({})


class Columns(Struct, frozen=True):
    """A table's columns in the device's order, and a digest that ignores that order."""

    items: tuple[Column, ...]
    digest: str
    names: tuple[str, ...]
    key: tuple[str, ...]
    """The names of those in the primary key."""

    @classmethod
    def of(cls, columns: list[Column]) -> "Columns":
        by_name = sorted(columns, key=lambda column: column.name)
        return cls(
            items=tuple(columns),
            digest=hashlib.sha256(msgspec.json.encode(by_name)).hexdigest(),
            names=tuple(column.name for column in columns),
            key=tuple(column.name for column in columns if column.pk_ordinal),
        )


class CompactSource(Struct, frozen=True, gc=False):
    """What is kept of a batch that came in the compact format."""

    handle: int
    envelope: bytes
    """The JSON batch that it stands for, ending in an empty `rows`."""
    own_heading: bytes | None
    """Its heading, if that came along."""


class Batch(Struct, kw_only=True, gc=False):
    """A batch of rows or of telemetry that has passed every check.

    Its ids are in lower case, its rows are in order, and only a delete has no `row`. A telemetry
    batch has no epoch, and its `batch_seq` stands for every sequence number.
    """

    kind: Kind
    batch_id: str
    source_table: str
    schema_hash: str
    first_commit_seq: int
    last_commit_seq: int
    rows: ColumnarRows
    journal_epoch: str | None = None
    prev_commit_seq: int | None = None
    columns: Columns | None = None
    hinted_columns: Columns | None = None
    """A telemetry table's columns. Its fields need not match them, so only their types count."""
    declared_types: dict[str, str] | None = None
    indexes: tuple[TableIndex, ...] | None = None
    references: tuple[str, ...] | None = None
    """The tables that its table's foreign keys refer to."""
    snapshot_complete: bool = False
    keep_history: bool = False
    every_change: bool = False
    """Whether each row is one change of the application's, even during a snapshot."""
    scanned: bool = False
    """With `every_change`: these rows were instead read from the table, as by a snapshot."""
    unproven: bool = False
    """Whether these rows may be from another database than those that they replace."""
    extends: str | None = None
    """The `schema_hash` of earlier rows that are not sent again, though columns were added."""
    bookmark: str | None = None
    follows: dict[str, str] | None = None
    """For earlier epochs, whether the database is the `same` or was `replaced` since."""
    origin: SentOrigin | None = None
    stamps: Mapping[int, int] = _NONE
    """By `commit_seq`, the evidence of which row a change is to: see `tidegate.wire.stamps`."""
    ages: Mapping[int, int] = _NONE
    """By `commit_seq`, how many seconds before the batch was sent the agent read the change."""
    needs: dict[str, int] | None = None
    """By table, the last change of the same transactions. It is 0 for a table in a snapshot."""
    beside: dict[str, int] | None = None
    """The same, for the tables that the device sends at another pace."""
    compact: CompactSource | None = None

    @property
    def chained(self) -> bool:
        return self.prev_commit_seq is not None

    @property
    def is_snapshot(self) -> bool:
        """Whether its inserts are known to be a snapshot's rows."""
        return self.scanned or (self.snapshot_complete and not self.every_change)

    def as_json(self) -> bytes:
        """Return the JSON message that a compact batch stands for."""
        assert self.compact
        rows = msgspec.json.encode(list(self.rows))
        return b"%s%s}" % (self.compact.envelope.removesuffix(b"[]}"), rows)
