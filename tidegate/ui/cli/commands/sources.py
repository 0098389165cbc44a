"""`tidegate sources`: groups of devices, each with a queue, a policy and a Postgres schema."""

from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.metrics.models import Figures, MetricsGroup
from tidegate.sources import models
from tidegate.terminal import size
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.commands.policy import parse_policy
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import AsJson, Deleted, Purge, Source, Yes, parse_time, source_path
from tidegate.ui.cli.session import confirm, connect

app = typer.Typer(help="Groups of devices, each with a queue, a policy and a Postgres schema.")


def _status(source: models.SourceStatus) -> str:
    return "deleted" if source.deleted_at else wording.source_state(source.enabled, source.state)


def _gauge(used: int | None, limit: int) -> str | None:
    return None if used is None else f"{size(used)} of {size(limit)}"


_COLUMNS: Columns[models.SourceStatus] = {
    "Name": lambda source: source.name,
    "Status": _status,
    "Devices": lambda source: source.devices,
    "Queue": lambda source: _gauge(source.state.queue_bytes, source.state.queue_limit_bytes),
    "In flight": lambda each: _gauge(each.state.in_flight_bytes, each.state.in_flight_limit_bytes),
    "Overflows": lambda source: source.state.overflows,
}
_FIELDS: Columns[models.SourceStatus] = {
    **_COLUMNS,
    "Last overflow": lambda source: ago(source.state.last_overflow_at),
    "Halted": lambda source: ago(source.state.halted_since),
    "Connector": lambda source: source.state.connector,
    "Created": lambda source: ago(source.created_at),
}
_METRICS: Columns[Figures] = {
    "Received": lambda point: point.messages_received,
    "Size": lambda point: size(point.bytes_received),
    "Duplicate": lambda point: point.messages_duplicate,
    "Rejected": lambda point: point.messages_rejected,
    "Staged": lambda point: point.rows_staged,
    "Mirrored": lambda point: point.rows_mirrored,
    "Peak queue": lambda point: size(point.queue_bytes_max),
    "Overflows": lambda point: point.overflows,
    "Peak latency": lambda point: f"{point.latency_seconds_max:.2f} s",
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
        found = parse_each(models.SourceStatus, api.items("/sources", deleted=deleted))
        output.print_list(found, as_json, _COLUMNS, "sources")


@app.command()
def show(source: Source, as_json: AsJson = False) -> None:
    """Show a source's state."""
    with connect() as api:
        output.print_item(
            parse(models.SourceStatus, api.get(source_path(source))), as_json, _FIELDS
        )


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
        changed = parse(models.SourceStatus, api.patch(source_path(source), {"enabled": False}))
    room = size(changed.state.queue_limit_bytes)
    output.report(changed, as_json, f"Disabled {source}. Its queue keeps up to {room}.")


@app.command()
def delete(source: Source, purge: Purge = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a source's accounts, tokens, queue and staged rows."""
    path, mirror = source_path(source), "and its whole mirror" if purge else "but not its mirror"
    with connect() as api:
        confirm(f"delete {source} with its devices, tokens, queue and staged rows, {mirror}", yes)
        with waiting(api, f"Deleting {source}", None):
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
    period = {"from": parse_time(start), "to": end and parse_time(end), "step": step}
    with connect() as api:
        group = parse(MetricsGroup, api.get(f"{source_path(source)}/metrics", **period))
    if as_json:
        output.print_json(group)
        return
    first: Columns[Figures] = {
        "From": lambda point: "Total" if point is group.totals else output.clock(point.at)
    }
    output.print_items([*group.points, group.totals], {**first, **_METRICS})
    for code, count in group.totals.rejected_by_code.items():
        output.say(f"Rejected as {code}: {count:,}")
