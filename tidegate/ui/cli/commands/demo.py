"""`tidegate demo`: a pause and a resume, from SQLite files to a mirror that is proved equal."""

import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tidegate.local import StackError, read_endpoints
from tidegate.ui.cli.commands.up import console_link, interrupted_once

FLEET_SIZE = 3


def demo(
    db: Annotated[
        Path | None,
        typer.Argument(help="A SQLite file. It is copied, never changed.", show_default="made up"),
    ] = None,
    devices: Annotated[
        int | None,
        typer.Option(
            min=1, max=50, help="Devices to run.", show_default=f"1, or {FLEET_SIZE} made up"
        ),
    ] = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            help="Use the `tidegate up` that runs on this folder, and leave the mirror there.",
            show_default="a stack of its own",
        ),
    ] = None,
    keep: Annotated[
        bool,
        typer.Option("--keep", help="Then run a fleet to look at in the console, until Ctrl-C."),
    ] = False,
) -> None:
    """Watch a table hit its cap, pause and resume, then compare the mirror with SQLite."""
    import httpx

    from tidegate.db.connections import DatabaseError
    from tidegate.local.demo.databases import prepare
    from tidegate.local.demo.lively import keep_running
    from tidegate.local.demo.story import tell
    from tidegate.local.demo.view import printable
    from tidegate.local.stack import role_parts, running

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    try:
        with interrupted_once(), ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-demo-")))
            databases = prepare(folder, db, devices or (1 if db else FLEET_SIZE))
            if data_dir is None:
                own = running(folder / "stack", role_parts(workers=1, connectors=1), console)
                endpoints = stack.enter_context(own).endpoints
            elif not (endpoints := read_endpoints(data_dir)).api_url:
                raise StackError(f"the stack on {data_dir} runs with --servers-only")
            if (equal := tell(endpoints, databases, console)) and keep:
                console.print("\nStarting eight more pumps, of which some will get into trouble")
                ready = f"Open {console_link(endpoints)}\nCtrl-C stops the pumps."
                with suppress(KeyboardInterrupt):
                    keep_running(endpoints, folder / "kept", lambda: console.print(ready))
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    except (StackError, httpx.TransportError, DatabaseError) as error:
        typer.echo("\n".join(map(printable, f"error: {error}".splitlines())), err=True)
        raise typer.Exit(1) from None
    raise typer.Exit(0 if equal else 1)
