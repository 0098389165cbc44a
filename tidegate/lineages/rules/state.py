"""A lineage's state, and the record of what the rules decide about it."""

import uuid
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal, TypeAlias, TypedDict

from msgspec import Struct

from tidegate.schemas.batch import Kind
from tidegate.schemas.events import Event

_ID_SPACE = uuid.UUID("5d0c6f1e-8f0a-4f0b-9a43-7469646567a7")
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Hold(StrEnum):
    SCHEMA_REVIEW = "schema_review"
    VOLUME = "volume"
    MATERIALIZATION = "materialization"
    OPERATOR = "operator"
    IDENTITY = "identity"


PAUSES_DEVICE = frozenset({Hold.VOLUME, Hold.MATERIALIZATION, Hold.OPERATOR, Hold.IDENTITY})
STOPS_MIRROR = frozenset({Hold.SCHEMA_REVIEW, Hold.MATERIALIZATION})


class HoldNote(Struct, frozen=True):
    since: datetime
    reason: str


class Boundary(Struct, frozen=True):
    """An epoch that is not known to continue the database before it."""

    epoch_rank: int
    replaced: bool
    """Whether the device said that it does not. Only then does a generation begin."""
    generation_before: int | None = None


class EndedBy(StrEnum):
    DELETE = "delete"
    RESTORE = "restore"
    REPLACEMENT = "replacement"


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where the rows come from, from an epoch on, or from one of its changes."""

    epoch_rank: int
    from_seq: int = 0
    timeline: int = 0
    ended_by: EndedBy = EndedBy.DELETE
    """What has ended the earlier rows that the device no longer has."""
    database: str | None = None
    """The database's id. Without one, the device sends no stamps, and the fields below are 0."""
    oldest: int = 0
    """The first entry of the device's journal."""
    at: int = 0
    """The entry at which the snapshot began, unless it is the timeline's first."""
    kin: tuple[int, ...] = ()
    """The device's timelines of this database."""
    known_to: int = 0
    """The highest entry that its earlier timelines may have had. A later one is of a new row."""


class RecordCount(StrEnum):
    """Rows that a reader of the record should know of. Each generation counts its own."""

    SET_BACK = "set_back"
    COPIED = "copied"
    UNPROVEN = "unproven"


class Gap(Struct):
    """A stretch in which changes may have been missed. Its times are when it was recorded."""

    id: str
    cause: str
    detail: str
    recorded_at: datetime
    last_recorded_at: datetime
    occurrences: int = 1
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    rows: int = 0
    """How many rows are known to be lost, and how many of those its `id` counts."""
    last_rows: int = 0


SplitBy: TypeAlias = Literal["hold", "job", "fault", "oversize", "first_sync"]


class Split(Struct, frozen=True):
    """The mirror shows parts of transactions, whose changes to this table reach up to `seq`."""

    by: SplitBy
    seq: int


class Proof(Struct, frozen=True):
    """The device's word that its changes up to `seq` are all that it had by the time `through`."""

    through: datetime | None
    """None if the time that it named cannot be right."""
    seq: int


