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
from typing import TypeAlias

import typer
from rich.cells import cell_len, set_cell_size

from tidegate.answers import Json, M, Model
from tidegate.dead_letters.models import DeadLetter
from tidegate.events.models import PublishedEvent
from tidegate.holds.models import SentControl
from tidegate.lineages.models import LineageView
from tidegate.reviews.models import ReviewView, SchemaObservation
from tidegate.terminal import inert
from tidegate.ui import wording

Columns: TypeAlias = Mapping[str, Callable[[M], object]]
"""Each heading, with the function that takes its value from an item."""

COLOURS: dict[wording.Tone, str] = {"good": "green", "warn": "yellow", "bad": "red"}

_GAP = "  "
_NARROWEST = 20


def say(text: str = "", color: str | None = None, *, bold: bool = False) -> None:
    line = inert(text)
    if (color or bold) and not os.environ.get("NO_COLOR"):
        line = typer.style(line, fg=color, bold=bold or None)
    typer.echo(line)


def tell(said: wording.Said, before: str = "") -> None:
    command = f": tidegate {said.command}" if said.command else ""
    say(f"{before}{said.text}{command}", COLOURS.get(said.tone))


def note(text: str) -> None:
    typer.echo(inert(text), err=True)


def print_json(value: object, *, one_line: bool = False) -> None:
    """Print JSON, with each model exactly as the API sent it. It is ASCII, so it is inert."""
    typer.echo(json.dumps(value, indent=None if one_line else 2, default=_raw))


def _raw(model: Model) -> Json:
    return model.raw


def report(value: object, as_json: bool, sentence: str) -> None:
    """Print the outcome of a change, as JSON or as a sentence."""
    if as_json:
        print_json(value)
    else:
        say(sentence)


def limited(items: Iterable[M], limit: int) -> list[M]:
    """Return the first `limit` items, or all for 0, and print a note if any are left out."""
    found = list(islice(items, limit + 1 if limit else None))
    if limit and len(found) > limit:
        note(f"There are more than these {limit:,}. --limit 0 shows them all.")
        found.pop()
    return found


def print_list(
    items: Iterable[M], as_json: bool, columns: Columns[M], noun: str, limit: int = 0
) -> None:
    found = limited(items, limit)
    if as_json:
        print_json(found)
    elif found:
        print_items(found, columns)
    else:
        note(f"No {noun}.")


def print_item(item: M, as_json: bool, fields: Columns[M]) -> None:
    if as_json:
        print_json(item)
    else:
        print_fields(item, fields)


def print_items(items: Iterable[M], columns: Columns[M]) -> None:
    print_table(list(columns), [list(_values(item, columns)) for item in items])


def print_fields(item: M, fields: Columns[M]) -> None:
    """Print one field a line, leaving out those with no value."""
    width = max(map(len, fields))
    for label, value in zip(fields, _values(item, fields), strict=True):
        if value is not None and value != []:
            say(f"{label:<{width}}{_GAP}{_text(value)}")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print one line a row, for grep. The last column is cut to fit only on a terminal."""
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


def _values(item: M, columns: Columns[M]) -> Iterator[object]:
    return (value_of(item) for value_of in columns.values())


def _text(value: object) -> str:
    match value:
        case None | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(_text, value))
    return str(value)


def ago(moment: datetime | None) -> str | None:
    return wording.ago(moment) if moment else None


def clock(moment: datetime) -> str:
    """Format a time in UTC, as the roles' logs do."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def full_name(
    item: LineageView | SentControl | DeadLetter | PublishedEvent | ReviewView | SchemaObservation,
) -> str:
    """Return SOURCE/DEVICE/TABLE, without the parts that the item lacks."""
    device = None if isinstance(item, ReviewView) else item.device
    return "/".join(filter(None, (item.source, device, item.source_table)))


@contextmanager
def spinner(description: str) -> Iterator[None]:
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


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Give a function that counts work done. It moves a bar, or in a log adds a line."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        bar.add_task(description, total=total)

        def advance(count: int) -> None:
            bar.advance((task := bar.tasks[0]).id, count)
            if bar.disable and not task.finished:
                note(f"{description}: {task.completed:,.0f} of {total:,}")

        yield advance
