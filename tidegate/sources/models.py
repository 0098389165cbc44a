"""Sources and their live figures."""

from datetime import datetime

from tidegate.answers import Model

FULL_PERCENT = 90


class SourceState(Model):
    """A source's live figures, a few seconds old at most. Null stands for unknown.

    `stalled_since` is set while its messages do not move. They wait for a worker in
    `stalled_partition`, or else have not reached Kafka. `too_large_bytes` is the size of a recent
    message that is larger than the queue's limit.
    """

    connector: str | None
    queue_bytes: int | None
    queue_messages: int | None
    in_flight_bytes: int | None
    halted_since: datetime | None
    overflows: int
    last_overflow_at: datetime | None
    queue_limit_bytes: int
    in_flight_limit_bytes: int
    queue_hazard: str | None = None
    stalled_since: datetime | None = None
    stalled_partition: int | None = None
    too_large_bytes: int | None = None

    @property
    def is_queue_full(self) -> bool:
        return 100 * (self.queue_bytes or 0) >= FULL_PERCENT * self.queue_limit_bytes


class SourceStatus(Model):
    """A source without its policy, which is a pydantic model. `store.SourceView` adds that."""

    id: int
    name: str
    enabled: bool
    created_at: datetime
    deleted_at: datetime | None
    devices: int
    state: SourceState
