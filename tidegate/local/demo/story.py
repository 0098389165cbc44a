"""One table outgrows its cap during review, is paused, drains, and resumes with nothing lost."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from tidegate.db.connections import Connection, connect
from tidegate.lineages.models import LineageView
from tidegate.local.demo import prices
from tidegate.local.demo.api import Operator
from tidegate.local.demo.application import Application
from tidegate.local.demo.compare import Mirror, compare
from tidegate.local.demo.device import Device
from tidegate.local.endpoints import Endpoints
from tidegate.local.errors import StackError
from tidegate.mirror.history.view import record_views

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


STEP_SECONDS = 0.15
WRITE_STEPS = 16
STALL_SECONDS = 120
HIGHEST_CAP = 20_000
MAX_ROWS_TAKEN_OUT = 50_000


def tell(endpoints: Endpoints, databases: Sequence[Path], console: Console) -> bool:
    """Sync these files, one a device, and say whether the mirror ends equal. They are changed."""
    with ExitStack() as stack:
        applications = [stack.enter_context(closing(Application(path))) for path in databases]
        operator = Operator(stack.enter_context(endpoints.api_client()))
        postgres = stack.enter_context(connect(endpoints.postgres_dsn, "demo"))
        view = View(console)
        story = Story(applications, operator, postgres, view)
        for application in applications:
            account = operator.add_device(application.path.stem)
            flags = prices.agent_flags(application.path)
            story.devices.append(Device(application, account, endpoints.mqtt_url, *flags))
            stack.callback(story.devices[-1].stop)
        with view.live:
            story.play()
        return story.judge()


class Story:
    """The demo's steps. Each waits until the API shows its effect."""

    def __init__(
        self, applications: list[Application], operator: Operator, postgres: Connection, view: View
    ) -> None:
        self.source = operator.source
        self.devices: list[Device] = []
        self._operator, self._postgres, self._view = operator, postgres, view
        self._lineages: list[LineageView] = []
        self._rows = applications[0].final_rows
        for table in applications[0].skipped:
            view.say(f"{table.name} is left out: {table.reason}", "yellow")

        # The largest table is to hit its cap, and the next is to go on meanwhile.
        largest = sorted(self._rows, key=lambda table: -self._rows[table])
        written = (
            table
            for table in largest
            if (rows := self._rows[table]) > 1
            and all(a.take_out(table, min(rows * 5 // 6, MAX_ROWS_TAKEN_OUT)) for a in applications)
        )
        self._busy, self._other = next(written, None), next(written, None)
        self._caps = {}
        if self._busy is not None:
            self._caps[self._busy] = max(1, min(self._rows[self._busy] // 3, HIGHEST_CAP))
            operator.set_cap(self._busy, self._caps[self._busy])

    def play(self) -> None:
        say, names = self._view.say, ", ".join(device.name for device in self.devices)
        say(f"Source {self.source}: started the agents of {names}")
        self._until("a review of every table", lambda: self._reviewed() >= self._rows.keys())
        say(f"Every schema is new, so {len(self._rows)} reviews opened and the rows are staged")
        self._approve(lambda table: table != self._busy)
        if self._busy is None:
            say("Approved them. No table has two rows to write, so there is no pause to show")
        else:
            say(f"Approved all but {self._busy}, whose cap is {self._caps[self._busy]:,} rows")
            self._fill(self._busy)
            self._go_on_beside(self._busy)
            self._drain(self._busy)
            self._prune(self._busy)
        self._send_prices()
        for device in self.devices:
            device.finish()
        self._until("the last receipts", lambda: all(d.has_finished() for d in self.devices))
        self._until("the last replay", lambda: not any(each.staged_rows for each in self._lineages))
        say("Every row is receipted and nothing is staged")
        self._view.still()

    def _fill(self, busy: str) -> None:
        self._write({busy: self._caps[busy] * 3 // 2 + 1})
        self._until(f"the pause of {busy}", lambda: self._obeyed(busy, "pause_lineage"))
        for control in self._operator.controls():
            if control.source_table == busy and control.reason:
                self._view.say(f"PAUSED {busy} on {control.device}: {control.reason}", "bold red")
        self._view.still()

    def _go_on_beside(self, busy: str) -> None:
        before_pause, other = self.devices[0].application.rows[busy], self._other
        self._write({table: self._rows[table] for table in (busy, other) if table is not None})
        if other is not None:
            mirrors = [self._mirror(device, other) for device in self.devices]
            self._until(
                f"the new rows of {other}",
                lambda: all(mirror.row_count() == self._rows[other] for mirror in mirrors),
            )
            self._view.say(
                f"Meanwhile {other} kept syncing, to {self._rows[other]:,} rows", "green"
            )
        for lineage in self._of(busy):
            if lineage.staged_rows > before_pause or "volume" not in lineage.holds:
                raise StackError(f"{busy} on {lineage.device} did not stay paused")
            waiting = self._rows[busy] - lineage.staged_rows
            self._view.say(f"{lineage.device} is holding back {waiting:,} rows of {busy}")
        self._view.still()

    def _drain(self, busy: str) -> None:
        self._approve(lambda table: table == busy)
        self._view.say(f"Approved {busy}: its staged rows are replayed into the mirror")
        self._until(f"the resume of {busy}", lambda: self._obeyed(busy, "resume_lineage"))
        names = ", ".join(device.name for device in self.devices)
        self._view.say(f"RESUMED {busy} on {names}: the backlog has drained", "bold green")

    def _prune(self, busy: str) -> None:
        mirrors, rows = [self._mirror(device, busy) for device in self.devices], self._rows[busy]
        self._until(f"all of {busy}", lambda: all(each.row_count() == rows for each in mirrors))
        pruned = sum(device.application.prune(busy) for device in self.devices)
        left = rows * len(mirrors) - pruned
        self._until("the prune", lambda: sum(each.row_count() for each in mirrors) == left)
        (view,) = record_views(self._postgres, self.source, [mirrors[0].mapping.table])
        if (kept := sum(each.row_count(view) for each in mirrors)) != rows * len(mirrors):
            raise StackError(f"the record of {busy} has {kept:,} rows of {rows * len(mirrors):,}")
        self._view.say(
            f"PRUNED {pruned:,} rows of {busy}: the mirror has {left:,},"
            f" and {view} still has all {kept:,}",
            "bold green",
        )

    def _send_prices(self) -> None:
        price_list = prices.PriceList(self._postgres, self.source)
        databases = [device.application.path for device in self.devices]
        self._operator.publish(price_list.publication)
        self._until("the price list", lambda: price_list.has_reached(databases))
        price_list.change_one()
        self._until("the new price", lambda: price_list.has_reached(databases))
        self._view.say(
            f"PUBLISHED {prices.ROWS} prices from Postgres, and changed one: every device has them",
            "bold green",
        )
        self._operator.unpublish(price_list.publication["name"])
        price_list.drop()

    def judge(self) -> bool:
        compared = different = 0
        for device in self.devices:
            for table in self._rows:
                result = compare(device.application.connection, table, self._mirror(device, table))
                compared += result.rows
                if result.missing or result.extra:
                    different += 1
                    counts = (
                        f"{result.missing:,} only in SQLite, {result.extra:,} only in the mirror"
                    )
                    self._view.say(f"{table} on {device.name} differs. Rows: {counts}", "bold red")
                    for example in result.examples:
                        self._view.say(f"  {example}")
        tables = len(self._rows) * len(self.devices)
        if different:
            self._view.say(f"FAILED: {different} of {tables} tables differ", "bold red")
        else:
            verdict = f"all {tables} tables and {compared:,} rows are equal"
            self._view.say(f"Compared the mirror with SQLite value by value: {verdict}", "bold")
        return not different

    def _write(self, goals: dict[str, int]) -> None:
        """Let the applications write, slowly enough to see, until they have this many rows."""
        start = dict(self.devices[0].application.rows)
        for step in range(1, WRITE_STEPS + 1):
            for device in self.devices:
                for table, goal in goals.items():
                    rows = start[table] + (goal - start[table]) * step // WRITE_STEPS
                    device.application.write_up_to(table, rows)
            self._look()

    def _until(self, what: str, done: Callable[[], bool]) -> None:
        """Wait for a condition. There is no time limit while the lineages keep changing."""
        seen, changed_at = self._lineages, time.monotonic()
        while not (self._look() and done()):
            if self._lineages != seen:
                seen, changed_at = self._lineages, time.monotonic()
            if time.monotonic() - changed_at > STALL_SECONDS:
                errors = [e for lineage in seen if (e := lineage.materialization_last_error)]
                clue = errors[0] if errors else self.devices[0].log.ending()
                raise StackError(f"waited {STALL_SECONDS} s in vain for {what}. {clue}")

    def _look(self) -> list[LineageView]:
        time.sleep(STEP_SECONDS)
        for device in self.devices:
            device.has_finished()
        self._lineages = self._operator.lineages()
        self._view.show(self._lineages, self.devices, self._caps)
        return self._lineages

    def _of(self, table: str) -> list[LineageView]:
        return [lineage for lineage in self._lineages if lineage.source_table == table]

    def _reviewed(self) -> set[str]:
        return {review.source_table for review in self._operator.reviews()}

    def _approve(self, chosen: Callable[[str], bool]) -> None:
        for review in self._operator.reviews():
            if review.status == "queued" and not review.mapping and chosen(review.source_table):
                self._operator.approve(review)

    def _obeyed(self, table: str, kind: str) -> bool:
        wanted = (table, kind, "acknowledged")
        controls = self._operator.controls()
        obeyed = {
            c.device for c in controls if (c.source_table, c.control_kind, c.outcome) == wanted
        }
        return len(obeyed) == len(self.devices)

    def _mirror(self, device: Device, table: str) -> Mirror:
        mapping = self._operator.mapping_of(table)
        return Mirror(self._postgres, self.source, device.name, mapping)
