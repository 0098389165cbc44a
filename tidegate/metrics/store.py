"""The catalogue of a source's metrics, and how their history is written and read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.metrics.models import Figures

_SQL = load_queries(__name__)


class Metric(StrEnum):
    """What is counted for each source.

    Names that end in `_max` keep the highest value of a period; the others are summed.
    Every message received is exactly one of parsed, duplicate and rejected.
    """

    MESSAGES_RECEIVED = "messages_received"
    BYTES_RECEIVED = "bytes_received"
    MESSAGES_PARSED = "messages_parsed"
    BYTES_PARSED = "bytes_parsed"
    MESSAGES_DUPLICATE = "messages_duplicate"
    BYTES_DUPLICATE = "bytes_duplicate"
    MESSAGES_REJECTED = "messages_rejected"
    BYTES_REJECTED = "bytes_rejected"
    ROWS_STAGED = "rows_staged"
    ROWS_MIRRORED = "rows_mirrored"
    LATENCY_SECONDS = "latency_seconds"
    LATENCY_SECONDS_MAX = "latency_seconds_max"
    QUEUE_BYTES_MAX = "queue_bytes_max"
    QUEUE_MESSAGES_MAX = "queue_messages_max"
    IN_FLIGHT_BYTES_MAX = "in_flight_bytes_max"
    HALTED_SECONDS = "halted_seconds"
    OVERFLOWS = "overflows"


def rejected_with(code: str) -> str:
    """The name under which one code's share of `messages_rejected` is kept."""
    return f"{Metric.MESSAGES_REJECTED}:{code}"


def record_metrics(connection: Connection, source_id: int, values: Mapping[str, float]) -> None:
    """Add values to the current period. Call it last: its rows stay locked until the commit."""
    if nonzero := {str(name): value for name, value in values.items() if value}:
        connection.execute(_SQL["record"], {"source_id": source_id, "values": as_json(nonzero)})


def note_measured(connection: Connection, source_ids: Sequence[int]) -> None:
    connection.execute(_SQL["note_measured"], [list(source_ids)])


def read_measured(
    connection: Connection, source_id: int, starts: Sequence[datetime], step: timedelta
) -> list[tuple[bool, bool]]:
    """Return, for each step, whether the queue was measured, and whether the bytes in flight were.

    It is known only to the minute.
    """
    values = {"source_id": source_id, "starts": list(starts), "step": step}
    return connection.execute(_SQL["measured"], values).fetchall()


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
