"""Keeps an intake running for each source that this connector has a lease on.

Everything here runs in one event loop. Calls that block go to threads, and touch none of it.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from tidegate.connectors.forwarder import Forwarder, LeaseTimes
from tidegate.connectors.metrics import write_report
from tidegate.connectors.mqtt.sessions import check_broker
from tidegate.connectors.offsets import Extent, read_extent, read_records
from tidegate.connectors.producer import IngressProducer
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.settings import Settings
from tidegate.store import leases
from tidegate.store.database import Pool
from tidegate.store.leases import LEASE_SECONDS, Flow, Lease

log = logging.getLogger(__name__)
T = TypeVar("T")

_MARGIN_SECONDS = 1
_DRAIN_SECONDS = 3
_PATIENCE_SECONDS = 3

Tenancy = tuple[str, int]
"""A source's client id and the lease's term: while both stay, nobody else has had the source."""


def _tenancy(lease: Lease) -> Tenancy:
    return lease.source.client_id, lease.term


class Connector:
    """Each step is repeated by `run`, and may fail: the next round makes up for it."""

    def __init__(self, settings: Settings, pool: Pool, broker: RabbitMQ | None, owner: str) -> None:
        self._settings, self._pool, self._broker, self._owner = settings, pool, broker, owner
        self._outlet = IngressProducer(settings)
        self._topic_id: str | None = None
        self._leases: dict[Tenancy, Lease] = {}
        self._intakes: dict[Tenancy, Forwarder] = {}
        self._reported: dict[Forwarder, Flow] = {}
        self._seen: dict[Forwarder, tuple[int, dict[int, int]]] = {}
        self._kafka_error: str | None = None
        self._well_at = time.monotonic()
        self._standing_down: str | None = None
        self.by_name: dict[str, Forwarder] = {}
        self.tenure = LeaseTimes()
        self.want_adoption, self.want_positions = asyncio.Event(), asyncio.Event()

    def problem(self) -> str | None:
        """What keeps it from its work, if anything. Another thread may ask."""
        if not self._standing_down and time.monotonic() > self.tenure.until:
            return "no leases: Postgres is out of reach"
        return self._standing_down or self._cut_off()

    async def renew(self) -> None:
        """Renew and claim leases, and let go of sources that are gone or over the share."""
        if self._standing_down:
            await asyncio.to_thread(check_broker, self._settings)
            await self._extent()
            self._standing_down, self._well_at = None, time.monotonic()
        asked_at = time.monotonic()
        held, share, has_peers = await self._query(leases.hold_sources, self._owner)
        problem = self._cut_off()
        if has_peers and problem and asked_at - self._well_at > _PATIENCE_SECONDS:
            await self._stand_down(problem)
            return
        held.sort(key=lambda lease: lease.source.id)
        self._leases = {_tenancy(lease): lease for lease in held[:share]}
        ending = [self._remove(key) for key in self._intakes.keys() - self._leases.keys()]
        if asked_at > self.tenure.until:
            # They were lost in a stall, and have a new owner: not one more message may go.
            for intake in ending:
                intake.abandon()
        self.tenure.renewed_at = asked_at
        self.tenure.until = asked_at + LEASE_SECONDS - _MARGIN_SECONDS
        for key, lease in self._leases.items():
            if running := self._intakes.get(key):
                running.follow(lease.source)
                running.pump()
            elif lease.first:
                self._add(lease).pump()
            else:
                self.want_adoption.set()
        await asyncio.gather(*(intake.stop(_DRAIN_SECONDS) for intake in ending))
        if surplus := [lease.source.id for lease in held[share:]]:
            await self._query(leases.release_sources, self._owner, surplus)

    async def adopt(self) -> None:
        """Start on sources that were another's, knowing what that one left in flight."""
        new = {key: lease for key, lease in self._leases.items() if key not in self._intakes}
        if not new:
            return
        names = [lease.source.name for lease in new.values()]
        extent = await self._extent()
        records = await asyncio.to_thread(read_records, self._settings, extent, names)
        ids = [lease.source.id for lease in new.values()]
        positions = await self._query(leases.read_positions, ids)
        if extent.topic_id != self._topic_id:
            return
        for key in new.keys() & self._leases.keys():
            intake = self._add(self._leases[key])
            intake.allowance.in_flight.advance(positions[intake.source.id])
            for record in records[intake.source.name]:
                intake.allowance.in_flight.add(record)
            intake.pump()

    async def advance(self) -> None:
        """Make room for what the workers have committed."""
        busy = [intake for intake in self._intakes.values() if intake.allowance.in_flight.records]
        if busy:
            positions = await self._query(leases.read_positions, [i.source.id for i in busy])
            for intake in busy:
                intake.allowance.in_flight.advance(positions[intake.source.id])
                intake.pump()

    async def heal(self) -> None:
        """When a source's records do not move, ask Kafka whether anybody will still read them."""
        if self._outlet.failure:
            self._start_over(f"Kafka refused a record: {self._outlet.failure.str()}")
        before = self._seen
        self._seen = {
            intake: (intake.allowance.used, intake.allowance.in_flight.ends())
            for intake in self._intakes.values()
            if intake.allowance.used or intake.allowance.in_flight.records
        }
        stuck = [seen[1] for intake, seen in self._seen.items() if before.get(intake) == seen]
        if not stuck and self._topic_id and not self._kafka_error:
            return
        extent = await self._extent()
        if any(extent.ends.get(p, 0) < end for ends in stuck for p, end in ends.items()):
            self._start_over("Kafka has lost records that it had confirmed")
        for intake in self._intakes.values():
            intake.allowance.in_flight.skip(extent.floors)
            intake.pump()

    async def tend(self) -> None:
        for intake in self._intakes.values():
            intake.tend()
        if not self._cut_off():
            self._well_at = time.monotonic()

    async def report(self) -> None:
        """Write the live figures that have changed, and add to the metrics' history."""
        now = time.monotonic()
        flows, periods = {}, []
        for intake in self._intakes.values():
            used = intake.allowance.used
            flows[intake] = Flow(intake.source.id, used, intake.tally.halted_for(now))
            if any(period := intake.tally.close_period(now, used)):
                periods.append((intake.source, period))
        changed = [flow for intake, flow in flows.items() if self._reported.get(intake) != flow]
        if changed or periods:
            await self._query(write_report, self._owner, changed, periods)
        self._reported = flows

    async def close(self) -> None:
        """Acknowledge what Kafka can still confirm, and hand the sources over."""
        await asyncio.gather(*(intake.stop(_DRAIN_SECONDS) for intake in self._intakes.values()))
        self._outlet.close()
        await self._query(leases.retire, self._owner)

    def _cut_off(self) -> str | None:
        if self._outlet.silent_seconds > _PATIENCE_SECONDS:
            return "no Kafka: it confirms nothing"
        if self._kafka_error:
            return f"no Kafka: {self._kafka_error}"
        intakes = list(self.by_name.values())
        if any(intake.connected for intake in intakes):
            return None
        return next((f"no MQTT broker: {i.problem}" for i in intakes if i.problem), None)

    async def _stand_down(self, problem: str) -> None:
        """Leave the sources to the other connectors, which may be better connected."""
        self._standing_down, self._leases = problem, {}
        self._start_over(f"handing the sources over: {problem}")
        await self._query(leases.retire, self._owner)

    def _add(self, lease: Lease) -> Forwarder:
        intake = Forwarder(
            self._settings,
            self._broker,
            lease.source,
            self._outlet,
            self.tenure,
            self.want_positions.set,
        )
        self._intakes[_tenancy(lease)] = self.by_name[lease.source.name] = intake
        log.info("taking the source's messages", extra={"source": lease.source.name})
        return intake

    def _remove(self, key: Tenancy) -> Forwarder:
        intake = self._intakes.pop(key)
        del self.by_name[intake.source.name]
        log.info("no longer taking the source's messages", extra={"source": intake.source.name})
        return intake

    async def _extent(self) -> Extent:
        try:
            extent = await asyncio.to_thread(read_extent, self._settings)
        except KafkaException as error:
            self._kafka_error = error.args[0].str()
            raise
        self._kafka_error = None
        if self._topic_id not in (None, extent.topic_id):
            self._start_over("the ingress topic has begun again")
        self._topic_id = extent.topic_id
        return extent

    def _start_over(self, reason: str) -> None:
        log.warning("starting over: %s", reason)
        for key in list(self._intakes):
            self._remove(key).abandon()
        self._outlet.close()
        self._outlet = IngressProducer(self._settings)
        self.want_adoption.set()

    async def _query(self, function: Callable[..., T], *arguments: Any) -> T:
        def call() -> T:
            with self._pool.connection() as connection:
                return function(connection, *arguments)

        return await asyncio.to_thread(call)
