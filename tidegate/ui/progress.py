"""What a screen says of completeness, jobs and rollouts. All three front ends ask here."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from tidegate.jobs.models import Job
from tidegate.metrics.models import Overview
from tidegate.publications.models import Delivery, PublicationView, ReleaseView
from tidegate.publications.waiting import WAITING
from tidegate.terminal import counted, duration
from tidegate.ui.wording import Said, Tone, ago

COMPLETE_MEANS = "Postgres has every change that the application committed before that time."
UNPROVEN_MEANS = (
    "A device cannot prove it during its first sync, or with an agent that is too old to say."
)
RELEASING = (
    "This releases the tables as they are now. With labels or a percent, only those devices get"
    " it, as canaries, until you promote it."
)

_LATE, _VERY_LATE = timedelta(hours=1), timedelta(days=1)
_JOB_TONES: dict[str, Tone] = {"running": "busy", "done": "good", "cancelled": "idle"}
DELIVERY_TONES: dict[str, Tone] = {
    "applied": "good",
    "downloading": "busy",
    "pending": "idle",
    "drifted": "warn",
    "failed": "bad",
}


def completeness(through: datetime | None, *, is_seen: bool = True) -> Said:
    """How far back a device or a table is complete, for a cell under "Complete through"."""
    if through is None:
        return Said("not proved", "warn") if is_seen else Said("never seen")
    lag = datetime.now(UTC) - through
    return Said(ago(through), "good" if lag < _LATE else "warn" if lag < _VERY_LATE else "bad")


def source_completeness(through: datetime | None, unproven: int) -> Said:
    """The same for a source, which is as complete as its device that is furthest behind."""
    if unproven:
        return Said(f"{unproven:,} not proved", "warn")
    return completeness(through) if through else Said("none seen")


def completeness_in_full(through: datetime | None, unproven: int, never_seen: int = 0) -> Said:
    brief = source_completeness(through, unproven)
    if unproven:
        text = f"Not known to be complete: {counted(unproven, 'device')} cannot prove it."
    elif through:
        text = f"Complete through {through.astimezone(UTC):%Y-%m-%d %H:%M:%SZ}, {brief.text}."
    else:
        return Said("No device has been seen.")
    if never_seen:
        text += f" That leaves out {counted(never_seen, 'device')} never seen."
    return Said(text, brief.tone)


def held_up(overview: Overview) -> list[Said]:
    """The jobs and publications that need somebody."""
    stuck = Said(f"{counted(len(overview.stuck_jobs), 'job')} stuck", "bad", "jobs list --running")
    return [stuck] * bool(overview.stuck_jobs) + [
        Said(f"The publication {name} has stopped", "bad", f"publications status {name}")
        for name in overview.stopped_publications
    ]


def row_state(ended_by: str | None) -> Said:
    """What has become of a row of the record."""
    if ended_by is None:
        return Said("present", "good")
    return Said("deleted") if ended_by == "delete" else Said(f"gone in a {ended_by}", "warn")


def job_target(job: Job) -> str:
    return f"{job.source}/{job.device or '*'}/{job.source_table or '*'}"


def job_state(job: Job) -> Said:
    if job.state == "running" and job.error:
        return Said("stuck", "bad")
    return Said(job.state, _JOB_TONES.get(job.state, "bad"))


def job_share(job: Job) -> float | None:
    """How much of it is done. None until its rows are counted."""
    if job.state == "done":
        return 1
    return min(job.rows_done / job.rows_total, 1) if job.rows_total else None


def job_progress(job: Job) -> str:
    if not job.rows_total:
        return counted(job.rows_done, "row")
    said = f"{job.rows_done:,} of {job.rows_total:,} rows"
    if job.state == "running" and job.rows_done >= job.rows_total:
        return f"{said}, finishing"  # What is left, such as an index, is not counted in rows.
    return said if job.seconds_left is None else f"{said}, {duration(job.seconds_left)} left"


def release_name(release: ReleaseView) -> str:
    notes = [] if release.canaries is None else [f"canary on {counted(release.canaries, 'device')}"]
    notes += [release.state] if release.state != "active" else []
    return str(release.number) + (f" ({', '.join(notes)})" if notes else "")


def delivery_state(delivery: Delivery) -> Said:
    return Said(delivery.state, DELIVERY_TONES.get(delivery.state, "bad"))


def rollout_state(publication: PublicationView) -> Said:
    """A publication's one state. It is `applied` only if every device has the latest release."""
    latest, devices = next(iter(publication.releases), None), publication.devices
    if publication.error:
        return Said("cannot be read", "bad")
    if latest and latest.state == "halted":
        return Said("halted", "bad")
    if publication.waiting == "removal":
        return Said("held", "warn")
    if latest is None:
        return Said("not released")
    for state in ("failed", "drifted"):
        if devices.get(state):
            return Said(f"{state} on {devices[state]:,}", DELIVERY_TONES[state])
    if latest.canaries is not None:
        return Said("canary", "held")
    if not devices:
        return Said("no device")
    is_done = devices.get("applied") == sum(devices.values())
    return Said("applied", "good") if is_done else Said("rolling out", "busy")


def delivery_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[s]:,} {s}" for s in DELIVERY_TONES if counts.get(s)) or "no device"


def rollout_progress(publication: PublicationView) -> str:
    """Where all devices stand. While only some get the latest release, `applied` is not of it."""
    caveat = " (each with its own release)" if promotable(publication) else ""
    return delivery_counts(publication.devices) + caveat


def rollout_notes(publication: PublicationView) -> list[Said]:
    """What holds a publication back."""
    notes = []
    if publication.error:
        notes.append(Said(f"Devices keep its last release, since {publication.error}", "bad"))
    if publication.releases and (latest := publication.releases[0]).state == "halted":
        halted = f"Release {latest.number} is halted: too many devices cannot write it."
        notes.append(Said(halted, "bad"))
    if waits := WAITING.get(publication.waiting or ""):
        tone: Tone = "warn" if publication.waiting == "removal" else "idle"
        notes.append(Said(f"{waits[0].upper()}{waits[1:]}.", tone))
    return notes


def promotable(publication: PublicationView) -> ReleaseView | None:
    """The latest release, if it is a canary or is halted."""
    latest = next(iter(publication.releases), None)
    return latest if latest and (latest.canaries is not None or latest.state == "halted") else None


def rollback_targets(publication: PublicationView) -> list[ReleaseView]:
    """The earlier releases that all devices were given, newest first."""
    earlier = publication.releases[1:]
    return [e for e in earlier if e.canaries is None and e.state in ("active", "forced")]


def stepped(
    step: str, old: ReleaseView | None, before: PublicationView, after: PublicationView
) -> str:
    """What a promotion of `old`, a rollback to it, or a release has done."""
    if step == "promote" and old:
        return f"Gave release {old.number} to all devices."
    numbers = [each.number for each in before.releases]
    if not (made := [each for each in after.releases if each.number not in numbers]):
        return "Made no release, since the latest has every change."
    content = f", with the content of release {old.number}" if old else ""
    return f"Made release {release_name(made[0])}{content}."


def promoting(release: ReleaseView) -> str:
    said = f"This gives release {release.number} to all devices."
    if release.state == "halted":
        said += " It is halted, since too many cannot write it. It will not be halted again."
    return said


def rolling_back(publication: PublicationView, target: ReleaseView) -> str:
    later = [str(each.number) for each in publication.releases if each.number > target.number]
    return (
        f"This gives all devices the content of release {target.number}, as a new release, and"
        f" withdraws {', '.join(reversed(later))}. The tables in Postgres stay as they are, so the"
        " next release sends their rows again."
    )
