"""A source's metrics, and the overview of all sources."""

from dataclasses import field
from datetime import datetime

from tidegate.answers import Model, Page, about
from tidegate.diagnosis.models import Health
from tidegate.lineages.rules.state import Hold
from tidegate.revocations.models import Restore
from tidegate.sources.models import SourceState


class Figures(Model):
    """One period. Received equals parsed plus duplicate plus rejected, in messages and in bytes."""

    at: datetime
    messages_received: int
    bytes_received: int
    messages_parsed: int
    bytes_parsed: int
    messages_duplicate: int
    bytes_duplicate: int
    messages_rejected: int
    bytes_rejected: int
    rejected_by_code: dict[str, int]
    rows_staged: int
    rows_mirrored: int
    queue_bytes_max: int
    queue_messages_max: int
    in_flight_bytes_max: int
    halted_seconds: float
    overflows: int
    latency_seconds_mean: float | None
    latency_seconds_max: float


class MetricsGroup(Model):
    group: str
    source: str
    start: datetime = field(metadata={"alias": "from"})
    end: datetime = field(metadata={"alias": "to"})
    step: int = about("Seconds that each point covers")
    live: SourceState
    totals: Figures
    points: list[Figures]


class Tally(Model):
    """The counts of one source, or of several together.

    `paused` counts the lineages with any hold, and `device_paused` those that their device buffers.
    `fullest` is the largest share of its cap that a lineage has staged, in rows or in bytes.
    """

    devices: int = 0
    lineages: int = 0
    paused: int = 0
    holds: dict[Hold, int] = field(default_factory=lambda: dict.fromkeys(Hold, 0))
    staged_rows: int = 0
    staged_bytes: int = 0
    fullest: float = 0
    queued_reviews: int = 0
    open_controls: int = 0
    dead_letters: int = 0
    lineages_with_gaps: int = 0
    duplicate_identities: int = 0
    devices_with_conditions: int = 0
    device_paused: int = 0
    health: dict[Health, int] = field(default_factory=lambda: dict.fromkeys(Health, 0))


class SourceSummary(Model):
    id: int
    name: str
    enabled: bool
    state: SourceState
    max_pending_bytes: int
    tally: Tally
    complete_through: datetime | None = about("The least of its devices'", default=None)
    unproven: int = about("Devices that were seen, and have no `complete_through`", default=0)


class Overview(Page[SourceSummary]):
    items: list[SourceSummary]
    at: datetime
    workers: int = about("Those that have just shown a sign of life")
    sources: int
    totals: Tally = about("Of all the sources that the token covers, on any page")
    troubled_devices: list[str] = about(
        "SOURCE/DEVICE of up to ten with a duplicate identity, or that keep data back"
    )
    restore: Restore | None = about("For a week, unless it is acknowledged")
    devices_to_rotate: list[str] = about("Those whose account a restore has lost")
    revocations_at_risk: int = about("Not in Kafka yet, so a restore would undo them")
    stuck_jobs: list[int] = about("Those whose last step failed", default=[])
    stopped_publications: list[str] = about(
        "SOURCE/NAME of those that cannot be read, are halted, or wait for a person", default=[]
    )
