"""Causes that leave a mirror incomplete although nothing is waiting on the way to it."""

from collections.abc import Iterator

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, TableFacts, tidegate
from tidegate.lineages.rules.gaps import STATE_LOST
from tidegate.lineages.rules.state import Gap, Hold, Lineage, RecordCount
from tidegate.schemas.uplink import Condition
from tidegate.terminal import counted, duration

_LOOK = "On the device, `tidegate-device check` and the agent's log say more."
_CHOOSE = (
    "To keep it on the device, exclude it by name. `tidegate-device check` says how to sync it."
)
# For each kind of condition: its cause, summary and advice.
_CONDITIONS = {
    "disk_full": (
        Cause.DISK_FULL,
        "The device's disk is full: its agent cannot write its state file",
        "Free some space on the device. The agent then goes on by itself.",
    ),
    "two_paths": (
        Cause.TWO_PATHS,
        "The device's database is reached by two paths, so its agent will not open it",
        "Give containers the database's folder, never the file alone, and remove any hard link"
        " to it. The agent then goes on by itself.",
    ),
    "cannot_run": (
        Cause.CANNOT_RUN,
        "The device's agent exits with an error",
        "Fix that on the device, and start the agent. Its log has the whole message.",
    ),
    "database_unreadable": (Cause.DEVICE_FAULT, "The agent cannot read its database", _LOOK),
    "state_unwritable": (Cause.DEVICE_FAULT, "The agent cannot use its state file", _LOOK),
    "budget_spent": (
        Cause.BUDGET_SPENT,
        "The device has used its byte budget for now: only urgent tables are sent",
        "The others buffer, and go as the budget allows. Raise monthly_bytes or flush_interval.",
    ),
    "rows_skipped": (
        Cause.ROWS_SKIPPED,
        "Some rows stay on the device",
        "Make the rows smaller, exclude the large column, or raise the policy's in_flight_bytes.",
    ),
    "column_withheld": (Cause.COLUMN_WITHHELD, "A column stays on the device", _CHOOSE),
    "table_withheld": (Cause.TABLE_WITHHELD, "The table stays on the device", _CHOOSE),
    "brief_rows": (Cause.BRIEF_ROWS, "Some rows live too briefly to be seen", None),
    "table_unsupported": (Cause.NOT_SYNCED, "The device cannot sync this kind of table", None),
}
CONDITION_CAUSES = {kind: cause if fix else None for kind, (cause, _, fix) in _CONDITIONS.items()}
"""The problem that each kind of condition is, if it is one."""
_UNKNOWN_CONDITION = (Cause.DEVICE_FAULT, "The device reports a fault", _LOOK)

SHOWN_SECONDS = 7 * 86400


def device_fault_findings(facts: Facts) -> Iterator[Finding]:
    """Yield what is known to be wrong with the device as a whole."""
    if facts.duplicate_since:
        alone = duration(facts.policy.identity_alone_seconds)
        yield Finding(
            Cause.DUPLICATE_IDENTITY,
            "Two agents run under this name (duplicate_identity): both are paused, and buffer",
            facts.duplicate_since,
            [f"The hold lifts by itself when one has been alone for {alone}."],
            {"identity_alone_seconds": facts.policy.identity_alone_seconds},
            "One is probably a copy of the other's image. Stop it, or give it a name and a"
            " password of its own and restart it. Keep its state file.",
            tidegate("devices add", f"{facts.source}/{facts.device[:58]}-copy"),
        )
    for condition in facts.conditions:
        yield _condition_finding(facts, condition)


def incomplete_findings(facts: Facts, table: TableFacts) -> Iterator[Finding]:
    """Yield what the table's mirror lacks, or may lack, even when the device has sent all."""
    yield from _gap_findings(table)
    for condition in table.conditions:
        yield _condition_finding(facts, condition)
    if table.lineage and (note := table.lineage.holds.get(Hold.IDENTITY)):
        summary = "Paused while two agents run under this name: both buffer this table"
        yield Finding(Cause.DUPLICATE_IDENTITY, summary, note.since)


