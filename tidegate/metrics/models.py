"""A source's metrics and the overview of all sources, as the client reads them."""

from datetime import datetime

from msgspec import field

from tidegate.api.models import Model, Page
from tidegate.sources.models import SourceState


class Figures(Model):
    """What a source received and mirrored in one step of time, or in all steps."""

    at: datetime
    messages_received: int
    bytes_received: int
    messages_duplicate: int
    messages_rejected: int
    rejected_by_code: dict[str, int]
    rows_staged: int
    rows_mirrored: int
    queue_bytes_max: int
    overflows: int
    latency_seconds_max: float


class Metrics(Model):
    source: str
    totals: Figures
    points: list[Figures]


class Counts(Model):
    """What one source holds, or all of them."""

    devices: int
    lineages: int
    paused: int
    holds: dict[str, int]
    staged_rows: int
    staged_bytes: int
    fullest: float
    queued_reviews: int
    open_controls: int
    dead_letters: int
    lineages_with_gaps: int = 0
    duplicate_identities: int = 0
    devices_with_conditions: int = 0
    device_paused: int = 0
    health: dict[str, int] = field(default_factory=dict)


class SourceSummary(Model):
    id: int
    name: str
    enabled: bool
    state: SourceState
    max_pending_bytes: int
    tally: Counts


class LostChange(Model):
    at: datetime
    actor: str
    action: str
    source: str | None
    subject: str


class Restore(Model):
    cause: str
    noticed_at: datetime
    record_lost: bool
    applied_again_count: int
    applied_again: list[LostChange]
    forgotten_count: int
    forgotten: list[LostChange]


class Overview(Page[SourceSummary]):
    at: datetime
    workers: int
    sources: int
    totals: Counts
    troubled_devices: list[str] = field(default_factory=list)
    restore: Restore | None = None
    devices_to_rotate: list[str] = field(default_factory=list)
    revocations_at_risk: int = 0
