"""Why a device's tables are behind. A cause is listed before its effects."""

from collections.abc import Iterator
from dataclasses import replace

from tidegate.diagnosis.models import Cause, Diagnosis, Finding, TableDiagnosis
from tidegate.diagnosis.rules.access import refusal_finding, rotation_findings
from tidegate.diagnosis.rules.backlog import backlog_findings, split_findings
from tidegate.diagnosis.rules.completeness import (
    device_fault_findings,
    generation_findings,
    gone_finding,
    incomplete_findings,
)
from tidegate.diagnosis.rules.facts import Facts, Refusals, TableFacts, tidegate
from tidegate.diagnosis.rules.jobs import job_findings, transaction_findings
from tidegate.diagnosis.rules.pipeline import event_findings, pipeline_findings
from tidegate.diagnosis.rules.publications import publication_findings
from tidegate.diagnosis.rules.tables import (
    consumer_findings,
    retention_findings,
    row_event_findings,
)
from tidegate.diagnosis.rules.values import value_findings
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.uplink import MAX_ROWS, SnapshotProgress
from tidegate.terminal import counted, duration, size
from tidegate.wire.settings import BUILT_IN

# A device is silent after the policy's limit, or this many of its status intervals if that is more.
SILENT_INTERVALS = 3
UNACKNOWLEDGED_SECONDS = 5
WINDOW_ROWS = 4 * MAX_ROWS
LOOK_AT_AGENT = (
    "On the device, see that the agent runs, and read its log and `tidegate-device status`."
)
OFFLINE, NEVER_SEEN = "The device is offline", "The device has never been heard from"
_UNDECIDED = (Cause.IN_REVIEW, Cause.REVIEW_REJECTED, Cause.AT_CAP)


def diagnose(facts: Facts) -> Diagnosis:
    """Say whether each of a device's tables is up to date, and if not, why."""
    general = list(pipeline_findings(facts))
    pipeline_works = _no_problem(general)
    general += device_fault_findings(facts)
    general += _device_findings(facts, pipeline_works=pipeline_works)
    lineages = [table.lineage for table in facts.tables if table.lineage]
    general += _dead_letter_findings(facts, facts.refusals, lineages + facts.other_lineages)
    tables = [
        _diagnose_table(facts, table, pipeline_works=pipeline_works, reachable=_no_problem(general))
        for table in facts.tables
    ]
    general += rotation_findings(facts)
    general += event_findings(facts)
    general += transaction_findings(facts)
    general += publication_findings(facts)
    healthy = _no_problem(general) and all(table.healthy for table in tables)
    return Diagnosis(
        facts.source, facts.device, facts.now, healthy, general, tables, facts.complete_through
    )


def _no_problem(findings: list[Finding]) -> bool:
    return not any(finding.problem for finding in findings)


def _device_findings(facts: Facts, *, pipeline_works: bool) -> Iterator[Finding]:
    """Yield why the device sends nothing. Its silence counts only while the pipeline works."""
    seen = facts.last_seen_at
    if facts.revoked_at:
        yield Finding(
            Cause.REVOKED,
            "The device is revoked",
            facts.revoked_at,
            advice="To let it in again, issue a new password and put that on the device."
            " A unit that enrols needs `devices replace`, and its credentials file deleted.",
            command=tidegate("devices rotate", f"{facts.source}/{facts.device}"),
        )
    elif facts.needs_rotation:
        yield Finding(
            Cause.PASSWORD_LOST,
            "The device has no account since Postgres was restored",
            seen or facts.created_at,
            ["Its password is newer than the restored data, and the broker had lost it too."],
            advice="Issue a new password, and put that on the device.",
            command=tidegate("devices rotate", f"{facts.source}/{facts.device}"),
        )
    elif (refused := facts.refused_unit) and (
        refused.kind == "enrolment" or facts.presence != "connected"
    ):
        yield refusal_finding(facts, refused)
    elif facts.awaits_enrolment:
        yield Finding(
            Cause.NOT_ENROLLED,
            "No unit has enrolled under this name yet",
            seen or facts.created_at,
            advice="Start a unit that has an enrolment token, and no credentials file from before."
            " If one runs, see why it is refused:",
            command=tidegate("audit", source=facts.source, action="device.enrol_refused"),
        )
    elif facts.presence == "disconnected" and seen is None:
        yield Finding(Cause.NEVER_SEEN, NEVER_SEEN, facts.created_at, advice=LOOK_AT_AGENT)
    elif facts.presence == "disconnected" and seen:
        details = [f"It is not connected to the broker. Its last message came {facts.ago(seen)}."]
        yield Finding(Cause.OFFLINE, OFFLINE, seen, details, advice=LOOK_AT_AGENT)
    elif pipeline_works and facts.reported_at and facts.age(seen) > _silent_after(facts):
        details = ["It has stopped sending its status."]
        summary = "The device is silent"
        yield Finding(Cause.SILENT, summary, seen, details, {}, LOOK_AT_AGENT, _logs(facts))
    elif pipeline_works and not (facts.tables or facts.conditions or _receives(facts)):
        yield Finding(
            Cause.NOTHING_SENT,
            "The device has sent no table yet",
            facts.created_at,
            advice="On the device, `tidegate-device check` says what would sync, and what not.",
            command=_logs(facts),
        )