def gone_finding(table: TableFacts) -> Finding | None:
    """Return the state of a table that the device has dropped, or no longer syncs."""
    if table.report and table.report.is_dropped:
        cause, summary = Cause.TABLE_DROPPED, "Dropped or renamed on the device. Its rows stay"
    elif table.is_unlisted and not table.conditions:
        cause, summary = Cause.NOT_SYNCED, "Dropped or excluded on the device. Its rows stay"
    else:
        return None
    return Finding(cause, summary, problem=False)


def _condition_finding(facts: Facts, condition: Condition) -> Finding:
    cause, summary, advice = _CONDITIONS.get(condition.kind, _UNKNOWN_CONDITION)
    if cause is Cause.BRIEF_ROWS:
        advice = "The record lacks them. If they matter, set every_change on the table."
        return Finding(cause, summary, None, [condition.detail], advice=advice, problem=False)
    said = f"It said {facts.ago(facts.reported_at or facts.now)}: "
    column = "" if condition.column is None else f"the column {condition.column!r}: "
    details = [said + column + (condition.detail or condition.kind)] if advice else []
    return Finding(cause, summary, None, details, advice=advice, problem=advice is not None)


def _gap_findings(table: TableFacts) -> Iterator[Finding]:
    summary, lineage, report = "A gap: changes may be missing for good", table.lineage, table.report
    known = lineage.gaps if lineage else []
    if lineage and (gaps := lineage.open_gaps):
        yield Finding(
            Cause.DATA_GAP,
            summary,
            gaps[0].recorded_at,
            [f"{gap.cause}, {_size_of(gap)}: {gap.detail}" for gap in gaps],
            {"gaps": len(gaps), "rows": sum(gap.rows for gap in gaps)},
            "What the device has deleted since cannot be sent again. Fix the cause, tell those"
            " who read the table, and then acknowledge the gap.",
            tidegate("lineages acknowledge-gaps", lineage.id),
        )
    elif report and report.gap and report.gap.cause != STATE_LOST and not known:
        # The status came before the table had a lineage to record the gap on.
        details = [f"{report.gap.cause}: {report.gap.detail}"]
        can_come = bool(report.buffered_rows) or not report.is_dropped
        advice = "Acknowledge it once the table's first rows have arrived." if can_come else None
        yield Finding(Cause.DATA_GAP, summary, None, details, advice=advice, problem=can_come)


def _size_of(gap: Gap) -> str:
    return counted(gap.rows, "row") if gap.rows else counted(gap.occurrences, "time")


def generation_findings(facts: Facts, lineage: Lineage | None) -> Iterator[Finding]:
    """Yield what a reader of the record should know. It is no problem, since no row was lost."""
    if lineage is None:
        return
    counts = lineage.record_counts
    if rows := counts.get(RecordCount.COPIED):
        summary = f"{counted(rows, 'row')} came with a copy of another device's database"
        advice = "To count each once, query the __all view with `_copied_from IS NULL`."
        yield Finding(Cause.COPIED_ROWS, summary, None, [], {"rows": rows}, advice, problem=False)
    if rows := counts.get(RecordCount.UNPROVEN):
        summary = f"{counted(rows, 'row')} may be in the __all view twice"
        details = [
            "The device sent their keys again, and could not say that they are the same rows."
        ]
        advice = "Upgrade its agent, which can."
        figures = {"rows": rows}
        yield Finding(Cause.UNPROVEN_ROWS, summary, None, details, figures, advice, problem=False)
    if facts.age(lineage.generation_began_at) > SHOWN_SECONDS:
        return
    details = [
        "Earlier rows stay in the mirror, with a lower _generation."
        if lineage.keep_history
        else "Rows that it lacks go to the mirror's history table, and stay in the __all view.",
        "Rows that the earlier database had not sent are lost with it.",
    ]
    if rows := counts.get(RecordCount.SET_BACK):
        details.append(
            f"{counted(rows, 'row')} came back with other values. The history table has the edits"
            " that were set back."
        )
    yield Finding(
        Cause.NEW_GENERATION,
        f"The device's database was replaced or restored: generation {lineage.generation}",
        lineage.generation_began_at,
        details,
        {"generation": lineage.generation, "set_back_rows": rows or 0},
        problem=False,
    )
