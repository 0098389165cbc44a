"""`tidegate why`: what holds up a device or a whole source, and the command that fixes it."""

from datetime import datetime

import typer

from tidegate.answers import parse
from tidegate.diagnosis.models import Diagnosis, Finding, SourceDiagnosis
from tidegate.terminal import command_line, counted, duration
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.parameters import (
    AsJson,
    DeviceName,
    SourceOrDevice,
    Table,
    WithLabels,
    source_path,
)
from tidegate.ui.cli.session import Exit, connect, fail


def why(
    device: SourceOrDevice, table: Table = None, as_json: AsJson = False, labels: WithLabels = None
) -> None:
    """Say what is wrong with a source or a device, and how to fix it. Exits 1 if anything is."""
    diagnosis: Diagnosis | SourceDiagnosis
    is_source = "/" not in (device := device.removesuffix("/") if table is None else device)
    if table is not None if is_source else labels:
        fail("a TABLE goes with SOURCE/DEVICE, and --label with SOURCE")
    with connect() as api, output.spinner(f"Looking at {device}"):
        if is_source:
            diagnosis = parse(SourceDiagnosis, api.get(f"{source_path(device)}/why", label=labels))
        else:
            name, table = DeviceName.with_table(device, table)
            diagnosis = parse(Diagnosis, api.get(f"{name.path}/why", source_table=table))
    if isinstance(diagnosis, SourceDiagnosis) and labels and not any(diagnosis.health.values()):
        fail(f"no device of {device} has those labels", Exit.NOT_FOUND)
    if as_json:
        output.print_json(diagnosis)
    elif isinstance(diagnosis, SourceDiagnosis):
        _print_source(diagnosis)
    else:
        _print(str(name), diagnosis)
    raise typer.Exit(0 if diagnosis.healthy else Exit.NO)


def _print_source(diagnosis: SourceDiagnosis) -> None:
    devices = counted(sum(diagnosis.health.values()), "device")
    counts = ", ".join(f"{count:,} {health}" for health, count in diagnosis.health.items() if count)
    output.say(f"{diagnosis.source}: {devices}" + (f" ({counts})" if counts else ""), bold=True)
    if diagnosis.complete_through:
        output.say(f"  Complete through {output.clock(diagnosis.complete_through)}.")
    elif diagnosis.unproven:
        output.say(f"  {counted(diagnosis.unproven, 'device')} cannot prove being complete.")
    for finding in diagnosis.findings:
        _print_finding(finding, diagnosis.at)
    for problem in diagnosis.problems:
        more = problem.devices - len(problem.names)
        names = ", ".join(problem.names) + (f" and {more:,} more" if more else "")
        output.say()
        output.say(f"{problem.cause}: {counted(problem.devices, 'device')}: {names}", bold=True)
        if problem.devices > 1 or problem.source_table is not None:
            where = "/".join(filter(None, [problem.names[0], problem.source_table]))
            output.say(f"  On {where}" + (", for example:" if problem.devices > 1 else ":"))
        _print_finding(problem.finding, diagnosis.at)
        if more:
            output.say(f"    To list them all: {command_line(problem.list_command)}")
    if diagnosis.healthy:
        output.say("Nothing needs attention.", "green")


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
    if diagnosis.complete_through:
        output.say()
        output.say(f"{device} is complete through {output.clock(diagnosis.complete_through)}.")


def _print_finding(finding: Finding, now: datetime) -> None:
    output.say(f"  {_headline(finding, now)}", output.COLOURS.get(wording.finding_tone(finding)))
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
