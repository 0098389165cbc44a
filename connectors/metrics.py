"""Puts a connector's figures in Postgres, for the API, and in its own Prometheus counters."""

import logging
from collections.abc import Sequence

from prometheus_client import Counter

from tidegate.connectors.source_stats import Period
from tidegate.db.connections import Connection
from tidegate.metrics.store import Metric, record_metrics
from tidegate.sources.leases import Flow, report_flows
from tidegate.sources.store import Source, record_overflows

log = logging.getLogger(__name__)

MESSAGES = Counter("tidegate_connector_messages", "Messages put in Kafka", ["source"])
BYTES = Counter("tidegate_connector_bytes", "Payload bytes put in Kafka", ["source"])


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
