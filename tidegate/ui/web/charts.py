"""Turns a source's metrics into the figures that the chart macro draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from tidegate.metrics.models import MetricsGroup
from tidegate.terminal import size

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