def _logs(facts: Facts) -> list[str] | None:
    """Return the command that fetches the agent's log, if the agent can send it."""
    return tidegate("devices logs", f"{facts.source}/{facts.device}") if facts.sends_log else None


def _receives(facts: Facts) -> bool:
    return any(each.can_receive and each.publication not in BUILT_IN for each in facts.deliveries)


def _diagnose_table(
    facts: Facts, table: TableFacts, *, pipeline_works: bool, reachable: bool
) -> TableDiagnosis:
    """Diagnose one table. `reachable` is whether both the pipeline and the device work."""
    lineage = table.lineage
    backlog = backlog_findings(facts, table, lineage) if lineage else []
    if (gone := gone_finding(table)) and table.reviews:
        # A migration's scratch table is often dropped with its review still open.
        backlog = [replace(f, problem=False) if f.cause in _UNDECIDED else f for f in backlog]
    found = [
        *_dead_letter_findings(facts, table.refusals, [lineage] if lineage else []),
        *_capture_findings(facts, table),
        *incomplete_findings(facts, table),
        *([gone] if gone else ()),
        *row_event_findings(facts, table),
        *job_findings(facts, table.name),
        *backlog,
        *_control_findings(facts, table, pipeline_works=pipeline_works),
    ]
    values = list(value_findings(table))
    if not found:
        progress = _progress_finding(facts, table, reachable=reachable)
        found = [] if progress.cause is Cause.UP_TO_DATE and not _no_problem(values) else [progress]
    found += values
    found += split_findings(lineage)
    found += generation_findings(facts, lineage)
    found += retention_findings(facts, table)
    found += consumer_findings(facts, table)
    healthy, through = (
        reachable and _no_problem(found),
        lineage.complete_through if lineage else None,
    )
    return TableDiagnosis(table.name, lineage.id if lineage else None, healthy, found, through)


def _dead_letter_findings(
    facts: Facts, refusals: Refusals | None, lineages: list[Lineage]
) -> Iterator[Finding]:
    # A chained device sends again what was refused, so a later batch shows that it got through.
    if refusals is None or any(
        each.chained and facts.age(each.last_batch_at) <= facts.age(refusals.last_seen_at)
        for each in lineages
    ):
        return
    yield Finding(
        Cause.DEAD_LETTERS,
        _refused(refusals.letters),
        refusals.first_seen_at,
        [f"The newest, {facts.ago(refusals.last_seen_at)}: {refusals.code}: {refusals.detail}"],
        {"dead_letters": refusals.letters, "dead_letter_id": refusals.id},
        "Read it, fix the cause, and then retry or delete it.",
        tidegate("dead-letters show", refusals.id),
    )


def all_dead_letters(findings: list[Finding]) -> Finding:
    """Make one finding of those that tell of a device's dead letters, table by table."""
    letters = sum(each.figures["dead_letters"] for each in findings)
    newest = max(findings, key=lambda each: each.figures["dead_letter_id"])
    since = min(each.since for each in findings if each.since)
    figures = newest.figures | {"dead_letters": letters}
    return replace(newest, summary=_refused(letters), since=since, figures=figures)


def _refused(letters: int) -> str:
    return f"Messages were refused: {counted(letters, 'dead letter')}"


def _capture_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    if not (table.report and table.report.capture_error and facts.reported_at):
        return
    if table.report.is_dropped or table.report.capture_error in (
        each.detail for each in (*table.conditions, *facts.conditions)
    ):
        return
    last_batch_at = table.lineage.last_batch_at if table.lineage else None
    advice = "On the device, `tidegate-device check` and the agent's log say more."
    if table.lineage:
        advice += f" If it will not return: `tidegate lineages delete {table.lineage.id}`."
    yield Finding(
        Cause.CAPTURE_BROKEN,
        "Capture is broken on the device",
        min(last_batch_at or facts.reported_at, facts.reported_at),
        [f"It said {facts.ago(facts.reported_at)}: {table.report.capture_error[:1000]}"],
        advice=advice,
        command=_logs(facts),
    )


