"""`tidegate devices import` and `export`: a source's devices and their labels as a CSV file."""

import csv
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from tidegate.answers import Json, parse, parse_each
from tidegate.files import write_durably
from tidegate.fleet.models import DeviceView, ImportedDevice, ImportResult
from tidegate.terminal import counted
from tidegate.ui import device_csv
from tidegate.ui.cli import credentials_file, output
from tidegate.ui.cli.parameters import AsJson, InSource, Source, Yes, source_path
from tidegate.ui.cli.session import Exit, confirm, connect, fail
from tidegate.ui.device_csv import BadFile, DeviceRow

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer()

_DEVICES_A_REQUEST = 250
_LISTED = 20
_STATE = ("_health", "_last_seen_at", "_agent_version", "_backlog", "_bytes_this_month")


@app.command("import")
def import_devices(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV with a `name` column.")],
    source: InSource,
    credentials: Annotated[
        Path | None,
        typer.Option(help="Where new passwords are added.", show_default="SOURCE-credentials.csv"),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    for_enrolment: Annotated[
        bool, typer.Option("--for-enrolment", help="Issue no passwords: the units will enrol.")
    ] = False,
    reissue: Annotated[
        bool,
        typer.Option("--reissue", help="Replace unused passwords that the credentials file lacks."),
    ] = False,
    encoding: Annotated[str, typer.Option(help="Such as cp1252 or utf-16.")] = "utf-8-sig",
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Add the devices of a CSV file, with its other columns as labels. It is safe to repeat."""
    credentials = credentials or Path(f"{source}-credentials.csv")
    if for_enrolment and reissue:
        fail("--reissue issues passwords, and --for-enrolment does not")
    rows = _read(file, encoding)
    lost = set() if for_enrolment else credentials_file.awaited_roots(credentials)
    if reissue:
        lost = {f"{source}/{row.name}" for row in rows} - credentials_file.saved_roots(credentials)
    wanted = [
        {"name": name, "labels": labels, "reissue": f"{source}/{name}" in lost}
        for _, name, labels in rows
    ]
    with connect(source) as api:
        checked = (_send(api, source, some, dry_run=True) for some in _in_turns(wanted, "Checking"))
        results = list(chain.from_iterable(checked))
        if refused := [
            (row, each.reason) for row, each in zip(rows, results, strict=True) if each.reason
        ]:
            _refuse(
                file, [f"line {row.line}: {why}" for row, why in refused[:_LISTED]], Exit.CONFLICT
            )
        issuing = {e.name for e in results if e.outcome in ("created", "reissued")}
        saved_to = credentials if issuing and not for_enrolment else None
        if not dry_run and (count := sum(e.outcome == "reissued" for e in results)):
            confirm(f"replace {counted(count, 'password')}, also on units not yet started", yes)
        if not dry_run:
            results = _apply(api, source, wanted, saved_to, issuing)
    _report(results, saved_to, dry_run=dry_run, as_json=as_json)


@app.command("export")
def export_devices(
    source: Source,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", show_default="standard output")
    ] = None,
) -> None:
    """Write a source's devices, labels and health as CSV, which `import` reads again."""
    with connect() as api, output.spinner("Listing the devices"):
        found = list(parse_each(DeviceView, api.items(f"{source_path(source)}/devices")))
    keys = sorted({key for device in found for key in device.labels})
    rows: list[Sequence[object]] = [["name", *keys, *_STATE]]
    for each in found:
        seen = each.last_seen_at and output.clock(each.last_seen_at)
        state = (each.health, seen, each.agent_version, each.backlog, each.bytes_this_month)
        rows.append([each.name, *map(each.labels.get, keys), *state])
    text = device_csv.write_rows(rows)
    if file:
        try:  # Excel takes a file for UTF-8 only if it has a byte-order mark.
            write_durably(file, text.encode("utf-8-sig"))
        except OSError as error:
            fail(f"cannot write {file}: {error.strerror}", Exit.NO)
        output.note(f"Wrote {counted(len(found), 'device')} to {file}.")
    elif sys.stdout.isatty():
        for line in text.splitlines():
            output.say(line)
    else:
        typer.echo(text.encode(), nl=False)


def _read(file: Path, encoding: str) -> list[DeviceRow]:
    try:
        with file.open("rb") as opened:
            raw = opened.read(device_csv.MAX_BYTES + 1)
        if len(raw) > device_csv.MAX_BYTES:
            raise BadFile(f"it has more than {device_csv.MAX_BYTES:,} bytes")
        return device_csv.read_devices(raw.decode(encoding))
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror}")
    except UnicodeError:
        name = "UTF-8" if encoding == "utf-8-sig" else encoding
        fail(f"{file} is not {name} text: save it as CSV UTF-8, or name its --encoding")
    except LookupError:
        fail(f"{encoding!r} is not an encoding")
    except BadFile as error:
        _refuse(file, error.args, Exit.USAGE)


def _refuse(file: Path, faults: Sequence[str], status: Exit) -> NoReturn:
    for fault in faults:
        output.note(f"error: {file}: {fault}")
    output.note("Nothing was changed.")
    raise typer.Exit(status)


def _in_turns(wanted: list[Json], doing: str) -> Iterator[list[Json]]:
    """Yield the devices of one request after another, and show the progress."""
    with output.progress(doing, len(wanted)) as advance:
        for start in range(0, len(wanted), _DEVICES_A_REQUEST):
            yield (some := wanted[start : start + _DEVICES_A_REQUEST])
            advance(len(some))


def _send(api: "Client", source: str, some: list[Json], **options: bool) -> list[ImportedDevice]:
    path = f"{source_path(source)}/device-imports"
    return parse(ImportResult, api.post(path, {"devices": some, **options}, patient=True)).devices


def _apply(
    api: "Client", source: str, wanted: list[Json], credentials: Path | None, issuing: set[str]
) -> list[ImportedDevice]:
    """Import the devices. If an answer is lost, the next import issues its passwords again."""
    results: list[ImportedDevice] = []
    with credentials_file.open_private(credentials) as saved:
        awaited = credentials_file.awaited_roots(credentials) if credentials else set()
        try:
            for some in _in_turns(wanted, "Importing"):
                roots = {f"{source}/{each['name']}" for each in some if each["name"] in issuing}
                if credentials:
                    credentials_file.note_awaited(credentials, awaited | roots)
                done = _send(api, source, some, with_accounts=bool(saved))
                if refused := next((each for each in done if each.reason), None):
                    fail(f"{refused.name} has changed meanwhile: {refused.reason}", Exit.CONFLICT)
                if saved and credentials:
                    issued = [each for each in done if each.password]
                    rows = [(e.name, f"{source}/{e.name}", e.username, e.password) for e in issued]
                    csv.writer(saved, lineterminator="\n").writerows(rows)
                    saved.flush()
                    os.fsync(saved.fileno())
                    credentials_file.note_awaited(credentials, awaited := awaited - roots)
                results += done
        except BaseException:
            output.note(f"It stopped after {counted(len(results), 'device')}. Run it again.")
            raise
    return results


def _report(
    results: list[ImportedDevice], credentials: Path | None, *, dry_run: bool, as_json: bool
) -> None:
    counts = Counter(each.outcome for each in results)
    changed = [each for each in results if each.outcome != "unchanged"]
    if as_json:
        listed = [{"name": each.name, "outcome": each.outcome} for each in results]
        saved = None if dry_run or not credentials else str(credentials)
        output.print_json({"dry_run": dry_run, "credentials": saved, "devices": listed})
        return
    if dry_run:
        for each in changed[:_LISTED]:
            output.say(f"{each.outcome:<10}  {each.name}")
        if len(changed) > _LISTED:
            output.say(f"and {len(changed) - _LISTED:,} more, which --json lists")
    summary = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "no devices"
    output.say(
        f"This would leave {summary}. Nothing was changed." if dry_run else f"Done: {summary}."
    )
    if credentials and not dry_run:
        output.say(f"The new passwords are in {credentials}, and are not shown again.")
