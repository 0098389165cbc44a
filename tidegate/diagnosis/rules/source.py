"""What `why` says of a source as a whole."""

from collections.abc import Iterator
from dataclasses import replace

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, tidegate
from tidegate.diagnosis.rules.jobs import job_findings, transaction_findings
from tidegate.diagnosis.rules.pipeline import event_findings, pipeline_findings
from tidegate.diagnosis.rules.publications import publication_findings
from tidegate.diagnosis.rules.tables import retention_findings, row_event_findings
from tidegate.terminal import counted, duration


def source_findings(facts: Facts) -> Iterator[Finding]:
    yield from pipeline_findings(facts)
    yield from event_findings(facts)
    for table in facts.tables:
        for finding in (*row_event_findings(facts, table), *retention_findings(facts, table)):
            if finding.problem:
                yield replace(finding, summary=f"{table.name}: {finding.summary}")
    yield from job_findings(facts)
    yield from transaction_findings(facts)
    yield from publication_findings(facts)
    if (lag := facts.lag) and lag.devices:
        more = f" and {lag.devices - len(lag.names):,} more" if lag.devices > len(lag.names) else ""
        yield Finding(
            Cause.INCOMPLETE,
            f"Completeness is {duration(facts.age(lag.since))} behind,"
            f" because of {', '.join(lag.names)}{more}",
            lag.since,
            figures={"devices": lag.devices},
            advice="Fix what holds each back. Delete a device that is gone for good.",
            command=tidegate("why", f"{facts.source}/{lag.names[0]}"),
        )
    if (webhook := facts.webhook) and webhook.error:
        yield Finding(
            Cause.WEBHOOK_FAILING,
            f"The webhook at {webhook.host} fails",
            webhook.failing_since,
            [f"{counted(webhook.waiting, 'notification')} waiting. The last try: {webhook.error}."],
            {"waiting": webhook.waiting},
            "Fix the receiver, or set another address. Then:",
            tidegate("webhook test", facts.source),
        )
