"""`tidegate dead-letters`: messages that were refused."""

import sys
from base64 import b64decode
from typing import Annotated

import typer

from tidegate.cli import output
from tidegate.cli.output import Columns, Json, ago, where
from tidegate.cli.parameters import AsJson, Id, Limit, OfDevice, OfSource, Yes, page_size
from tidegate.cli.session import Exit, confirm, connect, fail
from tidegate.cli.several import chosen_ids, for_each
from tidegate.terminal import cell, counted, inert_lines, size

app = typer.Typer(help="Messages that were refused.")

_PREVIEW = 1000

Ids = Annotated[list[int] | None, typer.Argument(metavar="ID", min=1)]
Every = Annotated[bool, typer.Option("--all", help="All that pass the filters.")]
Code = Annotated[str | None, typer.Option(help="Only this rejection code.")]

_COLUMNS: Columns = {
    "Id": "id",
    "From": where,
    "Code": "code",
    "Count": "count",
    "Last seen": ago("last_seen_at"),
    "Detail": "detail",
}
_FIELDS: Columns = {
    **_COLUMNS,
    "First seen": ago("first_seen_at"),
    "Channel": "channel",
    "Size": lambda letter: size(letter["size"]),
    "Can be retried": "retryable",
    "Payload": lambda letter: letter["payload"] and cell(letter["payload"], _PREVIEW),
}


@app.command("list")
def list_dead_letters(
    source: OfSource = None,
    device: OfDevice = None,
    code: Code = None,
    limit: Limit = 0,
    as_json: AsJson = False,
) -> None:
    """List dead letters, oldest first. Identical ones are counted, not repeated."""
    wanted = {"source": source, "device": device, "code": code}
    with connect(source) as api:
        found = api.items("/dead-letters", limit=page_size(limit), **wanted)
        output.print_list(found, as_json, _COLUMNS, "dead letters", limit)


@app.command()
def show(
    letter: Id,
    payload: Annotated[
        bool, typer.Option("--payload", help="Only the payload: exact in a pipe or a file.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a dead letter, with the start of its payload."""
    with connect() as api:
        found = api.get(f"/dead-letters/{letter}")
    if as_json or not payload:
        output.print_item(found, as_json, _FIELDS)
    elif found["payload"] is None:
        fail("its payload is not kept, since the device sends it again", Exit.NOT_FOUND)
    elif sys.stdout.isatty():
        typer.echo(inert_lines(found["payload"]))
    else:
        typer.echo(b64decode(found["payload_base64"]), nl=False)


@app.command()
def retry(
    letters: Ids = None,
    every: Every = False,
    source: OfSource = None,
    device: OfDevice = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Take messages in again. One that is refused again stays."""
    filters: Json = {"source": source, "device": device, "code": code}
    with connect(source) as api:
        whole = (each for each in api.items("/dead-letters", **filters) if each["retryable"])
        for_each(
            chosen_ids(letters, every, filters, whole),
            "dead letter",
            lambda number: api.post(f"/dead-letters/{number}/retry"),
            lambda result: f"Retried dead letter {result['id']}: {result['outcome']}.",
            as_json,
        )


@app.command()
def delete(
    letters: Ids = None,
    every: Every = False,
    source: OfSource = None,
    device: OfDevice = None,
    code: Code = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Forget dead letters."""
    filters: Json = {"source": source, "device": device, "code": code}
    with connect(source) as api:
        if ids := chosen_ids(letters, every, filters, api.items("/dead-letters", **filters)):
            confirm(f"delete {counted(len(ids), 'dead letter')}, with any payload", yes)
        for_each(
            ids,
            "dead letter",
            lambda number: api.request("DELETE", f"/dead-letters/{number}"),
            lambda result: f"Deleted dead letter {result['id']}.",
            as_json,
        )
