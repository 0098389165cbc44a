"""Tells of rows that a retention removes, and of a retention that does not work."""

from collections.abc import Iterator

from tidegate.diagnosis.rules.facts import Cause, Facts, Finding, TableFacts
from tidegate.schemas.readings import Reading
from tidegate.terminal import counted


def retention_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    if table.retention_problem:
        yield Finding(
            Cause.RETENTION_FAILING,
            "Old rows are not expired, or partitions are not made",
            details=[table.retention_problem],
            advice="Fix that, or change the table's retention. It is tried again by itself.",
        )
    elif table.lineage and (retention := facts.policy.retention(table.name)):
        reading = retention.reading or Reading.ISO_8601
        summary = (
            f"Rows whose {retention.column}, read as {reading}, is over "
            f"{counted(retention.days, 'day')} old are removed from the mirror"
        )
        if not (table.lineage.keep_history or table.lineage.kind == "telemetry"):
            summary = "The table's retention skips this device, which has no keep_history on it"
        details = []
        if table.unreadable_rows:
            details.append(
                f"It keeps {counted(table.unreadable_rows, 'row')} of all the devices, "
                f"whose {retention.column} is no plausible time in that reading."
            )
        figures = {"days": retention.days, "unreadable_rows": table.unreadable_rows}
        yield Finding(Cause.RETENTION, summary, details=details, figures=figures, problem=False)
