"""The catalogue of a source's metrics, and how they are added to its history."""

from collections.abc import Mapping
from enum import StrEnum

from tidegate.db.connections import Connection, as_json
from tidegate.db.queries import load_queries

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
