"""Faust's Kafka driver, adapted so that no record of the ingress topic can be lost.

Left alone, Faust commits past a record whose agent failed, and drops fetched records around a
rebalance. Here the offsets that it commits are the inbox's, and a fetch that does not reach the
agent is fetched again. Reading starts from the checkpoints in Postgres, which can be behind
Kafka's committed offsets. A whole fetch travels as one event, since Faust costs more per event
than the rest of the worker does per small batch.

Only this file uses private parts of Faust: `_getmany` and `_filter_committable_offsets`.
tests/agents/test_private_apis.py fails when an upgrade changes one, or a hook that is overridden.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import faust
from aiokafka.errors import IllegalStateError, KafkaError, KafkaTimeoutError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from tidegate.agents.runtime import libraries  # noqa: F401
from tidegate.agents.runtime.inbox import Inbox
from tidegate.agents.runtime.service import PostgresService
from tidegate.ingest.store.checkpoints import Checkpoints
from tidegate.lineages.store import Share
from tidegate.schemas.ingress import Uplink, read_uplink
from tidegate.topics.kafka import INGRESS

_HANDOVER_SECONDS = 1


@dataclass
class Fetch:
    """One partition's records from one fetch, on their way to the ingest agent."""

    uplinks: list[Uplink]
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    def claim(self) -> list[Uplink]:
        """Take the records. A second call gets none."""
        uplinks, self.uplinks = self.uplinks, []
        self.settled.set()
        return uplinks


class WholeFetches(faust.Schema[Any, Any]):
    """Hands the agent a `Fetch` as it is, with no decoding."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


def is_outage(error: BaseException | None) -> bool:
    """Whether an error, or its cause, says only that Kafka has not answered in time."""
    if isinstance(error, KafkaError) and (error.retriable or isinstance(error, KafkaTimeoutError)):
        return True
    return error is not None and is_outage(error.__cause__)


class _Consumer(stock.Consumer):
    app: "App"
    logger = stock.logger

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.callback = partial(_deliver, self.callback)
        self._in_transit: dict[TP, Fetch] = {}
        self._started_from: Checkpoints | None = None
        """What the ingress partitions were last sought to, or None if they must be sought again."""
        self._group_offsets: dict[TP, int] = {}
        """What the consumer group has committed."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing. Faust would warn of every partition that is merely quiet."""

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.app.forget_place()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.app.forget_place()
        await super().on_partitions_assigned(assigned, generation_id)

    def drop_in_transit(self) -> None:
        """Drop the records that the agent has not claimed, and those still being fetched."""
        self._started_from = None
        while self._in_transit:
            self._in_transit.popitem()[1].claim()

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        await self._await_handover()
        if self._started_from is None:
            await self._seek_to_checkpoints()
        if rewinds := self.app.inbox.take_rewinds():
            await self._seek_back(rewinds)
        wanted, started_from = set(active_partitions or ()), self._started_from
        if started_from is None or self.app.inbox.full:
            wanted, timeout = {tp for tp in wanted if tp.topic != INGRESS.name}, 0.02
        if not wanted:  # aiokafka reads an empty list as all partitions.
            await asyncio.sleep(0.02)
            return {}
        fetched = dict(await super()._getmany(wanted, timeout))
        for tp in [tp for tp in fetched if tp.topic == INGRESS.name]:
            # If the place was lost meanwhile, the next call seeks back to these records.
            if (records := fetched.pop(tp)) and started_from and self._started_from is started_from:
                self._in_transit[tp] = Fetch([_uplink(record) for record in records])
                fetched[tp] = [replace(records[-1], value=self._in_transit[tp])]
        return fetched

    async def _seek_back(self, offsets: Mapping[int, int]) -> None:
        """Fetch again what the inbox dropped, except from partitions that have been reassigned."""
        for partition, offset in offsets.items():
            if (tp := TP(INGRESS.name, partition)) in self.assignment():
                await self._seek_or_start_over({tp: offset})

    async def _seek_to_checkpoints(self) -> None:
        """Start every ingress partition from Postgres's checkpoint, as soon as that is known."""
        app, checkpoints = self.app, self.app.checkpoints
        if checkpoints is None or app.rebalancing or not self.flow_active:
            return
        starts = {
            tp: checkpoints.start_offset(tp.partition, self._group_offsets.get(tp, 0))
            for tp in self.assignment()
            if tp.topic == INGRESS.name
        }
        app.inbox.start_at({tp.partition: at for tp, at in starts.items()}, checkpoints.incarnation)
        app.on_place_changed()
        self._started_from = checkpoints
        await self._seek_or_start_over(starts)

    async def _seek_or_start_over(self, offsets: Mapping[TP, int]) -> None:
        try:
            await self.seek_wait(offsets)
        except IllegalStateError:  # A rebalance has taken a partition away.
            self._started_from = None

    async def _await_handover(self) -> None:
        """Wait for the agent to claim the last fetch, and rewind to whatever Faust dropped."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HANDOVER_SECONDS):
                for fetch in list(self._in_transit.values()):
                    await fetch.settled.wait()
        while self._in_transit:
            tp, fetch = self._in_transit.popitem()
            if (dropped := fetch.claim()) and tp in self.assignment():
                await self._seek_or_start_over({tp: dropped[0].offset})

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Let Faust seek to Kafka's offsets. The next fetch then seeks to the checkpoints."""
        try:
            committed = await super().seek_to_committed()
            self._group_offsets = {tp: offset for tp, offset in committed.items() if offset}
            return committed
        finally:
            self.drop_in_transit()

    def _filter_committable_offsets(self, tps: Iterable[TP]) -> dict[TP, int]:
        offsets = super()._filter_committable_offsets(tps)
        for partition, offset in self.app.inbox.durable_offsets().items():
            if offset != self._group_offsets.get(tp := TP(INGRESS.name, partition), 0):
                offsets[tp] = self._group_offsets[tp] = offset
        return offsets


