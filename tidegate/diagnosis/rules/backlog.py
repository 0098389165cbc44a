"""Causes that keep a lineage's rows staged, or its device paused."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, Growth, TableFacts, tidegate
from tidegate.holds.rules.holds import below_threshold, source_has_room
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.sources.rules import Caps
from tidegate.terminal import counted, duration, size

_LARGEST_CAP = 2**53
_SPLITS = {
    "hold": "The other tables went on while it was held. The policy `together` keeps them back.",
    "job": "The other tables went on while a job ran on it. The policy `together` keeps them back.",
    "fault": "The other tables went on while it could not be sent or written.",
    "first_sync": "The other tables went on during its snapshot.",
    "oversize": "A transaction is larger than the caps on staged rows, so it goes in parts.",
}


def backlog_findings(facts: Facts, table: TableFacts, lineage: Lineage) -> list[Finding]:
    """Return why a lineage's rows are staged, or its device is paused.

    The first finding also has the size of the backlog, and how fast it grows.
    """
    obstacles = [*_mirror_findings(facts, table, lineage), *_review_findings(table, lineage)]
    found = [
        *obstacles,
        *_cap_findings(facts, lineage, draining=not obstacles),
        *_operator_findings(lineage),
    ]
    if not lineage.staged_batches:
        return found
    if not found:
        summary = "Catching up: staged rows are being replayed"
        if awaited := ", ".join(map(repr, lineage.awaited_tables[:5])):
            summary = (
                f"Catching up: staged rows wait for the rest of their transactions, in {awaited}"
            )
        found = [Finding(Cause.CATCHING_UP, summary, table.oldest_staged_at, problem=False)]
    caps = facts.policy.caps(table.name)
    details = [
        f"Staged: {lineage.staged_rows:,} of {caps.rows:,} rows,"
        f" {size(lineage.staged_bytes)} of {size(caps.bytes)}."
    ]
    figures = {
        "staged_rows": lineage.staged_rows,
        "staged_bytes": lineage.staged_bytes,
        "max_pending_rows": caps.rows,
        "max_pending_bytes": caps.bytes,
    }
    growth = table.growth if obstacles and not lineage.device_paused else None
    if growth and (seconds := seconds_to_cap(lineage, caps, growth)) is not None:
        figures["seconds_to_cap"] = seconds
        details.append(
            f"It grew by {counted(growth.rows, 'row')} in the last {duration(growth.seconds)}."
            f" At that rate it reaches its cap in about {duration(seconds)}."
        )
    first = found[0]
    found[0] = replace(first, details=first.details + details, figures=first.figures | figures)
    return found


def split_findings(lineage: Lineage | None) -> Iterator[Finding]:
    if lineage and lineage.split:
        summary = "Some transactions are in the mirrors without their changes to this table"
        yield Finding(Cause.SPLIT, summary, details=[_SPLITS[lineage.split.by]], problem=False)


def seconds_to_cap(lineage: Lineage, caps: Caps, growth: Growth) -> int | None:
    """Estimate the seconds until the nearer cap. None if it is not growing, or too soon to say."""
    rooms = (caps.rows - lineage.staged_rows, caps.bytes - lineage.staged_bytes)
    gains = (growth.rows, growth.bytes)
    periods = [max(room, 0) / gain for room, gain in zip(rooms, gains, strict=True) if gain]
    return math.ceil(min(periods) * growth.seconds) if periods and growth.seconds >= 1 else None


def _mirror_findings(facts: Facts, table: TableFacts, lineage: Lineage) -> Iterator[Finding]:
    error, count = lineage.materialization_last_error, lineage.materialization_failure_count
    details = [f"{counted(count, 'mirror write')} in a row failed: {error}"]
    if note := lineage.holds.get(Hold.MATERIALIZATION):
        command = tidegate("lineages reset-materialization", lineage.id)
        if (alike := table.lineages_with_same_error) > 1:
            details.append(f"{alike:,} lineages have this error.")
            command.append("--same-cause")
        yield Finding(
            Cause.BREAKER_TRIPPED,
            "Breaker tripped: the mirror refuses its rows",
            note.since,
            details,
            {"failures": count, "lineages_with_same_error": alike},
            "Fix the mirror table in Postgres, then reset the breaker.",
            command,
        )
    elif error is not None:
        yield Finding(
            Cause.MIRROR_FAILING,
            "Mirror writes are failing",
            table.oldest_staged_at,
            details,
            {"failures": count},
            "Fix the mirror table in Postgres. The breaker trips at"
            f" {counted(facts.policy.materialization_failure_limit, 'failure')}.",
        )
    elif lineage.mirror_wait_reason and lineage.staged_batches:
        advice = "End what holds it up. The rows then follow by themselves."
        if table.locked_by:
            advice = (
                f"Postgres process {table.locked_by[0]} has locked it. End its transaction, or run"
                f" SELECT pg_terminate_backend({table.locked_by[0]}). The rows then follow."
            )
        yield Finding(
            Cause.MIRROR_BLOCKED,
            "The mirror table cannot be written just now",
            table.oldest_staged_at,
            [f"Postgres says: {lineage.mirror_wait_reason}"],
            {"locked_by_pid": table.locked_by[0]} if table.locked_by else {},
            advice,
        )


def _review_findings(table: TableFacts, lineage: Lineage) -> Iterator[Finding]:
    for review in table.reviews:
        renames = [f"{each.column}={each.mirror_column}" for each in review.renames]
        figures = {"review_id": review.id}
        approve = tidegate("reviews approve", review.id, rename=renames)
        advice = f"Approve it. `tidegate reviews show {review.id}` says what that would do."
        if renames:
            advice += " For a column that is really a new one, give --mirror COLUMN instead."
        if review.status == "queued":
            yield Finding(
                Cause.IN_REVIEW,
                f"In review: its schema waits for a decision ({review.classification})",
                lineage.holds[Hold.SCHEMA_REVIEW].since,
                [f"{each.column!r} looks like {each.was!r}, renamed" for each in review.renames],
                figures,
                advice,
                approve,
            )
        elif review.status == "rejected":
            yield Finding(
                Cause.REVIEW_REJECTED,
                "Its schema was rejected",
                review.decided_at,
                [f"By {review.decided_by}: {review.reason or 'no reason given'}"],
                figures,
                "Roll the device's schema back and run `tidegate lineages discard-staged"
                f" {lineage.id}`, or approve it after all.",
                approve,
            )


def _cap_findings(facts: Facts, lineage: Lineage, *, draining: bool) -> Iterator[Finding]:
    if not (note := lineage.holds.get(Hold.VOLUME)):
        return
    policy, staged = facts.policy, facts.pipeline.staged_bytes
    caps = policy.caps(lineage.source_table)
    percent = caps.resume_percent
    rule = f"It resumes by itself below {percent}% of both caps."
    raised = [
        f"max_pending_{unit}_per_lineage={_suggested_cap(amount, percent)}"
        for unit, amount, cap in (
            ("rows", lineage.staged_rows, caps.rows),
            ("bytes", lineage.staged_bytes, caps.bytes),
        )
        if amount * 100 >= cap * percent
    ]
    command = tidegate("policy set", facts.source, *raised, table=lineage.source_table)
    if below_threshold(lineage.staged_rows, lineage.staged_bytes, caps):
        waits_for_source = lineage.held_for_source and not source_has_room(staged, policy)
        if not (waits_for_source and lineage.staged_batches):
            yield Finding(Cause.CATCHING_UP, "About to resume", problem=False)
            return
        percent = policy.resume_threshold_percent
        rule = f"It resumes by itself once its source is below {percent}% of that cap."
        larger = f"max_pending_bytes_per_source={_suggested_cap(staged, percent)}"
        command = tidegate("policy set", facts.source, larger)
    remedy = "Replay is draining it." if draining else "Clear the cause above, and it drains."
    if draining and lineage.awaited_tables:
        remedy = f"It drains once {lineage.awaited_tables[0]!r} goes on."
    yield Finding(
        Cause.AT_CAP,
        "At its cap: the device buffers this table",
        note.since,
        [f"When it was paused, {note.reason}.", rule],
        {"resume_threshold_percent": percent},
        f"{remedy} To resume it sooner, raise the cap.",
        command,
    )


def _suggested_cap(amount: int, percent: int) -> int:
    """A cap whose resume threshold is at least twice the amount, rounded up to one digit."""
    least = math.ceil(2 * amount * 100 / percent)
    step = int(10 ** (len(str(least)) - 1))
    return min(math.ceil(least / step) * step, _LARGEST_CAP)


def _operator_findings(lineage: Lineage) -> Iterator[Finding]:
    if note := lineage.holds.get(Hold.OPERATOR):
        yield Finding(
            Cause.OPERATOR_PAUSED,
            "An operator has paused it: the device buffers this table",
            note.since,
            [f"Reason: {note.reason}"],
            command=tidegate("lineages resume", lineage.id),
        )
