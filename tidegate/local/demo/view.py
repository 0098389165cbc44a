"""The live view of the backlog, and the lines that tell what is happening."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from tidegate.lineages.models import LineageView
from tidegate.local.demo.device import Device

MARKS_TO_CAP, MARKS_PAST_CAP = 8, 3
MAX_ROWS = 12
_STYLES = {"volume": "bold red", "schema_review": "yellow", "materialization": "bold red"}


def printable(text: str) -> str:
    """Escape control characters, so that the user's names and values cannot act on the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class View:
    """Shows the backlog: live on a terminal, and elsewhere printed at each `still`."""

    def __init__(self, console: Console) -> None:
        self.live = Live(console=console, auto_refresh=False, transient=True)
        self._console = console
        self._started = time.monotonic()
        self._backlog = Table()

    def say(self, line: str, style: str = "") -> None:
        clock = f"{time.monotonic() - self._started:5.1f} s  "
        self._console.print(Text.assemble((clock, "dim"), (printable(line), style)))

    def show(
        self, lineages: Sequence[LineageView], devices: Sequence[Device], caps: dict[str, int]
    ) -> None:
        rows = {device.name: device.application.rows for device in devices}
        final = devices[0].application.final_rows
        largest = sorted(lineages, key=lambda lineage: (lineage.source_table, lineage.device))
        largest.sort(key=lambda lineage: -final.get(lineage.source_table, 0))
        self._backlog = Table(
            "Device",
            Column("Table", max_width=24, no_wrap=True),
            Column("In SQLite", justify="right"),
            Column("Staged", justify="right"),
            Column("Backlog", min_width=MARKS_TO_CAP + 1 + MARKS_PAST_CAP),
            "Holds",
            box=None,
            pad_edge=False,
            caption=f"and {len(largest) - MAX_ROWS} more" if len(largest) > MAX_ROWS else None,
        )
        for lineage in largest[:MAX_ROWS]:
            table = lineage.source_table
            holds = [Text(hold, _STYLES.get(hold, "")) for hold in lineage.holds]
            self._backlog.add_row(
                lineage.device,
                Text(printable(table)),
                f"{rows[lineage.device].get(table, 0):,}",
                f"{lineage.staged_rows:,}",
                _bar(lineage.staged_rows, caps[table]) if table in caps else "",
                Text(", ").join(holds) if holds else Text("none", "green"),
            )
        self.live.update(self._backlog, refresh=True)

    def still(self) -> None:
        if not self._console.is_terminal:
            self._console.print("", self._backlog, "", soft_wrap=False)


def _bar(staged: int, cap: int) -> Text:
    """Draw a backlog as a bar, with an upright line at the cap."""
    marks = "#" * min(MARKS_TO_CAP + MARKS_PAST_CAP, -(-staged * MARKS_TO_CAP // cap))
    under, over = marks[:MARKS_TO_CAP].ljust(MARKS_TO_CAP, "."), marks[MARKS_TO_CAP:]
    return Text.assemble((under, "cyan"), "|", (over, "red"))
