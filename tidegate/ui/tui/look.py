"""How things are written and coloured. Text from the API becomes `Text` here, never markup."""

from collections.abc import Iterable
from datetime import datetime

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
from textual.theme import Theme

from tidegate.diagnosis.models import Finding
from tidegate.terminal import cell, command_line, inert_lines
from tidegate.ui import wording

GOOD, WARN, BAD, ACCENT, QUIET = "#7fd88f", "#f2c265", "#ff7b84", "#6cc4e8", "#8b98a9"
_TRACK = "#364152"

THEME = Theme(
    "tidegate",
    primary="#28587a",
    secondary=ACCENT,
    accent=ACCENT,
    success=GOOD,
    warning=WARN,
    error=BAD,
    foreground="#dde3ec",
    background="#11161e",
    surface="#11161e",
    panel="#1d2633",
    variables={"quiet": QUIET, "track": _TRACK, "block-cursor-text-style": "none"},
)

COLOURS: dict[wording.Tone, str] = {
    "good": GOOD,
    "idle": QUIET,
    "busy": ACCENT,
    "held": ACCENT,
    "warn": WARN,
    "bad": BAD,
}


def line(value: object, style: str = "", width: int = 300) -> Text:
    return Text(cell(value, width), style)


def lines(text: str, style: str = "") -> Text:
    return Text(inert_lines(text), style)


def heading(text: str) -> Text:
    return Text(f"\n{text}", f"bold {ACCENT}")


def number(count: int, style: str = "") -> Text:
    """Format a count. A zero is faded, so that the others stand out."""
    return Text(f"{count:,}", style if count else QUIET)


def states(*names: str) -> Text:
    return Text(" ").join(line(name, COLOURS[wording.tone(name)]) for name in names)


def said(words: wording.Said) -> Text:
    return line(words.text, COLOURS[words.tone])


def finding(found: Finding, shown: str | None = None) -> RenderableType:
    """What `why` says. A detail that repeats the text `shown` above it is left out."""
    since = f"  {wording.ago(found.since)}" if found.since else ""
    summary = line(found.summary, COLOURS[wording.finding_tone(found)])
    details = [text for text in found.details if not (shown and shown[:80] in text)]
    below = [lines(text) for text in (*details, found.advice) if text]
    if found.command:
        below.append(Text(f"$ {command_line(found.command)}", QUIET))
    return Group(Text.assemble(summary, (since, QUIET)), Padding(Group(*below), (0, 0, 0, 2)))


def gauge(share: float | None, width: int = 10) -> Text:
    """A bar and its percentage. None is for a figure that nobody can tell."""
    if share is None:
        return Text.assemble(("─" * width, _TRACK), ("    ?", QUIET))
    colour = BAD if share >= 1 else WARN if share >= 0.8 else GOOD if share else QUIET
    filled = min(width, max(share > 0, int(share * width)))
    whole = int(round(share * 100, 9))  # Down, so that 100% is the cap; but 1.15 * 100 is 114.99…
    percent = ">999" if whole > 999 else "<1%" if share and not whole else f"{whole}%"
    return Text.assemble(
        ("━" * filled, colour), ("─" * (width - filled), _TRACK), (f" {percent:>4}", colour)
    )


def clock(moment: datetime) -> str:
    """Local time, with the date unless it is today's."""
    local = moment.astimezone()
    return f"{local:%H:%M:%S}" if local.date() == datetime.now().date() else f"{local:%m-%d %H:%M}"


def grid(rows: Iterable[Iterable[RenderableType]]) -> Table:
    """Rows in aligned columns. What is too long is folded, never cut."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*row)
    for column in table.columns:
        column.overflow = "fold"
    return table


def facts(pairs: Iterable[tuple[str, Text | str]]) -> Table:
    return grid(
        (line(name, QUIET), lines(value) if isinstance(value, str) else value)
        for name, value in pairs
    )
