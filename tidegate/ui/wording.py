"""What a screen says, and which actions it offers. The CLI, the TUI and the console all ask here.

The functions take the API's answers. A front end only lays the result out: it picks a colour for a
tone, and makes the text inert.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, TypeAlias

from tidegate.diagnosis.models import Cause, Diagnosis, Finding, Health
from tidegate.events.models import PublishedEvent
from tidegate.fleet.models import DeviceView
from tidegate.holds.models import SentControl
from tidegate.lineages.models import Action, LineageView
from tidegate.lineages.rules.state import Hold
from tidegate.metrics.models import Overview
from tidegate.reviews.models import ColumnView, ReviewDetail, ReviewView
from tidegate.revocations.models import Restore
from tidegate.sources.models import SourceState
from tidegate.terminal import counted, duration, size, some_of
from tidegate.verify.models import Verification

Tone: TypeAlias = Literal["good", "idle", "busy", "held", "warn", "bad"]

READ_ONLY = "This token can only read this. To change it, use one with the scope `manage`."
REJECTING = "Its rows stay staged, up to the cap, and you can still approve it later."

_STATES: dict[Tone, str] = {
    "good": "ok active running approved added up_to_date compatible_mapped compatible_additive",
    "idle": "never_seen not_enrolled deleted",
    "busy": "behind",
    "held": "operator operator_paused",
    "warn": "offline volume at_cap schema_review in_review queued changed ambiguous halted disabled"
    " mirror_blocked",
}
_TONES = {state: tone for tone, states in _STATES.items() for state in states.split()}


class Said(NamedTuple):
    text: str
    tone: Tone = "idle"
    command: str | None = None
    """What to run next, after `tidegate`."""


def tone(state: str) -> Tone:
    """How grave a health, hold, status or cause is. One that is not known to be mild is bad."""
    return _TONES.get(state, "bad")


def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    return f"{duration((datetime.now(UTC) - moment).total_seconds())} ago"


def source_state(enabled: bool, state: SourceState) -> str:
    if not enabled:
        return "disabled"
    if state.connector is None:
        return "no connector"
    if state.is_queue_full or state.too_large_bytes:
        return "queue full"
    if state.stalled_since:
        return "stalled"
    return "halted" if state.halted_since else "running"


def device_state(device: DeviceView) -> str:
    """A device's one state. Its health lags: the broker knows at once that it has gone."""
    if device.deleted_at or device.revoked_at:
        return "deleted" if device.deleted_at else "revoked"
    if "locked_out" in device.causes:
        return "locked_out"
    has_left = device.connected is False and device.last_seen_at is not None
    return "offline" if has_left else device.health


def lineage_states(lineage: LineageView, findings: Iterable[Finding] = ()) -> list[str]:
    """Its holds and troubles, or `active`. Pass the findings that are shown beside them."""
    troubles = {
        "mirror_failing": lineage.materialization_last_error is not None
        and Hold.MATERIALIZATION not in lineage.holds,
        "mirror_blocked": bool(lineage.mirror_wait_reason and lineage.staged_batches),
        "data_gap": any(gap.acknowledged_at is None for gap in lineage.gaps),
        "offline": lineage.device_offline or any(f.cause == Cause.OFFLINE for f in findings),
    }
    return [*lineage.holds, *(name for name, has in troubles.items() if has)] or ["active"]


def all_findings(diagnosis: Diagnosis) -> list[Finding]:
    return [*diagnosis.findings, *(each for table in diagnosis.tables for each in table.findings)]


def finding_tone(finding: Finding) -> Tone:
    return tone(finding.cause) if finding.problem or finding.cause == Cause.UP_TO_DATE else "idle"


def control_state(control: SentControl) -> str:
    return control.outcome or f"open, sent {counted(control.attempts, 'time')}"


_EVENTS = {
    "requested": Said("Control sent", "busy"),
    "ingestion_paused": Said("Hold set", "warn"),
    "ingestion_resumed": Said("Hold released", "good"),
    "generation_began": Said("Generation began", "warn"),
    "gap_recorded": Said("Gap recorded", "bad"),
    "materialized": Said("Mirrored"),
    "materialization_failed": Said("Mirror failed", "bad"),
    "queued": Said("Review queued", "warn"),
    "approved": Said("Review approved", "good"),
    "rejected": Said("Review rejected", "bad"),
    "went_offline": Said("Went offline", "warn"),
    "access_changed": Said("Access changed"),
    "came_online": Said("Came online", "good"),
    "completeness_changed": Said("Completeness changed"),
    "release_changed": Said("Release changed"),
    "delivery_changed": Said("Delivery changed"),
}


