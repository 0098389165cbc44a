"""`tidegate wait`: start a job when the data is there."""

from functools import partial
from typing import Annotated, NoReturn

import typer

from tidegate.completeness.waiting import describe_laggards, wait_for
from tidegate.publications.models import Progress
from tidegate.publications.waiting import describe_wait, wait_for_release
from tidegate.terminal import command_line, counted
from tidegate.ui.cli import output
from tidegate.ui.cli.parameters import (
    AsJson,
    DeviceName,
    SourceOrDevice,
    WithLabels,
    checked_name,
    parse_time,
    source_path,
)
from tidegate.ui.cli.session import Exit, connect, fail

_THROUGH = "`now`, an age such as 90m, or a time such as 2030-01-31T00:00+01:00. UTC by default."
_PUBLICATION = "The other way: until the devices have applied what Postgres committed to it."


def wait(
    device: SourceOrDevice,
    through: Annotated[str, typer.Option(metavar="TIME", help=_THROUGH)] = "now",
    labels: WithLabels = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Then give up, and exit 1.")
    ] = None,
    publication: Annotated[str | None, typer.Option(metavar="NAME", help=_PUBLICATION)] = None,
    release: Annotated[
        int | None, typer.Option(min=1, help="With --publication: this release, or a later one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until Postgres has every change that the devices committed before a time."""
    if release and publication is None:
        fail("--release goes with --publication")
    source, name = device.removesuffix("/"), None
    if "/" in source:
        source, name = DeviceName.parse(source)
    time = None if through.strip().lower() == "now" else parse_time(through.strip())
    with connect() as api, output.spinner(f"Waiting for {device}"):
        get = partial(api.get, f"{source_path(source)}/completeness", device=name, label=labels)
        if labels and not get()["devices"]:
            fail(f"no device of {device} has those labels", Exit.NOT_FOUND)
        if publication is not None:
            path = f"{source_path(source)}/publications/{checked_name(publication)}/progress"
            get = partial(api.get, path, device=name, label=labels)
            _finish(device, wait_for_release(get, release, time, timeout), as_json)
        answer = wait_for(get, time, timeout)
    asked = answer.through.isoformat(" ", "seconds")
    if as_json:
        output.print_json(answer)
    elif answer.is_complete:
        output.say(f"{device} is complete through {asked}.", "green")
    else:
        output.say(f"{device} is not complete through {asked}.", "red")
        for line in describe_laggards(answer):
            output.say(f"  {line}")
        first = [each.device for each in answer.laggards[:1]]
        output.say(f"  $ {command_line(['tidegate', 'why', '/'.join([source, *first])])}", "cyan")
    if answer.never_seen and not name:
        output.note(f"Not counted: {counted(answer.never_seen, 'device')}, never seen.")
    raise typer.Exit(0 if answer.is_complete else Exit.NO)


def _finish(device: str, answer: Progress, as_json: bool) -> NoReturn:
    name = answer.publication.name
    what = f"release {answer.release} of {name}" if answer.release else f"the changes to {name}"
    if as_json:
        output.print_json(answer)
    elif answer.is_complete:
        output.say(f"{device} has applied {what}, on {counted(answer.devices, 'device')}.", "green")
    else:
        output.say(f"{device} has not applied {what}.", "red")
        for line in describe_wait(answer):
            output.say(f"  {line}")
    raise typer.Exit(0 if answer.is_complete else Exit.NO)
