"""`tidegate sources`: groups of devices, each with a queue, a policy and a Postgres schema."""

from typing import Annotated

import typer

from tidegate.cli import output
from tidegate.cli.commands.policy import parse_policy
from tidegate.cli.output import Columns, Json, ago
from tidegate.cli.parameters import AsJson, Deleted, Purge, Source, Yes, moment, source_path
from tidegate.cli.session import confirm, connect
from tidegate.terminal import size

app = typer.Typer(help="Groups of devices, each with a queue, a policy and a Postgres schema.")


def _status(source: Json) -> str:
    if source["deleted_at"] or not source["enabled"]:
        return "deleted" if source["deleted_at"] else "disabled"
    if source["state"]["connector"] is None:
        return "no connector"
    return "halted" if source["state"]["halted_since"] else "running"


def _gauge(source: Json, name: str) -> str | None:
    used, limit = source["state"][f"{name}_bytes"], source["state"][f"{name}_limit_bytes"]
    return None if used is None else f"{size(used)} of {size(limit)}"


_COLUMNS: Columns = {
    "Name": "name",
    "Status": _status,
    "Devices": "devices",
    "Queue": lambda source: _gauge(source, "queue"),
    "In flight": lambda source: _gauge(source, "in_flight"),
    "Overflows": lambda source: source["state"]["overflows"],
}
_FIELDS: Columns = {
    **_COLUMNS,
    "Last overflow": lambda source: ago("last_overflow_at")(source["state"]),
    "Halted": lambda source: ago("halted_since")(source["state"]),
    "Connector": lambda source: source["state"]["connector"],
    "Created": ago("created_at"),
}
_METRICS: Columns = {
    "From": "at",
    "Received": "messages_received",
    "Size": lambda point: size(point["bytes_received"]),
    "Duplicate": "messages_duplicate",
    "Rejected": "messages_rejected",
    "Staged": "rows_staged",
    "Mirrored": "rows_mirrored",
    "Peak queue": lambda point: size(point["queue_bytes_max"]),
    "Overflows": "overflows",
    "Peak latency": lambda point: f"{point['latency_seconds_max']:.2f} s",
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    policy: Annotated[
        list[str] | None, typer.Argument(metavar="FIELD=VALUE", help="As for `policy set`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a source. It takes messages at once."""
    body = {"name": name, "policy": parse_policy(policy or [])}
    with connect() as api:
        made = api.post("/sources", body)
    output.report(made, as_json, f"Made {name}. Add a device: tidegate devices add {name}/NAME")


@app.command("list")
def list_sources(deleted: Deleted = False, as_json: AsJson = False) -> None:
    """List sources, with their queues."""
    with connect() as api:
        output.print_list(api.items("/sources", deleted=deleted), as_json, _COLUMNS, "sources")


@app.command()
def show(source: Source, as_json: AsJson = False) -> None:
    """Show a source's state."""
    with connect() as api:
        output.print_item(api.get(source_path(source)), as_json, _FIELDS)


@app.command()
def enable(source: Source, as_json: AsJson = False) -> None:
    """Take from a source's queue again."""
    with connect() as api:
        changed = api.patch(source_path(source), {"enabled": True})
    output.report(changed, as_json, f"Enabled {source}.")


@app.command()
def disable(source: Source, as_json: AsJson = False) -> None:
    """Stop taking from a source's queue."""
    with connect() as api:
        changed = api.patch(source_path(source), {"enabled": False})
    room = size(changed["state"]["queue_limit_bytes"])
    output.report(changed, as_json, f"Disabled {source}. Its queue keeps up to {room}.")


@app.command()
def delete(source: Source, purge: Purge = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a source's accounts, tokens, queue and staged rows."""
    path, mirror = source_path(source), "and its whole mirror" if purge else "but not its mirror"
    with connect() as api:
        confirm(f"delete {source} with its devices, tokens, queue and staged rows, {mirror}", yes)
        with output.working(f"Deleting {source}"):
            api.delete(path, purge=purge)
    output.report({"deleted": source, "purged": purge}, as_json, f"Deleted {source}, {mirror}.")


@app.command()
def metrics(
    source: Source,
    start: Annotated[str, typer.Option("--from", help="An age such as 90m, or a time.")] = "1h",
    end: Annotated[str | None, typer.Option("--to", help="Likewise.", show_default="now")] = None,
    step: Annotated[int, typer.Option(min=1, help="Seconds that a line covers.")] = 300,
    as_json: AsJson = False,
) -> None:
    """Show what a source has received and mirrored, over time."""
    period = {"from": moment(start), "to": end and moment(end), "step": step}
    with connect() as api:
        group = api.get(f"{source_path(source)}/metrics", **period)
    if as_json:
        output.print_json(group)
        return
    points = [point | {"at": output.clock(point["at"])} for point in group["points"]]
    output.print_items([*points, group["totals"] | {"at": "Total"}], _METRICS)
    for code, count in group["totals"]["rejected_by_code"].items():
        output.say(f"Rejected as {code}: {count:,}")