def event_title(event: PublishedEvent) -> Said:
    return _EVENTS.get(event.name, Said(event.name))


def needs_attention(overview: Overview) -> list[Said]:
    """What needs somebody, across the fleet. `restore_notes` has the rest."""
    totals, holds, health = overview.totals, overview.totals.holds, overview.totals.health
    held, devices = "lineages list --hold", "devices list --health"
    idle = sum(each.enabled and not each.state.connector for each in overview.items)
    counts = [
        (idle, "source", "with no connector", "sources list"),
        *(
            (1, "source", state, f"why {each.name}")
            for each in overview.items
            for state, holds_up in (
                ("stalled", each.state.stalled_since),
                ("with a queue too small for a message", each.state.too_large_bytes),
            )
            if holds_up
        ),
        (health[Health.PROBLEM], "device", "with a problem", "why SOURCE"),
        (health[Health.OFFLINE], "device", "offline", f"{devices} offline"),
        (health[Health.NEVER_SEEN], "device", "never seen", f"{devices} never_seen"),
        (
            totals.duplicate_identities,
            "device",
            "run by two agents (duplicate_identity)",
            f"{held} identity",
        ),
        (totals.lineages_with_gaps, "lineage", "with a data_gap", "lineages list --open-gaps"),
        (totals.devices_with_conditions, "device", "keeping data back", "why SOURCE/DEVICE"),
        (holds[Hold.MATERIALIZATION], "breaker", "tripped", f"{held} materialization"),
        (totals.queued_reviews, "review", "queued", "reviews list --status queued"),
        (holds[Hold.VOLUME], "lineage", "at a cap", f"{held} volume"),
        (holds[Hold.OPERATOR], "lineage", "paused by hand", f"{held} operator"),
        (totals.open_controls, "control", "unacknowledged", "controls list --open"),
        (totals.dead_letters, "dead letter", "kept", "dead-letters list"),
    ]
    return [
        Said(f"{counted(count, noun)} {state}", "warn", command)
        for count, noun, state, command in counts
        if count
    ]


def restore_notes(restore: Restore | None, at_risk: int, to_rotate: Sequence[str]) -> list[Said]:
    """What a restore of Postgres has undone, or would."""
    notes = []
    if restore:
        when = f"{restore.noticed_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        went_back = f"Postgres went back in time in a {restore.cause}, noticed at {when}"
        notes.append(Said(went_back, "warn"))
    if restore and restore.record_lost:
        again = "Kafka had lost its record too. Revoke and erase again what was since"
        notes.append(Said(again, "bad"))
    if at_risk:
        lacks = f"Kafka lacks {counted(at_risk, 'revocation')}"
        notes.append(Said(f"{lacks}, which a restore of Postgres would undo", "bad", "doctor"))
    return notes + [
        Said(f"A restore lost the password of {name}", "bad", f"devices rotate {name}")
        for name in to_rotate
    ]


class ActionWords(NamedTuple):
    label: str
    done: str
    """Comes before the name of a lineage, or a count of them."""


ACTIONS: dict[Action, ActionWords] = {
    "pause": ActionWords("Pause", "Held"),
    "resume": ActionWords("Resume", "Released"),
    "reset-materialization": ActionWords("Reset", "Reset"),
    "acknowledge-gaps": ActionWords("Acknowledge gaps", "Acknowledged the gaps of"),
    "snapshot": ActionWords("Snapshot", "Asked for a snapshot of"),
    "verify": ActionWords("Verify", "Verified"),
    "discard-staged": ActionWords("Discard staged rows", "Discarded {rows} of"),
}
# With any of these, the device cannot answer.
_UNREACHABLE = {
    *(Cause.OFFLINE, Cause.SILENT, Cause.REVOKED, Cause.PASSWORD_LOST, Cause.NOT_ENROLLED),
    *(Cause.DUPLICATE_IDENTITY, Cause.DISK_FULL, Cause.TWO_PATHS, Cause.CANNOT_RUN),
}


class Offers(NamedTuple):
    actions: list[Action]
    withheld: str | None = None
    """Why an action that applies to the lineage is not among them."""


