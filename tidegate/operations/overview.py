"""Counts what each source has, and how much of it is behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tidegate.lineage.model import Hold
from tidegate.operations.diagnosis.pipeline import WORKER_SILENT_SECONDS
from tidegate.store.database import Connection
from tidegate.store.queries import load_queries
from tidegate.store.sources import SourceView

_SQL = load_queries("overview", __package__)


@dataclass
class Tally:
    """`fullest` is the largest share of its cap that a lineage has staged, in rows or in bytes."""

    devices: int = 0
    lineages: int = 0
    paused: int = 0
    holds: dict[Hold, int] = field(default_factory=lambda: dict.fromkeys(Hold, 0))
    staged_rows: int = 0
    staged_bytes: int = 0
    fullest: float = 0
    queued_reviews: int = 0
    open_controls: int = 0
    dead_letters: int = 0


def tally_sources(
    connection: Connection, sources: Sequence[SourceView]
) -> tuple[Tally, dict[int, Tally]]:
    """All of them together, and each by its id."""
    by_id = {source.id: source for source in sources}
    whole = Tally(devices=sum(source.devices for source in sources))
    each = {source.id: Tally(devices=source.devices) for source in sources}
    counts = connection.execute(_SQL["counts"], [list(by_id)])
    for source_id, lineages, reviews, controls, letters in counts:
        for counted in (whole, each[source_id]):
            counted.lineages += lineages
            counted.queued_reviews += reviews
            counted.open_controls += controls
            counted.dead_letters += letters
    behind = connection.execute(_SQL["behind"], [list(by_id)])
    for source_id, table, holds, lineages, rows, size, most_rows, most_bytes in behind:
        caps = by_id[source_id].policy.caps(table)
        for counted in (whole, each[source_id]):
            counted.paused += lineages if holds else 0
            counted.staged_rows += rows
            counted.staged_bytes += size
            counted.fullest = max(counted.fullest, most_rows / caps.rows, most_bytes / caps.bytes)
            for hold in holds:
                counted.holds[Hold(hold)] += lineages
    return whole, each


def live_workers(connection: Connection) -> tuple[datetime, int]:
    """The database's time, and how many workers have just shown a sign of life."""
    now, count = connection.execute(_SQL["workers"], [WORKER_SILENT_SECONDS]).fetchall()[0]
    return now, count
