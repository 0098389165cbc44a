"""`tidegate devices`: devices, their broker accounts, and the agent to put on them."""

from pathlib import Path
from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.fleet import models
from tidegate.rotation.models import Rotations
from tidegate.terminal import counted, size, some_of
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import (
    AsJson,
    Deleted,
    Device,
    DeviceName,
    Limit,
    OfSource,
    Purge,
    SourceOrDevice,
    WithLabels,
    Yes,
    checked_name,
    page_size,
    parse_time,
    source_path,
)
from tidegate.ui.cli.session import Exit, confirm, connect, fail
from tidegate.wire.requests import MAX_LOG_LINES

app = typer.Typer(help="Devices, their broker accounts, and the agent to put on them.")


_COLUMNS: Columns[models.DeviceView] = {
    "Device": lambda device: device.root_topic,
    "State": wording.device_state,
    "Connected": lambda device: device.connected,
    "Last message": lambda device: ago(device.last_seen_at),
    "This month": lambda device: size(device.bytes_this_month),
    "Last month": lambda device: size(device.bytes_last_month),
    "Backlog": lambda device: device.backlog,
    "Agent": lambda device: device.agent_version,
    "Causes": lambda device: ",".join(device.causes) or None,
    "Labels": lambda device: device.label_texts,
}
_FIELDS: Columns[models.DeviceView] = {
    **_COLUMNS,
    "Created": lambda device: ago(device.created_at),
    "Password set": lambda device: ago(device.password_set_at),
    "New one requested": lambda device: ago(device.rotation_requested_at),
}
_LISTED = {title: column for title, column in _COLUMNS.items() if title != "Last month"}
_SORT = "created, name, health, last_seen, backlog, agent_version, bytes or label:KEY."
_ACCOUNT: Columns[models.IssuedDevice] = {
    "Root topic": lambda issued: issued.root_topic,
    "Username": lambda issued: issued.username,
    "Password": lambda issued: issued.password,
}


@app.command()
def add(device: Device, as_json: AsJson = False) -> None:
    """Add a device, and print its password, which is shown only this once."""
    name = DeviceName.parse(device)
    with connect() as api:
        issued = api.post(f"{source_path(name.source)}/devices", {"name": name.device})
        _print_account(parse(models.IssuedDevice, issued), api.url, as_json)


@app.command("list")
def list_devices(
    source: Annotated[str | None, typer.Argument(metavar="SOURCE", show_default="all")] = None,
    deleted: Deleted = False,
    as_json: AsJson = False,
    of_source: OfSource = None,
    health: Annotated[
        list[str] | None,
        typer.Option(help="ok, behind, problem, offline or never_seen. May repeat."),
    ] = None,
    labels: WithLabels = None,
    cause: Annotated[str | None, typer.Option(help="As `why` names it: in_review.")] = None,
    search: Annotated[str | None, typer.Option(help="Text in the name or a label.")] = None,
    agent_version: str | None = None,
    seen_before: Annotated[str | None, typer.Option(help="A time, or an age: 2d.")] = None,
    seen_after: Annotated[str | None, typer.Option(help="A time, or an age: 90m.")] = None,
    min_backlog: Annotated[int | None, typer.Option(min=0, help="In rows.")] = None,
    min_bytes: Annotated[int | None, typer.Option(min=0, help="This month.")] = None,
    sort: Annotated[str, typer.Option(help=_SORT)] = "created",
    reverse: Annotated[bool, typer.Option("--reverse", help="Reverse the order.")] = False,
    limit: Limit = 0,
) -> None:
    """List devices with their health, and whether each is connected."""
    source = checked_name(source) if source is not None else of_source
    wanted = {
        "source": source,
        "health": health,
        "label": labels,
        "cause": cause,
        "search": search,
        "agent_version": agent_version,
        "seen_before": seen_before and parse_time(seen_before),
        "seen_after": seen_after and parse_time(seen_after),
        "min_backlog": min_backlog,
        "min_bytes": min_bytes,
        "sort": f"-{sort}" if reverse else sort,
    }
    with connect(source) as api, output.spinner("Listing the devices"):
        found = list(
            api.items("/devices", limit=page_size(limit), deleted=deleted, connected=True, **wanted)
        )
    output.print_list(parse_each(models.DeviceView, found), as_json, _LISTED, "devices", limit)


@app.command()
def show(device: Device, as_json: AsJson = False) -> None:
    """Show a device."""
    with connect() as api:
        found = parse(models.DeviceView, api.get(DeviceName.parse(device).path))
    output.print_item(found, as_json, _FIELDS)


@app.command()
def label(
    device: Device,
    labels: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="KEY= removes that label.")
    ],
    as_json: AsJson = False,
) -> None:
    """Set or remove a device's labels."""
    if odd := [text for text in labels if "=" not in text]:
        fail(f"{odd[0]!r} is neither KEY=VALUE nor KEY=")
    changes = dict(text.split("=", 1) for text in labels)
    with connect() as api:
        found = parse(
            models.DeviceView, api.patch(DeviceName.parse(device).path, {"labels": changes})
        )
    output.report(found, as_json, f"{device} has {', '.join(found.label_texts) or 'no labels'}.")


@app.command()
def replace(device: Device, yes: Yes = False, as_json: AsJson = False) -> None:
    """Shut a device's unit out, and let the next unit enrol under its name. Its rows stay."""
    path = DeviceName.parse(device).path
    with connect() as api:
        confirm(f"shut out the unit that is {device} now, with all that it has not sent", yes)
        done = f"The next unit that enrols as {device} gets that name."
        output.report(api.post(f"{path}/replace"), as_json, done)


