"""Dead letters."""

from datetime import datetime
from typing import Literal

from tidegate.answers import Model


class DeadLetter(Model):
    """A refused message. `size` is as published; it is `retryable` if its payload is kept whole."""

    id: int
    source: str
    device: str
    source_table: str | None
    channel: str
    code: str
    detail: str
    count: int
    first_seen_at: datetime
    last_seen_at: datetime
    size: int
    retryable: bool


class DeadLetterDetail(DeadLetter):
    """A dead letter with its payload.

    `payload` is for reading, and `payload_base64` is exact. Both are null if none is kept.
    """

    payload: str | None
    payload_base64: str | None


class Retried(Model):
    outcome: Literal["accepted", "duplicate"]
