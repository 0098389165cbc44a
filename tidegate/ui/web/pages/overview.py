"""The first page: what needs attention, the devices by health, and each source's charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Response

from tidegate.api.auth import Watcher
from tidegate.api.context import App, Db
from tidegate.api.paging import Cursor, PageRequest
from tidegate.diagnosis.models import Health, SourceDiagnosis
from tidegate.diagnosis.service import diagnose_source, probe_broker
from tidegate.fleet.health import WORST_FIRST, DeviceFilter, take_census
from tidegate.fleet.store import names_to_rotate
from tidegate.jobs.store import list_jobs
from tidegate.metrics.models import MetricsGroup
from tidegate.metrics.service import live_workers, source_metrics, tally_sources
from tidegate.revocations import store as record
from tidegate.sources.store import all_sources, view_sources
from tidegate.terminal import size
from tidegate.ui.web.visit import SignedIn

WIDTH, HEIGHT = 300, 100
_HEADROOM = 1.08


@dataclass(frozen=True)
class Chart:
    title: str
    times: Sequence[datetime]
    values: Sequence[float]
    format: Callable[[float], str]
    now: float | None
    """None if it cannot be measured."""
    bound: float | None = None

    @property
    def peak(self) -> float:
        return max(self.values)

    @property
    def step(self) -> float:
        return WIDTH / max(len(self.values) - 1, 1)

    @property
    def line(self) -> str:
        return " ".join(f"{n * self.step:.1f},{self.y(each)}" for n, each in enumerate(self.values))

    def y(self, value: float) -> float:
        """The scale runs from zero to the bound, or to the peak if that is higher."""
        top = _HEADROOM * (max(self.peak, self.bound or 0) or 1)
        return round((HEIGHT - 1) * (1 - value / top), 1)


def source_charts(metrics: MetricsGroup, now: datetime) -> list[Chart]:
    points, live = metrics.points, metrics.live
    # The last step has only begun, and a rate over a second or two would be noise.
    if len(points) > 2 and (now - points[-1].at).total_seconds() < 10:
        points = points[:-1]
    times = [point.at for point in points]
    spans = [min(metrics.step, max((now - at).total_seconds(), 1)) for at in times]
    rates = [point.rows_mirrored / span for point, span in zip(points, spans, strict=True)]
    queued, in_flight = [p.queue_bytes_max for p in points], [p.in_flight_bytes_max for p in points]
    waits = [point.latency_seconds_max for point in points]
    return [
        Chart("Throughput", times, rates, _rate, rates[-1]),
        Chart("Latency", times, waits, _seconds, waits[-1]),
        Chart("Broker queue", times, queued, size, live.queue_bytes, live.queue_limit_bytes),
        Chart(
            "In flight", times, in_flight, size, live.in_flight_bytes, live.in_flight_limit_bytes
        ),
    ]


def _rate(rows: float) -> str:
    return f"{rows:,.{0 if rows >= 100 else 1}f}".removesuffix(".0") + " rows/s"


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


router = APIRouter()

Range = Literal["15m", "1h", "6h", "24h", "7d"]
_RANGES: dict[Range, int] = {"15m": 900, "1h": 3600, "6h": 21_600, "24h": 86_400, "7d": 604_800}
_POINTS, _SOURCES_CHARTED = 90, 6
_LISTED = 5


def _least_complete(told: list[SourceDiagnosis]) -> list[tuple[str, datetime | None, int, int]]:
    """Return the rows of the macro `sources`. One with no device that was seen comes last."""
    ordered = sorted(told, key=lambda each: (not each.unproven, each.complete_through or each.at))
    return [
        (each.source, each.complete_through, each.unproven, each.health[Health.NEVER_SEEN])
        for each in ordered[:_LISTED]
    ]


@router.get("/")
def show_overview(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    context: App,
    range: Range = "15m",
    cursor: Cursor = None,
) -> Response:
    views, (now, workers) = view_sources(connection, caller.narrow(None)), live_workers(connection)
    censuses = take_census(connection, DeviceFilter(caller.narrow(None)))
    totals, tallies = tally_sources(connection, views, censuses)
    sources = {each.id: each for each in all_sources(connection) if each.id in tallies}
    presence = probe_broker(context.broker)
    told = [
        diagnose_source(connection, source, presence, {}, censuses[source.id])
        for source in sources.values()
    ]
    problems = [(each.source, problem) for each in told for problem in each.problems]
    problems.sort(key=lambda pair: (WORST_FIRST.index(pair[1].cause), -pair[1].devices))

    paging, seconds = PageRequest(int(cursor or 0), _SOURCES_CHARTED), _RANGES[range]
    page = paging.page(
        [v for v in views if v.id > paging.after and v.id in sources], lambda v: v.id
    )
    start, step = now - timedelta(seconds=seconds), seconds // _POINTS
    charts = {
        view.id: source_charts(source_metrics(connection, sources[view.id], start, None, step), now)
        for view in page.items
    }
    return visit.render(
        "overview",
        findings=[(each.source, f) for each in told for f in each.findings if f.problem],
        problems=problems,
        complete=_least_complete(told),
        jobs=list_jobs(connection, caller.narrow(None), "running", None, 0, _LISTED),
        restore=record.last_restore(connection, caller.narrow(None)),
        to_rotate=names_to_rotate(connection, caller.narrow(None)),
        at_risk=record.count_at_risk(connection, caller.narrow(None)),
        workers=workers,
        totals=totals,
        tallies=tallies,
        page=page,
        charts=charts,
        ranges=[(name, name) for name in _RANGES],
        chosen_range=range,
    )
