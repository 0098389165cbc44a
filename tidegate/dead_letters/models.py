"""Dead letters, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model


class DeadLetter(Model):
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
    payload: str | None
    payload_base64: str | None


class Retried(Model):
    outcome: str
