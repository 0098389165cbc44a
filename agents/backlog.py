"""The Faust table of staged rows and bytes for each lineage that is behind.

It moves with its partitions, feeds the gauges, and starts a resume. Postgres is the truth: every
sweep corrects the table, so it outlives a changelog that is lost, stale or unreadable.
"""

from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from faust.types import EventT

from tidegate.agents.runtime.driver import App
from tidegate.lineage.backlog import Backlog
from tidegate.store.lineages import Share
from tidegate.topics.kafka import BACKLOG_TABLE

# A new owner reads all that is not yet compacted before it ingests, so this bounds a failover.
_WRITES_AT_ONCE = 100

_decode = msgspec.json.Decoder(Backlog).decode


class BacklogTable:
    """Keys and values are bytes, so that no record of the changelog can fail a recovery."""

    def __init__(self, app: App, partitions: int) -> None:
        self._app, self._partitions = app, partitions
        self._table = app.Table(
            BACKLOG_TABLE,
            key_type=bytes,
            value_type=bytes,
            partitions=partitions,
            on_changelog_event=self._on_recovered,
        )
        self._partition_of: dict[bytes, int] = {}
        self._unlogged: dict[bytes, int] = {}

    @property
    def _entries(self) -> MutableMapping[bytes, bytes]:
        # Writing through the table itself works only while an agent is on an event.
        entries: MutableMapping[bytes, bytes] = self._table.data
        return entries

    def update(self, backlogs: Iterable[Backlog]) -> None:
        for backlog in backlogs:
            entry = None if backlog.cleared else msgspec.json.encode(backlog)
            if entry != self._entries.get(key := _key(backlog)):
                self._put(key, entry, backlog.partition % self._partitions)

    def reconcile(self, backlogs: list[Backlog], share: Share) -> None:
        """`backlogs` is all that Postgres has for the share."""
        for key in self._partition_of.keys() - map(_key, backlogs):
            partition = self._partition_of.pop(key)
            if self._entries.pop(key, None) is not None and partition in share.partitions:
                self._unlogged[key] = partition
        self.update(backlogs)

    def backlogs(self) -> list[Backlog]:
        readable = []
        for entry in self._entries.values():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                readable.append(_decode(entry))
        return readable

    def log_changes(self) -> None:
        """Call it twice a second. An entry that changed many times meanwhile is logged once."""
        if not (own := self._app.ingress_partitions):
            return
        room = max(0, _WRITES_AT_ONCE - self._app.producer.buffer.size)
        for key in list(islice(self._unlogged, room)):
            if (partition := self._unlogged.pop(key)) in own:
                self._table.send_changelog(partition, key, self._entries.get(key))
            else:
                # Were the partition to come back, it would pass for logged.
                self._entries.pop(key, None)

    async def _on_recovered(self, event: EventT[Any]) -> None:
        message: Any = event.message
        self._partition_of[message.key] = message.partition

    def _put(self, key: bytes, entry: bytes | None, partition: int) -> None:
        if entry is None:
            del self._entries[key]
        else:
            self._entries[key] = entry
        self._partition_of[key] = self._unlogged[key] = partition


def _key(backlog: Backlog) -> bytes:
    return b"%d" % backlog.lineage_id
