"""Maintains the broker and deletes old history, in a thread of every API and connector process.

Both roles do it, because queues fill just when the connectors are down.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tidegate.background import BackgroundLoop
from tidegate.connectors.rabbitmq.definitions import SOURCE_QUEUES, session_queue
from tidegate.connectors.rabbitmq.management import RabbitMQ, managed_broker
from tidegate.connectors.rabbitmq.overflow import (
    FullQuorumQueues,
    Publishers,
    count_overflows,
    note_too_large,
)
from tidegate.connectors.rabbitmq.repair import recover_accounts, remove_forwarding, repair
from tidegate.db.connections import Connection, Pool
from tidegate.db.periodic_tasks import claim_task, delete_old_history
from tidegate.revocations.rules import Run
from tidegate.revocations.store import require_checked
from tidegate.rotation import steps as rotation
from tidegate.settings import Settings
from tidegate.sources.store import Depth, all_sources, record_depths

log = logging.getLogger(__name__)

_ROUND_SECONDS = 3
_BUSY_ROUND_SECONDS = 0.7
_POSTGRES_WAIT_SECONDS = 2
_INSPECT_SECONDS = 5
_DELETE_HISTORY_SECONDS = 60
_REPAIR_SECONDS = 300
_OLD_PASSWORDS_SECONDS = 60
_REFUSALS_A_ROUND = 2000


@contextmanager
def maintain_broker(settings: Settings, pool: Pool) -> Iterator[RabbitMQ | None]:
    """Run the maintenance for the length of the block, and share its client for the broker."""
    loop = BackgroundLoop("broker maintenance has to wait", retry_seconds=_ROUND_SECONDS)
    with managed_broker(settings) as broker:
        rounds = loop.run(_Maintenance(settings, pool, broker).step)
        threading.Thread(target=asyncio.run, args=[rounds], name="maintenance", daemon=True).start()
        try:
            yield broker
        finally:
            loop.stopping.set()


class _Maintenance:
    def __init__(self, settings: Settings, pool: Pool, broker: RabbitMQ | None) -> None:
        self._settings, self._pool, self._broker = settings, pool, broker
        self._publishers = Publishers(broker) if broker else None
        self._uncounted: Counter[str] = Counter()
        self._full_queues = FullQuorumQueues()
        self._due: dict[str, float] = {}
        self._rotating_until = 0.0
        self._repaired_in: Run | None = None
        """Each process repairs at once when it starts, and when Postgres may have gone back."""

    async def step(self) -> float:
        """Run one round. It blocks, so it needs an event loop of its own."""
        return _BUSY_ROUND_SECONDS if self._run_due_tasks() else _ROUND_SECONDS

    def _run_due_tasks(self) -> bool:
        """Handle overflows, run the periodic tasks that are due, and return whether it is busy."""
        broker, publishers = self._broker, self._publishers
        refusals = broker.take_refusals(_REFUSALS_A_ROUND) if broker else []
        self._uncounted.update(refusal.queue for refusal in refusals or [])
        if publishers is not None:
            # Before anything that needs Postgres, whose absence is one way to fill a queue.
            publishers.add(refusals or [])
            publishers.disconnect()
        is_busy = bool(refusals or publishers)
        with self._pool.connection(_POSTGRES_WAIT_SECONDS) as connection:
            run = require_checked(connection)  # Or the repair would bring revoked accounts back.
            if self._uncounted:
                count_overflows(connection, self._uncounted)
            if refusals:
                note_too_large(connection, refusals)
            if self._claim_if_due(connection, "forget", _DELETE_HISTORY_SECONDS):
                settings = self._settings
                delete_old_history(
                    connection, settings.metrics_retention_hours, settings.audit_retention_hours
                )
            if broker:
                due = self._claim_if_due(connection, "repair", _REPAIR_SECONDS)
                if due or refusals is None or run != self._repaired_in:
                    recover_accounts(broker, connection)
                    self._repaired_in = run
                    repair(self._settings, broker, connection)
                if self._claim_if_due(connection, "inspect", _INSPECT_SECONDS):
                    remove_forwarding(broker)
                if self._claim_if_due(connection, "measure", _BUSY_ROUND_SECONDS):
                    is_busy |= self._measure_queues(broker, connection)
                if self._claim_if_due(connection, "old_passwords", _OLD_PASSWORDS_SECONDS):
                    rotation.request_old(connection)
                if rotation.advance(connection, broker):
                    self._rotating_until = time.monotonic() + _ROUND_SECONDS
        return is_busy or time.monotonic() < self._rotating_until

    def _claim_if_due(self, connection: Connection, task: str, seconds: float) -> bool:
        """Claim a periodic task for this process. Postgres keeps its name, so do not change it."""
        if time.monotonic() < self._due.get(task, 0):
            return False
        self._due[task] = time.monotonic() + seconds
        return claim_task(connection, task, seconds)

    def _measure_queues(self, broker: RabbitMQ, connection: Connection) -> bool:
        """Record each source's queue depth, act on full quorum queues, and say if any is behind."""
        sources = {session_queue(source.client_id): source for source in all_sources(connection)}
        depths, refusing = [], []
        # The cap counts only ready messages.
        columns = ("message_bytes_ready", "messages_ready", "messages_unacknowledged")
        for queue in broker.queues([SOURCE_QUEUES], *columns):
            if source := sources.get(queue["name"]):
                depth = Depth(
                    source_id=source.id,
                    bytes=queue.get("message_bytes_ready", 0),
                    messages=queue.get("messages_ready", 0),
                    unacknowledged=queue.get("messages_unacknowledged", 0),
                )
                depths.append(depth)
                is_quorum = queue["type"] == "quorum"
                if is_quorum and self._full_queues.observe(source, depth, time.monotonic()):
                    refusing.append(source.name)
                    self._uncounted[queue["name"]] += 1
        record_depths(connection, depths)
        if self._publishers is not None:
            self._publishers.add_sources(refusing)
        return any(depth.messages for depth in depths)
