"""What a restore of Postgres has undone."""

from datetime import datetime
from typing import Literal

from tidegate.answers import Model


class LostChange(Model):
    at: datetime
    actor: str
    action: str
    source: str | None
    subject: str


class Restore(Model):
    """Postgres went back in time. Each list has the first 1,000 of its count, oldest first.

    With `record_lost`, Kafka had lost its copy too, so the lists lack what was done.
    """

    cause: Literal["restore", "failover"]
    noticed_at: datetime
    record_lost: bool
    applied_again_count: int
    applied_again: list[LostChange]
    forgotten_count: int
    forgotten: list[LostChange]
