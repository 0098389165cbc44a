"""`tidegate why`: what holds a device's tables up, and the command that fixes it."""

from datetime import datetime

import typer

from tidegate.cli import output
from tidegate.cli.parameters import AsJson, Device, DeviceName, Table
from tidegate.cli.session import Exit, connect
from tidegate.models.base import parse
from tidegate.models.diagnosis import Diagnosis, Finding
from tidegate.terminal import command_line, duration


def why(device: Device, table: Table = None, as_json: AsJson = False) -> None:
    """Say why a device's tables are behind, and how to fix it. Exits 1 if any is."""
    name, table = DeviceName.with_table(device, table)
    with connect() as api, output.spinner(f"Looking at {device}"):
        diagnosis = parse(Diagnosis, api.get(f"{name.path}/why", source_table=table))
    if as_json:
        output.print_json(diagnosis)
    else:
        _print(str(name), diagnosis)
    raise typer.Exit(0 if diagnosis.healthy else Exit.NO)


def _print(device: str, diagnosis: Diagnosis) -> None:
    now = diagnosis.at
    sections = [(device, diagnosis.findings)] if diagnosis.findings else []
    healthy = []
    for table in diagnosis.tables:
        if any(finding.problem or finding.details for finding in table.findings):
            sections.append((f"{device}/{table.source_table}", table.findings))
        else:
            healthy.append([table.source_table, _headline(table.findings[0], now)])
    for number, (title, findings) in enumerate(sections, 1):
        output.say(title, bold=True)
        for finding in findings:
            _print_finding(finding, now)
        if healthy or number < len(sections):
            output.say()
    if healthy:
        output.print_table(["Table", "State"], healthy)


def _print_finding(finding: Finding, now: datetime) -> None:
    output.say(f"  {_headline(finding, now)}", "red" if finding.problem else None)
    for line in finding.details:
        output.say(f"    {line}")
    if finding.advice:
        output.say(f"    {finding.advice}")
    if finding.command:
        output.say(f"    $ {command_line(finding.command)}", "cyan")


def _headline(finding: Finding, now: datetime) -> str:
    if finding.since is None:
        return f"{finding.summary}."
    age = duration((now - finding.since).total_seconds())
    return f"{finding.summary}, since {output.clock(finding.since)} ({age})."
