"""The limits that an operator sets for a source, and for single tables in it."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from tidegate.diagnosis.models import Cause
from tidegate.durations import DURATION_PATTERN, parse_duration
from tidegate.schemas.readings import NUMBER_READINGS, Reading
from tidegate.sources.agent_policy import AgentPolicy, Unset

Count = Annotated[int, Field(ge=1, le=2**53)]
Percent = Annotated[int, Field(ge=1, le=100)]
Days = Annotated[int, Field(ge=1, le=36_500)]
History = Literal["displaced", "deleted", "all"]
Delay = Annotated[str, Field(pattern=f"^(never|{DURATION_PATTERN})$")]

OFFLINE_AFTER_SECONDS = 180
NOTIFY_AFTER: dict[str, str] = {
    Cause.INCOMPLETE: "1d",
    **dict.fromkeys((Cause.OFFLINE, Cause.IN_REVIEW, Cause.VALUES_DO_NOT_FIT), "1h"),
    **dict.fromkeys((Cause.TIMES_UNREAD, Cause.NO_ROOM), "1h"),
    **dict.fromkeys((Cause.OPERATOR_PAUSED, Cause.REVOKED, Cause.REVIEW_REJECTED), "never"),
    **dict.fromkeys((Cause.SOURCE_DISABLED, Cause.NEVER_SEEN, Cause.NOT_ENROLLED), "never"),
}


class Caps(NamedTuple):
    """The limits in force for one lineage."""

    rows: int
    bytes: int
    resume_percent: int


class Retention(BaseModel):
    """Expires a table's deleted rows by a time column, and any of telemetry or `keep_history`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: Annotated[str, Field(min_length=1, max_length=512)]
    days: Days
    reading: Annotated[Reading | None, Field(exclude_if=lambda value: value is None)] = None
    """How the column's values are read. With none, only times that are written as text expire."""

    @property
    def lacks_reading(self) -> str | None:
        """What to tell the operator if the column holds numbers, unless a reading is named."""
        if self.reading:
            return None
        return (
            f"{self.column!r} holds numbers, and those rows do not expire until retention.reading "
            f"says what they count: {', '.join(NUMBER_READINGS)}"
        )

    def cutoff(self, now: datetime) -> datetime:
        """Return the time before which rows are expired, in whole seconds."""
        return (now - timedelta(days=self.days)).replace(microsecond=0)


class Recording(NamedTuple):
    """What is kept and published of one table's changes."""

    history: History
    history_retention_days: int
    row_events: bool


class TablePolicy(BaseModel):
    """Overrides for one table. What is left out follows the source."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_pending_rows_per_lineage: Count | None = None
    max_pending_bytes_per_lineage: Count | None = None
    resume_threshold_percent: Percent | None = None
    retention: Retention | None = None
    history: History | None = None
    history_retention_days: Days | None = None
    row_events: bool | None = None
    row_events_backfill: bool | None = None


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    max_pending_rows_per_lineage: Count = 100_000
    max_pending_bytes_per_lineage: Count = 2**30
    resume_threshold_percent: Percent = 80
    max_pending_bytes_per_source: Count = 20 * 2**30
    materialization_failure_limit: Annotated[int, Field(ge=1, le=1_000_000)] = 5
    allow_additive_continue: bool = False
    auto_approve_tables: list[str] = []
    together: list[list[str]] = []
    incoming_queue_bytes: Count = 50_000_000
    in_flight_bytes: Count = 10_000_000
    messages_per_second: Annotated[float, Field(gt=0, le=1e9)] | None = None
    identity_alone_seconds: Annotated[int, Field(ge=1, le=86_400)] = 120
    offline_after_seconds: Annotated[int, Field(ge=1, le=366 * 86_400)] = OFFLINE_AFTER_SECONDS
    rotate_after_days: Days | None = None
    history: History = "deleted"
    history_retention_days: Days = 90
    row_events: bool = False
    row_events_backfill: bool = False
    row_outbox_bytes: Count = 64 * 2**20
    notify_after: dict[str, Delay] = {}
    tables: dict[str, TablePolicy] = {}
    agent: Unset[AgentPolicy] = None

    def caps(self, source_table: str) -> Caps:
        table = self.tables.get(source_table, _NO_OVERRIDES)
        return Caps(
            table.max_pending_rows_per_lineage or self.max_pending_rows_per_lineage,
            table.max_pending_bytes_per_lineage or self.max_pending_bytes_per_lineage,
            table.resume_threshold_percent or self.resume_threshold_percent,
        )

    def group_of(self, source_table: str) -> set[str]:
        """Return the tables that stay together with this one. Groups that overlap are one."""
        found = {source_table}
        while (
            more := {t for each in self.together if found.intersection(each) for t in each} - found
        ):
            found |= more
        return found - {source_table}

    def retention(self, source_table: str) -> Retention | None:
        return self.tables.get(source_table, _NO_OVERRIDES).retention

    def recording(self, source_table: str) -> Recording:
        table = self.tables.get(source_table, _NO_OVERRIDES)
        return Recording(
            table.history or self.history,
            table.history_retention_days or self.history_retention_days,
            self.row_events if table.row_events is None else table.row_events,
        )

    def backfills(self, source_table: str) -> bool:
        """Return whether turning on a table's row events first publishes its mirrored rows."""
        own = self.tables.get(source_table, _NO_OVERRIDES).row_events_backfill
        return self.row_events_backfill if own is None else own

    def notify_delay(self, cause: str) -> timedelta | None:
        """Return how long a cause must last before the webhook is told, or None for never."""
        return parse_duration(self.notify_after.get(cause) or NOTIFY_AFTER.get(cause, "5m"))

    @property
    def max_lag(self) -> timedelta:
        """How far completeness may be behind before `why` calls that a problem."""
        delay = self.notify_delay(Cause.INCOMPLETE)
        return timedelta(days=1) if delay is None else delay

    def expires_sooner_than(self, other: "Policy") -> bool:
        """Return whether changing to this policy from `other` could expire more rows."""
        for table in self.tables.keys() | other.tables.keys():
            new, old = self.retention(table), other.retention(table)
            if new and (not old or new.days < old.days):
                return True
            if new and old and (new.column, new.reading) != (old.column, old.reading):
                return True
            mine, theirs = self.recording(table), other.recording(table)
            if mine.history_retention_days < theirs.history_retention_days:
                return True
        return self.history_retention_days < other.history_retention_days

    @property
    def bytes_in_transit(self) -> int:
        """The most that can be on its way when a device hears that it must pause."""
        return self.incoming_queue_bytes + self.in_flight_bytes


_NO_OVERRIDES = TablePolicy()
