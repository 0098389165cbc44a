"""How things are written and coloured. Text from the API becomes `Text` here, never markup."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual.theme import Theme

from tidegate.terminal import cell, duration, inert_lines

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

HOLD_COLOURS = {
    "schema_review": WARN,
    "volume": WARN,
    "materialization": BAD,
    "operator": ACCENT,
    "identity": BAD,
}
HEALTH_COLOURS = {
    "problem": BAD,
    "offline": WARN,
    "never_seen": QUIET,
    "behind": ACCENT,
    "ok": GOOD,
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


def holds(names: Iterable[str]) -> Text:
    coloured = (line(name, HOLD_COLOURS.get(name, WARN)) for name in names)
    return Text(" ").join(coloured) or Text("active", GOOD)


def health(name: str) -> Text:
    return line(name, HEALTH_COLOURS.get(name, WARN))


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


def ago(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    return f"{duration((datetime.now(UTC) - moment).total_seconds())} ago"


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
