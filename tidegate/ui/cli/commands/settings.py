"""`tidegate settings`: the settings that the cloud gives to devices' agents."""

from typing import Annotated

import typer

from tidegate.answers import Json, parse_each
from tidegate.errors import Invalid
from tidegate.publications.models import DeviceSettings, PublicationView
from tidegate.publications.settings_text import describe_settings, parse_settings
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns
from tidegate.ui.cli.parameters import (
    AsJson,
    Limit,
    WithLabels,
    checked_name,
    page_size,
    parse_pairs,
    source_path,
)
from tidegate.ui.cli.session import connect, fail
from tidegate.wire.settings import SETTINGS

app = typer.Typer(help="The settings that the cloud gives to devices' agents.")

Target = Annotated[str, typer.Argument(metavar="SOURCE[/DEVICE]")]

_COLUMNS: Columns[DeviceSettings] = {
    "Device": lambda each: each.device,
    "State": lambda each: each.state,
    "In force": lambda each: None if each.in_force is None else describe_settings(each.in_force),
    "Error": lambda each: each.error,
}


@app.command("set")
def set_settings(
    target: Target,
    changes: Annotated[
        list[str],
        typer.Argument(
            metavar="SETTING=VALUE",
            help="Seconds, a size such as 50MB, true, false, a word, NAME,NAME, or default.",
        ),
    ],
    label: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE", help="For the devices with this label.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="For this table, or pattern.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change the settings of a source's devices, of those with a label, or of one."""
    source, device = _split(target)
    if label and device:
        fail("give a device or --label, not both")
    try:
        patch = parse_settings(parse_pairs(changes, "SETTING=VALUE"), table, label, device)
    except Invalid as error:
        fail(str(error))
    path = source_path(source)
    with connect() as api:
        if device:  # A misspelt name would set nothing, and say nothing.
            api.get(f"{path}/devices/{device}")
        policy: Json = api.request("PATCH", f"{path}/policy", body=patch, patient=True)
        listed = parse_each(PublicationView, api.get(f"{path}/publications")["items"])
    waiting = next((each.waiting for each in listed if each.name == SETTINGS), None)
    if as_json:
        output.print_json(policy.get("agent", {}))
    elif waiting:
        output.say(
            f"Saved, and not released: see `tidegate publications status {source}/{SETTINGS}`."
        )
    else:
        output.say(f"Saved. Follow it with `tidegate settings show {target}`.")


@app.command()
def show(
    target: Target, labels: WithLabels = None, limit: Limit = 100, as_json: AsJson = False
) -> None:
    """Show the settings that each device says are in force."""
    source, device = _split(target)
    with connect() as api:
        path = f"{source_path(source)}/settings"
        listed = api.items(path, limit=page_size(limit), device=device, label=labels)
        found = output.limited(parse_each(DeviceSettings, listed), limit)
        output.print_list(found, as_json, _COLUMNS, "devices")


def _split(target: str) -> tuple[str, str | None]:
    source, slash, device = target.partition("/")
    return source, checked_name(device) if slash else None
