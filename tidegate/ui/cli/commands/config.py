"""`tidegate config`: sources, policies and approved mappings as one TOML file."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from tidegate.answers import ApiError, Json, parse
from tidegate.configuration.environments import refresh, resolve
from tidegate.configuration.models import ConfigChanges
from tidegate.errors import Invalid
from tidegate.files import write_durably
from tidegate.terminal import counted, inert_lines
from tidegate.toml_text import parse_toml
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.commands.publications import state_comments
from tidegate.ui.cli.parameters import AsJson, OfSource, Yes
from tidegate.ui.cli.session import Exit, confirm, connect, exit_for, fail

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer(help="Keep sources, policies and approved mappings in one TOML file.")

_MAX_FILE_BYTES = 4_000_000
_SIGNS = {"create": "+", "approve": "+", "delete": "-"}

File = Annotated[Path, typer.Argument(help="A file as `config export` writes it.")]
Prune = Annotated[
    bool, typer.Option("--prune", help="Delete the sources that the file lacks. Mirrors stay.")
]
Environment = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of the file's environments this is.")
]


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: print.")] = None,
    source: Annotated[str | None, typer.Option(help="Only this source.")] = None,
    environment: Environment = None,
    states: Annotated[
        bool, typer.Option(help="End with comments on where devices stand with publications.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Write out the configuration. It has no secret, so it can be kept in git."""
    with connect() as api:
        document = api.get("/config", source=source)
        comments = state_comments(api, document) if states and not as_json else ""
    if file and file.is_file() and not as_json:  # Its environments stay.
        with _naming(file):
            document = refresh(_read(file), environment, document)
    data = json.dumps(document, indent=2).encode() if as_json else msgspec.toml.encode(document)
    data += comments.encode()
    if file is None:
        typer.echo(inert_lines(data.decode()) if sys.stdout.isatty() else data, nl=False)
        return
    try:
        write_durably(file, data)
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}")
    output.note(f"Wrote {counted(len(document.get('sources', ())), 'source')} to {file}")


@app.command()
def plan(
    file: File,
    prune: Prune = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if the file and the deployment differ.")
    ] = False,
    environment: Environment = None,
    source: OfSource = None,
    as_json: AsJson = False,
) -> None:
    """Check a file, and show what applying it would change."""
    document = _document(file, environment)
    with connect() as api:
        planned = _send(api, "plan", file, document, prune=prune, source=source)
    _print(planned, "to make", as_json)
    if check and planned.kept:
        output.note("The deployment has what the file lacks. `config export` takes it in.")
    if check and (planned.changes or planned.kept):
        raise typer.Exit(Exit.NO)


@app.command()
def apply(
    file: File,
    prune: Prune = False,
    environment: Environment = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Bring the deployment in line with a file. It asks before it loses or exposes data."""
    document = _document(file, environment)
    with connect() as api:
        planned = _send(api, "plan", file, document, prune=prune)
        harmful = [
            f"{each.summary} in {each.source} ({'; '.join(each.details)})"
            for each in planned.changes
            if each.destructive
        ]
        if harmful:
            confirm(" and ".join(harmful), yes)
        with waiting(api, counted(len(planned.changes), "change"), None):
            made = _send(api, "apply", file, document, prune=prune, destroy=bool(harmful))
    _print(made, "made", as_json)


def _document(file: Path, environment: str | None) -> Json:
    with _naming(file):
        return resolve(_read(file), environment)


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        fail(f"{file}: {error}")


def _read(file: Path) -> Json:
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            fail(f"{file} has over {_MAX_FILE_BYTES:,} bytes: export one --source to a file")
        # JSON has no times, and no NaN, so the API gets them as text and says where they are.
        values = parse_toml(data.decode("utf-8-sig"), parse_float=_finite)
        document: Json = json.loads(json.dumps(values, default=str))
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror}")
    except UnicodeDecodeError as error:
        fail(f"{file} is not UTF-8, at byte {error.start}: save it as UTF-8")
    except (ValueError, RecursionError) as error:
        fail(f"{file} is not valid TOML: {error}")
    return document


def _finite(text: str) -> float | str:
    return float(text) if abs(float(text)) < float("inf") else text


def _send(
    api: "Client", verb: str, file: Path, document: Json, **query: bool | str | None
) -> ConfigChanges:
    try:
        answer = api.request("POST", f"/config/{verb}", query=query, body=document, patient=True)
    except ApiError as error:
        if error.status != 422:
            raise
        # The API's places start at the request's body, and here that is the file.
        mistakes = str(error).removeprefix("body.").replace("; body.", "; ")
        fail(f"{file}: {mistakes}", exit_for(error))
    return parse(ConfigChanges, answer)


def _print(result: ConfigChanges, state: str, as_json: bool) -> None:
    if as_json:
        output.print_json(result)
        return
    for each in result.changes:
        harm = " (loses or exposes data)" if each.destructive else ""
        output.say(f"{_SIGNS.get(each.action, '~')} {each.source}: {each.summary}{harm}")
        for detail in each.details:
            output.say(f"    {detail}")
    for kept in result.kept:
        output.say(f"Not in the file, and kept: {kept}")
    count = len(result.changes)
    output.say(f"{counted(count, 'change')} {state}." if count else "No changes.")
