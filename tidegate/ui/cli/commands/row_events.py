"""`tidegate row-events`: the Kafka topics that carry each change to a row."""

from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.lineages.models import Affected
from tidegate.row_events.models import RowTopicState
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns
from tidegate.ui.cli.parameters import AsJson, Source, source_path
from tidegate.ui.cli.session import connect

app = typer.Typer(help="The Kafka topics that carry each change to a row.")

_COLUMNS: Columns[RowTopicState] = {
    "Table": lambda topic: topic.source_table,
    "Topic": lambda topic: topic.topic,
    "Waiting": lambda topic: topic.pending_events,
    "Backfills": lambda topic: topic.backfilling_lineages,
    "Oversized": lambda topic: topic.oversized_events,
    "Error": lambda topic: topic.error,
}


@app.command()
def topics(source: Source, as_json: AsJson = False) -> None:
    """List each table's topic, and the events that wait for it."""
    with connect(source) as api:
        found = parse_each(RowTopicState, api.get(f"{source_path(source)}/row-topics")["items"])
        output.print_list(found, as_json, _COLUMNS, "row topics", 0)


@app.command()
def backfill(
    source: Source,
    table: Annotated[str, typer.Argument(help="The device's name for it.")],
    as_json: AsJson = False,
) -> None:
    """Publish all of a table's mirrored rows. Its mirror writes wait meanwhile."""
    with connect(source) as api:
        path = f"{source_path(source)}/row-topics/backfill"
        begun = parse(Affected, api.post(path, {"source_table": table}))
    output.report(
        begun, as_json, f"Publishing the rows of {counted(len(begun.lineages), 'lineage')}."
    )
