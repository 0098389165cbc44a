"""The Faust table of staged rows and bytes for each lineage that is behind.

It moves with its partitions, feeds the gauges, and starts a resume. Postgres is the truth: every
sweep corrects the table, which also rebuilds it after its changelog is lost.
"""

import asyncio
from collections.abc import Iterable, MutableMapping
from typing import Any

import msgspec

from tidegate.agents.driver import App
from tidegate.lineage.backlog import Backlog
from tidegate.store.lineages import Share
from tidegate.topics.kafka import BACKLOG_TABLE

_WRITES_AT_ONCE = 50


class BacklogTable:
    def __init__(self, app: App, partitions: int) -> None:
        self._app, self._partitions = app, partitions
        self._table = app.Table(BACKLOG_TABLE, key_type=str, partitions=partitions)
        self._unlogged: dict[str, int] = {}

    @property
    def _entries(self) -> MutableMapping[str, Any]:
        # Writing through the table itself works only while an agent is on an event.
        entries: MutableMapping[str, Any] = self._table.data
        return entries

    def update(self, backlogs: Iterable[Backlog]) -> None:
        for backlog in backlogs:
            key = str(backlog.lineage_id)
            entry = None if backlog.cleared else msgspec.json.decode(msgspec.json.encode(backlog))
            if entry != self._entries.get(key):
                self._put(key, entry, backlog.partition)

    def reconcile(self, backlogs: list[Backlog], share: Share) -> None:
        """`backlogs` is all that Postgres has for the share."""
        for key in self._entries.keys() - {str(each.lineage_id) for each in backlogs}:
            partition = self._entries[key]["partition"]
            if partition % share.of in share.partitions:
                self._put(key, None, partition)
            else:
                del self._entries[key]
        self.update(backlogs)

    def backlogs(self) -> list[Backlog]:
        return msgspec.convert(list(self._entries.values()), list[Backlog])

    async def log_changes(self) -> None:
        """An entry that changed many times since the last call is logged once."""
        while self._unlogged and (own := self._app.ingress_partitions):
            if self._app.producer.buffer.size < _WRITES_AT_ONCE:
                key, partition = self._unlogged.popitem()
                entry = self._entries.get(key)
                if partition in own:
                    self._table.send_changelog(
                        partition, key, entry, "json", "json" if entry else "raw"
                    )
            else:
                await asyncio.sleep(0.01)

    def _put(self, key: str, entry: dict[str, Any] | None, partition: int) -> None:
        if entry is None:
            self._entries.pop(key, None)
        else:
            self._entries[key] = entry
        self._unlogged[key] = partition % self._partitions
