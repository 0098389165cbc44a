"""The integration events. Each has a topic of its own name and an Avro schema in `avro/`."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

__all__ = [
    "EVENT_TYPES",
    "AccessChanged",
    "AnyEvent",
    "CompletenessChanged",
    "ControlKind",
    "ControlRequested",
    "DeliveryChanged",
    "DeviceCameOnline",
    "DeviceEvent",
    "DeviceWentOffline",
    "Event",
    "GapRecorded",
    "GenerationBegan",
    "IngestionPaused",
    "IngestionResumed",
    "LineageEvent",
    "ReleaseChanged",
    "ReviewApproved",
    "ReviewEvent",
    "ReviewQueued",
    "ReviewRejected",
    "Segment",
    "SegmentFailed",
    "SegmentMaterialized",
]

ControlKind = Literal["pause_lineage", "resume_lineage"]


class Event(Struct, kw_only=True, tag_field="event", tag=True):
    TYPE: ClassVar[str]

    event_id: str
    occurred_at: datetime
    source: str
    source_table: str

    @property
    def key(self) -> str:
        raise NotImplementedError


class LineageEvent(Event, kw_only=True):
    device: str
    lineage_id: int
    state_version: int

    @property
    def key(self) -> str:
        return f"{self.source}/{self.device}/{self.source_table}"


class ControlRequested(LineageEvent, kw_only=True):
    """A device is being told to pause or resume one table."""

    TYPE = "integration.edge_ingest_control.requested.v1"

    control_id: str
    control_kind: ControlKind
    server_watermark: int
    journal_epoch: str | None
    reason: str | None


class IngestionPaused(LineageEvent, kw_only=True):
    """A hold was set on a lineage."""

    TYPE = "integration.edge_table_lineage.ingestion_paused.v1"

    hold: str
    holds: list[str]
    reason: str
    staged_rows: int
    staged_bytes: int
    server_watermark: int


class IngestionResumed(LineageEvent, kw_only=True):
    """A lineage's last hold was released."""

    TYPE = "integration.edge_table_lineage.ingestion_resumed.v1"

    released_hold: str
    staged_rows: int
    staged_bytes: int
    server_watermark: int


class GenerationBegan(LineageEvent, kw_only=True):
    """The device's database was replaced or restored."""

    TYPE = "integration.edge_table_lineage.generation_began.v1"

    generation: int
    journal_epoch: str
    keep_history: bool


class GapRecorded(LineageEvent, kw_only=True):
    """A table may have missed changes that no snapshot can bring back."""

    TYPE = "integration.edge_table_lineage.gap_recorded.v1"

    cause: str
    detail: str


class Segment(LineageEvent, kw_only=True):
    journal_epoch: str | None
    row_count: int
    first_commit_seq: int
    last_commit_seq: int


class SegmentMaterialized(Segment, kw_only=True):
    """One transaction wrote rows of a lineage to the mirror."""

    TYPE = "integration.edge_export_segment.materialized.v1"


class SegmentFailed(Segment, kw_only=True):
    """The mirror refused rows of a lineage. They are staged."""

    TYPE = "integration.edge_export_segment.materialization_failed.v1"

    error: str
    failure_count: int


class ReviewEvent(Event, kw_only=True):
    review_id: int
    schema_hash: str
    classification: str
    action_version: int

    @property
    def key(self) -> str:
        return str(self.review_id)


class ReviewQueued(ReviewEvent, kw_only=True):
    """A schema that the source has not seen before is waiting for a decision."""

    TYPE = "integration.edge_schema_review.queued.v1"

    device: str


class ReviewApproved(ReviewEvent, kw_only=True):
    """A schema was approved, or its mapping was amended."""

    TYPE = "integration.edge_schema_review.approved.v1"

    actor: str
    mirror_table: str


class ReviewRejected(ReviewEvent, kw_only=True):
    """A schema was rejected. Its rows stay staged."""

    TYPE = "integration.edge_schema_review.rejected.v1"

    actor: str
    reason: str | None


class DeviceEvent(Event, kw_only=True):
    """It concerns a whole device, so its `source_table` is empty."""

    device: str
    last_seen_at: Annotated[datetime, Meta(tz=True)]
    flapping: bool

    @property
    def key(self) -> str:
        return f"{self.source}/{self.device}"


class DeviceWentOffline(DeviceEvent, kw_only=True):
    """A device has been silent for longer than its limit."""

    TYPE = "integration.edge_device.went_offline.v1"


class DeviceCameOnline(DeviceEvent, kw_only=True):
    """A device that went offline is heard again."""

    TYPE = "integration.edge_device.came_online.v1"


class CompletenessChanged(Event, kw_only=True):
    """A source's `complete_through` has moved. Its `source_table` is empty."""

    TYPE = "integration.edge_source.completeness_changed.v1"

    complete_through: Annotated[datetime, Meta(tz=True)] | None
    devices: int
    never_seen: int
    unproven: int

    @property
    def key(self) -> str:
        return self.source


class ReleaseChanged(Event, kw_only=True):
    """A release was made or changed its state, or one is held for a person."""

    TYPE = "integration.edge_publication.release_changed.v1"

    publication: str
    release: int | None
    change: str
    canaries: int | None

    @property
    def key(self) -> str:
        return f"{self.source}/{self.publication}"


class DeliveryChanged(Event, kw_only=True):
    """A device has applied a release, has failed to, or has repaired a local edit."""

    TYPE = "integration.edge_publication.delivery_changed.v1"

    publication: str
    device: str
    state: str
    wanted_release: int | None
    applied_release: int | None
    error: str | None

    @property
    def key(self) -> str:
        return f"{self.source}/{self.device}/{self.publication}"


class AccessChanged(Event, kw_only=True):
    """A device's password changes, or a unit is kept out. Its `source_table` is empty."""

    TYPE = "integration.edge_device.access_changed.v1"

    device: str
    change: str
    reason: str | None

    @property
    def key(self) -> str:
        return f"{self.source}/{self.device}"


AnyEvent = (
    ControlRequested
    | IngestionPaused
    | IngestionResumed
    | SegmentMaterialized
    | SegmentFailed
    | ReviewQueued
    | ReviewApproved
    | ReviewRejected
    | GenerationBegan
    | GapRecorded
    | DeviceWentOffline
    | DeviceCameOnline
    | CompletenessChanged
    | ReleaseChanged
    | DeliveryChanged
    | AccessChanged
)
EVENT_TYPES: tuple[type[Event], ...] = AnyEvent.__args__