class Lineage(Struct, kw_only=True):
    """One table on one device. The rules change it in place; the store locks and saves it."""

    id: int
    source_id: int
    device_id: int
    source: str
    device: str
    source_table: str
    kind: Kind = "rows"
    ingress_partition: int = 0

    holds: dict[Hold, HoldNote] = {}
    released_holds: list[tuple[Hold, datetime]] = []
    """The latest that were released while another stayed. Only the last hold has an event."""
    held_for_source: bool = False
    bytes_since_pause: int = 0
    staged_batches: int = 0
    staged_rows: int = 0
    staged_bytes: int = 0

    journal_epoch: str | None = None
    epoch_rank: int = 0
    """0 until a batch is accepted."""
    server_watermark: int = 0
    floor_seq: int = -1
    """Tombstones up to this number have expired, so a late change up to here is refused."""
    chained: bool = False
    keep_history: bool = False
    every_change: bool = False
    snapshot_requested: bool = False
    snapshot_end_seq: int | None = 0
    """The `commit_seq` at which this epoch's snapshot ended. None while it is under way."""
    swept_rank: int = 1
    """A job has removed the rows of epochs below this rank, other than those that are staged."""

    generation: int = 1
    generation_began_at: datetime | None = None
    """None in the first generation."""
    bookmark: str | None = None
    """The last batch's. The device uses it to tell whether it still has the same database."""
    boundaries: list[Boundary] = []
    """In order. One is kept while the mirror or staging may have rows from before it."""
    origins: list[Origin] = []
    """The same, but the last one always stays."""
    highest_entry: int = 0
    """The highest number of a journal entry in any stamp so far, on any timeline."""
    unsent_rows: int = 0
    """The changes that the paused device last said it holds, less those that have come since."""
    has_staged_deletes: bool = False
    record_counts: dict[RecordCount, int] = {}

    mirrored_seq: int = 0
    """The last change of this epoch that has left staging."""
    split: Split | None = None
    in_first_sync: bool = False
    """Whether a snapshot has begun, and no proof has been mirrored since."""
    awaited_tables: list[str] = []
    """The tables for whose changes its oldest staged batch waits."""
    complete_through: datetime | None = None
    proof: Proof | None = None
    """One that waits for its changes to be mirrored."""

    known_schemas: list[tuple[str, int]] = []
    awaited_reviews: list[int] = []
    mirror_tables: list[str] = []
    """The one written last comes last."""
    materialization_failure_count: int = 0
    materialization_last_error: str | None = None
    mirror_wait_reason: str | None = None
    replay_at: datetime | None = None
    gaps: list[Gap] = []
    """The latest ones, oldest first."""

    state_version: int = 0
    last_batch_at: datetime | None = None

    @property
    def device_paused(self) -> bool:
        return not PAUSES_DEVICE.isdisjoint(self.holds)

    @property
    def mirror_stopped(self) -> bool:
        return not STOPS_MIRROR.isdisjoint(self.holds)

    @property
    def can_have_gaps(self) -> bool:
        """Whether the device's settings ask for more than its current rows."""
        return self.keep_history or self.every_change

    @property
    def loses_discarded(self) -> bool:
        """Whether staged rows that are discarded may be gone for good."""
        return self.can_have_gaps or self.has_staged_deletes or not self.chained

    @property
    def open_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.acknowledged_at is None]

    def wrote_to(self, table: str) -> None:
        if self.mirror_tables[-1:] != [table]:
            self.mirror_tables = [*(name for name in self.mirror_tables if name != table), table]


class EventHeader(TypedDict):
    """The fields that all events of a lineage have."""

    event_id: str
    occurred_at: datetime
    source: str
    device: str
    source_table: str
    lineage_id: int
    state_version: int


class Decisions:
    """The events of one transaction. They commit with the lineages that they describe."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.events: list[Event] = []
        self.clock_version = (now - _UNIX_EPOCH) // _MICROSECOND

    def next_version(self, lineage: Lineage) -> int:
        """Raise the lineage's version. It follows the clock, so it rises after a restore too."""
        lineage.state_version = max(lineage.state_version + 1, self.clock_version)
        return lineage.state_version

    def next_header(self, lineage: Lineage) -> EventHeader:
        """Give the lineage a new version, and return the fields that its next event starts with."""
        version = self.next_version(lineage)
        return EventHeader(
            event_id=stable_id(lineage.source, lineage.device, lineage.source_table, version),
            occurred_at=self.now,
            source=lineage.source,
            device=lineage.device,
            source_table=lineage.source_table,
            lineage_id=lineage.id,
            state_version=version,
        )

    def emit(self, event: Event) -> None:
        self.events.append(event)


def stable_id(*parts: object) -> str:
    return str(uuid.uuid5(_ID_SPACE, "/".join(map(str, parts))))
