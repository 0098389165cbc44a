"""Each source's live figures for Prometheus.

The API exports them, from Postgres, because a queue fills just when its connector is down.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tidegate.completeness.models import Lag
from tidegate.completeness.store import Tally
from tidegate.db import clock
from tidegate.fleet.health import Census
from tidegate.metrics.service import Trouble
from tidegate.sources.models import SourceState
from tidegate.sources.store import SourceView

_GAUGES: dict[str, tuple[str, Callable[[SourceState], float | None]]] = {
    "queue_bytes": ("Payload bytes waiting at the broker", lambda s: s.queue_bytes),
    "queue_messages": ("Messages waiting at the broker", lambda s: s.queue_messages),
    "queue_limit_bytes": ("The cap of the broker's queue", lambda s: s.queue_limit_bytes),
    "queue_unsafe": ("Whether a setting lets it lose messages", lambda s: bool(s.queue_hazard)),
    "in_flight_bytes": ("Payload bytes in Kafka and not in Postgres", lambda s: s.in_flight_bytes),
    "in_flight_limit_bytes": ("The bound on those", lambda s: s.in_flight_limit_bytes),
    "halted_seconds": (
        "How long the source has been at that bound; 0 if it is not",
        lambda s: (
            max(0, clock.now().timestamp() - s.halted_since.timestamp()) if s.halted_since else 0
        ),
    ),
    "has_connector": ("Whether a connector has the source", lambda s: s.connector is not None),
}
_TROUBLE = {
    "lineages_with_gaps": "Lineages with a gap that no operator has acknowledged",
    "duplicate_identities": "Devices under whose name two agents run",
    "devices_with_conditions": "Devices that report a full disk, or withheld or skipped data",
    "longest_offline_seconds": "The longest silence of a device that is announced as offline",
    "webhook_failing": "Whether the last request to the source's webhook failed",
}


class SourceGauges(Collector):
    def __init__(
        self,
        sources: list[SourceView],
        trouble: Sequence[Trouble] = (),
        censuses: Mapping[int, Census] | None = None,
        proved: Mapping[str, Tally] | None = None,
        lags: Mapping[str, Lag] | None = None,
    ) -> None:
        self._proved, self._lags = proved or {}, lags or {}
        self._sources, self._trouble, self._censuses = sources, trouble, censuses or {}

    def collect(self) -> Iterator[Metric]:
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"tidegate_source_{name}", meaning, labels=["source"])
            for source in self._sources:
                if (value := read(source.state)) is not None:
                    gauge.add_metric([source.name], value)
            yield gauge
        names = {source.id: source.name for source in self._sources}
        for name, meaning in _TROUBLE.items():
            gauge = GaugeMetricFamily(f"tidegate_source_{name}", meaning, labels=["source"])
            for trouble in self._trouble:
                gauge.add_metric([names[trouble.source_id]], getattr(trouble, name))
            yield gauge
        enabled = GaugeMetricFamily(
            "tidegate_source_enabled", "Whether the source is enabled", labels=["source"]
        )
        overflows = CounterMetricFamily(
            "tidegate_source_overflows", "Messages that the full queue refused", labels=["source"]
        )
        devices = GaugeMetricFamily(
            "tidegate_source_devices", "Devices by health", labels=["source", "health"]
        )
        causes = GaugeMetricFamily(
            "tidegate_source_causes", "Devices that have a cause", labels=["source", "cause"]
        )
        for source in self._sources:
            census = self._censuses.get(source.id, Census())
            for health, count in census.health.items():
                devices.add_metric([source.name, health], count)
            for group in census.groups:
                causes.add_metric([source.name, group.cause], group.devices)
            enabled.add_metric([source.name], source.enabled)
            overflows.add_metric([source.name], source.state.overflows)
        yield from (enabled, overflows, devices, causes, *self._completeness())

    def _completeness(self) -> Iterator[Metric]:
        through = GaugeMetricFamily(
            "tidegate_source_complete_through_seconds",
            "The Unix time before which the mirrors have every change; absent while unproven",
            labels=["source"],
        )
        unproven = GaugeMetricFamily(
            "tidegate_source_unproven_devices",
            "Devices that have been seen, and cannot prove that they are complete",
            labels=["source"],
        )
        for source, tally in self._proved.items():
            unproven.add_metric([source], tally.unproven)
            if tally.complete_through:
                through.add_metric([source], tally.complete_through.timestamp())
        behind = GaugeMetricFamily(
            "tidegate_source_incomplete_devices",
            "Devices whose completeness is a day behind, or as far as the policy allows",
            labels=["source"],
        )
        for source, lag in self._lags.items():
            behind.add_metric([source], lag.devices)
        yield from (through, unproven, behind)
