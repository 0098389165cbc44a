"""What each kind of job is for, which rows a job keeps waiting, and how long it still needs."""

import math
from typing import NamedTuple

from tidegate.jobs.models import Job, Kind

PURPOSES: dict[Kind, str] = {
    "sweep": "removing the rows that a snapshot no longer has",
    "backfill": "publishing the mirrored rows as row events",
    "removal": "removing a device's rows",
    "purge": "purging the source",
    "erasure": "erasing a column",
    "row_erasure": "erasing rows",
    "amendment": "changing the mirror's columns",
    "verify": "comparing the mirror with the device",
}

CHANGE_THE_MIRROR: tuple[Kind, ...] = ("removal", "purge", "erasure", "row_erasure", "amendment")
"""The kinds that an operator has asked for, and that must not be left half done."""


class Scope(NamedTuple):
    """The rows that a job works on. None is every table, or every device."""

    source_id: int
    source: str
    source_table: str | None
    device: str | None = None
    lineage_id: int | None = None


def covers(job: Job, table: str, device: str | None = None) -> bool:
    """Return whether a job works on a table: on this device's rows, or with None on anybody's."""
    return job.source_table in (None, table) and (device is None or job.device in (None, device))


def stops_writes(job: Job) -> bool:
    """Return whether the rows that arrive for a job's scope are staged until it ends."""
    return job.state == "running" and job.kind != "verify"


def seconds_left(rows_done: int, rows_total: int | None, seconds: float) -> int | None:
    """Estimate the time left from the pace so far. None if it is too soon to say."""
    if rows_total is None or not rows_done or seconds <= 0:
        return None
    return math.ceil(max(rows_total - rows_done, 0) * seconds / rows_done)
