"""The overview: every source, with gauges and the last ten minutes of the chosen one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, Vertical
from textual.widgets import Sparkline, Static

from tidegate.answers import parse
from tidegate.client import ApiError, Client
from tidegate.diagnosis.models import Health
from tidegate.metrics.models import Figures, MetricsGroup, Overview, SourceSummary, Tally
from tidegate.terminal import counted, size
from tidegate.ui import progress, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.completeness import Laggards
from tidegate.ui.tui.lineages import LineageList
from tidegate.ui.tui.listing import Listing
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.publications import PublicationList

_HISTORY = timedelta(minutes=10)
_STEP_SECONDS = 10
_MOVING_SECONDS = 0.05


def _rate(rows: float) -> str:
    return f"{rows / _STEP_SECONDS:,.1f}".removesuffix(".0") + " rows/s"


class _Series(NamedTuple):
    title: str
    value: Callable[[Figures], float]
    format: Callable[[float], str]


_SERIES = {
    "rows_mirrored": _Series("Mirrored", lambda point: point.rows_mirrored, _rate),
    "rows_staged": _Series("Staged", lambda point: point.rows_staged, _rate),
    "queue_bytes_max": _Series("Queue", lambda point: point.queue_bytes_max, size),
    "latency_seconds_max": _Series(
        "Latency", lambda point: point.latency_seconds_max, "{:,.2f} s".format
    ),
}


class _FleetPage(Overview):
    """The overview, with the metrics of the selected source."""

    selected_metrics: MetricsGroup | None = None


def _queue_share(source: SourceSummary) -> float | None:
    queued = source.state.queue_bytes
    return None if queued is None else queued / source.state.queue_limit_bytes


def _complete(source: SourceSummary) -> Text:
    return look.said(progress.source_completeness(source.complete_through, source.unproven))


def _count(
    title: str, count: Callable[[Tally], int], style: str = "", needs: int = 0
) -> Column[SourceSummary]:
    return Column(
        title, lambda each: look.number(count(each.tally), style), right=True, needs=needs
    )


_COLUMNS: Sequence[Column[SourceSummary]] = (
    Column("Source", lambda source: look.line(source.name), elastic=True),
    Column("Intake", lambda each: look.states(wording.source_state(each.enabled, each.state))),
    Column("Complete", _complete),
    _count("Devices", lambda counts: counts.devices, needs=120),
    _count("Offline", lambda counts: counts.health[Health.OFFLINE], look.WARN, needs=130),
    _count("Lineages", lambda counts: counts.lineages, needs=100),
    _count("Paused", lambda counts: counts.paused, look.WARN),
    _count("Staged rows", lambda counts: counts.staged_rows, needs=110),
    _count("Dead letters", lambda counts: counts.dead_letters, look.WARN, needs=140),
    Column("Queue", lambda source: look.gauge(_queue_share(source), 6)),
    Column("Backlog", lambda source: look.gauge(source.tally.fullest, 8)),
)


class Fleet(Listing[SourceSummary, _FleetPage]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "completeness", "Completeness"),
        Binding("p", "publications", "Publications"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._selected_name: str | None = None
        self._metrics: MetricsGroup | None = None

    def body(self) -> ComposeResult:
        yield from super().body()
        yield Static(id="attention")
        with Vertical(id="source"):
            yield Static(id="gauges")
            with Grid(id="history"):
                for name in _SERIES:
                    with Vertical(id=name):
                        yield Static()
                        yield Sparkline()

    def fetch(self) -> _FleetPage:
        overview = parse(_FleetPage, self.client.get("/overview", **self.pages.paging))
        if name := self._selected_name:
            start = overview.at - _HISTORY
            period = {"from": start.isoformat(), "step": _STEP_SECONDS}
            with suppress(ApiError):  # It may just have been deleted.
                metrics = self.client.get(f"/sources/{name}/metrics", **period)
                overview.selected_metrics = parse(MetricsGroup, metrics)
        return overview

    def key_of(self, item: SourceSummary) -> int:
        return item.id

    def caption(self, page: _FleetPage) -> str:
        totals = page.totals
        counts = {
            "source": page.sources,
            "device": totals.devices,
            "lineage": totals.lineages,
            "worker": page.workers,
        }
        return ", ".join(counted(count, noun) for noun, count in counts.items())

    def columns(self, page: _FleetPage) -> Sequence[Column[SourceSummary]]:
        return _COLUMNS

    def open(self, item: SourceSummary) -> None:
        self.app.push_screen(LineageList(self.client, item.name))

    def action_completeness(self) -> None:
        if source := self.pages.selected:
            self.app.push_screen(Laggards(self.client, source.name))

    def action_publications(self) -> None:
        if source := self.pages.selected:
            self.app.push_screen(PublicationList(self.client, source.name))

    def display_answer(self, answer: _FleetPage) -> None:
        super().display_answer(answer)
        self.query_one("#attention", Static).update(_attention(answer))
        self._metrics = answer.selected_metrics
        self._display_source()

    def on_data_table_row_highlighted(self) -> None:
        self._display_source()

    def _display_source(self) -> None:
        source, panel = self.pages.selected, self.query_one("#source")
        panel.visible = source is not None
        if source:
            panel.border_title = look.line(source.name)
            width = max(10, min(self.size.width - 60, 60))
            self.query_one("#gauges", Static).update(look.grid(_gauges(source, width)))
        if (name := source.name if source else None) != self._selected_name:
            self._selected_name = name
            self.reload(_MOVING_SECONDS)
        points = self._metrics.points if self._metrics and self._metrics.source == name else []
        self._display_history(points[:-1])  # The last is partial.

    def _display_history(self, points: list[Figures]) -> None:
        for name, series in _SERIES.items():
            label = Text.assemble((f"{series.title} ", look.QUIET))
            if values := [series.value(point) for point in points]:
                label.append(series.format(values[-1]))
                label.append(f"  peak {series.format(max(values))}", look.QUIET)
            self.query_one(f"#{name} Static", Static).update(label)
            # Scaled from 0. One value alone would be drawn as a full bar.
            self.query_one(f"#{name} Sparkline", Sparkline).data = [0, *(values or [0])]


def _gauges(source: SourceSummary, width: int) -> list[tuple[Text, Text, Text]]:
    state, tally = source.state, source.tally

    def of(title: str, used: int | None, limit: int) -> tuple[str, float | None, str]:
        if used is None:
            return title, None, "unknown"
        return title, used / limit, f"{size(used)} of {size(limit)}"

    rows = [
        of("Broker queue", state.queue_bytes, state.queue_limit_bytes),
        of("In flight", state.in_flight_bytes, state.in_flight_limit_bytes),
        of("Staged in all", tally.staged_bytes, source.max_pending_bytes),
        ("Fullest lineage", tally.fullest, "of its cap"),
    ]
    return [(Text(a, look.QUIET), look.gauge(share, width), Text(b)) for a, share, b in rows]


def _attention(overview: Overview) -> Text:
    """What needs somebody, across the fleet."""
    if not (overview.sources or overview.restore):
        return Text("Make a source with `tidegate sources create NAME`.", look.QUIET)
    notes = [] if overview.workers else [Text("No worker is running", f"bold {look.BAD}")]
    restore, at_risk = overview.restore, overview.revocations_at_risk
    notes += map(look.said, wording.restore_notes(restore, at_risk, overview.devices_to_rotate[:1]))
    notes += map(look.said, wording.needs_attention(overview))
    notes += map(look.said, progress.held_up(overview)[:3])
    return Text(" · ").join(notes) or Text("Nothing needs attention.", look.GOOD)
