"""The answers of `why`, and a device's health."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum

from tidegate.answers import Model


class Cause(StrEnum):
    WORKERS_DOWN = "workers_down"
    WORKER_FAILING = "worker_failing"
    OUTBOX_STUCK = "outbox_stuck"
    EVENTS_DELAYED = "events_delayed"
    EVENTS_DROPPED = "events_dropped"
    INGEST_STALLED = "ingest_stalled"
    BROKER_DOWN = "broker_down"
    CONNECTOR_DOWN = "connector_down"
    SOURCE_DISABLED = "source_disabled"
    SOURCE_QUEUE_FULL = "source_queue_full"
    SOURCE_QUEUE_UNSAFE = "source_queue_unsafe"
    SOURCE_HALTED = "source_halted"
    SOURCE_QUEUED = "source_queued"
    SOURCE_OVERFLOWED = "source_overflowed"
    REVOKED = "revoked"
    PASSWORD_LOST = "password_lost"
    LOCKED_OUT = "locked_out"
    ENROLMENT_REFUSED = "enrolment_refused"
    ROTATION_PENDING = "rotation_pending"
    CANNOT_ROTATE = "cannot_rotate"
    NOT_ENROLLED = "not_enrolled"
    NEVER_SEEN = "never_seen"
    OFFLINE = "offline"
    SILENT = "silent"
    NOTHING_SENT = "nothing_sent"
    DUPLICATE_IDENTITY = "duplicate_identity"
    DISK_FULL = "disk_full"
    TWO_PATHS = "two_paths"
    CANNOT_RUN = "cannot_run"
    BUDGET_SPENT = "budget_spent"
    DEVICE_FAULT = "device_fault"
    DATA_GAP = "data_gap"
    ROWS_SKIPPED = "rows_skipped"
    COLUMN_WITHHELD = "column_withheld"
    TABLE_WITHHELD = "table_withheld"
    VALUES_DO_NOT_FIT = "values_do_not_fit"
    TIMES_UNREAD = "times_unread"
    TYPES_OFFERED = "types_offered"
    NO_ROOM = "no_room"
    TABLE_DROPPED = "table_dropped"
    NOT_SYNCED = "not_synced"
    DEAD_LETTERS = "dead_letters"
    CAPTURE_BROKEN = "capture_broken"
    BREAKER_TRIPPED = "breaker_tripped"
    MIRROR_FAILING = "mirror_failing"
    MIRROR_BLOCKED = "mirror_blocked"
    JOB_RUNNING = "job_running"
    JOB_STUCK = "job_stuck"
    OPEN_TRANSACTION = "open_transaction"
    ROW_EVENTS_DELAYED = "row_events_delayed"
    ROW_EVENTS_BACKFILL = "row_events_backfill"
    ROW_EVENTS_OVERSIZED = "row_events_oversized"
    ROW_EVENTS_RETYPED = "row_events_retyped"
    IN_REVIEW = "in_review"
    REVIEW_REJECTED = "review_rejected"
    AT_CAP = "at_cap"
    OPERATOR_PAUSED = "operator_paused"
    CONTROL_UNACKNOWLEDGED = "control_unacknowledged"
    SNAPSHOT_REQUESTED = "snapshot_requested"
    CATCHING_UP = "catching_up"
    SPLIT = "split"
    NEW_GENERATION = "new_generation"
    BRIEF_ROWS = "brief_rows"
    COPIED_ROWS = "copied_rows"
    UNPROVEN_ROWS = "unproven_rows"
    ERASED_ROWS = "erased_rows"
    RETENTION = "retention"
    RETENTION_FAILING = "retention_failing"
    PUBLICATION_FAILING = "publication_failing"
    RELEASE_HELD = "release_held"
    RELEASE_HALTED = "release_halted"
    RELEASE_FAILED = "release_failed"
    RELEASE_DRIFTED = "release_drifted"
    RELEASE_PENDING = "release_pending"
    RELEASE_APPLIED = "release_applied"
    CANNOT_RECEIVE = "cannot_receive"
    INCOMPLETE = "incomplete"
    WEBHOOK_FAILING = "webhook_failing"
    NO_ROWS = "no_rows"
    NOTHING_STAGED = "nothing_staged"
    UP_TO_DATE = "up_to_date"


class Health(StrEnum):
    """A device's state, from the worst to the best."""

    PROBLEM = "problem"
    OFFLINE = "offline"
    NEVER_SEEN = "never_seen"
    BEHIND = "behind"
    OK = "ok"


class Finding(Model):
    """One cause of a table's state, with the figures behind it and what to do.

    `cause`, `problem`, `since` and `figures` are for programs; the wording may change. A finding
    that is no `problem` needs no action. `command` is a list of words, not yet quoted.
    """

    cause: Cause
    summary: str
    since: datetime | None = None
    details: list[str] = field(default_factory=list)
    figures: dict[str, int] = field(default_factory=dict)
    advice: str | None = None
    command: list[str] | None = None
    problem: bool = True


class TableDiagnosis(Model):
    """One table's findings, at least one. It is not `healthy` while its device has a problem."""

    source_table: str
    lineage_id: int | None
    healthy: bool
    findings: list[Finding]
    complete_through: datetime | None = None


class Diagnosis(Model):
    """The state of a device's tables, and the findings that concern all of them.

    Its own `findings` are about the device and the pipeline.
    """

    source: str
    device: str
    at: datetime
    healthy: bool
    findings: list[Finding]
    tables: list[TableDiagnosis]
    complete_through: datetime | None = None


class FleetProblem(Model):
    """One cause, and the devices that have it. `names` are the first few of those.

    `finding` is that of the first, and of its `source_table` if it concerns one. Its command may
    fix only that device, and `list_command` lists them all.
    """

    cause: Cause
    devices: int
    names: list[str]
    source_table: str | None
    lineage_id: int | None
    finding: Finding
    list_command: list[str]


class SourceDiagnosis(Model):
    """The state of a source. Its own `findings` concern all its devices, and so come first."""

    source: str
    at: datetime
    healthy: bool
    health: dict[Health, int]
    findings: list[Finding]
    problems: list[FleetProblem]
    complete_through: datetime | None = None
    unproven: int = 0
    """How many devices have been seen, and have no `complete_through`."""
