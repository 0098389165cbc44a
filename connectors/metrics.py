"""A connector's figures for each source: in Postgres for the API, and for Prometheus."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from prometheus_client import Counter

from tidegate.db.connections import Connection
from tidegate.metrics.store import Metric, record_metrics
from tidegate.sources.leases import Flow, report_flows
from tidegate.sources.store import Source, record_overflows

log = logging.getLogger(__name__)

MESSAGES = Counter("tidegate_connector_messages", "Messages put in Kafka", ["source"])
BYTES = Counter("tidegate_connector_bytes", "Payload bytes put in Kafka", ["source"])


class Period(NamedTuple):
    """A source's figures since the previous report."""

    messages: int
    bytes: int
    peak_in_flight_bytes: int
    halted_seconds: float
    dropped: int
    """QoS 0 messages that had no room here. The broker keeps no copy of them."""


class SourceStats:
    """Counts a source's traffic, and the time that it is halted at its in-flight limit."""

    def __init__(self) -> None:
        self.messages = self.bytes = self.peak_in_flight_bytes = self.dropped = 0
        self.halted_at: float | None = None
        self._halted_seconds = 0.0

    def end_halt(self, now: float) -> None:
        self._halted_seconds += self.halted_for(now) or 0
        self.halted_at = None

    def halted_for(self, now: float) -> float | None:
        return None if self.halted_at is None else now - self.halted_at

    def close_period(self, now: float, in_flight_bytes: int) -> Period:
        """Return the figures since the previous call, and start a new period."""
        ongoing = self.halted_for(now) or 0
        peak = max(self.peak_in_flight_bytes, in_flight_bytes)
        period = Period(
            self.messages, self.bytes, peak, self._halted_seconds + ongoing, self.dropped
        )
        self.messages = self.bytes = self.dropped = 0
        # This much of a halt that goes on is reported now, and must not be again.
        self.peak_in_flight_bytes, self._halted_seconds = in_flight_bytes, -ongoing
        return period


def write_report(
    connection: Connection,
    owner: str,
    flows: Sequence[Flow],
    periods: Sequence[tuple[Source, Period]],
) -> None:
    """Store the sources' live figures, and add each period to the counters and the history."""
    for source, period in periods:
        MESSAGES.labels(source.name).inc(period.messages)
        BYTES.labels(source.name).inc(period.bytes)
    if flows:
        report_flows(connection, owner, flows)
    for source, period in periods:
        history: dict[str, float] = {
            Metric.IN_FLIGHT_BYTES_MAX: period.peak_in_flight_bytes,
            Metric.HALTED_SECONDS: period.halted_seconds,
        }
        record_metrics(connection, source.id, history)
        if period.dropped:
            extra = {"source": source.name}
            log.warning("dropped %d QoS 0 messages that had no room", period.dropped, extra=extra)
            record_overflows(connection, source.name, period.dropped)
