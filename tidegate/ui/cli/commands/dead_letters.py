"""`tidegate dead-letters`: messages that were refused."""

import sys
from base64 import b64decode
from typing import Annotated

import typer

from tidegate.answers import Json, parse, parse_each
from tidegate.dead_letters.models import DeadLetter, DeadLetterDetail, Retried
from tidegate.terminal import cell, counted, inert_lines, size
from tidegate.ui.cli import output
from tidegate.ui.cli.bulk import chosen_ids, for_each
from tidegate.ui.cli.output import Columns, ago, full_name
from tidegate.ui.cli.parameters import AsJson, Id, Limit, OfDevice, OfSource, Yes, page_size
from tidegate.ui.cli.session import Exit, confirm, connect, fail

app = typer.Typer(help="Messages that were refused.")

_PREVIEW = 1000

Ids = Annotated[list[int] | None, typer.Argument(metavar="ID", min=1)]
Every = Annotated[bool, typer.Option("--all", help="All that pass the filters.")]
Code = Annotated[str | None, typer.Option(help="Only this rejection code.")]

_COLUMNS: Columns[DeadLetter] = {
    "Id": lambda letter: letter.id,
    "From": full_name,
    "Code": lambda letter: letter.code,
    "Count": lambda letter: letter.count,
    "Last seen": lambda letter: ago(letter.last_seen_at),
    "Detail": lambda letter: letter.detail,
}
_FIELDS: Columns[DeadLetterDetail] = {
    **_COLUMNS,
    "First seen": lambda letter: ago(letter.first_seen_at),
    "Channel": lambda letter: letter.channel,
    "Size": lambda letter: size(letter.size),
    "Can be retried": lambda letter: letter.retryable,
    "Payload": lambda letter: letter.payload and cell(letter.payload, _PREVIEW),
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
        found = parse_each(DeadLetter, api.items("/dead-letters", limit=page_size(limit), **wanted))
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
        found = parse(DeadLetterDetail, api.get(f"/dead-letters/{letter}"))
    if as_json or not payload:
        output.print_item(found, as_json, _FIELDS)
    elif found.payload is None or found.payload_base64 is None:
        fail("its payload is not kept, since the device sends it again", Exit.NOT_FOUND)
    elif sys.stdout.isatty():
        typer.echo(inert_lines(found.payload))
    else:
        typer.echo(b64decode(found.payload_base64), nl=False)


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
        matches = parse_each(DeadLetter, api.items("/dead-letters", **filters))
        for_each(
            chosen_ids(letters, every, filters, (each for each in matches if each.retryable)),
            "dead letter",
            lambda number: parse(Retried, api.post(f"/dead-letters/{number}/retry")),
            lambda number, result: f"Retried dead letter {number}: {result.outcome}.",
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
        matches = parse_each(DeadLetter, api.items("/dead-letters", **filters))
        if ids := chosen_ids(letters, every, filters, matches):
            confirm(f"delete {counted(len(ids), 'dead letter')}, with any payload", yes)
        for_each(
            ids,
            "dead letter",
            lambda number: api.request("DELETE", f"/dead-letters/{number}"),
            lambda number, _: f"Deleted dead letter {number}.",
            as_json,
        )
