"""The catalogue of a worker's Prometheus series. None is per lineage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from prometheus_client import Counter, Gauge

from tidegate.holds.rules.backlog import Backlog
from tidegate.ingest.unit_of_work import Outcome
from tidegate.metrics.store import Metric, rejected_with
from tidegate.outbox.rules import Lane
from tidegate.schemas.rejections import Code

STAGED_ROWS = Gauge("tidegate_staged_rows", "Rows accepted and not yet mirrored", ["source"])
STAGED_BYTES = Gauge("tidegate_staged_bytes", "Payload bytes of those rows", ["source"])
CAP_RATIO = Gauge(
    "tidegate_backlog_cap_ratio", "The fullest lineage's share of its cap", ["source"]
)
HELD = Gauge("tidegate_held_lineages", "Lineages that have a hold", ["source", "hold"])
OLDEST_CONTROL = Gauge(
    "tidegate_oldest_open_control_seconds", "Age of the oldest unacknowledged control", ["source"]
)
OUTBOX_AGE = Gauge("tidegate_oldest_outbox_seconds", "Age of the oldest entry of the outbox")
LANE_AGE = Gauge("tidegate_outbox_waiting_seconds", "Age of a topic's oldest entry", ["topic"])
DROPPED = Gauge("tidegate_outbox_dropped_events", "Events lost at the outbox's bound", ["topic"])
WAITING = Gauge("tidegate_worker_waiting_seconds", "How long a fetched record has been next")
PARTITIONS = Gauge("tidegate_worker_partitions", "Ingress partitions that this worker has")
LAST_SWEEP = Gauge("tidegate_worker_last_sweep_timestamp_seconds", "When a sweep last finished")
SWEEP_AGE = Gauge("tidegate_worker_sweep_age_seconds", "Time since then, or since the start")
SWEEP_INTERVAL = Gauge("tidegate_worker_sweep_interval_seconds", "Time between periodic sweeps")
FAILING = Gauge("tidegate_worker_failures", "Sources or steps that keep failing", ["service"])
DEAD_LETTERS = Counter("tidegate_dead_letters", "Messages that were refused", ["source", "code"])
MESSAGES = Counter("tidegate_messages", "Messages from devices", ["source", "outcome"])
ROWS = Counter("tidegate_rows", "Rows staged and rows mirrored", ["source", "outcome"])

_COUNTED = {
    Metric.MESSAGES_PARSED: (MESSAGES, "parsed"),
    Metric.MESSAGES_DUPLICATE: (MESSAGES, "duplicate"),
    Metric.MESSAGES_REJECTED: (MESSAGES, "rejected"),
    Metric.ROWS_STAGED: (ROWS, "staged"),
    Metric.ROWS_MIRRORED: (ROWS, "mirrored"),
}


def count(outcome: Outcome) -> None:
    """Add a committed transaction to the counters."""
    for metric, (counter, label) in _COUNTED.items():
        if amount := outcome.metrics.get(metric):
            counter.labels(outcome.source, label).inc(amount)
    if outcome.metrics.get(Metric.MESSAGES_REJECTED):
        for code in Code:
            if amount := outcome.metrics.get(rejected_with(code)):
                DEAD_LETTERS.labels(outcome.source, code).inc(amount)


def show_backlogs(backlogs: Iterable[Backlog]) -> None:
    """Set each source's gauges from the entries of the backlog table."""
    rows, size, ratio, held = (defaultdict[tuple[str, ...], float](float) for _ in range(4))
    for backlog in backlogs:
        source = (backlog.source,)
        rows[source] += backlog.staged_rows
        size[source] += backlog.staged_bytes
        ratio[source] = max(ratio[source], backlog.share_of_cap)
        for hold in backlog.holds:
            held[backlog.source, hold] += 1
    for gauge, values in (
        (STAGED_ROWS, rows),
        (STAGED_BYTES, size),
        (CAP_RATIO, ratio),
        (HELD, held),
    ):
        replace_series(gauge, values)


def show_lanes(lanes: Sequence[Lane]) -> None:
    """Set the outbox's gauges. A topic has a series only while it has something to report."""
    OUTBOX_AGE.set(max((lane.waiting_seconds for lane in lanes), default=0))
    replace_series(LANE_AGE, {(e.name,): e.waiting_seconds for e in lanes if e.oldest_at})
    replace_series(DROPPED, {(e.name,): e.dropped_events for e in lanes if e.dropped_events})


def replace_series(gauge: Gauge, values: Mapping[tuple[str, ...], float]) -> None:
    """Make `values` the gauge's only series.

    Those that stay are never missing from a scrape, which would reset an alert's timer.
    """
    shown = {
        tuple(sample.labels.values()) for family in gauge.collect() for sample in family.samples
    }
    for labels in shown - values.keys():
        gauge.remove(*labels)
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
