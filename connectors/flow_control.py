"""What one source may send to Kafka, and when. No I/O: the time is passed in."""

from tidegate.connectors.in_flight import InFlight
from tidegate.connectors.receive_window import MAX_WINDOW, ReceiveWindow
from tidegate.sources.rules import Policy

_MAX_RECORDS = 50_000
_BURST_SECONDS = 0.1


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
