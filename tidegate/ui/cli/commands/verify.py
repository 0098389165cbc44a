"""`tidegate verify`: prove that the mirror equals a device, or name the rows that do not."""

from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.answers import Json, parse, parse_each
from tidegate.diagnosis.models import Diagnosis, Finding, TableDiagnosis
from tidegate.fleet.models import DeviceView
from tidegate.lineages.models import LineageView
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.parameters import (
    AsJson,
    DeviceName,
    SourceOrDevice,
    Table,
    WithLabels,
    checked_name,
)
from tidegate.ui.cli.session import Exit, connect, exit_for, fail
from tidegate.verify.models import Verification

if TYPE_CHECKING:
    from tidegate.client import Client

_GONE = ("table_dropped", "not_synced")


def verify(
    device: SourceOrDevice,
    table: Table = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Have the device send the rows that differ again.")
    ] = False,
    patience: Annotated[
        float, typer.Option(min=0.1, max=600, help="Seconds for which the device may be silent.")
    ] = 30,
    as_json: AsJson = False,
    labels: WithLabels = None,
) -> None:
    """Compare a device's rows with the mirror's. Exits 0 only if all are proved equal.

    With SOURCE and --label, it compares each device that has those labels.
    """
    options = {"repair": repair, "patience_seconds": patience}
    if labels:
        with connect(checked_name(device)) as api:
            results, status = _verify_each(api, device, labels, table, options, as_json)
    else:
        name, table = DeviceName.with_table(device, table)
        with connect() as api:
            results, status = _verify_device(api, name, table, options, as_json)
        if not results:
            fail(f"{name} {_sent_nothing(table)}", Exit.NOT_FOUND)
    differs = any(
        isinstance(result, Verification) and not (result.equal or result.rows_equal)
        for result in results
    )
    if as_json:
        output.print_json(results)
    elif differs and not repair:
        output.note("--repair has the device send those rows again.")
    raise typer.Exit(Exit.NO if differs else status)


def _verify_each(
    api: "Client", source: str, labels: list[str], table: str | None, options: Json, as_json: bool
) -> tuple[list[Verification | Json], int]:
    """Verify one device after another. One that cannot be compared does not stop the rest."""
    from tidegate.client import ApiError

    if not (
        found := list(parse_each(DeviceView, api.items("/devices", source=source, label=labels)))
    ):
        fail(f"no device of {source} has those labels", Exit.NOT_FOUND)
    results: list[Verification | Json] = []
    status = 0
    for device in found:
        name, own = DeviceName(source, device.name), list[Verification | Json]()
        reason, own_status = f"is {device.health}", int(Exit.UNAVAILABLE)
        if not as_json:
            output.say(str(name), bold=True)
        if device.health not in ("offline", "never_seen"):
            try:
                own, own_status = _verify_device(api, name, table, options, as_json)
                reason, own_status = _sent_nothing(table), own_status if own else Exit.NOT_FOUND
            except ApiError as error:
                reason, own_status = f"cannot be asked: {error}", exit_for(error)
        results += own or [_not_compared(name, table or "*", None, f"{name} {reason}")]
        status = own_status or status
        if status == Exit.DENIED:
            break
    return results, status


def _verify_device(
    api: "Client", name: DeviceName, table: str | None, options: Json, as_json: bool
) -> tuple[list[Verification | Json], int]:
    """Return the result for each table, and the exit status if no row differs."""
    from tidegate.client import ApiError

    results: list[Verification | Json] = []
    status = 0
    found = api.items("/lineages", source=name.source, device=name.device, source_table=table)
    lineages = list(parse_each(LineageView, found))
    if table is None:  # Telemetry is only ever appended, and has no rows to compare.
        lineages = [lineage for lineage in lineages if lineage.kind == "rows"]
    # A table that has never synced has no lineage, and must not pass for equal.
    for diagnosed in parse(Diagnosis, api.get(f"{name.path}/why", source_table=table)).tables:
        if gone := [each for each in diagnosed.findings if each.cause in _GONE]:
            lineages = [each for each in lineages if each.id != diagnosed.lineage_id]
            results.append(reported := _report_gone(name, diagnosed, gone[0], as_json))
            status = Exit.CONFLICT if reported["unproved"] else status
        elif diagnosed.lineage_id is None:
            status, finding = Exit.CONFLICT, diagnosed.findings[0]
            reason = ". ".join([finding.summary, *finding.details])
            results.append(_not_compared(name, diagnosed.source_table, None, reason))
    for number, lineage in enumerate(lineages, 1):
        its_name = lineage.source_table
        try:
            with waiting(
                api, f"Comparing {its_name} ({number} of {len(lineages)})", lineage.source
            ):
                answer = api.post(f"/lineages/{lineage.id}/verify", options, patient=True)
            result = parse(Verification, answer)
        except ApiError as error:
            status = exit_for(error)
            results.append(_not_compared(name, its_name, lineage.id, str(error)))
            if status != Exit.CONFLICT:  # The next table would fare no better.
                break
        else:
            results.append(result)
            status = Exit.CONFLICT if result.unproved else status
            if not as_json:
                _print(result)
    return results, status


def _sent_nothing(table: str | None) -> str:
    return "has sent no " + ("table of rows" if table is None else f"table {table!r}")


def _report_gone(name: DeviceName, diagnosed: TableDiagnosis, gone: Finding, as_json: bool) -> Json:
    """Report a table that the device does not have, or cannot sync. That alone is no failure."""
    gaps = [each for each in diagnosed.findings if each.cause == "data_gap" and each.problem]
    unproved = [f"data_gap: {line}" for gap in gaps for line in gap.details]
    table = diagnosed.source_table
    if not as_json:
        output.say(f"{table}: not compared. {gone.summary}.")
        for line in unproved:
            output.say(f"  Not proved: {line}", "yellow")
    named = {"lineage_id": diagnosed.lineage_id, **name._asdict(), "source_table": table}
    return named | {"equal": None, "state": gone.cause, "unproved": unproved}


def _not_compared(name: DeviceName, table: str, lineage_id: int | None, reason: str) -> Json:
    output.note(f"error: {table}: not compared: {reason}")
    named = {"lineage_id": lineage_id, **name._asdict(), "source_table": table}
    return named | {"equal": None, "error": reason}


def _print(result: Verification) -> None:
    output.tell(wording.verdict(result), f"{result.source_table}: ")
    for each in result.differences:
        output.say(f"  {each.kind:<8} {each.key}" + ("  repaired" if each.repaired else ""))
    for said in wording.verification_notes(result):
        output.tell(said, "  ")
