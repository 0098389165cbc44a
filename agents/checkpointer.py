"""The checkpoint service: keeps the worker's place in the ingress topic in Postgres.

Postgres can go back in time, by a failover to a replica that was behind or by a restore, while
Kafka does not. The checkpoints go back with the rows, so reading from them ingests again exactly
what was lost.
"""

import asyncio
import logging
from collections.abc import Callable

from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.service import PostgresService
from tidegate.errors import Unavailable
from tidegate.ingest.store import checkpoints
from tidegate.settings import Settings
from tidegate.topics.cluster import first_offsets, topic_ids
from tidegate.topics.kafka import INGRESS

log = logging.getLogger(__name__)

_SAVE_SECONDS = 1


class Checkpointer(PostgresService):
    """Reads the checkpoints when the app has none, and otherwise saves the inbox's offsets."""

    def __init__(
        self, app: App, settings: Settings, on_new_incarnation: Callable[[], None]
    ) -> None:
        super().__init__("checkpoint", settings)
        self._app, self._on_new_incarnation = app, on_new_incarnation
        self._topic_id: str | None = None
        self._firsts: dict[int, int] | None = None
        self._saved: dict[int, int] = {}
        app.on_place_changed = self.wake.set

    async def step(self) -> float:
        app, topic_id = self._app, await self._ingress_topic_id()
        if app.checkpoints is None:
            if self._firsts is None:  # Only a new worker, or a restored Postgres, is days behind.
                self._firsts = await asyncio.to_thread(first_offsets, self.settings, INGRESS.name)
            app.checkpoints = await self.call(checkpoints.read, topic_id, self._firsts)
            self._saved = dict(app.checkpoints.offsets)
            return _SAVE_SECONDS
        moved = dict(app.inbox.durable_offsets().items() - self._saved.items())
        incarnation, skipped_to = app.checkpoints.incarnation, dict(app.inbox.skipped_to)
        if await self.call(checkpoints.save, incarnation, topic_id, moved, skipped_to):
            self._saved |= moved
        else:
            log.warning("Postgres was restarted or replaced: reading again from its checkpoints")
            self._firsts = None
            app.forget_place()
            self._on_new_incarnation()
        return _SAVE_SECONDS

    async def _ingress_topic_id(self) -> str:
        """Ask Kafka only once. The worker exits if the id changes."""
        if self._topic_id is None:
            self._topic_id = (await asyncio.to_thread(topic_ids, self.settings))[INGRESS.name]
        if self._topic_id is None:
            raise Unavailable(f"Kafka has no topic {INGRESS.name}")
        return self._topic_id
