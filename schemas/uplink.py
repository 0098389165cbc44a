"""The messages that devices send. These types are the protocol's JSON Schemas too."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Raw, Struct

from tidegate.schemas.values import Value
from tidegate.wire import releases
from tidegate.wire.messages import DROPPED
from tidegate.wire.stamps import MAX_SEQ

__all__ = [
    "MAX_COLUMNS",
    "MAX_INDEXES",
    "MAX_ROWS",
    "MAX_TABLES",
    "UUID7_PATTERN",
    "UUID_PATTERN",
    "Ack",
    "BatchId",
    "Column",
    "Condition",
    "Holding",
    "Observation",
    "Reply",
    "Report",
    "ReportedGap",
    "Row",
    "RowBatch",
    "Sample",
    "SchemaColumns",
    "Seq",
    "SettingsInForce",
    "SnapshotProgress",
    "Status",
    "TableIndex",
    "TableName",
    "TableSettings",
    "TableStatus",
    "TelemetryBatch",
    "Text",
    "Token",
    "Uuid",
]

MAX_ROWS = 4096
MAX_COLUMNS = 2000
MAX_TABLES = 1000
MAX_INDEXES = 32
MAX_CONDITIONS = 1000
MAX_STATUS_INTERVAL = 86_400

_NO_NUL = r"^[^\x00]*$"
_HEX = "[0-9a-fA-F]"
UUID7_PATTERN = rf"^{_HEX}{{8}}-{_HEX}{{4}}-7{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}$"
UUID_PATTERN = rf"^{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$"

Seq = Annotated[int, Meta(ge=0, le=2**63 - 1)]
# The lengths are given because `$` would let a line feed through.
BatchId = Annotated[str, Meta(pattern=UUID7_PATTERN, max_length=36)]
Uuid = Annotated[str, Meta(pattern=UUID_PATTERN, max_length=36)]
Text = Annotated[str, Meta(pattern=_NO_NUL)]
# These two share an index entry in Postgres, which holds about 2,700 bytes.
TableName = Annotated[str, Meta(pattern=_NO_NUL, max_length=512)]
Token = Annotated[str, Meta(pattern=_NO_NUL, min_length=1, max_length=128)]

R = TypeVar("R")
S = TypeVar("S")
Watermarks = Annotated[dict[TableName, Seq], Meta(max_length=MAX_TABLES)]
References = Annotated[tuple[TableName, ...], Meta(max_length=MAX_INDEXES)]
Tick = Annotated[int, Meta(ge=0, le=MAX_SEQ)]


class Column(Struct, frozen=True, gc=False):
    name: Text
    decl_type_affinity: Text = ""
    pk_ordinal: Annotated[int, Meta(ge=0, le=MAX_COLUMNS)] = 0
    not_null: bool = False


class TableIndex(Struct, frozen=True):
    """An index that the table has on the device, by its leading plain columns."""

    name: Annotated[Text, Meta(max_length=512)]
    columns: Annotated[tuple[Annotated[Text, Meta(max_length=512)], ...], Meta(max_length=31)]


class SchemaColumns(Struct):
    columns: Annotated[list[Column], Meta(min_length=1, max_length=MAX_COLUMNS)]


class Row(Struct, gc=False, forbid_unknown_fields=True):
    commit_seq: Seq
    op: Literal["insert", "update", "delete"]
    pk: Annotated[dict[str, Value], Meta(min_length=1, max_length=MAX_COLUMNS)]
    row: dict[str, Value] | None = None


class SentOrigin(Struct, frozen=True):
    """Which database an epoch's rows are from, and how far back its journal reaches."""

    timelines: Annotated[list[Token], Meta(min_length=1, max_length=16)]
    database: Token
    oldest: Tick
    at: Tick


class RowBatch(Struct, Generic[R, S], kw_only=True):
    """Changes to one table. `R` and `S` say how far its rows and columns have been decoded."""

    format_version: Literal[1]
    capture_strategy: Literal["sqlite_row_batch_v1"]
    batch_id: BatchId
    journal_epoch: Uuid
    source_table: TableName
    schema_hash: Token
    schema_columns: S = None  # type: ignore[assignment]
    declared_types: dict[Text, Text] | None = None
    indexes: Annotated[tuple[TableIndex, ...], Meta(max_length=MAX_INDEXES)] | None = None
    references: References | None = None
    first_commit_seq: Seq
    last_commit_seq: Seq
    prev_commit_seq: Seq | None = None
    snapshot_complete: bool | None = None
    keep_history: bool | None = None
    every_change: bool | None = None
    scanned: bool | None = None
    unproven: bool | None = None
    extends: Token | None = None
    bookmark: Token | None = None
    follows: Annotated[dict[Uuid, Token], Meta(max_length=16)] | None = None
    origin: SentOrigin | None = None
    ticks: Annotated[list[int | None], Meta(max_length=MAX_ROWS)] | None = None
    nonces: bytes | None = None
    ages: Annotated[list[int], Meta(max_length=2 * MAX_ROWS)] | None = None
    needs: Watermarks | None = None
    beside: Watermarks | None = None
    rows: list[R]


