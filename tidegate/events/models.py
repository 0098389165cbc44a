"""Integration events, and what each kind carries in its `data`."""

from datetime import datetime

from tidegate.api.models import ApiError, Json, Model, parse
from tidegate.terminal import counted, duration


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

    @property
    def summary(self) -> str:
        """What happened, in a few words. It is empty for a kind that this version cannot read."""
        match data := self.payload:
            case ControlRequested():
                reason = f": {data.reason}" if data.reason else ""
                return f"{data.control_kind} at watermark {data.server_watermark}{reason}"
            case Paused():
                return f"{data.hold} hold: {data.reason}"
            case Resumed():
                return f"{data.released_hold} hold released at watermark {data.server_watermark}"
            case GenerationBegan():
                return f"generation {data.generation}: the database was replaced or restored"
            case GapRecorded():
                return f"{data.cause}: {data.detail}"
            case Materialized():
                span = f"{data.first_commit_seq} to {data.last_commit_seq}"
                return f"{counted(data.row_count, 'row')}, seq {span}"
            case MaterializationFailed():
                return f"failure {data.failure_count}: {data.error}"
            case ReviewQueued():
                return f"review {data.review_id}, {data.classification}"
            case ReviewApproved():
                return f"review {data.review_id} by {data.actor}, into {data.mirror_table}"
            case ReviewRejected():
                return (
                    f"review {data.review_id} by {data.actor}: {data.reason or 'no reason given'}"
                )
            case PresenceChanged():
                silence = duration((self.occurred_at - data.last_seen_at).total_seconds())
                return f"last seen {silence} earlier" + ", flapping" * data.flapping
        return ""
