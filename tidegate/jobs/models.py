"""A job, and how far it has come."""

from datetime import datetime
from typing import Literal, TypeAlias

from tidegate.answers import Model, about

Kind: TypeAlias = Literal[
    "sweep", "backfill", "removal", "purge", "erasure", "row_erasure", "amendment", "verify"
]
State: TypeAlias = Literal["running", "done", "cancelled", "failed"]


class Job(Model):
    id: int
    kind: Kind
    purpose: str = about("What it does, for people")
    source: str
    source_table: str | None = about("Null for all of a device's tables")
    device: str | None = about("Null for the rows of all devices")
    state: State
    cancellable: bool
    error: str | None = about("Why it failed or, while it runs, why its last step did")
    rows_done: int = about("A row counts once for each pass over it")
    rows_total: int | None = about("Null until they are counted")
    seconds_left: int | None
    created_by: str
    created_at: datetime
    finished_at: datetime | None
