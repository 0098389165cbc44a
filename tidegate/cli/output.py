"""Everything that a command prints goes through here, and is made inert on the way.

Results go to standard output. Notes and progress go to standard error.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeAlias

import typer
from rich.cells import cell_len, set_cell_size

from tidegate.terminal import duration, inert

Json: TypeAlias = dict[str, Any]
Columns: TypeAlias = Mapping[str, str | Callable[[Json], object]]
"""Each heading, with an item's field or a function of the item."""

_GAP = "  "
_NARROWEST = 20


def say(text: str = "", color: str | None = None, *, bold: bool = False) -> None:
    line = inert(text)
    if (color or bold) and not os.environ.get("NO_COLOR"):
        line = typer.style(line, fg=color, bold=bold or None)
    typer.echo(line)


def note(text: str) -> None:
    typer.echo(inert(text), err=True)


def print_json(value: object, *, one_line: bool = False) -> None:
    """In ASCII, which leaves nothing for a terminal to obey."""
    typer.echo(json.dumps(value, indent=None if one_line else 2))


def report(value: object, as_json: bool, sentence: str) -> None:
    """The outcome of a change."""
    if as_json:
        print_json(value)
    else:
        say(sentence)


def limited(items: Iterable[Json], limit: int) -> list[Json]:
    """The first `limit`, or all for 0. It says so if that leaves any out."""
    found = list(islice(items, limit + 1 if limit else None))
    if limit and len(found) > limit:
        note(f"There are more than these {limit:,}. --limit 0 shows them all.")
        found.pop()
    return found


def print_list(
    items: Iterable[Json], as_json: bool, columns: Columns, noun: str, limit: int = 0
) -> None:
    found = limited(items, limit)
    if as_json:
        print_json(found)
    elif found:
        print_items(found, columns)
    else:
        note(f"No {noun}.")


def print_item(item: Json, as_json: bool, fields: Columns) -> None:
    if as_json:
        print_json(item)
    else:
        print_fields(item, fields)


def print_items(items: Iterable[Json], columns: Columns) -> None:
    print_table(list(columns), [list(_values(item, columns)) for item in items])


def print_fields(item: Json, fields: Columns) -> None:
    """One a line. Those with no value are left out."""
    width = max(map(len, fields))
    for label, value in zip(fields, _values(item, fields), strict=True):
        if value is not None and value != []:
            say(f"{label:<{width}}{_GAP}{_text(value)}")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """One line a row, for grep. Only a terminal has its last column cut to fit."""
    lines = [[inert(_text(value)) for value in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [all(type(row[n]) is int for row in rows) for n in range(len(headings))]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - sum(widths[:-1]) - len(_GAP) * len(widths[1:])
        widths[-1] = min(widths[-1], max(room, _NARROWEST))
    for number, line in enumerate(lines):
        say(_GAP.join(map(_fit, line, widths, numeric)).rstrip(), bold=number == 0)


def _fit(text: str, width: int, right: bool) -> str:
    if (spare := width - cell_len(text)) < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * spare + text if right else text + " " * spare


def _values(item: Json, columns: Columns) -> Iterator[object]:
    return (item[field] if isinstance(field, str) else field(item) for field in columns.values())


def _text(value: object) -> str:
    match value:
        case None | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(_text, value))
    return str(value)


def ago(field: str) -> Callable[[Json], str | None]:
    def age(item: Json) -> str | None:
        if item[field] is None:
            return None
        elapsed = datetime.now(UTC) - datetime.fromisoformat(item[field])
        return f"{duration(elapsed.total_seconds())} ago"

    return age


def clock(moment: str) -> str:
    """In UTC, as the roles' logs are."""
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def where(item: Json) -> str:
    return "/".join(item[part] for part in ("source", "device", "source_table") if item.get(part))


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show a spinner and the time gone by, if someone is watching. Print nothing meanwhile."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    parts = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*parts, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(inert(description), total=None)
        yield
