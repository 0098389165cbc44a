"""Which of a source's records are in Kafka and not yet processed. No I/O and no clock.

The total follows from the records' offsets, so whatever says how far a partition is done also
corrects it: there is no counter that a lost message could leave too high.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.sources.leases import Position


class RecordMetadata(NamedTuple):
    """Where a record is in the ingress topic, when Kafka appended it, and its payload's size."""

    partition: int
    offset: int
    appended_at: int
    size: int


class InFlight:
    """One source's unprocessed records by partition, with their count and total size."""

    def __init__(self) -> None:
        self._partitions: defaultdict[int, deque[RecordMetadata]] = defaultdict(deque)
        self._positions: Mapping[int, Position] = {}
        self.bytes = 0
        self.records = 0

    def add(self, record: RecordMetadata) -> None:
        """Count a record that Kafka has confirmed, unless a worker has already processed it.

        Add each partition's records in order.
        """
        if not self._processed(record):
            self._partitions[record.partition].append(record)
            self.bytes += record.size
            self.records += 1

    def advance(self, positions: Mapping[int, Position]) -> None:
        """Release the records below the positions that workers have committed to Postgres."""
        self._positions = positions
        for records in self._partitions.values():
            while records and self._processed(records[0]):
                self._release(records)

    def skip(self, floors: Mapping[int, int]) -> None:
        """Release the records below these offsets, where no worker will read again."""
        for partition, records in self._partitions.items():
            while records and records[0].offset < floors.get(partition, 0):
                self._release(records)

    def ends(self) -> dict[int, int]:
        """Return the least end offset that each partition has if Kafka still has its records."""
        return {p: records[-1].offset + 1 for p, records in self._partitions.items() if records}

    def _processed(self, record: RecordMetadata) -> bool:
        # Time comes first, since offsets begin again when Kafka loses its data.
        position = self._positions.get(record.partition)
        return position is not None and (record.appended_at, record.offset) < position

    def _release(self, records: deque[RecordMetadata]) -> None:
        self.bytes -= records.popleft().size
        self.records -= 1
