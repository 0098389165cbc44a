"""Counts what became of a transaction's messages, and the bytes on each device's link."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tidegate.db import clock
from tidegate.db.faults import blame_database
from tidegate.dead_letters.store import Refusal
from tidegate.fleet.store import record_traffic
from tidegate.ingest.decoding import Decoded
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.metrics.store import Metric, rejected_with
from tidegate.schemas.ingress import Uplink

# A PUBLISH at QoS 1 without its topic's names and its payload, and the PUBACK that answers it.
_FRAMING_BYTES = 2 + 2 + len("//") + 2 + 4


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
    now = clock.now().timestamp()
    waits = [max(0.0, now - uplink.appended_at / 1000) for uplink in received]
    metrics[Metric.LATENCY_SECONDS] = sum(waits)
    metrics[Metric.LATENCY_SECONDS_MAX] = max(waits, default=0)


def count_traffic(
    work: UnitOfWork, received: Sequence[Decoded], device_ids: Mapping[str, int]
) -> None:
    """Count the messages that came, and the receipts that answer them."""
    messages = [(each.device, each.channel, each.size) for each, _ in received]
    messages += [(each.device, each.channel, len(each.payload)) for each in work.downlinks]
    sizes, framing = defaultdict[int, int](int), _FRAMING_BYTES + len(work.source.name)
    for device, channel, size in messages:
        if device in device_ids:
            sizes[device_ids[device]] += framing + len(device) + len(channel) + size
    with blame_database():
        record_traffic(work.connection, sizes)
