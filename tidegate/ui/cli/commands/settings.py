"""`tidegate settings`: the settings that the cloud gives to devices' agents."""

from functools import partial
from typing import Annotated

import typer

from tidegate.answers import Json, parse_each
from tidegate.errors import Invalid
from tidegate.publications.models import DeviceSettings, PublicationView
from tidegate.publications.settings_text import describe_settings, parse_settings
from tidegate.sources.agent_exclusions import excluded_only_by
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns
from tidegate.ui.cli.parameters import (
    AsJson,
    Limit,
    WithLabels,
    Yes,
    checked_name,
    page_size,
    parse_pairs,
    source_path,
)
from tidegate.ui.cli.session import confirm, connect, fail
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
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="KEY=VALUE", help="For the devices with this label."),
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", help="For this table, or pattern.")
    ] = None,
    as_json: AsJson = False,
    yes: Yes = False,
) -> None:
    """Change the settings of a source's devices, of those with a label, or of one."""
    source, device = _split(target)
    label, table = _only("--label", labels), _only("--table", tables)
    if label and device:
        fail("give a device or --label, not both")
    try:
        patch = parse_settings(texts := parse_pairs(changes, "SETTING=VALUE"), table, label, device)
    except Invalid as error:
        fail(str(error))
    path = source_path(source)
    with connect() as api:
        if device:  # A misspelt name would set nothing, and say nothing.
            api.get(f"{path}/devices/{device}")
        send = partial(api.request, "PATCH", f"{path}/policy", body=patch, patient=True)
        # A list replaces the present one, which somebody who adds a name may not expect.
        if any(name.startswith("exclude") and texts[name] != "default" for name in texts):
            before, after = api.get(f"{path}/policy"), send(query={"dry_run": True})
            if lifted := excluded_only_by(before.get("agent"), after.get("agent")):
                confirm(f"replace the list, so that devices send {', '.join(lifted)} again", yes)
        policy: Json = send()
        if label and not api.get(f"{path}/settings", label=label, limit=1)["items"]:
            output.note(f"No device has the label {label} yet.")
        listed = parse_each(PublicationView, api.get(f"{path}/publications")["items"])
    waiting = next((each.waiting for each in listed if each.name == SETTINGS), None)
    if as_json:
        output.print_json(policy.get("agent", {}))
    elif waiting:
        output.say(
            "Saved, and not released but for new exclusions:"
            f" see `tidegate publications status {source}/{SETTINGS}`."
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


def _only(option: str, values: list[str] | None) -> str | None:
    """Return an option's one value. To drop another, or an empty one, would set something else."""
    if values and len(values) > 1:
        fail(f"give {option} once: a setting is for one {option.removeprefix('--')}")
    if values and not values[0].strip():
        fail(f"{option} is empty")
    return values[0] if values else None


def _split(target: str) -> tuple[str, str | None]:
    source, slash, device = target.partition("/")
    return source, checked_name(device) if slash else None
