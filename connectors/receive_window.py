"""How many messages the broker may send ahead to a connector. No I/O.

A queue's cap does not count those messages. MQTT limits them only by number, and fixes that number
when a connection opens. So the window follows the size of the source's messages, and the forwarder
connects again to change it.
"""

from collections import deque

MAX_WINDOW = 256
_MAX_BYTES = 10_000_000
_PERIOD_TICKS = 30


class ReceiveWindow:
    """Sizes one source's window, so that what is sent ahead stays within `limit` bytes.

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
