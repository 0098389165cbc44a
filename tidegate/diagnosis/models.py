"""The answers of `why` and `verify`."""

from datetime import datetime

from msgspec import field

from tidegate.api.models import Model


class Finding(Model):
    cause: str
    summary: str
    problem: bool
    since: datetime | None
    details: list[str]
    advice: str | None
    command: list[str] | None


class TableDiagnosis(Model):
    source_table: str
    lineage_id: int | None
    findings: list[Finding]


class Diagnosis(Model):
    at: datetime
    healthy: bool
    findings: list[Finding]
    tables: list[TableDiagnosis]


class FleetProblem(Model):
    cause: str
    devices: int
    names: list[str]
    source_table: str | None
    finding: Finding
    list_command: list[str]


class SourceDiagnosis(Model):
    source: str
    at: datetime
    healthy: bool
    health: dict[str, int]
    findings: list[Finding]
    problems: list[FleetProblem]


class Difference(Model):
    key: str
    kind: str
    repaired: bool


class Verification(Model):
    source_table: str
    equal: bool
    device_rows: int
    mirror_rows: int
    differences: list[Difference]
    more: bool
    changing_rows: int
    snapshot_requested: bool
    traffic_bytes: int
    rows_equal: bool = False
    unproved: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
