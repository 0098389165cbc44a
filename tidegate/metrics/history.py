"""Reads a source's metrics back, in steps of time."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from tidegate.db.connections import Connection
from tidegate.db.queries import load_queries
from tidegate.metrics.store import Metric, rejected_with

_SQL = load_queries("tidegate.metrics.store")


@dataclass(frozen=True)
class Figures:
    """One period. Received equals parsed plus duplicate plus rejected, in messages and in bytes."""

    at: datetime
    messages_received: int
    bytes_received: int
    messages_parsed: int
    bytes_parsed: int
    messages_duplicate: int
    bytes_duplicate: int
    messages_rejected: int
    bytes_rejected: int
    rejected_by_code: dict[str, int]
    rows_staged: int
    rows_mirrored: int
    queue_bytes_max: int
    queue_messages_max: int
    in_flight_bytes_max: int
    halted_seconds: float
    overflows: int
    latency_seconds_mean: float | None
    latency_seconds_max: float


def read_history(
    connection: Connection, source_id: int, start: datetime, step: timedelta, steps: int
) -> tuple[Figures, list[Figures]]:
    """Return the figures of the whole period, and of each step of it, even if empty."""
    periods: defaultdict[datetime | None, dict[str, float]] = defaultdict(dict)
    values = {"source_id": source_id, "start": start, "end": start + step * steps, "step": step}
    for at, name, value in connection.execute(_SQL["history"], values):
        periods[at][name] = value
    starts = (start + step * n for n in range(steps))
    return _figures(start, periods[None]), [_figures(at, periods[at]) for at in starts]


def _figures(at: datetime, values: Mapping[str, float]) -> Figures:
    plain: dict[str, Any] = {
        metric.value: (float if "seconds" in metric else int)(values.get(metric, 0))
        for metric in Metric
    }
    latency, received = plain.pop(Metric.LATENCY_SECONDS), plain[Metric.MESSAGES_RECEIVED]
    prefix = rejected_with("")
    return Figures(
        at=at,
        rejected_by_code={
            name.removeprefix(prefix): int(value)
            for name, value in sorted(values.items())
            if name.startswith(prefix)
        },
        latency_seconds_mean=latency / received if received else None,
        **plain,
    )
