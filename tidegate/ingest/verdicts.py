"""What became of each message of a transaction, and the metrics that follow from that."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from tidegate.dead_letters.store import Refusal
from tidegate.metrics.store import Metric, rejected_with
from tidegate.schemas.ingress import Uplink


@dataclass
class Verdicts:
    """A transaction's messages, sorted by what became of them.

    Each is in one of the lists, unless Kafka had handed it out before.
    """

    parsed: list[Uplink] = field(default_factory=list)
    duplicates: list[Uplink] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


def count_verdicts(metrics: defaultdict[str, float], verdicts: Verdicts) -> None:
    """Add the messages, their bytes and their time in Kafka to a transaction's metrics."""
    rejected = [refusal.uplink for refusal in verdicts.refusals]
    received = verdicts.parsed + verdicts.duplicates + rejected
    for uplinks, count, size in (
        (received, Metric.MESSAGES_RECEIVED, Metric.BYTES_RECEIVED),
        (verdicts.parsed, Metric.MESSAGES_PARSED, Metric.BYTES_PARSED),
        (verdicts.duplicates, Metric.MESSAGES_DUPLICATE, Metric.BYTES_DUPLICATE),
        (rejected, Metric.MESSAGES_REJECTED, Metric.BYTES_REJECTED),
    ):
        metrics[count] += len(uplinks)
        metrics[size] += sum(uplink.size for uplink in uplinks)
    for refusal in verdicts.refusals:
        metrics[rejected_with(refusal.code)] += 1
    now = time.time()
    waits = [max(0.0, now - uplink.appended_at / 1000) for uplink in received]
    metrics[Metric.LATENCY_SECONDS] = sum(waits)
    metrics[Metric.LATENCY_SECONDS_MAX] = max(waits, default=0)
