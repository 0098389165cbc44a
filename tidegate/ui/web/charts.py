"""A source's metrics as charts. What was not measured is a break in the line, and never zero."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from tidegate.db.connections import Connection
from tidegate.metrics.service import source_metrics
from tidegate.metrics.store import read_measured
from tidegate.sources.store import Source
from tidegate.terminal import duration, size

WIDTH, HEIGHT = 300, 100
_HEADROOM = 1.08
_POINTS = 90


@dataclass(frozen=True)
class Chart:
    title: str
    times: Sequence[datetime]
    values: Sequence[float | None]
    format: Callable[[float], str]
    headline: float | None
    label: str
    """What the headline is."""
    bound: float | None = None
    absent: str = "Unknown"

    def text(self, value: float | None) -> str:
        return self.absent if value is None else self.format(value)

    @property
    def peak(self) -> float | None:
        return max((each for each in self.values if each is not None), default=None)

    @property
    def step(self) -> float:
        return WIDTH / max(len(self.values) - 1, 1)

    @property
    def stretches(self) -> list[list[tuple[float, float]]]:
        """The points of each unbroken part of the line. One that is alone is drawn as a dash."""
        found, half, top = [], self.step / 2, self._top
        for _, run in groupby(enumerate(self.values), lambda pair: pair[1] is None):
            points = [(n * self.step, _y(each, top)) for n, each in run if each is not None]
            if len(points) == 1:
                ((x, y),) = points
                points = [(x - half, y), (x + half, y)]
            found.append([(round(x, 1), y) for x, y in points])
        return [each for each in found if each]

    def y(self, value: float) -> float:
        return _y(value, self._top)

    @property
    def _top(self) -> float:
        """The scale runs from zero to the bound, or to the peak if that is higher."""
        return _HEADROOM * (max(self.peak or 0, self.bound or 0) or 1)


def source_charts(
    connection: Connection, source: Source, now: datetime, seconds: int, *, has_broker: bool
) -> list[Chart]:
    """Chart the last `seconds`. Without a managed broker, no minute is noted as measured."""
    start = now - timedelta(seconds=seconds)
    metrics = source_metrics(connection, source, start, None, seconds // _POINTS)
    points, live = metrics.points, metrics.live
    # The last step has only begun, and a rate over a second or two would be noise.
    if len(points) > 2 and (now - points[-1].at).total_seconds() < 10:
        points = points[:-1]
    times = [point.at for point in points]
    spans = [min(metrics.step, max((now - at).total_seconds(), 1)) for at in times]
    rates = [point.rows_mirrored / span for point, span in zip(points, spans, strict=True)]
    waits = [point.latency_seconds_max if point.messages_received else None for point in points]
    measured = read_measured(connection, source.id, times, timedelta(seconds=metrics.step))
    queued, in_flight = [], []
    for point, (has_queue, has_connector) in zip(points, measured, strict=True):
        queued.append(point.queue_bytes_max or (0 if has_queue else None))
        is_known = has_connector or not has_broker
        in_flight.append(point.in_flight_bytes_max or (0 if is_known else None))
    lately, queue_limit = f"the last {duration(spans[-1])}", live.queue_limit_bytes
    flight_limit = live.in_flight_limit_bytes
    return [
        Chart("Throughput", times, rates, _rate, rates[-1], f"Mean of {lately}"),
        Chart("Latency", times, waits, _seconds, waits[-1], f"Highest in {lately}", absent="Idle"),
        Chart("Broker queue", times, queued, size, live.queue_bytes, "Now", queue_limit),
        Chart("In flight", times, in_flight, size, live.in_flight_bytes, "Now", flight_limit),
    ]


def _y(value: float, top: float) -> float:
    return round((HEIGHT - 1) * (1 - value / top), 1)


def _rate(rows: float) -> str:
    return f"{rows:,.{0 if rows >= 100 else 1}f}".removesuffix(".0") + " rows/s"


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
