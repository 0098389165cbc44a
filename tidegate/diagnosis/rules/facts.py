"""The input of a diagnosis (`Facts`) and its output (`Finding`)."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tidegate.completeness.models import Lag
from tidegate.db.rules import Session
from tidegate.enrolment.rules import RefusedUnit
from tidegate.jobs.models import Job
from tidegate.lineages.rules.state import Lineage
from tidegate.notifications.models import WebhookView
from tidegate.outbox.rules import Lane
from tidegate.publications.models import Delivery, Waiting
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.rules.renames import Rename
from tidegate.rotation.rules import Password
from tidegate.row_events.models import RowTopicState
from tidegate.schemas.readings import Reading
from tidegate.schemas.uplink import Condition, TableStatus
from tidegate.sources.rules import Policy
from tidegate.terminal import duration

Presence = Literal["connected", "disconnected", "unknown", "broker_down"]
"""`unknown` is for a broker with no management API."""


class Growth(Struct, frozen=True):
    """What a lineage has staged lately, and over how long."""

    rows: int
    bytes: int
    seconds: float


class OpenControl(Struct, frozen=True):
    """A pause or resume that the device has not acknowledged."""

    control_kind: str
    created_at: datetime
    attempts: int


class AwaitedReview(Struct, frozen=True):
    id: int
    status: str
    classification: str
    decided_at: datetime | None
    decided_by: str | None
    reason: str | None
    renames: list[Rename] = []


class Refusals(Struct, frozen=True):
    """A summary of dead letters: how many and since when, and the newest of them."""

    letters: int
    first_seen_at: datetime
    id: int
    code: str
    detail: str
    last_seen_at: datetime


class Misfits(Struct, frozen=True):
    """How many of the device's rows with one schema have NULL for a value of one column."""

    review_id: int
    column: str
    type: str
    rows: int
    is_accepted: bool


class TableFacts(Struct, kw_only=True):
    """A table that has a lineage, or that the device or a dead letter has named."""

    name: str
    lineage: Lineage | None = None
    report: TableStatus | None = None
    conditions: list[Condition] = []
    is_unlisted: bool = False
    """Whether a status that lists every table, and is newer than its last batch, leaves it out."""
    oldest_staged_at: datetime | None = None
    growth: Growth | None = None
    control: OpenControl | None = None
    reviews: list[AwaitedReview] = []
    refusals: Refusals | None = None
    row_topic: RowTopicState | None = None
    lineages_with_same_error: int = 0
    locked_by: list[int] = []
    """Postgres processes that hold the whole mirror table against writers."""
    retention_problem: str | None = None
    """Why its old rows are not expired, or its partitions not made."""
    reading: Reading | None = None
    """How its retention reads the column."""
    unreadable_rows: int = 0
    """How many rows, of all devices, its retention keeps because they have no plausible time."""
    erased_rows: int = 0
    """How many of the rows that the device has are kept out by an erasure."""
    misfits: list[Misfits] = []
    review_id: int = 0
    """That of the schema that the device sent last."""
    questions: tuple[Question, ...] = ()
    """Those of that review."""
    offered: dict[str, str] = {}
    """By column, the more useful types that no operator has been shown."""
    offering_review_id: int = 0


class FailingService(Struct, frozen=True):
    """A worker's service that keeps failing, as its heartbeat tells."""

    service: str
    error: str
    since: datetime


class Pipeline(Struct, frozen=True, kw_only=True):
    """The state of the pipeline from the source's queue to Postgres, and back to the devices."""

    enabled: bool = True
    has_connector: bool = True
    connector_seen_at: datetime | None = None
    worker_seen_at: datetime | None = None
    failures: list[FailingService] = []
    """What the running workers keep failing at, for this source or for all. Oldest first."""
    lanes: list[Lane] = []
    queue_bytes: int = 0
    queue_messages: int = 0
    queue_full_since: datetime | None = None
    queue_hazard: str | None = None
    in_flight_bytes: int = 0
    halted_since: datetime | None = None
    overflows: int = 0
    last_overflow_at: datetime | None = None
    ingested_at: datetime | None = None
    stalled_since: datetime | None = None
    stalled_partition: int | None = None
    too_large_bytes: int | None = None
    staged_bytes: int = 0


class PublicationFacts(Struct, frozen=True):
    name: str
    checked_at: datetime | None = None
    error: str | None = None
    waiting: Waiting | None = None
    halted: int | None = None
    """The number of its latest release, if that is halted."""


class Facts(Struct, frozen=True, kw_only=True):
    """All that is known about one device and its source, at the moment `now`."""

    now: datetime
    source: str
    device: str
    policy: Policy
    pipeline: Pipeline
    presence: Presence
    created_at: datetime
    revoked_at: datetime | None = None
    awaits_enrolment: bool = False
    needs_rotation: bool = False
    is_enrolled: bool = False
    sends_log: bool = False
    password: Password | None = None
    refused_unit: RefusedUnit | None = None
    last_seen_at: datetime | None = None
    complete_through: datetime | None = None
    reported_at: datetime | None = None
    status_interval: float = 60
    """The seconds between statuses, as the device last gave them."""
    refusals: Refusals | None = None
    """The dead letters that name no table."""
    other_lineages: list[Lineage] = []
    """The device's lineages that are not in `tables`, when only one table is asked about."""
    conditions: list[Condition] = []
    """Those that name no table."""
    duplicate_since: datetime | None = None
    tables: list[TableFacts] = []
    jobs: list[Job] = []
    """Those that are running, on this device's rows or on everybody's."""
    old_transactions: list[Session] = []
    publications: list[PublicationFacts] = []
    deliveries: list[Delivery] = []
    labels: dict[str, str] = {}
    lag: Lag | None = None
    webhook: WebhookView | None = None

    def age(self, moment: datetime | None) -> float:
        """Return the seconds since `moment`, or infinity for None."""
        return (self.now - moment).total_seconds() if moment else float("inf")

    def ago(self, moment: datetime) -> str:
        return f"{duration(self.age(moment))} ago"


def tidegate(verb: str, *arguments: str | int, **options: str | bool | list[str]) -> list[str]:
    """Build the arguments of a `tidegate` command.

    A name that starts with a dash is kept from being read as an option. A list repeats its option.
    """
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    words = [str(argument) for argument in arguments]
    if any(word.startswith("-") for word in words):
        return ["tidegate", *verb.split(), *flags, "--", *words]
    return ["tidegate", *verb.split(), *words, *flags]
