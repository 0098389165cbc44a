"""`tidegate doctor`: what is wrong with the servers that the settings name."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from tidegate.doctor.finding import Severity
from tidegate.terminal import counted
from tidegate.ui.cli.commands.roles import Config
from tidegate.ui.cli.output import print_json, say, spinner
from tidegate.ui.cli.parameters import AsJson
from tidegate.ui.cli.session import Exit, fail

if TYPE_CHECKING:
    from tidegate.doctor.report import Report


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
