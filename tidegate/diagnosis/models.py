"""The answers of `why`, as the client reads them."""

from datetime import datetime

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
