"""`tidegate policy`: a source's caps and limits."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated

import typer

from tidegate.answers import Json
from tidegate.errors import Invalid
from tidegate.sources.policy_text import FieldValue, format_value, parse_fields
from tidegate.terminal import counted, size
from tidegate.ui.cli import output
from tidegate.ui.cli.parameters import AsJson, Source, Yes, parse_pairs, source_path
from tidegate.ui.cli.session import confirm, connect, fail

app = typer.Typer(help="A source's caps and limits.")


def parse_policy(texts: Iterable[str]) -> Json:
    """Turn FIELD=VALUE texts into a patch. The API checks the fields and their ranges."""
    pairs = parse_pairs(texts, "FIELD=VALUE")
    try:
        return parse_fields({name.replace("-", "_"): text for name, text in pairs.items()})
    except Invalid as error:
        fail(str(error))


@app.command()
def show(source: Source, as_json: AsJson = False) -> None:
    """Show a source's policy, with what single tables override."""
    with connect() as api:
        _print(api.get(f"{source_path(source)}/policy"), as_json)


@app.command("set")
def set_policy(
    source: Source,
    changes: Annotated[
        list[str],
        typer.Argument(
            metavar="FIELD=VALUE",
            help="A number, a size such as 50MB or 1GiB, true, false, a word, or default.",
        ),
    ],
    table: Annotated[str | None, typer.Option(help="Set this table's own values.")] = None,
    as_json: AsJson = False,
    yes: Yes = False,
) -> None:
    """Change some fields. It asks before a retention removes rows."""
    patch = parse_policy(changes)
    if "retention" in patch and table is None:
        fail("retention is set for one table: add --table")
    with connect() as api:
        body = patch if table is None else {"tables": {table: patch}}
        send = partial(
            api.request, "PATCH", f"{source_path(source)}/policy", body=body, patient=True
        )
        if patch.get("retention"):
            for preview in send(query={"dry_run": True}).get("retentions", ()):
                output.note(preview["summary"])
                if rows := preview["expired_rows"]:
                    confirm(f"remove {counted(rows, 'row')} of {source}/{table} for good", yes)
        changed = send()
    if not as_json:
        changed.pop("retentions", None)
    _print(changed, as_json)


def _print(policy: Json, as_json: bool) -> None:
    """Print every field that the API sent. A model would hide those of a newer server."""
    if as_json:
        output.print_json(policy)
        return
    shared = {name: value for name, value in policy.items() if name != "tables"}
    rows = [(name, _shown(name, value), "") for name, value in _flat(shared)]
    rows += [
        (name, _shown(name, value), table)
        for table, own in policy["tables"].items()
        for name, value in _flat(own)
        if value is not None
    ]
    output.print_table(["Field", "Value", "Table" if policy["tables"] else ""], rows)


def _flat(fields: Json, prefix: str = "") -> Iterator[tuple[str, FieldValue]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _shown(name: str, value: FieldValue) -> str:
    if value is None:
        return "unlimited"
    if type(value) is int:
        return f"{value} ({size(value)})" if "bytes" in name else str(value)
    return format_value(name, value) or "none"
