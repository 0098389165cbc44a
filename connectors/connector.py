"""Keeps a forwarder running for each source that this connector has a lease on.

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
from tidegate.connectors.offsets import UnreadOffsets, read_records, read_unread_offsets
from tidegate.connectors.producer import IngressProducer
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import DatabaseError, Pool, describe
from tidegate.settings import Settings
from tidegate.sources import leases
from tidegate.sources.leases import LEASE_SECONDS, Flow, Lease
from tidegate.sources.stalls import STALLED_SECONDS, find_stalls

log = logging.getLogger(__name__)
T = TypeVar("T")

_LEASE_MARGIN_SECONDS = 1
_DRAIN_SECONDS = 3
_OUTAGE_GRACE_SECONDS = 3
# Kafka takes about 10 s to replace a lost leader, and no other connector would fare better
# meanwhile. A handover would only add its own delay, and have the broker redeliver.
_ELECTION_SECONDS = 15

LeaseKey = tuple[str, int]
"""A source's client id and lease term. If neither changes, no other connector has had it."""


def _lease_key(lease: Lease) -> LeaseKey:
    return lease.source.client_id, lease.term


class Connector:
    """The state of one connector process, and the steps that `run` repeats on it.

    Any step may fail: its next round makes up for it.
    """

    def __init__(self, settings: Settings, pool: Pool, broker: RabbitMQ | None, owner: str) -> None:
        self._settings, self._pool, self._broker, self._owner = settings, pool, broker, owner
        self._producer = IngressProducer(settings)
        self._topic_id: str | None = None
        self._is_replicated = False
        self._leases: dict[LeaseKey, Lease] = {}
        self._forwarders: dict[LeaseKey, Forwarder] = {}
        self._reported: dict[Forwarder, Flow] = {}
        self._last_in_flight: dict[Forwarder, tuple[int, dict[int, int]]] = {}
        self._kafka_error: str | None = None
        self._postgres_error: str | None = None
        self._connected_at = time.monotonic()
        self._handover_reason: str | None = None
        self._stall: str | None = None
        self.by_name: dict[str, Forwarder] = {}
        self.lease_times = LeaseTimes()
        self.want_recovery, self.want_positions = asyncio.Event(), asyncio.Event()

    def problem(self) -> str | None:
        """Return why the connector is not ready, or None. Safe to call from another thread."""
        if not self._handover_reason and time.monotonic() > self.lease_times.until:
            return f"no leases: Postgres: {self._postgres_error or 'it does not answer'}"
        return self._handover_reason or self._connection_problem() or self._stall

    async def renew_leases(self) -> None:
        """Renew and claim leases, and release sources that are gone or over the fair share."""
        if self._handover_reason:
            await asyncio.to_thread(check_broker, self._settings)
            await self._read_unread_offsets()
            self._handover_reason, self._connected_at = None, time.monotonic()
        asked_at = time.monotonic()
        try:
            held, share, has_peers = await self._query(leases.hold_sources, self._owner)
        except DatabaseError as error:
            self._postgres_error = describe(error)
            raise
        self._postgres_error = None
        problem = self._connection_problem()
        may_elect = self._is_replicated and self._kafka_problem()
        grace = _ELECTION_SECONDS if may_elect else _OUTAGE_GRACE_SECONDS
        if has_peers and problem and asked_at - self._connected_at > grace:
            await self._hand_over_sources(problem)
            return
        held.sort(key=lambda lease: lease.source.id)
        self._leases = {_lease_key(lease): lease for lease in held[:share]}
        removed = [
            self._remove_forwarder(key) for key in self._forwarders.keys() - self._leases.keys()
        ]
        if asked_at > self.lease_times.until:
            # These leases expired during a stall and have a new owner, so forward nothing more.
            for forwarder in removed:
                forwarder.abandon()
        self.lease_times.renewed_at = asked_at
        self.lease_times.until = asked_at + LEASE_SECONDS - _LEASE_MARGIN_SECONDS
        for key, lease in self._leases.items():
            if running := self._forwarders.get(key):
                running.update_source(lease.source)
                running.pump()
            elif lease.first:
                self._add_forwarder(lease).pump()
            else:
                self.want_recovery.set()
        await asyncio.gather(*(forwarder.stop(_DRAIN_SECONDS) for forwarder in removed))
        if surplus := [lease.source.id for lease in held[share:]]:
            await self._query(leases.release_sources, self._owner, surplus)

    async def recover_in_flight(self) -> None:
        """Start forwarders for sources taken over from another connector.

        Each first counts the records that the previous owner left unprocessed in Kafka, so that the
        limit on bytes in flight still holds.
        """
        new = {key: lease for key, lease in self._leases.items() if key not in self._forwarders}
        if not new:
            return
        names = [lease.source.name for lease in new.values()]
        unread = await self._read_unread_offsets()
        records = await asyncio.to_thread(read_records, self._settings, unread, names)
        ids = [lease.source.id for lease in new.values()]
        positions = await self._query(leases.read_positions, ids)
        if unread.topic_id != self._topic_id:
            return
        for key in new.keys() & self._leases.keys():
            forwarder = self._add_forwarder(self._leases[key])
            forwarder.flow_control.in_flight.advance(positions[forwarder.source.id])
            for record in records[forwarder.source.name]:
                forwarder.flow_control.in_flight.add(record._replace(sent_at=time.monotonic()))
            forwarder.pump()

    async def advance_positions(self) -> None:
        """Read how far the workers have committed, and free that much of each source's limit."""
        busy = [
            forwarder
            for forwarder in self._forwarders.values()
            if forwarder.flow_control.in_flight.records
        ]
        if busy:
            positions = await self._query(leases.read_positions, [f.source.id for f in busy])
            for forwarder in busy:
                forwarder.flow_control.in_flight.advance(positions[forwarder.source.id])
                forwarder.pump()

    async def reconcile_with_kafka(self) -> None:
        """Check stuck in-flight records against Kafka, and release those that nobody will read.

        Restarts all forwarders if Kafka has refused or lost a record.
        """
        if self._producer.failure:
            self._restart_forwarders(f"Kafka refused a record: {self._producer.failure.str()}")
        before = self._last_in_flight
        self._last_in_flight = {
            forwarder: (forwarder.flow_control.used, forwarder.flow_control.in_flight.ends())
            for forwarder in self._forwarders.values()
            if forwarder.flow_control.used or forwarder.flow_control.in_flight.records
        }
        stuck = [
            seen[1]
            for forwarder, seen in self._last_in_flight.items()
            if before.get(forwarder) == seen
        ]
        if not stuck and self._topic_id and not self._kafka_error:
            return
        unread = await self._read_unread_offsets()
        if any(unread.ends.get(p, 0) < end for ends in stuck for p, end in ends.items()):
            self._restart_forwarders("Kafka has lost records that it had confirmed")
        for forwarder in self._forwarders.values():
            forwarder.flow_control.in_flight.skip(unread.floors)
            forwarder.pump()

    async def check_connections(self) -> None:
        """Maintain each source's connection, and note when the broker and Kafka last worked."""
        for forwarder in self._forwarders.values():
            forwarder.check_connection()
        if not self._connection_problem():
            self._connected_at = time.monotonic()

    async def report_stats(self) -> None:
        """Write the live figures that have changed, and add to the metrics' history."""
        now = time.monotonic()
        flows, periods = {}, []
        for forwarder in self._forwarders.values():
            used = forwarder.flow_control.used
            flows[forwarder] = forwarder.flow(now)
            if any(period := forwarder.stats.close_period(now, used)):
                periods.append((forwarder.source, period))
        changed = [
            flow for forwarder, flow in flows.items() if self._reported.get(forwarder) != flow
        ]
        if changed or periods:
            await self._query(write_report, self._owner, changed, periods)
        self._reported = flows

    async def check_stalls(self) -> None:
        """Note a source of this connector whose messages wait, and not for the workers."""
        stalls, overdue = await self._query(find_stalls), time.monotonic() - STALLED_SECONDS
        stuck = [
            name
            for name, forwarder in self.by_name.items()
            if name in stalls
            and forwarder.last_sent_at < overdue
            and not forwarder.flow_control.in_flight.records
        ]
        self._stall = f"the messages of {stuck[0]} are not reaching Kafka" if stuck else None

    async def close(self) -> None:
        """Acknowledge what Kafka can still confirm, and hand the sources over."""
        await asyncio.gather(
            *(forwarder.stop(_DRAIN_SECONDS) for forwarder in self._forwarders.values())
        )
        self._producer.close()
        await self._query(leases.retire, self._owner)

    def _kafka_problem(self) -> str | None:
        if self._producer.silent_seconds > _OUTAGE_GRACE_SECONDS:
            return "no Kafka: it confirms nothing"
        return f"no Kafka: {self._kafka_error}" if self._kafka_error else None

    def _connection_problem(self) -> str | None:
        """Return why Kafka or the broker is out of reach, or None."""
        if problem := self._kafka_problem():
            return problem
        forwarders = list(self.by_name.values())
        if any(forwarder.connected for forwarder in forwarders):
            return None
        return next((f"no MQTT broker: {f.problem}" for f in forwarders if f.problem), None)

    async def _hand_over_sources(self, problem: str) -> None:
        """Leave the sources to the other connectors, which may be better connected."""
        self._handover_reason, self._leases = problem, {}
        self._restart_forwarders(f"handing the sources over: {problem}")
        await self._query(leases.retire, self._owner)

    def _add_forwarder(self, lease: Lease) -> Forwarder:
        forwarder = Forwarder(
            self._settings,
            self._broker,
            lease.source,
            self._producer,
            self.lease_times,
            self.want_positions.set,
        )
        self._forwarders[_lease_key(lease)] = self.by_name[lease.source.name] = forwarder
        log.info("taking the source's messages", extra={"source": lease.source.name})
        return forwarder

    def _remove_forwarder(self, key: LeaseKey) -> Forwarder:
        forwarder = self._forwarders.pop(key)
        del self.by_name[forwarder.source.name]
        log.info("no longer taking the source's messages", extra={"source": forwarder.source.name})
        return forwarder

    async def _read_unread_offsets(self) -> UnreadOffsets:
        try:
            unread = await asyncio.to_thread(read_unread_offsets, self._settings)
        except KafkaException as error:
            self._kafka_error = error.args[0].str()
            raise
        self._kafka_error = None
        if self._topic_id not in (None, unread.topic_id):
            self._restart_forwarders("the ingress topic has begun again")
        self._topic_id, self._is_replicated = unread.topic_id, unread.is_replicated
        return unread

    def _restart_forwarders(self, reason: str) -> None:
        """Drop all forwarders and the producer. `recover_in_flight` then starts new ones."""
        log.warning("starting over: %s", reason)
        for key in list(self._forwarders):
            self._remove_forwarder(key).abandon()
        self._producer.close()
        self._producer = IngressProducer(self._settings)
        self.want_recovery.set()

    async def _query(self, function: Callable[..., T], *arguments: Any) -> T:
        def call() -> T:
            with self._pool.connection() as connection:
                return function(connection, *arguments)

        return await asyncio.to_thread(call)
