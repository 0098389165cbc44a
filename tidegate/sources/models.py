"""Sources, as the client reads them."""

from datetime import datetime

from tidegate.api.models import Model


class SourceState(Model):
    connector: str | None
    queue_bytes: int | None
    queue_limit_bytes: int
    in_flight_bytes: int | None
    in_flight_limit_bytes: int
    halted_since: datetime | None
    overflows: int
    last_overflow_at: datetime | None
    queue_hazard: str | None = None


class Source(Model):
    name: str
    enabled: bool
    created_at: datetime
    deleted_at: datetime | None
    devices: int
    state: SourceState