def possible_actions(lineage: LineageView, findings: Iterable[Finding]) -> Offers:
    """The actions that the lineage's state allows. `rights.lineage_offers` adds the scope."""
    obstacle = next((each for each in findings if each.cause in _UNREACHABLE), None)
    if obstacle and "verify" in lineage.actions:
        others: list[Action] = [action for action in lineage.actions if action != "verify"]
        return Offers(others, f"It cannot be verified now. {obstacle.summary}.")
    return Offers(lineage.actions)


def explain(action: Action, lineage: LineageView) -> str:
    """What an action will do, for the operator to confirm."""
    rows = counted(lineage.staged_rows, "staged row")
    return {
        "pause": f"{lineage.device} stops sending this table, and buffers its changes until you"
        " resume it. Its other tables go on.",
        "resume": "This releases the operator's hold, and no other.",
        "reset-materialization": f"This clears the error, and tries the {rows} again. Fix the cause"
        " first, or the breaker trips again.",
        "acknowledge-gaps": "This brings nothing back. The gaps stay on record, and no longer count"
        " as a problem.",
        "snapshot": "The device sends every row of the table again, which costs traffic on a"
        " metered link. To send only what differs, verify with repair.",
        "verify": "This compares the device's rows with the mirror's. A large table takes minutes.",
        "discard-staged": f"This deletes {rows} ({size(lineage.staged_bytes)}), and whatever else"
        " is staged by the time you confirm. It cannot be undone.",
    }[action]


def did(action: Action, before: LineageView) -> str:
    verb = ACTIONS[action].done.format(rows=counted(before.staged_rows, "staged row"))
    return f"{verb} {before.source}/{before.device}/{before.source_table}."


def done(action: Action, before: LineageView, after: LineageView) -> str:
    """What an action has done, and the state that it has left."""
    state = f"paused: {', '.join(after.holds)}" if after.holds else "active"
    return f"{did(action, before)} It is {state}."


def verdict(result: Verification) -> Said:
    traffic, rows = f"{size(result.traffic_bytes)} of traffic", counted(result.device_rows, "row")
    found = counted(len(result.differences), "difference") + (" or more" if result.more else "")
    if result.equal:
        repaired = f" after repairing {found}" if result.differences else ""
        return Said(f"equal{repaired} ({rows}, {traffic})", "good")
    if result.rows_equal:
        return Said(f"not proved complete, though its {rows} match ({traffic})", "warn")
    sides = f"{result.device_rows:,} on the device, {result.mirror_rows:,} in the mirror"
    return Said(f"{found} (rows: {sides}; {traffic})", "bad")


def verification_notes(result: Verification) -> list[Said]:
    notes = [Said(f"Not proved: {line}", "warn") for line in result.unproved]
    notes += [Said(f"Not compared: {line}.") for line in result.not_compared]
    notes += [
        Said(
            f"{column} is NULL for {counted(rows, 'value')} that it cannot hold: see _exact.",
            "warn",
        )
        for column, rows in result.misfits.items()
    ]
    if changing := result.changing_rows:
        notes.append(Said(f"{counted(changing, 'row')} changed too fast to be compared."))
    if result.snapshot_requested:
        notes.append(Said("The rest is left to a snapshot. Verify again when that has arrived."))
    return notes


def declared(column: ColumnView) -> str:
    """A column as the device declares it."""
    key = f"key {column.pk_ordinal}" if column.pk_ordinal else ""
    words = (column.decl_type_affinity or "any", key, "not null" * column.not_null)
    return " ".join(filter(None, words))


def rejecting(review: ReviewView) -> str:
    return "The mirror's columns stay as they are." if review.questions else REJECTING


def questions(review: ReviewView) -> list[str]:
    """Say why an approved review is open again."""
    asked = {
        "misfits": "Some values do not fit {}",
        "reading": "The numbers in {} have no certain reading",
        "no_room": "The mirror has no room for {}",
    }
    by_reason = {r: [q.column for q in review.questions if q.reason == r] for r in asked}
    return [asked[reason].format(some_of(names)) for reason, names in by_reason.items() if names]


def waiting(review: ReviewView) -> str:
    return f"{counted(review.waiting_rows, 'row')} from {counted(review.device_count, 'device')}"


def review_offers(review: ReviewDetail, may_manage: bool) -> set[str]:
    """The decisions that would not be refused, for the choices that `review` was previewed with."""
    allowed = {
        "approve": review.proposal is not None and not review.obstacles,
        "reject": review.status == "queued",
    }
    return {decision for decision, applies in allowed.items() if applies and may_manage}
