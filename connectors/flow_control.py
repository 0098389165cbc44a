"""Flow control for one source: what is in Kafka, what may follow, and the broker's window.

No I/O: the time is passed in.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.sources.leases import Position
from tidegate.sources.rules import Policy

MAX_WINDOW = 256
_MAX_BYTES = 10_000_000
_PERIOD_TICKS = 30

_MAX_RECORDS = 50_000
_BURST_SECONDS = 0.1


class RecordMetadata(NamedTuple):
    """Where a record is in the ingress topic, when Kafka appended it, and its payload's size."""

    partition: int
    offset: int
    appended_at: int
    size: int
    sent_at: float = 0
    """When this connector sent it, or learned of it, on the monotonic clock."""


class InFlight:
    """One source's unprocessed records by partition, with their count and total size.

    The total follows from the records' offsets. So any news of how far a partition is done also
    corrects it, and there is no counter that a lost message could leave too high.
    """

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

    def oldest(self) -> RecordMetadata | None:
        heads = (records[0] for records in self._partitions.values() if records)
        return min(heads, key=lambda record: record.sent_at, default=None)

    def ends(self) -> dict[int, int]:
        """Return the least end offset that each partition has if Kafka still has its records."""
        return {p: records[-1].offset + 1 for p, records in self._partitions.items() if records}

    def _processed(self, record: RecordMetadata) -> bool:
        # The time counts too, since offsets begin again when Kafka loses its data.
        appended_at, next_offset = self._positions.get(record.partition, (0, 0))
        return record.offset < next_offset and record.appended_at <= appended_at

    def _release(self, records: deque[RecordMetadata]) -> None:
        self.bytes -= records.popleft().size
        self.records -= 1


class ReceiveWindow:
    """Sizes one source's window, so that what is sent ahead stays within `limit` bytes.

    A queue's cap does not count those messages. MQTT limits them only by number, and fixes that
    number when a connection opens. So the window follows the size of the source's messages, and the
    forwarder connects again to change it.

    It stays at one until it has seen a message. It aims at half the limit, so that sizes can vary.
    Sizes can also jump, so under a small cap only a busy source gets a large window.
    """

    def __init__(self, queue_bytes: int) -> None:
        self.apply_cap(queue_bytes)
        self._size = 1
        self._busy, self._ticks, self._period_messages = False, 0, 0
        self.bytes = 0
        """What the current connection has delivered, and has had no acknowledgement for."""
        self._unacknowledged: deque[int] = deque()
        self._start_sample(1)

    def apply_cap(self, queue_bytes: int) -> None:
        """Set the limit to a fifth of the queue's cap, and at most 10 MB."""
        self.limit = min(queue_bytes // 5, _MAX_BYTES)

    @property
    def size(self) -> int:
        """The window that the next connection should have."""
        if self._busy:
            return self._size
        return min(self._size, max(2, MAX_WINDOW * self.limit // _MAX_BYTES))

    @property
    def messages(self) -> int:
        return len(self._unacknowledged)

    @property
    def overrun(self) -> bool:
        """Whether so much is sent ahead that the connection must close without waiting."""
        return self.messages > 1 and self.bytes > self.limit * 1.5

    def tick(self) -> None:
        """Count a second. A source is busy until a period of 30 has fewer than 256 messages."""
        self._ticks += 1
        if self._ticks == _PERIOD_TICKS:
            self._busy = self._period_messages >= MAX_WINDOW
            self._ticks = self._period_messages = 0

    def sample(self, size: int) -> None:
        """Note a message of any QoS, and resize once a sample shows a twofold change."""
        self._period_messages += 1
        self._busy |= self._period_messages >= MAX_WINDOW
        self._sampled_bytes += size
        self._sampled += 1
        if self._sampled == self._sample_length:
            fits = self._fit(self._sampled_bytes / self._sampled)
            if fits == MAX_WINDOW or not self._size / 2 < fits < self._size * 2:
                self._size = fits
            self._start_sample(MAX_WINDOW)

    def deliver(self, size: int) -> None:
        """Count a message that awaits an acknowledgement, and shrink if it passes the limit."""
        self._unacknowledged.append(size)
        self.bytes += size
        if self.bytes > self.limit and self.messages > 1:
            self._size = min(self._size, self._fit(max(self._unacknowledged)))
            self._start_sample(MAX_WINDOW)

    def acknowledge(self) -> None:
        """Release the oldest delivery."""
        self.bytes -= self._unacknowledged.popleft()

    def release_all(self) -> None:
        """Release every delivery, because the connection has closed."""
        self._unacknowledged.clear()
        self.bytes = 0

    def _fit(self, message_bytes: float) -> int:
        return max(1, min(MAX_WINDOW, int(self.limit / 2 / max(message_bytes, 1))))

    def _start_sample(self, length: int) -> None:
        self._sample_length, self._sampled, self._sampled_bytes = length, 0, 0


class FlowControl:
    """Applies a source's limits on bytes in flight, on bytes sent ahead, and on its rate."""

    def __init__(self, policy: Policy, max_payload_bytes: int) -> None:
        self._max_payload_bytes = max_payload_bytes
        self.in_flight = InFlight()
        self.receive_window = ReceiveWindow(policy.incoming_queue_bytes)
        self.unconfirmed_bytes = 0
        """Handed to the producer, and so without an offset yet."""
        self._rate: float | None = None
        self.due_at = 0.0
        """When the rate allows the next message."""
        self.apply_policy(policy)

    def apply_policy(self, policy: Policy) -> None:
        self.limit = min(policy.in_flight_bytes, self._max_payload_bytes)
        self.receive_window.apply_cap(policy.incoming_queue_bytes)
        if policy.messages_per_second != self._rate:
            self._rate, self.due_at = policy.messages_per_second, 0.0

    @property
    def used(self) -> int:
        """The bytes in flight: handed to the producer or in Kafka, and not yet processed."""
        return self.in_flight.bytes + self.unconfirmed_bytes

    @property
    def filling(self) -> bool:
        """Whether over a quarter of a limit is used, so that commits should be read at once."""
        return self.used * 4 > self.limit or self.in_flight.records * 4 > _MAX_RECORDS

    @property
    def window(self) -> int:
        """How many messages the broker may send ahead. Its queue's cap does not count those."""
        by_rate = max(1, int(self._rate / 4)) if self._rate else MAX_WINDOW
        return min(by_rate, self.receive_window.size)

    def has_room(self, size: int) -> bool:
        """Return whether a payload of `size` bytes fits within the in-flight limit."""
        # The count keeps a flood of empty payloads from filling memory.
        return self.used + size <= self.limit and self.in_flight.records < _MAX_RECORDS

    def spend(self, size: int, now: float) -> None:
        """Count a payload that was handed to the producer against both limits."""
        self.unconfirmed_bytes += size
        if self._rate:
            # A little credit makes up for timers that fire late, but never for a whole message
            # of a slow source.
            credit = _BURST_SECONDS if self._rate * _BURST_SECONDS >= 1 else 0
            self.due_at = max(self.due_at, now - credit) + 1 / self._rate
