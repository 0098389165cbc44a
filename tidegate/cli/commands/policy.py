"""`tidegate policy`: a source's caps and limits."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated

import typer

from tidegate.cli import output
from tidegate.cli.parameters import AsJson, Source, parse_pairs, source_path
from tidegate.cli.session import connect, fail
from tidegate.models.base import Json
from tidegate.terminal import size

app = typer.Typer(help="A source's caps and limits.")

_WORDS = {"true": True, "false": False, "default": None}
_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{kind}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for kind, base in (("b", 1000), ("ib", 1024))
}
_NUMBER = re.compile(
    r"((?:[0-9]{1,20}|[1-9][0-9]{0,2}(?:[,_][0-9]{3}){1,6})(?:\.[0-9]+)?) ?([a-z]*)"
)


def parse_policy(texts: Iterable[str]) -> Json:
    """Turn FIELD=VALUE texts into a patch. The API checks the fields and their ranges."""
    given = {
        name.replace("-", "_"): text for name, text in parse_pairs(texts, "FIELD=VALUE").items()
    }
    patch: Json = {}
    for name, text in given.items():
        outer, _, inner = name.partition(".")
        value = text if name == "retention.column" else _value(name, text)
        patch[outer] = {**(patch.get(outer) or {}), inner: value} if inner else value
    return patch


def _value(name: str, text: str) -> bool | float | str | list[str] | None:
    if name == "auto_approve_tables" and text != "default":
        return [each.strip() for each in text.split(",") if each.strip()]
    if (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    if name == "retention":
        fail("give retention.column=COLUMN and retention.days=DAYS, or retention=default")
    if name == "history":
        return word
    parts, is_size = _NUMBER.fullmatch(word), "bytes" in name
    if not parts or parts[2] not in _UNITS or (parts[2] and not is_size):
        expected = "a size such as 50MB or 1GiB" if is_size else "a number, true, false"
        fail(f"{name} cannot be {text!r}: give {expected}, or default")
    number = Decimal(parts[1].replace(",", "")) * _UNITS[parts[2]]
    if "." not in parts[1] or parts[2]:
        return int(number)
    if not name.endswith("per_second"):  # Somebody's 100.000 is a hundred thousand.
        fail(f"{name} cannot be {text!r}: give a whole number, with no point")
    return float(number)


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
) -> None:
    """Change some fields. A new cap takes effect with no new traffic."""
    patch = parse_policy(changes)
    if "retention" in patch and table is None:
        fail("retention is set for one table: add --table")
    with connect() as api:
        body = patch if table is None else {"tables": {table: patch}}
        _print(api.patch(f"{source_path(source)}/policy", body), as_json)


def _print(policy: Json, as_json: bool) -> None:
    """Print every field that the API sent. A model would hide those of a newer server."""
    if as_json:
        output.print_json(policy)
        return
    rows = [(name, _shown(name, value), "") for name, value in policy.items() if name != "tables"]
    rows += [
        (name, _shown(name, value), table)
        for table, own in policy["tables"].items()
        for name, value in own.items()
        if value is not None and name != "retention"
    ]
    rows += [
        (f"retention.{name}", str(value), table)
        for table, own in policy["tables"].items()
        for name, value in (own.get("retention") or {}).items()
    ]
    output.print_table(["Field", "Value", "Table" if policy["tables"] else ""], rows)


def _shown(name: str, value: bool | float | str | list[str] | None) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if value is None:
        return "unlimited"
    return (
        f"{value} ({size(value)})"
        if "bytes" in name and isinstance(value, int)
        else str(value).lower()
    )