class Sample(Struct, gc=False):
    ts: str
    fields: dict[str, Value]
    row_id: Text | None = None


class TelemetryBatch(Struct, Generic[R], kw_only=True):
    """Samples to append."""

    format_version: Literal[1]
    capture_strategy: Literal["sqlite_telemetry_batch_v1"]
    batch_id: BatchId
    batch_seq: Seq
    source_table: TableName
    schema_hash: Token
    schema_columns: Raw = Raw(b"null")
    cursor_start_ts: str
    cursor_end_ts: str
    row_count: int
    rows: list[R]


class Observation(Struct):
    """Reports that a table's schema changed."""

    format_version: Literal[1]
    source_table: TableName
    schema_hash: Token
    observed_at: Annotated[datetime, Meta(tz=True)]


class Ack(Struct):
    """Acknowledges a control."""

    format_version: Literal[1]
    control_id: Uuid


class ReportedGap(Struct):
    """Changes that the device may have missed. It is reported until a receipt names its id."""

    id: Token
    cause: Token
    detail: Annotated[Text, Meta(max_length=1000)] = ""
    rows: Seq = 0


class Condition(Struct):
    """Something that keeps data on the device. Without a table, it concerns the whole device."""

    kind: Token
    detail: Annotated[Text, Meta(max_length=1000)] = ""
    source_table: TableName | None = None
    column: Annotated[Text, Meta(max_length=512)] | None = None


class SnapshotProgress(Struct):
    """How far a snapshot has come. The other figures are null until the device knows them."""

    rows_done: Seq
    rows: Seq | None = None
    seconds_left: Seq | None = None


class TableStatus(Struct):
    source_table: TableName
    journal_epoch: Uuid | None = None
    published_commit_seq: Seq = 0
    buffered_rows: Seq = 0
    buffered_bytes: Seq = 0
    capture_error: str | None = None
    gap: ReportedGap | None = None
    snapshot: SnapshotProgress | None = None
    unsent_rows: Seq = 0
    renamed_to: TableName | None = None
    behind_ms: Seq | None = None

    @property
    def is_dropped(self) -> bool:
        return self.capture_error == DROPPED


class TableSettings(Struct, omit_defaults=True):
    priority: Token | None = None
    flush_interval: float | None = None
    every_change: bool | None = None
    exclude_columns: list[TableName] | None = None


class SettingsInForce(Struct, omit_defaults=True):
    """An agent's settings that are no defaults. It has only the exclusions that the cloud made."""

    flush_interval: float | None = None
    status_interval: float | None = None
    rescan_interval: float | None = None
    monthly_bytes: Seq | None = None
    max_bytes_per_second: Seq | None = None
    exclude_tables: list[TableName] | None = None
    tables: dict[TableName, TableSettings] | None = None


class Status(Struct):
    """Reports how far the device has published each table. A receipt answers it."""

    format_version: Literal[1]
    request_kind: Literal["status"]
    request_id: Token | None = None
    tables: list[TableStatus] = []
    conditions: Annotated[list[Condition], Meta(max_length=MAX_CONDITIONS)] = []
    instance_id: Token | None = None
    uptime_ms: Seq = 0
    partial: bool = False
    status_interval: Annotated[float, Meta(gt=0, le=MAX_STATUS_INTERVAL)] = 60
    compact_version: Seq = 0
    agent_version: Token | None = None
    deflate_answer: bool = False
    through: Seq = 0
    answers: Annotated[list[Token], Meta(max_length=16)] = []
    report_id: Annotated[Text, Meta(max_length=128)] | None = None
    """Of its last `Report`, if it receives publications. Empty in a compact status."""
    settings: SettingsInForce | None = None
    """An agent that has this field takes settings from the cloud."""


class Holding(Struct, omit_defaults=True):
    """How far a device has one publication. An edition names its share of one release."""

    name: Token
    copy: Token | None = None
    """The edition that the agent has fetched whole, or that its download began from."""
    fetching: Token | None = None
    after: tuple[Annotated[int, Meta(ge=0, le=1000)], Seq, Seq] | None = None
    applied: Token | None = None
    error: Annotated[Text, Meta(max_length=1000)] | None = None
    note: Annotated[Text, Meta(max_length=1000)] | None = None
    drifted: bool = False
    drifts: Seq = 0


class Report(Struct):
    """Says what a device holds of its source's publications, and asks for what it lacks."""

    format_version: Literal[1]
    request_kind: Literal["receive"]
    request_id: Token
    tables: Annotated[list[TableName], Meta(max_length=releases.MAX_TABLES)] = []
    publications: Annotated[list[Holding], Meta(max_length=releases.MAX_TABLES + 2)] = []
    max_bytes: Seq = 0
    error: Annotated[Text, Meta(max_length=1000)] | None = None


class Reply(Struct):
    """The answer to a request from the cloud. The code that asked decodes its other fields."""

    format_version: Literal[1]
    request_id: Token
