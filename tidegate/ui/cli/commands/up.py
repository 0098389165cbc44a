"""`tidegate up` and `tidegate demo`: the local stack, and a story told on it."""

import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer
from rich.console import Console

from tidegate.local import Endpoints, StackError, default_data_dir, read_endpoints
from tidegate.terminal import inert_lines
from tidegate.ui.cli.commands.console import sign_in_link

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(
    data_dir: Annotated[
        Path | None,
        typer.Option(
            help="Where data, logs and endpoints.json go.", show_default="your data folder"
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Faust workers to run.")] = 1,
    connectors: Annotated[int, typer.Option(min=1, max=64, help="Connectors to run.")] = 1,
    servers_only: Annotated[
        bool, typer.Option("--servers-only", help="Run Kafka, RabbitMQ and PostgreSQL alone.")
    ] = False,
    print_env: Annotated[
        bool,
        typer.Option(
            "--print-env", help="Start nothing: print a running stack's settings for eval."
        ),
    ] = False,
) -> None:
    """Run Kafka, RabbitMQ, PostgreSQL and Tidegate on this machine, until Ctrl-C."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    folder = data_dir or default_data_dir()
    try:
        if print_env:
            for name, value in read_endpoints(folder).environment().items():
                typer.echo(f"export {name}={shlex.quote(value)}")
            return
        # Imported late, so that the other commands do not pay for the servers' clients.
        from tidegate.local.stack import role_parts, running

        roles = [] if servers_only else role_parts(workers, connectors)
        with interrupted_once(), running(folder, roles, console) as stack:
            _announce(stack.endpoints, folder, console)
            stack.supervise()
    except KeyboardInterrupt:
        console.print("Stopped")
    except StackError as error:
        # It may end with Postgres's log, which quotes refused rows as they are.
        console.print(inert_lines(f"error: {error}".expandtabs()), style="red")
        raise typer.Exit(1) from None


@contextmanager
def interrupted_once() -> Iterator[None]:
    """Turn the first stop signal into `KeyboardInterrupt`. Later ones cannot cut cleanup short."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in before.items():
        if (number, handler) != (signal.SIGHUP, signal.SIG_IGN):  # As nohup leaves it.
            signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _announce(endpoints: Endpoints, folder: Path, console: Console) -> None:
    console.print("Ready. Ctrl-C stops everything.", style="bold green")
    for label, value in {
        "Console": endpoints.api_url and console_link(endpoints),
        "API": endpoints.api_url,
        "MQTT": _without_login(endpoints.mqtt_url),
        "AMQP": _without_login(endpoints.amqp_url),
        "RabbitMQ": _without_login(endpoints.broker_admin_url),
        "Kafka": endpoints.kafka_bootstrap,
        "Postgres": _without_login(endpoints.postgres_dsn),
        "Passwords": folder / "endpoints.json",
        "Logs": folder / "logs",
    }.items():
        if value:
            console.print(f"  {label:<10} {value}")


def console_link(endpoints: Endpoints) -> str:
    """Return a link that signs in, or the console's plain address if the API gives no token."""
    from tidegate.client import ApiError, Client

    try:
        with Client(endpoints.api_url, endpoints.api_token) as api:
            return sign_in_link(api)
    except ApiError:
        return endpoints.api_url


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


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
    from tidegate.local.demo.story import printable, tell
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
