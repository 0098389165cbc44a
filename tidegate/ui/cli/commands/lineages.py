"""`tidegate lineages`: each table of each device, its holds and its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from tidegate.answers import Json, M, parse, parse_each
from tidegate.lineages import models
from tidegate.terminal import cell, size
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago, full_name
from tidegate.ui.cli.parameters import (
    AsJson,
    Limit,
    Lineage,
    OfDevice,
    OfSource,
    OfTable,
    WithLabels,
    page_size,
)
from tidegate.ui.cli.session import Exit, connect, fail

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer(help="Each table of each device: its holds, its backlog and its rows.")

_VALUE_WIDTH = 40

_Leading: TypeAlias = dict[str, list[object]]
"""Tidegate's own columns, by heading, which come before a device's."""

_COLUMNS: Columns[models.LineageView] = {
    "Id": lambda lineage: lineage.id,
    "Lineage": full_name,
    "Status": lambda lineage: ",".join(wording.lineage_states(lineage)),
    "Staged": lambda lineage: lineage.staged_rows,
    "Of cap": lambda lineage: f"{lineage.share_of_cap:.0%}",
    "Watermark": lambda lineage: lineage.server_watermark,
    "Last batch": lambda lineage: ago(lineage.last_batch_at),
}
_FIELDS: Columns[models.LineageView] = {
    "Lineage": full_name,
    "Id": lambda each: each.id,
    "Kind": lambda each: each.kind,
    "Status": wording.lineage_states,
    "Device told to pause": lambda each: each.device_paused,
    "Staged rows": lambda each: f"{each.staged_rows:,} of {each.max_pending_rows:,}",
    "Staged bytes": lambda e: f"{size(e.staged_bytes)} of {size(e.max_pending_bytes)}",
    "Resumes below": lambda each: f"{each.resume_threshold_percent}%",
    "Watermark": lambda each: each.server_watermark,
    "Epoch": lambda each: each.journal_epoch,
    "Generation": lambda each: each.generation,
    "Last batch": lambda each: ago(each.last_batch_at),
    "Complete through": lambda each: ago(each.complete_through),
    "Takes receipts": lambda each: each.chained,
    "Snapshot requested": lambda each: each.snapshot_requested or None,
    "Awaits reviews": lambda each: each.awaited_reviews,
    "Mirror tables": lambda each: each.mirror_tables,
    "Failures in a row": lambda each: each.materialization_failure_count or None,
    "Mirror error": lambda each: each.materialization_last_error,
    "Mirror waits": lambda each: each.mirror_wait_reason,
}
_HOLDS: Columns[models.HoldView] = {
    "Hold": lambda held: held.hold,
    "Set": lambda held: ago(held.since),
    "Reason": lambda held: held.reason,
}
_GAPS: Columns[models.GapView] = {
    "Gap": lambda gap: gap.cause,
    "Recorded": lambda gap: ago(gap.recorded_at),
    "Times": lambda gap: gap.occurrences,
    "Rows lost": lambda gap: gap.rows or None,
    "Acknowledged by": lambda gap: gap.acknowledged_by,
    "Detail": lambda gap: gap.detail,
}


def find_lineage(api: "Client", text: str) -> models.LineageView:
    """Fetch a lineage by its id, or by SOURCE/DEVICE/TABLE, where TABLE may hold slashes."""
    if text.isascii() and text.isdigit():
        return parse(models.LineageView, api.get(f"/lineages/{text}"))
    if len(parts := text.split("/", 2)) != 3:
        fail(f"{text!r} is neither a lineage's id nor SOURCE/DEVICE/TABLE")
    source, device, table = parts
    named = api.items("/lineages", source=source, device=device, source_table=table)
    found = next(parse_each(models.LineageView, named), None)
    return found or fail(f"there is no lineage {text}", Exit.NOT_FOUND)


@app.command("list")
def list_lineages(
    source: OfSource = None,
    device: OfDevice = None,
    table: OfTable = None,
    status: Literal["active", "paused"] | None = None,
    hold: Literal["schema_review", "volume", "materialization", "operator", "identity"]
    | None = None,
    error: Annotated[str | None, typer.Option(help="Text in the mirror's error.")] = None,
    search: Annotated[str | None, typer.Option(help="Text in SOURCE/DEVICE/TABLE.")] = None,
    limit: Limit = 0,
    as_json: AsJson = False,
    open_gaps: Annotated[bool, typer.Option("--open-gaps", help="With an open gap.")] = False,
    labels: WithLabels = None,
) -> None:
    """List lineages, with their holds and backlogs."""
    wanted = {"source": source, "device": device, "source_table": table, "status": status}
    wanted |= {"hold": hold, "error": error, "search": search}
    wanted["open_gaps"] = "true" if open_gaps else None
    with connect(source) as api:
        found = api.items("/lineages", limit=page_size(limit), label=labels, **wanted)
        output.print_list(
            parse_each(models.LineageView, found), as_json, _COLUMNS, "lineages", limit
        )


@app.command()
def show(lineage: Lineage, as_json: AsJson = False) -> None:
    """Show a lineage, the reason for each hold, and its gaps."""
    with connect() as api:
        found = find_lineage(api, lineage)
    output.print_item(found, as_json, _FIELDS)
    if not as_json and (holds := found.hold_details):
        output.say()
        output.print_items(holds, _HOLDS)
    if not as_json and found.gaps:
        output.say()
        output.print_items(found.gaps, _GAPS)


@app.command()
def staged_rows(lineage: Lineage, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show the changes that wait for the mirror, oldest first."""
    rows = _fetch_rows(models.StagedRow, lineage, "staged-rows", limit)
    leading: _Leading = {"Seq": [row.commit_seq for row in rows], "Op": [row.op for row in rows]}
    _print_rows(rows, [row.row or row.pk for row in rows], leading, as_json)


@app.command()
def mirror_rows(lineage: Lineage, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show the device's rows in the mirror."""
    rows = _fetch_rows(models.MirroredRow, lineage, "mirror-rows", limit)
    leading: _Leading = {"Seq": [row.commit_seq for row in rows]}
    if any(row.generation > 1 for row in rows):
        leading["Generation"] = [row.generation for row in rows]
    _print_rows(rows, [row.row for row in rows], leading, as_json)


def _fetch_rows(model: type[M], lineage: str, route: str, limit: int) -> list[M]:
    with connect() as api:
        path = f"/lineages/{find_lineage(api, lineage).id}/{route}"
        return output.limited(parse_each(model, api.items(path, limit=page_size(limit))), limit)


def _print_rows(
    rows: Sequence[models.StagedRow | models.MirroredRow],
    values: list[Json],
    leading: _Leading,
    as_json: bool,
) -> None:
    if as_json:
        output.print_json(rows)
    elif not rows:
        output.note("No rows.")
    else:
        times: _Leading = {"Time": [row.raw["ts"] for row in rows]} if rows[0].ts else {}
        print_values(values, leading | times)


def print_values(rows: list[Json], leading: _Leading) -> None:
    """Print a device's rows under its own column names, after the `leading` columns."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [
        [
            *(column[number] for column in leading.values()),
            *(cell(row[name], _VALUE_WIDTH) if name in row else "" for name in names),
        ]
        for number, row in enumerate(rows)
    ]
    output.print_table([*leading, *(cell(name, _VALUE_WIDTH) for name in names)], lines)
