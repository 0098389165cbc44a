"""`tidegate status`: the whole fleet on one screen."""

from typing import Annotated

import typer

from tidegate.answers import parse
from tidegate.diagnosis.models import Health
from tidegate.lineages.rules.state import Hold
from tidegate.metrics.models import Overview, SourceSummary
from tidegate.revocations.models import LostChange, Restore
from tidegate.terminal import counted
from tidegate.ui import progress, wording
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns
from tidegate.ui.cli.parameters import AsJson
from tidegate.ui.cli.session import connect

_COLUMNS: Columns[SourceSummary] = {
    "Source": lambda source: source.name,
    "Devices": lambda source: source.tally.devices,
    "Lineages": lambda source: source.tally.lineages,
    "In review": lambda source: source.tally.holds[Hold.SCHEMA_REVIEW],
    "Paused": lambda source: source.tally.device_paused,
    "Staged": lambda source: source.tally.staged_rows,
    "Fullest": lambda source: f"{source.tally.fullest:.0%}",
    "Dead letters": lambda source: source.tally.dead_letters,
}
_HEALTH: Columns[SourceSummary] = {
    "Source": lambda source: source.name,
    "Ok": lambda source: source.tally.health[Health.OK],
    "Behind": lambda source: source.tally.health[Health.BEHIND],
    "Problem": lambda source: source.tally.health[Health.PROBLEM],
    "Offline": lambda source: source.tally.health[Health.OFFLINE],
    "Never seen": lambda source: source.tally.health[Health.NEVER_SEEN],
    "Complete through": lambda each: (
        progress.source_completeness(each.complete_through, each.unproven).text
    ),
}
_LOST: Columns[LostChange] = {
    "At": lambda change: output.clock(change.at),
    "Actor": lambda change: change.actor,
    "Action": lambda change: change.action,
    "Source": lambda change: change.source,
    "Subject": lambda change: change.subject,
}


def status(
    as_json: AsJson = False,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Show the last restore or failover one last time.")
    ] = False,
) -> None:
    """Sum up every source, and say what needs attention."""
    with connect() as api:
        answer = api.get("/overview")
        if cursor := answer["next"]:
            answer["items"] += api.items("/overview", cursor=cursor)
        overview = parse(Overview, answer)
        if acknowledge:
            api.post("/restore/acknowledge")
    if as_json:
        del answer["next"]  # It now holds every page.
        output.print_json(answer)
        return
    if sources := overview.items:
        output.print_items(sources, _COLUMNS)
        output.say()
        output.print_items(sources, _HEALTH)
    else:
        output.say("No sources. Make one: tidegate sources create NAME")
    output.say()
    workers = overview.workers
    output.say(f"{counted(workers, 'worker')} running.", None if workers else "red")
    for said in (*wording.needs_attention(overview), *progress.held_up(overview)):
        output.tell(said)
    if overview.troubled_devices:
        output.say(f"Look first at: {', '.join(overview.troubled_devices)}")
    restore, at_risk = overview.restore, overview.revocations_at_risk
    for said in wording.restore_notes(restore, at_risk, overview.devices_to_rotate):
        output.tell(said)
    if restore:
        _list_changes(restore)


def _list_changes(restore: Restore) -> None:
    for heading, count, changes in (
        ("Applied again", restore.applied_again_count, restore.applied_again),
        ("Forgotten, for you to do again", restore.forgotten_count, restore.forgotten),
    ):
        cut = f", of which the first {len(changes):,}" if count > len(changes) else ""
        output.say(f"{heading}: {counted(count, 'change')}{cut}")
        if changes:
            output.print_items(changes, _LOST)
    output.say("To stop showing this: tidegate status --acknowledge")
