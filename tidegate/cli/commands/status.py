"""`tidegate status`: the whole fleet on one screen."""

from tidegate.cli import output
from tidegate.cli.output import Columns, Json
from tidegate.cli.parameters import AsJson
from tidegate.cli.session import connect
from tidegate.terminal import counted

_COLUMNS: Columns = {
    "Source": "name",
    "Devices": "devices",
    "Lineages": "lineages",
    "Paused": "paused",
    "Staged": "staged_rows",
    "Fullest": lambda tally: f"{tally['fullest']:.0%}",
    "Dead letters": "dead_letters",
}


def status(as_json: AsJson = False) -> None:
    """Sum up every source, and say what needs attention."""
    with connect() as api:
        overview = api.get("/overview")
        if cursor := overview.pop("next"):
            overview["items"] += api.items("/overview", cursor=cursor)
    if as_json:
        output.print_json(overview)
        return
    if sources := overview["items"]:
        output.print_items([each["tally"] | {"name": each["name"]} for each in sources], _COLUMNS)
    else:
        output.say("No sources. Make one: tidegate sources create NAME")
    output.say()
    workers = overview["workers"]
    output.say(f"{counted(workers, 'worker')} running.", None if workers else "red")
    for count, noun, state, command in _to_do(overview):
        if count:
            output.say(f"{counted(count, noun)} {state}: tidegate {command}", "yellow")


def _to_do(overview: Json) -> list[tuple[int, str, str, str]]:
    totals, holds = overview["totals"], overview["totals"]["holds"]
    idle = sum(not source["state"]["connector"] for source in overview["items"])
    return [
        (idle, "source", "with no connector", "sources list"),
        (holds["materialization"], "breaker", "tripped", "lineages list --hold materialization"),
        (totals["queued_reviews"], "review", "queued", "reviews list --status queued"),
        (holds["volume"], "lineage", "at a cap", "lineages list --hold volume"),
        (holds["operator"], "lineage", "paused by hand", "lineages list --hold operator"),
        (totals["open_controls"], "control", "unacknowledged", "controls list --open"),
        (totals["dead_letters"], "dead letter", "kept", "dead-letters list"),
    ]
