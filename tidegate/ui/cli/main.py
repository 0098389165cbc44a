"""The `tidegate` command, and `platform-tui`, its second name."""

import io
import sys
from typing import Annotated

import typer

from tidegate import __version__
from tidegate.ui.cli.commands import (
    columns,
    config,
    console,
    controls,
    dead_letters,
    device_files,
    devices,
    events,
    export,
    jobs,
    lineage_actions,
    lineages,
    policy,
    publications,
    reviews,
    roles,
    rows,
    settings,
    sources,
    status,
    tokens,
    up,
    verify,
    wait,
    webhook,
    why,
)

_LOOK, _MANAGE, _RUN = "Look", "Manage", "Run"
_TUI_NAME = "platform-tui"

app = typer.Typer(
    help="Mirror SQLite tables from fleets of devices into Postgres.",
    epilog="Commands reach the API that TIDEGATE_API_URL and TIDEGATE_API_TOKEN name,"
    " or else that of `tidegate up`.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (up.up, up.demo, roles.doctor, roles.migrate, roles.bootstrap_token):
    app.command(rich_help_panel=_RUN)(command)
app.add_typer(roles.run, name="run", rich_help_panel=_RUN)

for look in (
    *(status.status, why.why, wait.wait, verify.verify, export.export),
    *(console.tui, console.console, tokens.audit),
):
    app.command(rich_help_panel=_LOOK)(look)
app.add_typer(events.app, name="events", rich_help_panel=_LOOK, no_args_is_help=True)
app.add_typer(events.row_app, name="row-events", rich_help_panel=_MANAGE, no_args_is_help=True)

lineages.app.add_typer(lineage_actions.app)
devices.app.add_typer(device_files.app)
for noun in (
    *(sources, policy, devices, lineages, reviews, columns, rows),
    *(publications, settings, jobs, controls, dead_letters, webhook, tokens),
):
    name = noun.__name__.rpartition(".")[2].replace("_", "-")
    app.add_typer(noun.app, name=name, rich_help_panel=_MANAGE, no_args_is_help=True)
app.add_typer(
    tokens.enrolment_app, name="enrolment-tokens", rich_help_panel=_MANAGE, no_args_is_help=True
)
app.add_typer(config.app, name="config", rich_help_panel=_MANAGE, no_args_is_help=True)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        typer.echo(f"tidegate {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        if context.info_name == _TUI_NAME:
            console.tui()
        else:
            typer.echo(context.get_help())


def main(name: str = "tidegate") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A device's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name=name)


def platform_tui() -> None:
    """Run the command line, and open the TUI if no command is given."""
    main(_TUI_NAME)
