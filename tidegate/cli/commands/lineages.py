"""`tidegate lineages`: each table of each device, its holds and its rows."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidegate.cli import output
from tidegate.cli.output import Columns, Json, ago, where
from tidegate.cli.parameters import AsJson, Limit, Lineage, OfDevice, OfSource, OfTable, page_size
from tidegate.cli.session import Exit, connect, fail
from tidegate.terminal import cell, size

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer(help="Each table of each device: its holds, its backlog and its rows.")

_VALUE_WIDTH = 40

_COLUMNS: Columns = {
    "Id": "id",
    "Lineage": where,
    "Status": lambda lineage: ",".join(lineage["holds"]) or "active",
    "Staged": "staged_rows",
    "Of cap": lambda lineage: f"{_share_of_cap(lineage):.0%}",
    "Watermark": "server_watermark",
    "Last batch": ago("last_batch_at"),
}
_FIELDS: Columns = {
    "Lineage": where,
    "Id": "id",
    "Kind": "kind",
    "Status": "status",
    "Device told to pause": "device_paused",
    "Staged rows": lambda each: f"{each['staged_rows']:,} of {each['max_pending_rows']:,}",
    "Staged bytes": lambda e: f"{size(e['staged_bytes'])} of {size(e['max_pending_bytes'])}",
    "Resumes below": lambda each: f"{each['resume_threshold_percent']}%",
    "Watermark": "server_watermark",
    "Epoch": "journal_epoch",
    "Last batch": ago("last_batch_at"),
    "Takes receipts": "chained",
    "Snapshot requested": lambda each: each["snapshot_requested"] or None,
    "Awaits reviews": "awaited_reviews",
    "Mirror tables": "mirror_tables",
    "Failures in a row": lambda each: each["materialization_failure_count"] or None,
    "Mirror error": "materialization_last_error",
    "Mirror waits": "mirror_wait_reason",
}


def _share_of_cap(lineage: Json) -> float:
    units = ("rows", "bytes")
    return float(max(lineage[f"staged_{unit}"] / lineage[f"max_pending_{unit}"] for unit in units))


def find_lineage(api: "Client", text: str) -> Json:
    """By its id, or by SOURCE/DEVICE/TABLE, where the table may have slashes of its own."""
    if text.isascii() and text.isdigit():
        found: Json = api.get(f"/lineages/{text}")
        return found
    if len(parts := text.split("/", 2)) != 3:
        fail(f"{text!r} is neither a lineage's id nor SOURCE/DEVICE/TABLE")
    source, device, table = parts
    named = api.items("/lineages", source=source, device=device, source_table=table)
    return next(named, None) or fail(f"there is no lineage {text}", Exit.NOT_FOUND)


@app.command("list")
def list_lineages(
    source: OfSource = None,
    device: OfDevice = None,
    table: OfTable = None,
    status: Literal["active", "paused"] | None = None,
    hold: Literal["schema_review", "volume", "materialization", "operator"] | None = None,
    error: Annotated[str | None, typer.Option(help="Text in the mirror's error.")] = None,
    search: Annotated[str | None, typer.Option(help="Text in SOURCE/DEVICE/TABLE.")] = None,
    limit: Limit = 0,
    as_json: AsJson = False,
) -> None:
    """List lineages, with their holds and backlogs."""
    wanted = {"source": source, "device": device, "source_table": table, "status": status}
    wanted |= {"hold": hold, "error": error, "search": search}
    with connect(source) as api:
        found = api.items("/lineages", limit=page_size(limit), **wanted)
        output.print_list(found, as_json, _COLUMNS, "lineages", limit)


@app.command()
def show(lineage: Lineage, as_json: AsJson = False) -> None:
    """Show a lineage, and the reason for each hold."""
    with connect() as api:
        found = find_lineage(api, lineage)
    output.print_item(found, as_json, _FIELDS)
    if not as_json and (holds := found["hold_details"]):
        output.say()
        output.print_items(holds, {"Hold": "hold", "Set": ago("since"), "Reason": "reason"})


@app.command()
def staged_rows(lineage: Lineage, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show the changes that wait for the mirror, oldest first."""
    _print_rows(lineage, "staged", {"Seq": "commit_seq", "Op": "op"}, limit, as_json)


@app.command()
def mirror_rows(lineage: Lineage, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show the device's rows in the mirror."""
    _print_rows(lineage, "mirror", {"Seq": "commit_seq"}, limit, as_json)


def _print_rows(lineage: str, place: str, own: dict[str, str], limit: int, as_json: bool) -> None:
    with connect() as api:
        path = f"/lineages/{find_lineage(api, lineage)['id']}/{place}-rows"
        rows = output.limited(api.items(path, limit=page_size(limit)), limit)
    if as_json:
        output.print_json(rows)
    elif not rows:
        output.note("No rows.")
    else:
        own = own | ({"Time": "ts"} if rows[0]["ts"] else {})
        leading = {heading: [row[field] for row in rows] for heading, field in own.items()}
        print_values([row["row"] or row.get("pk", {}) for row in rows], leading)


def print_values(rows: list[Json], leading: dict[str, list[object]]) -> None:
    """A device's rows under its own column names, after the `leading` columns."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [
        [
            *(column[number] for column in leading.values()),
            *(cell(row[name], _VALUE_WIDTH) if name in row else "" for name in names),
        ]
        for number, row in enumerate(rows)
    ]
    output.print_table([*leading, *(cell(name, _VALUE_WIDTH) for name in names)], lines)
