"""`tidegate controls`: the pauses and resumes sent to devices."""

from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.holds.models import SentControl
from tidegate.lineages.models import Affected
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.lineages import find_lineage
from tidegate.ui.cli.output import Columns, ago, full_name
from tidegate.ui.cli.parameters import AsJson, Limit, OfDevice, OfSource, page_size
from tidegate.ui.cli.session import connect

app = typer.Typer(help="The pauses and resumes sent to devices.")

_COLUMNS: Columns[SentControl] = {
    "Id": lambda control: control.id,
    "Lineage": full_name,
    "Kind": lambda control: control.control_kind.removesuffix("_lineage"),
    "State": lambda control: control.outcome or "open",
    "Sent": lambda control: ago(control.created_at),
    "Tries": lambda control: control.attempts,
    "Watermark": lambda control: control.server_watermark,
    "Reason": lambda control: control.reason,
}


@app.command("list")
def list_controls(
    source: OfSource = None,
    device: OfDevice = None,
    lineage: Annotated[str | None, typer.Option(help="An id, or SOURCE/DEVICE/TABLE.")] = None,
    is_open: Annotated[
        bool | None, typer.Option("--open/--closed", help="Whether it awaits an answer.")
    ] = None,
    limit: Limit = 0,
    as_json: AsJson = False,
) -> None:
    """List controls, oldest first."""
    with connect(source) as api:
        number = None if lineage is None else find_lineage(api, lineage).id
        wanted = {"source": source, "device": device, "lineage_id": number, "open": is_open}
        found = parse_each(SentControl, api.items("/controls", limit=page_size(limit), **wanted))
        output.print_list(found, as_json, _COLUMNS, "controls", limit)


@app.command()
def resync(source: OfSource = None, device: OfDevice = None, as_json: AsJson = False) -> None:
    """Tell each device the present state of its tables. Run it after restoring Postgres."""
    with connect(source) as api, output.spinner("Sending controls"):
        body = {"source": source, "device": device}
        sent = parse(Affected, api.post("/controls/resync", body, patient=True))
    output.report(sent, as_json, f"Sent the state of {counted(len(sent.lineages), 'lineage')}.")
