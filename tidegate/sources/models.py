"""Sources and their devices and metrics, and the overview of them all."""

from datetime import datetime

from msgspec import field

from tidegate.api.models import Model, Page
from tidegate.terminal import command_line

BROKER_PLACEHOLDER = "mqtts://BROKER:8883"


class SourceState(Model):
    connector: str | None
    queue_bytes: int | None
    queue_limit_bytes: int
    in_flight_bytes: int | None
    in_flight_limit_bytes: int
    halted_since: datetime | None
    overflows: int
    last_overflow_at: datetime | None
    queue_hazard: str | None = None


class Source(Model):
    name: str
    enabled: bool
    created_at: datetime
    deleted_at: datetime | None
    devices: int
    state: SourceState


class Device(Model):
    source: str
    name: str
    root_topic: str
    connected: bool | None
    created_at: datetime
    last_seen_at: datetime | None
    revoked_at: datetime | None
    deleted_at: datetime | None
    bytes_this_month: int
    bytes_last_month: int
    labels: dict[str, str]
    health: str
    causes: list[str]
    backlog: int
    agent_version: str | None

    @property
    def label_texts(self) -> list[str]:
        return [f"{key}={value}" for key, value in sorted(self.labels.items())]


class IssuedDevice(Device):
    username: str
    password: str

    def start_commands(self, broker_url: str) -> list[str]:
        """The lines for a shell on the device that sync its `app.db`."""
        run = ["tidegate-device", "run", "--db=app.db", "--state=app.tidegate"]
        run += [
            f"--mqtt-url={broker_url}",
            f"--root={self.root_topic}",
            f"--username={self.username}",
        ]
        return [
            command_line(["export", f"TIDEGATE_DEVICE_PASSWORD={self.password}"]),
            command_line(run),
        ]


class DevicePage(Page[Device]):
    total: int


class ImportedDevice(Model):
    name: str
    outcome: str
    reason: str | None = None
    username: str | None = None
    password: str | None = None


class ImportResult(Model):
    devices: list[ImportedDevice]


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


class RowTopic(Model):
    source_table: str
    topic: str
    schema_id: int
    pending_events: int
    pending_bytes: int
    oldest_pending_at: datetime | None
    error: str | None
    backfilling_lineages: int
    oversized_events: int
    last_oversized_at: datetime | None