def _control_findings(
    facts: Facts, table: TableFacts, *, pipeline_works: bool
) -> Iterator[Finding]:
    if not (control := table.control) or facts.age(control.created_at) < UNACKNOWLEDGED_SECONDS:
        return
    kind = control.control_kind.removesuffix("_lineage")
    if not pipeline_works:
        advice, command = "It is sent again until the pipeline carries the answer.", None
    elif facts.conditions or facts.duplicate_since:
        advice, command = "It is sent again until the device's fault above is fixed.", None
    elif facts.presence == "connected":
        advice = "See that its agent subscribes to sync/ingest/control and acknowledges. Send anew:"
        command = tidegate("controls resync", source=facts.source, device=facts.device)
    else:
        advice, command = "The device gets it when it connects.", None
    yield Finding(
        Cause.CONTROL_UNACKNOWLEDGED,
        f"The device has not acknowledged a {kind}",
        control.created_at,
        [f"It was sent {counted(control.attempts, 'time')}."],
        {"attempts": control.attempts},
        advice,
        command,
    )


def _silent_after(facts: Facts) -> float:
    return max(facts.policy.offline_after_seconds, SILENT_INTERVALS * facts.status_interval)


def _progress_finding(facts: Facts, table: TableFacts, *, reachable: bool) -> Finding:
    """Say how far a table with no other finding has come."""
    lineage, report = table.lineage, table.report
    since = lineage.last_batch_at if lineage else None
    figures = {"server_watermark": lineage.server_watermark if lineage else 0}
    details = []
    if lineage and lineage.snapshot_requested:
        cause, summary = Cause.SNAPSHOT_REQUESTED, "It waits for the device to begin a snapshot"
        since = None
    elif report and report.snapshot and facts.reported_at:
        return _snapshot_finding(report.snapshot, facts.age(facts.reported_at), figures)
    elif report and facts.reported_at and _still_buffered(facts, table):
        cause, summary, since = Cause.CATCHING_UP, "Catching up: the device has rows to send", None
        figures |= {"buffered_rows": report.buffered_rows, "buffered_bytes": report.buffered_bytes}
        buffered = f"{counted(report.buffered_rows, 'row')}, {size(report.buffered_bytes)}"
        details = [f"Its buffer {facts.ago(facts.reported_at)}: {buffered}."]
    elif lineage is None:
        cause, summary = Cause.NO_ROWS, "No rows have come yet"
    elif reachable:
        cause, summary = Cause.UP_TO_DATE, f"Up to date at watermark {lineage.server_watermark:,}"
    else:
        cause, summary = Cause.NOTHING_STAGED, "The mirror has all that has arrived"
    return Finding(cause, summary, since, details, figures, problem=False)


def _snapshot_finding(snapshot: SnapshotProgress, age: float, figures: dict[str, int]) -> Finding:
    """Say how far a snapshot had come in a status that is `age` seconds old."""
    figures = figures | {"snapshot_rows_done": snapshot.rows_done}
    done = counted(snapshot.rows_done, "row")
    if snapshot.rows:
        figures["snapshot_rows"] = snapshot.rows
        done += f" of {snapshot.rows:,} ({snapshot.rows_done / snapshot.rows:.0%})"
    details = [f"It had sent {done}, {duration(age)} ago."]
    if snapshot.seconds_left is not None:
        figures["seconds_left"] = left = round(max(snapshot.seconds_left - age, 0))
        details.append(f"At that rate, about {duration(left)} left.")
    summary = "Catching up: the device is sending a snapshot, or comparing the whole table"
    return Finding(Cause.CATCHING_UP, summary, None, details, figures, problem=False)


def _still_buffered(facts: Facts, table: TableFacts) -> bool:
    """Return whether the device still has rows to send.

    A status can be a whole interval old, so what has been accepted since is counted against it.
    """
    lineage, report = table.lineage, table.report
    if not (report and report.buffered_rows):
        return False
    if lineage is None or facts.age(facts.reported_at) < facts.age(lineage.last_batch_at):
        return True
    # The buffer begins after the last receipt, at most a window before what was published.
    receipted = max(0, report.published_commit_seq - WINDOW_ROWS)
    buffered_to = max(report.published_commit_seq, receipted + report.buffered_rows)
    same_epoch = lineage.journal_epoch == (report.journal_epoch or "").lower()
    return same_epoch and lineage.server_watermark < buffered_to