class _Transport(stock.Transport):
    Consumer = _Consumer


class App(faust.App):
    """A Faust app that commits the inbox's offsets."""

    logger = stock.logger

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.transport = _Transport(self.conf.broker_consumer, self)
        self.inbox = Inbox()
        self.checkpoints: Checkpoints | None = None
        """Where to start reading the ingress topic. None of it is fetched until this is set."""
        self.on_place_changed: Callable[[], None] = lambda: None
        """Called when the checkpoints are to be read, or new offsets are to be saved."""
        self.services: list[PostgresService] = []
        self.after_rebalance: list[Callable[[], None]] = []
        """Called in order, once the table is recovered and the streams flow again."""

    def add_services(self, *services: PostgresService) -> None:
        """Make services part of the app. `app.service` would hold them back until recovery ends."""
        for service in services:
            self.add_dependency(service)
            self.services.append(service)

    def forget_place(self) -> None:
        """Drop every record that is not yet durable, and read again from fresh checkpoints."""
        self.checkpoints = None
        cast(_Consumer, self.consumer).drop_in_transit()
        self.inbox.clear()
        self.on_place_changed()

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        for callback in self.after_rebalance:
            callback()

    @property
    def share(self) -> Share:
        """The lineages that this worker replays and sweeps: those of its partitions."""
        return Share(self.ingress_partitions, self.conf.topic_partitions)

    @property
    def ingress_partitions(self) -> list[int]:
        """The ingress partitions that this worker has. It has none during a rebalance."""
        if self.rebalancing or not self.started:
            return []
        return sorted(
            tp.partition for tp in self.assignor.assigned_actives() if tp.topic == INGRESS.name
        )

    @property
    def failure(self) -> BaseException | None:
        """Why a vital service crashed, if one has. Faust would carry on without it."""
        tables: Any = self.tables
        # A crash of the fetcher marks the consumer too.
        services: list[Any] = [self, self.consumer, tables.recovery, self.producer]
        return next((each.crash_reason for each in services + self.services if each.crashed), None)

    async def on_first_start(self) -> None:
        """Create no folders. Nothing is kept on disk, so a worker runs on a read-only one."""


async def _deliver(callback: Callable[[Message], Awaitable[Any]], message: Message) -> None:
    """Pass a message on to its stream, or drop it if a rebalance empties that stream meanwhile.

    Faust cancels a wait for room in a full stream then, which would end its fetcher.
    """
    with suppress(asyncio.CancelledError):
        await callback(message)


def _uplink(record: Any) -> Uplink:
    place = (record.partition, record.offset, record.timestamp)
    return read_uplink(record.key, record.value, record.headers, *place)
