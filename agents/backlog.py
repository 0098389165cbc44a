"""The backlog agent: keeps the Faust table of staged rows and bytes, and starts resumes.

The table has an entry for each lineage that is behind, and moves with its partition. Each commit
reports its lineages to the agent through a channel inside the process. When an entry falls below
its resume threshold, the agent asks Postgres to confirm the resume.

Postgres is the truth. A rebalance empties the channel, and a changelog may be lost, stale or
unreadable, so every sweep corrects the table through the same channel.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from faust import StreamT
from faust.types import EventT

from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App
from tidegate.holds.rules.backlog import Backlog
from tidegate.topics.kafka import BACKLOG_TABLE

# A new owner reads all that is not yet compacted before it ingests, so these bound a failover.
_FLUSH_SECONDS = 0.5
_WRITES_PER_FLUSH = 100
_SCAN_SECONDS = 2

_Change = tuple[int, bytes, Backlog | None]
"""A partition, a key and its new entry."""

_decode = msgspec.json.Decoder(Backlog).decode


@dataclass
class Update:
    """An event with new entries for one partition, by key. None removes an entry."""

    entries: dict[bytes, Backlog | None]


@dataclass
class Flush:
    """An event that has these entries of one partition written to the table."""

    keys: list[bytes]


class BacklogTable:
    """The Faust table behind a write cache, so that many changes cost one changelog record.

    Keys and values are bytes, so that no record of the changelog can fail a recovery.
    """

    def __init__(self, app: App, partitions: int) -> None:
        self._table = app.Table(
            BACKLOG_TABLE,
            key_type=bytes,
            value_type=bytes,
            partitions=partitions,
            on_changelog_event=self._on_recovered,
        )
        self._logged: dict[bytes, int] = {}
        """The partition of each key that the changelog has."""
        self._cache: dict[bytes, tuple[int, bytes | None]] = {}
        """The partition and value of each change that is not written yet, oldest first."""

    def get(self, key: bytes) -> Backlog | None:
        """Return the latest entry, or None if it is missing or unreadable."""
        value = self._cache[key][1] if key in self._cache else self._table.get(key)
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return _decode(value) if value else None
        return None

    def put(self, partition: int, key: bytes, entry: Backlog | None) -> None:
        """Change or remove an entry in the cache."""
        value = msgspec.json.encode(entry) if entry else None
        if value == self._table.get(key) and (value or key not in self._logged):
            self._cache.pop(key, None)
        else:
            self._cache[key] = partition, value

    def write(self, keys: Iterable[bytes]) -> None:
        """Move entries from the cache to the table. Call it on an event of their partition."""
        for key in self._cache.keys() & keys:
            partition, value = self._cache.pop(key)
            if value:
                self._table[key] = value
                self._logged[key] = partition
            else:
                self._logged.pop(key, None)
                # Faust logs the deletion even if it dropped the key from memory at a rebalance.
                with suppress(KeyError):
                    del self._table[key]

    def partitions_by_key(self, own: Iterable[int]) -> dict[bytes, int]:
        """Return the keys of these partitions, readable or not, each with its partition."""
        wanted = set(own)
        known = self._logged | {key: partition for key, (partition, _) in self._cache.items()}
        return {key: partition for key, partition in known.items() if partition in wanted}

    def oldest_unwritten(self, most: int) -> dict[int, list[bytes]]:
        """Return the keys that have been in the cache longest, by partition."""
        keys = defaultdict(list)
        for key, (partition, _) in islice(self._cache.items(), most):
            keys[partition].append(key)
        return keys

    def discard_unwritten(self) -> None:
        self._cache.clear()

    async def _on_recovered(self, event: EventT[Any]) -> None:
        message: Any = event.message
        if message.value is None:
            self._logged.pop(message.key, None)
        else:
            self._logged[message.key] = message.partition


class BacklogAgent:
    """Registers the table, its agent and its two timers, and sends the agent its events."""

    def __init__(self, app: App, partitions: int, start_resume: Callable[[Backlog], None]) -> None:
        self._app, self._partitions, self._start_resume = app, partitions, start_resume
        self._table = BacklogTable(app, partitions)
        self._channel = app.channel()
        self._reported: set[bytes] = set()
        """The keys that commits have reported since the last sweep began."""
        app.agent(self._channel, name="backlog")(self._keep_table)
        app.timer(_FLUSH_SECONDS, name="backlog-flush")(self._flush_cache)
        app.timer(_SCAN_SECONDS, name="backlog-scan")(self._scan_table)
        # Another worker may have these partitions now. The sweep that follows restores the rest.
        app.after_rebalance.append(self._table.discard_unwritten)

    async def report(self, backlogs: list[Backlog]) -> None:
        """Send the agent the lineages of a transaction that has committed."""
        if backlogs:
            self._reported.update(map(_key, backlogs))
            await self._send_updates(self._changes(backlogs))

    def begin_correction(self) -> None:
        """Note that a sweep is about to read Postgres, so that later reports win over it."""
        self._reported.clear()

    async def correct(self, backlogs: list[Backlog]) -> None:
        """Make the table equal `backlogs`, which is all that Postgres has for this worker."""
        known = self._table.partitions_by_key(self._app.ingress_partitions)
        stale = [(known[key], key, None) for key in known.keys() - map(_key, backlogs)]
        changes = [*stale, *self._changes(backlogs)]
        await self._send_updates(each for each in changes if each[1] not in self._reported)

    async def _keep_table(self, stream: StreamT[Update | Flush]) -> None:
        """The agent. Faust logs a write to the partition of the event that is being handled."""
        async for event in stream.events():
            match event.value:
                case Update(entries):
                    for key, entry in entries.items():
                        if entry and entry.may_resume and _has_fallen(entry, self._table.get(key)):
                            self._start_resume(entry)
                        self._table.put(event.message.partition, key, entry)
                case Flush(keys):
                    self._table.write(keys)

    async def _flush_cache(self) -> None:
        """Have the agent write the oldest changes, unless the producer is behind."""
        room = max(0, _WRITES_PER_FLUSH - self._app.producer.buffer.size)
        for partition, keys in self._table.oldest_unwritten(room).items():
            await self._send(partition, Flush(keys))

    async def _scan_table(self) -> None:
        """Set the gauges, and start again each resume that has not happened.

        Such a lineage waits for room in its source, which any worker's replay may make.
        """
        keys = self._table.partitions_by_key(self._app.ingress_partitions)
        entries = [entry for key in keys if (entry := self._table.get(key))]
        metrics.show_backlogs(entries)
        for entry in entries:
            if entry.may_resume:
                self._start_resume(entry)

    def _changes(self, backlogs: list[Backlog]) -> Iterator[_Change]:
        for each in backlogs:
            yield each.partition % self._partitions, _key(each), None if each.cleared else each

    async def _send_updates(self, changes: Iterable[_Change]) -> None:
        updates = defaultdict[int, Update](lambda: Update({}))
        for partition, key, entry in changes:
            updates[partition].entries[key] = entry
        for partition, update in updates.items():
            await self._send(partition, update)

    async def _send(self, partition: int, event: Update | Flush) -> None:
        """Send an event to the agent, unless its partition is no longer this worker's."""
        if partition in self._app.ingress_partitions:
            await self._channel.send(value=event, partition=partition)


def _has_fallen(entry: Backlog, previous: Backlog | None) -> bool:
    """Whether an entry has just fallen below its threshold, or to nothing, which always resumes."""
    if previous is None or not previous.may_resume:
        return True
    return previous.staged_bytes > 0 and entry.staged_bytes == 0


def _key(backlog: Backlog) -> bytes:
    return b"%d" % backlog.lineage_id