@app.command()
def rotate(
    device: SourceOrDevice,
    yes: Yes = False,
    as_json: AsJson = False,
    labels: WithLabels = None,
    now: Annotated[
        bool, typer.Option("--now", help="End the password at once, and print a new one.")
    ] = False,
) -> None:
    """Change a device's password, or those of a source's devices.

    An enrolled device changes its own, with no visit. Any other one is disconnected until it is
    given the password that this prints. That also lets a revoked device in again.
    """
    if "/" not in device:
        if now:
            fail("--now goes with SOURCE/DEVICE, since it prints that device's password")
        _rotate_many(device, labels, yes, as_json)
        return
    if labels:
        fail("--label goes with SOURCE")
    name = DeviceName.parse(device)
    with connect() as api:
        found = parse(models.DeviceView, api.get(name.path))
        if found.can_rotate and not now:
            asked = api.post(f"{source_path(name.source)}/rotations", {"device": name.device})
            done = (
                f"{device} changes its password when it is next connected."
                " The old one works until then: if it has leaked, add --now."
            )
            output.report(asked, as_json, done)
            return
        if not found.revoked_at:
            until = "somebody enrols it again" if found.enrolment == "enrolled" else None
            confirm(f"disconnect {device} until {until or 'it has the new password'}", yes)
        issued = parse(models.IssuedDevice, api.post(f"{name.path}/rotate"))
        _print_account(issued, api.url, as_json)


def _rotate_many(source: str, labels: list[str] | None, yes: bool, as_json: bool) -> None:
    path = f"{source_path(source)}/rotations"
    with connect(source) as api:
        if not labels:
            confirm(f"have every enrolled device of {source} change its password", yes)
        with output.spinner("Requesting new passwords"):
            asked = parse(Rotations, api.post(path, {"labels": labels or []}, patient=True))
    unable: dict[str, list[str]] = {}
    for each in asked.devices:
        if each.reason:
            unable.setdefault(each.reason, []).append(each.name)
    able = counted(sum(each.reason is None for each in asked.devices), "device")
    output.report(
        asked, as_json, f"A new password is pending on {able}: see `tidegate why {source}`."
    )
    for reason, names in unable.items():
        output.note(f"Not on {some_of(names)}: {reason}.")
    if unable:
        raise typer.Exit(Exit.NO)


@app.command()
def logs(
    device: Device,
    lines: Annotated[
        int, typer.Option("--lines", "-n", min=1, max=MAX_LOG_LINES, help="The most to show.")
    ] = 100,
    timeout: Annotated[float, typer.Option(min=0.1, max=600, help="Seconds to wait.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Fetch the recent log of a device's agent, over its own link."""
    path, body = DeviceName.parse(device).path, {"lines": lines, "patience_seconds": timeout}
    with connect() as api, output.spinner(f"Asking {device}"):
        log = parse(models.DeviceLog, api.post(f"{path}/log", body, patient=True))
    if as_json:
        output.print_json(log)
        return
    if log.has_older:
        output.note("The agent has older lines than these.")
    for line in log.lines:
        output.say(f"{output.clock(line.at)} {line.level} {line.text}")


@app.command()
def revoke(device: Device, yes: Yes = False, as_json: AsJson = False) -> None:
    """Disconnect a device and remove its account. Its rows stay."""
    path = DeviceName.parse(device).path
    with connect() as api:
        confirm(f"disconnect {device} and remove its account", yes)
        output.report(api.post(f"{path}/revoke"), as_json, f"Revoked {device}.")


@app.command()
def delete(device: Device, purge: Purge = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a device's account and staged rows."""
    path = DeviceName.parse(device).path
    mirror = "and its mirror rows" if purge else "but not its mirror rows"
    with connect() as api:
        confirm(f"delete {device} with its account and staged rows, {mirror}", yes)
        with waiting(api, f"Deleting {device}", None):
            api.delete(path, purge=purge)
    output.report({"deleted": device, "purged": purge}, as_json, f"Deleted {device}, {mirror}.")


@app.command()
def bundle(
    path: Annotated[Path, typer.Argument(metavar="FILE")] = Path("tidegate-device.pyz"),
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Write the device agent as one file, which needs only Python 3.9+."""
    from tidegate.device.commands.bundle import write_bundle
    from tidegate.device.errors import DeviceError

    try:
        if path.is_file() and path.stat().st_size and not _is_bundle(path):
            confirm(f"overwrite {path}, which is not a bundle", yes)
        write_bundle(path)
        written = path.stat().st_size
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}", Exit.NO)
    except DeviceError as error:
        fail(str(error), Exit.NO)
    sentence = f"Wrote {path} ({size(written)}). Copy it to a device, and run it with --help."
    output.report({"path": str(path), "bytes": written}, as_json, sentence)


def _is_bundle(path: Path) -> bool:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as archive:
            return "tidegate_device/cli.py" in archive.namelist()
    except BadZipFile:
        return False


def _print_account(issued: models.IssuedDevice, api_url: str, as_json: bool) -> None:
    if as_json:
        output.print_json(issued)
        return
    output.print_fields(issued, _ACCOUNT)
    output.say()
    output.say("The password is not shown again. To sync app.db:")
    for line in issued.start_commands(_broker_url(api_url)):
        output.say(f"  {line}")


def _broker_url(api_url: str) -> str:
    """Return where devices reach the broker: a placeholder, unless the stack is local."""
    from tidegate.local import StackError, read_endpoints

    try:
        local = read_endpoints()
    except StackError:
        local = None
    if local and local.api_url == api_url:
        return f"mqtt://{local.mqtt_url.partition('://')[2].rpartition('@')[2]}"
    return models.BROKER_PLACEHOLDER
