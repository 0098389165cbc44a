"""Integration events, and what each kind carries in its `data`."""

from datetime import datetime

from tidegate.models.base import ApiError, Json, Model, parse


class ControlRequested(Model):
    control_kind: str
    server_watermark: int
    reason: str | None


class Paused(Model):
    hold: str
    reason: str


class Resumed(Model):
    released_hold: str
    server_watermark: int


class GenerationBegan(Model):
    generation: int


class GapRecorded(Model):
    cause: str
    detail: str


class Materialized(Model):
    row_count: int
    first_commit_seq: int
    last_commit_seq: int


class MaterializationFailed(Model):
    failure_count: int
    error: str


class ReviewQueued(Model):
    review_id: int
    classification: str


class ReviewApproved(Model):
    review_id: int
    actor: str
    mirror_table: str


class ReviewRejected(Model):
    review_id: int
    actor: str
    reason: str | None


class PresenceChanged(Model):
    last_seen_at: datetime
    flapping: bool


PAYLOADS: dict[str, type[Model]] = {
    "requested": ControlRequested,
    "ingestion_paused": Paused,
    "ingestion_resumed": Resumed,
    "generation_began": GenerationBegan,
    "gap_recorded": GapRecorded,
    "materialized": Materialized,
    "materialization_failed": MaterializationFailed,
    "queued": ReviewQueued,
    "approved": ReviewApproved,
    "rejected": ReviewRejected,
    "went_offline": PresenceChanged,
    "came_online": PresenceChanged,
}


class Event(Model):
    position: int
    type: str
    source: str
    device: str | None
    source_table: str
    occurred_at: datetime
    data: Json

    @property
    def name(self) -> str:
        """The word of its type that comes before the version, such as `ingestion_paused`."""
        return self.type.split(".")[-2]

    @property
    def payload(self) -> Model | None:
        """Its `data` with a type, or None for a kind of event that this version cannot read."""
        try:
            return parse(PAYLOADS[self.name], self.data)
        except (KeyError, ApiError):
            return None
