"""Records that are fetched and not yet durable, handed out so that sources get equal shares."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from tidegate.agents.runtime.backoff import SourceBackoff
from tidegate.schemas.compact import expanded_size
from tidegate.schemas.ingress import Uplink

MAX_BYTES = 48_000_000
TURN_BYTES = 1_000_000
LONE_TURN_BYTES = 3_000_000
"""The size of a turn while no other source has anything here."""
# What a record costs beside its payload, in memory and in work.
_OVERHEAD = 1500


@dataclass(eq=False)
class Turn:
    """One transaction's records, all of one source.

    No other transaction takes the source's records of these partitions until this one ends.
    """

    source: str
    records: dict[int, list[Uplink]]
    incarnation: str | None = None
    """The incarnation of the database that is known to have every record before these."""

    @property
    def uplinks(self) -> list[Uplink]:
        return list(chain.from_iterable(self.records.values()))


class Inbox:
    """Queues records by source and partition, and keeps each until its turn is `done`.

    It does no I/O, and belongs to one thread.
    """

    def __init__(self) -> None:
        self._queues: dict[str, dict[int, deque[Uplink]]] = {}
        """By source and partition, with the most recently served last."""
        self._turns: set[Turn] = set()
        self._ends: dict[int, int] = {}
        self._bytes = 0
        self._newest: dict[tuple[str, int], tuple[int, int]] = {}
        """The offset and time of the last record that was kept, by source and partition."""
        self._shed: dict[tuple[str, int], int] = {}
        """From which offset on records were dropped, to be fetched again."""
        self.skipped_to: dict[int, int] = {}
        """By partition, the last record that came in place of earlier ones that Kafka lacks."""
        self.backoff = SourceBackoff("ingest")
        self._incarnation: str | None = None

    @property
    def full(self) -> bool:
        return self._bytes >= MAX_BYTES

    @property
    def empty(self) -> bool:
        return not self._queues

    def add(self, uplink: Uplink) -> None:
        """Queue a record, unless it is shed, or comes again only for another source's sake."""
        if uplink.offset > self._ends.get(uplink.partition, uplink.offset):
            self.skipped_to[uplink.partition] = uplink.offset
        key, self._ends[uplink.partition] = (uplink.source, uplink.partition), uplink.offset + 1
        offset, appended_at = self._newest.get(key, (-1, 0))
        if key in self._shed or (uplink.offset <= offset and uplink.appended_at <= appended_at):
            return
        self._newest[key] = (uplink.offset, max(appended_at, uplink.appended_at))
        queues = self._queues.setdefault(uplink.source, {})
        queues.setdefault(uplink.partition, deque()).append(uplink)
        self._bytes += _weight(uplink)

    def take(self) -> Turn | None:
        """Start a turn for the source that has waited longest, preferring one that has none.

        The sources that fail share one turn at a time, so that a lane is left for the others.
        """
        busy, failing = {turn.source for turn in self._turns}, self.backoff.problems.keys()
        skip = self.backoff.resting | (set() if busy.isdisjoint(failing) else failing)
        most = TURN_BYTES if len(self._queues) > 1 else LONE_TURN_BYTES
        for source in sorted(self._queues, key=busy.__contains__):
            if source in skip:
                continue
            claimed = {p for turn in self._turns if turn.source == source for p in turn.records}
            records = self._first_records(self._queues[source], claimed, most)
            # A second transaction for a source costs more than it gains, unless it is a large one.
            size = sum(map(_weight, chain.from_iterable(records.values())))
            if records and (source not in busy or size >= TURN_BYTES // 4):
                queues = self._queues[source] = self._queues.pop(source)
                for partition in records:
                    queues[partition] = queues.pop(partition)
                self._turns.add(turn := Turn(source, records, self._incarnation))
                return turn
        return None

    def done(self, turn: Turn) -> None:
        """End a turn whose records are in Postgres, and drop them."""
        self._turns.remove(turn)
        self.backoff.forget(turn.source)
        queues = self._queues.get(turn.source, {})
        for partition, records in turn.records.items():
            queue = queues.get(partition)
            if queue and queue[0] is records[0]:  # Not so after `clear`.
                self._bytes -= sum(_weight(queue.popleft()) for _ in records)
                if not queue:
                    del queues[partition]
        if not queues:
            self._queues.pop(turn.source, None)

    def give_back(self, turn: Turn, error: Exception | None = None) -> None:
        """End a failed turn. Its records are handed out again, after a delay if it says why."""
        self._turns.remove(turn)
        if error and turn.source in self._queues:
            self.backoff.record_failure(turn.source, error)
            if self.full:
                self._shed_records(turn.source)

    def take_rewinds(self) -> dict[int, int]:
        """Return where to fetch again from, by partition, for the shed sources that work again.

        The caller must seek there before it adds another record.
        """
        rewinds: dict[int, int] = {}
        for (source, partition), offset in list(self._shed.items()):
            if partition not in self._queues.get(source, ()):
                del self._shed[source, partition]
                rewinds[partition] = self._ends[partition] = min(offset, self._ends[partition])
        return rewinds

    def clear(self) -> None:
        """Drop every record, at a rebalance. Kafka hands out again whatever was not committed."""
        self._queues, self._ends, self._bytes = {}, {}, 0
        self._newest, self._shed, self.skipped_to = {}, {}, {}
        self.backoff.keep_only(())

    def start_at(self, offsets: Mapping[int, int], incarnation: str) -> None:
        """Drop every record, and expect those from these offsets on, by partition."""
        self.clear()
        self._ends, self._incarnation = dict(offsets), incarnation

    def durable_offsets(self) -> dict[int, int]:
        """For each partition, the offset below which every record is in Postgres."""
        offsets = dict(self._ends)
        for first in self._heads():
            offsets[first.partition] = min(offsets[first.partition], first.offset)
        for (_, partition), offset in self._shed.items():
            offsets[partition] = min(offsets[partition], offset)
        return offsets

    def next_records(self) -> list[tuple[str, int, int]]:
        """Return the source, partition and offset of each record that is first in its queue."""
        return [(first.source, first.partition, first.offset) for first in self._heads()]

    def _shed_records(self, source: str) -> None:
        """Make room for the other sources. Each partition's first record stays, to try again."""
        claimed = {p for turn in self._turns if turn.source == source for p in turn.records}
        for partition, queue in self._queues[source].items():
            if partition not in claimed and len(queue) > 1:
                self._shed[source, partition] = queue[1].offset
                self._newest[source, partition] = (queue[0].offset, queue[0].appended_at)
                while len(queue) > 1:
                    self._bytes -= _weight(queue.pop())

    def _heads(self) -> list[Uplink]:
        return [queue[0] for queues in self._queues.values() for queue in queues.values()]

    @staticmethod
    def _first_records(
        queues: dict[int, deque[Uplink]], claimed: set[int], most: int
    ) -> dict[int, list[Uplink]]:
        records: dict[int, list[Uplink]] = {}
        size = 0
        for partition in [each for each in queues if each not in claimed]:
            if size >= most:
                break
            taken = records[partition] = []
            for uplink in queues[partition]:
                taken.append(uplink)
                if (size := size + _weight(uplink)) >= most:
                    break
        return records


def _weight(uplink: Uplink) -> int:
    return expanded_size(uplink.payload, LONE_TURN_BYTES) + _OVERHEAD
