"""The `tidegate` command."""

import typer

from tidegate.cli import demo, roles, up

app = typer.Typer(
    help="Mirror SQLite tables from fleets of devices into Postgres.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(up.up)
app.command()(demo.demo)
app.add_typer(roles.run, name="run")
app.command()(roles.migrate)
app.command()(roles.bootstrap_token)


def main() -> None:
    app(prog_name="tidegate")
