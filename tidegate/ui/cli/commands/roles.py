"""The commands that reach the servers themselves: `run`, `migrate`, `bootstrap-token`, `doctor`."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.doctor.finding import Severity
from tidegate.terminal import counted
from tidegate.ui.cli.output import print_json, say, spinner
from tidegate.ui.cli.parameters import AsJson
from tidegate.ui.cli.session import Exit, fail

if TYPE_CHECKING:
    from tidegate.doctor.report import Report
    from tidegate.settings import Settings

run = typer.Typer(help="Run one role against your own servers.", no_args_is_help=True)

Config = Annotated[Path | None, typer.Option(help="TOML settings file; TIDEGATE_* outranks it.")]


@contextmanager
def _role(name: str, config: Path | None) -> Iterator["Settings"]:
    from tidegate.db.migrate import DatabaseTooNew
    from tidegate.logs import configure_logs
    from tidegate.settings import SettingsError, load_settings

    try:
        settings = load_settings(config)
        configure_logs(name, settings.log_level)
        yield settings
    except (SettingsError, DatabaseTooNew) as error:
        typer.echo(f"tidegate {name}: {error}", err=True)
        raise typer.Exit(2) from None


@run.callback()
def _leave_when_stopped() -> None:
    # A role that still waits has nothing to drain. One that runs sets handlers of its own.
    # Not `sys.exit`: a library can ignore its exception, or turn it into a crash.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))


@run.command()
def connector(config: Config = None) -> None:
    """Move what devices publish from the broker into Kafka."""
    with _role("connector", config) as settings:
        from tidegate.connectors.run import run_connector
        from tidegate.monitor import Monitor
        from tidegate.startup import (
            guard_postgres,
            guard_topics,
            wait_for_kafka,
            wait_for_schema,
            warn_of_broker,
            watch_topics,
        )

        monitor = Monitor(settings)
        wait_for_schema(settings)
        guard_postgres(settings)
        wait_for_kafka(settings)
        guard_topics(settings)
        watch_topics(settings)
        warn_of_broker(settings)
        run_connector(settings, monitor)


@run.command()
def worker(config: Config = None) -> None:
    """Run the Faust agents: ingest, replay, sweep, relay and downlink."""
    with _role("worker", config) as settings:
        from tidegate.agents.worker import run_worker
        from tidegate.monitor import Monitor
        from tidegate.startup import (
            guard_postgres,
            guard_worker_topics,
            wait_for_kafka,
            wait_for_schema,
        )

        monitor = Monitor(settings)
        wait_for_schema(settings)
        guard_postgres(settings)
        partitions = wait_for_kafka(settings)
        guard_worker_topics(settings)
        run_worker(settings, monitor, partitions=partitions)


@run.command()
def api(config: Config = None) -> None:
    """Serve the HTTP API."""
    with _role("api", config) as settings:
        from tidegate.api.run import run_api
        from tidegate.startup import guard_postgres, wait_for_schema, warn_of_broker

        wait_for_schema(settings)
        guard_postgres(settings)
        warn_of_broker(settings)
        run_api(settings)


_RECORD_MIGRATION = 27


def migrate(config: Config = None) -> None:
    """Bring the Postgres schema and the Kafka topics up to date. Safe to repeat."""
    from tidegate.db.migrate import migrate as apply_migrations
    from tidegate.mirror.history.view import follow_all_records
    from tidegate.startup import (
        apply_record,
        guard_postgres,
        guard_topics,
        wait_for_kafka,
        wait_for_postgres,
    )

    with _role("migrate", config) as settings:
        with wait_for_postgres(settings) as connection:
            guard_postgres(settings)
            connection.execute("SET client_min_messages = warning")
            connection.add_notice_handler(lambda said: typer.echo(said.message_primary, err=True))
            applied = apply_migrations(connection)
            follow_all_records(connection)
        wait_for_kafka(settings)
        guard_topics(settings)
        apply_record(settings)
        typer.echo(f"Applied {len(applied)} migrations. The database and topics are up to date.")
        if _RECORD_MIGRATION in applied and 1 not in applied:
            typer.echo(
                "Rows that devices delete are now kept, and <table>__all shows them. To keep none:"
                " tidegate policy set SOURCE history=displaced"
            )


def bootstrap_token(
    name: Annotated[str, typer.Option(help="What the audit log calls its user.")] = "bootstrap",
    config: Config = None,
) -> None:
    """Print a new API token that may manage everything. It needs Postgres, and no other token."""
    from tidegate.access.audit import record_action
    from tidegate.access.store import create_token
    from tidegate.db.connections import storable
    from tidegate.startup import wait_for_postgres, wait_for_schema

    with _role("bootstrap-token", config) as settings:
        wait_for_schema(settings)
        with wait_for_postgres(settings) as connection, connection.transaction():
            token = create_token(connection, storable(name), scope="manage")
            record_action(connection, "bootstrap-token", "token.create", None, name)
        typer.echo(token)


def doctor(config: Config = None, as_json: AsJson = False) -> None:
    """Check Postgres, Kafka and RabbitMQ against what Tidegate needs. It changes nothing."""
    from tidegate.doctor.report import check_servers
    from tidegate.settings import SettingsError, load_settings

    try:
        with spinner("Checking the servers"):
            reports = check_servers(load_settings(config))
    except SettingsError as error:
        fail(str(error))
    if as_json:
        print_json([asdict(report) for report in reports])
    else:
        for report in reports:
            _print_report(report)
    if not all(report.reachable for report in reports):
        raise typer.Exit(Exit.UNAVAILABLE)
    findings = (finding for report in reports for finding in report.findings)
    if any(finding.severity is Severity.ERROR or finding.loses_data for finding in findings):
        raise typer.Exit(Exit.NO)


def _print_report(report: "Report") -> None:
    total = counted(len(report.findings), "problem") if report.findings else "no problem found"
    say(f"{report.server}: {total}", bold=True)
    for finding in report.findings:
        label = f"{finding.severity}, can lose data" if finding.loses_data else finding.severity
        color = "red" if finding.severity is Severity.ERROR else "yellow"
        say(f"  {label}: {finding.problem}", color)
        say(f"    Fix: {finding.fix}")
