"""`tidegate events` and `row-events`: what Kafka's topics carry."""

import json
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.events.models import PublishedEvent
from tidegate.lineages.models import Affected
from tidegate.row_events.models import RowTopicState
from tidegate.terminal import counted
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, full_name
from tidegate.ui.cli.parameters import (
    AsJson,
    Limit,
    OfDevice,
    OfSource,
    OfTable,
    Source,
    page_size,
    source_path,
)
from tidegate.ui.cli.session import Exit, connect, fail

if TYPE_CHECKING:
    from tidegate.client import ApiError

app = typer.Typer(help="Pauses, resumes, controls, reviews and mirror writes, as on Kafka.")

Types = Annotated[
    list[str] | None,
    typer.Option("--type", help="An event's name or a part of it: ingestion_paused. May repeat."),
]


@app.command("list")
def list_events(
    types: Types = None,
    source: OfSource = None,
    device: OfDevice = None,
    table: OfTable = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show the latest events, the newest last."""
    wanted = {"type": types, "source": source, "device": device, "source_table": table}
    with connect(source) as api:
        found = api.items("/events", limit=page_size(limit), order="newest", **wanted)
        events = output.limited(parse_each(PublishedEvent, found), limit)[::-1]
    if as_json:
        output.print_json(events)
    elif not events:
        output.note("No events.")
    else:
        for event in events:
            _print(event)


@app.command()
def watch(
    types: Types = None,
    source: OfSource = None,
    device: OfDevice = None,
    table: OfTable = None,
    after: Annotated[
        int | None,
        typer.Option(min=0, help="Start after this position; 0 for all.", show_default="now"),
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, max=10**9, help="Stop after so many.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Print events as they happen. After a lost connection it goes on with no gap."""

    def note_connection(error: "ApiError | None") -> None:
        watching = f"Watching after position {stream.position}."
        output.note(f"Trying again: {error}." if error else watching)

    wanted = {"type": types, "source": source, "device": device, "source_table": table}
    with connect(source) as api:
        stream = api.events(after=after, on_connection=note_connection, **wanted)
        for event in parse_each(PublishedEvent, islice(stream, count)):
            if as_json:
                output.print_json(event, one_line=True)
            else:
                _print(event)


@app.command()
def schema(
    name: Annotated[str | None, typer.Argument(metavar="TYPE", help="Or a part of it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print an event's Avro schema, or list the types of event."""
    with connect() as api:
        subjects = f"{api.url}/registry/subjects"
        types = [subject.removesuffix("-value") for subject in api.get(subjects)]
        if name is None:
            typer.echo(json.dumps(types, indent=2) if as_json else "\n".join(types))
            return
        if len(named := [each for each in types if f".{name}." in f".{each}."]) != 1:
            fail(f"{name!r} must name one of {', '.join(named or types)}", Exit.NOT_FOUND)
        output.print_json(api.get(f"{subjects}/{named[0]}-value/versions/latest/schema"))


def _print(event: PublishedEvent) -> None:
    name = "edge_ingest_control" if event.name == "requested" else event.name
    line = f"{output.clock(event.occurred_at)}  {name:<22}  {full_name(event)}  {event.summary}"
    output.say(line.rstrip(), output.COLOURS.get(wording.event_title(event).tone))


row_app = typer.Typer(help="The Kafka topics that carry each change to a row.")

_TOPIC_COLUMNS: Columns[RowTopicState] = {
    "Table": lambda topic: topic.source_table,
    "Topic": lambda topic: topic.topic,
    "Waiting": lambda topic: topic.pending_events,
    "Backfills": lambda topic: topic.backfilling_lineages,
    "Oversized": lambda topic: topic.oversized_events,
    "Error": lambda topic: topic.error,
}


@row_app.command()
def topics(source: Source, as_json: AsJson = False) -> None:
    """List each table's topic, and the events that wait for it."""
    with connect(source) as api:
        found = parse_each(RowTopicState, api.get(f"{source_path(source)}/row-topics")["items"])
        output.print_list(found, as_json, _TOPIC_COLUMNS, "row topics", 0)


@row_app.command()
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
