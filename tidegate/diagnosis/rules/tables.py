"""Causes that concern a whole mirror table: its row events and its retention."""

from collections.abc import Iterator

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, TableFacts, tidegate
from tidegate.outbox.rules import STUCK_SECONDS
from tidegate.retention.rules import DELETED_AT
from tidegate.schemas.readings import Reading
from tidegate.terminal import counted, size

# As long as a topic keeps its records by default.
_OVERSIZED_SECONDS = 7 * 86_400


def row_event_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    """Yield why the table's row events are late, or why its mirror writes wait for them."""
    if (topic := table.row_topic) is None:
        return
    oldest, limit = topic.oldest_pending_at, facts.policy.row_outbox_bytes
    if oldest and (topic.error or facts.age(oldest) > STUCK_SECONDS):
        waiting = f"{counted(topic.pending_events, 'event')} for {topic.topic}"
        yield Finding(
            Cause.ROW_EVENTS_DELAYED,
            "Row events are not reaching Kafka",
            oldest,
            [
                *filter(None, [topic.error]),
                f"Postgres holds {waiting}: {size(topic.pending_bytes)}. At {size(limit)}, the"
                " table's rows are staged.",
            ],
            {"pending_events": topic.pending_events, "pending_bytes": topic.pending_bytes},
            "Check Kafka and the topic, and read a worker's log. Nothing is lost meanwhile.",
        )
    if topic.backfilling_lineages:
        yield Finding(
            Cause.ROW_EVENTS_BACKFILL,
            "The table's mirrored rows are being published as row events",
            details=["A device's new rows are staged until its own have been published."],
            figures={"backfilling_lineages": topic.backfilling_lineages},
            problem=False,
        )


def consumer_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    """Yield a note for each way in which a consumer of the table's row events may miss values."""
    topic = table.row_topic
    if topic and topic.retyped_fields:
        yield Finding(
            Cause.ROW_EVENTS_RETYPED,
            "A column has changed its type, so its row events have a field for each",
            details=topic.retyped_fields,
            advice="An earlier field is null for a value that does not fit it, which is then in"
            " _exact. Read the present field.",
            problem=False,
        )
    if topic and facts.age(topic.last_oversized_at) < _OVERSIZED_SECONDS:
        yield Finding(
            Cause.ROW_EVENTS_OVERSIZED,
            "Some row events were too large for Kafka, and went without their largest values",
            topic.last_oversized_at,
            [f"It has happened to {counted(topic.oversized_events, 'event')} of {topic.topic}."],
            {"oversized_events": topic.oversized_events},
            "Read those rows from the mirror, or raise the topic's max.message.bytes and backfill.",
            tidegate("row-events backfill", facts.source, table.name),
            problem=False,
        )


def retention_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    """Say which rows the cloud does not keep, by an operator's choice."""
    if table.erased_rows:
        yield Finding(
            Cause.ERASED_ROWS,
            f"The mirror leaves out {counted(table.erased_rows, 'erased row')} that the device has",
            figures={"erased_rows": table.erased_rows},
            problem=False,
        )
    if table.retention_problem:
        yield Finding(
            Cause.RETENTION_FAILING,
            "Old rows are not expired, or partitions are not made",
            details=[table.retention_problem],
            advice="Fix that, or change the table's retention. It is tried again by itself.",
        )
    elif table.lineage and (retention := facts.policy.retention(table.name)):
        reading = table.reading or retention.reading or Reading.ISO_8601
        summary = (
            f"Rows whose {retention.column}, read as {reading}, is over "
            f"{counted(retention.days, 'day')} old are removed from the mirror"
        )
        keeps_rows = table.lineage.keep_history or table.lineage.kind == "telemetry"
        if retention.column == DELETED_AT or not keeps_rows:
            summary = (
                f"Deleted rows whose {retention.column}, read as {reading}, is over "
                f"{counted(retention.days, 'day')} old are removed from the record"
            )
        details = []
        if table.unreadable_rows:
            details.append(
                f"It keeps {counted(table.unreadable_rows, 'row')} of all the devices, "
                f"whose {retention.column} is no plausible time in that reading."
            )
        figures = {"days": retention.days, "unreadable_rows": table.unreadable_rows}
        yield Finding(Cause.RETENTION, summary, details=details, figures=figures, problem=False)
