"""Counts what each source has and how much of it is behind, and reads its history."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tidegate.db import clock
from tidegate.db.connections import Connection, fetch_as, fetch_named, load_queries
from tidegate.diagnosis.rules.pipeline import WORKER_SILENT_SECONDS
from tidegate.errors import Invalid
from tidegate.fleet.health import Census
from tidegate.lineages.rules.state import PAUSES_DEVICE, Hold
from tidegate.metrics.models import MetricsGroup, Tally
from tidegate.metrics.store import read_history
from tidegate.sources.store import Source, SourceView, view_sources

_SQL = load_queries(__name__)

_BUCKET_SECONDS = 10
_DEFAULT_POINTS = 360
_MAX_POINTS = 2000


@dataclass(frozen=True)
class Trouble:
    """How much of a source is known to be incomplete or mixed up."""

    source_id: int
    lineages_with_gaps: int
    duplicate_identities: int
    devices_with_conditions: int
    longest_offline_seconds: float = 0
    webhook_failing: bool = False


def count_trouble(connection: Connection, sources: Sequence[SourceView]) -> list[Trouble]:
    return fetch_as(connection, Trouble, _SQL["trouble"], [[source.id for source in sources]])


def name_troubled_devices(connection: Connection, sources: Sequence[SourceView]) -> list[str]:
    """Return SOURCE/DEVICE of the first ten that have a duplicate identity or a condition."""
    found = connection.execute(_SQL["troubled_devices"], [[source.id for source in sources]])
    return [name for (name,) in found]


def tally_sources(
    connection: Connection,
    sources: Sequence[SourceView],
    censuses: Mapping[int, Census] | None = None,
    *,
    with_trouble: bool = True,
) -> tuple[Tally, dict[int, Tally]]:
    """Count for all the sources together, and for each by its id.

    The figures of `Trouble` take a read of every lineage and status, so they can be left at zero.
    """
    by_id = {source.id: source for source in sources}
    whole = Tally(devices=sum(source.devices for source in sources))
    each = {source.id: Tally(devices=source.devices) for source in sources}
    for source_id, census in (censuses or {}).items():
        for counted in (whole, each[source_id]) if source_id in each else ():
            for health, devices in census.health.items():
                counted.health[health] += devices
    for row in fetch_named(connection, _SQL["counts"], [list(by_id)]):
        for counted in (whole, each[row.source_id]):
            counted.lineages += row.lineages
            counted.queued_reviews += row.queued_reviews
            counted.open_controls += row.open_controls
            counted.dead_letters += row.dead_letters
    for trouble in count_trouble(connection, sources) if with_trouble else ():
        for counted in (whole, each[trouble.source_id]):
            counted.lineages_with_gaps += trouble.lineages_with_gaps
            counted.duplicate_identities += trouble.duplicate_identities
            counted.devices_with_conditions += trouble.devices_with_conditions
    for row in fetch_named(connection, _SQL["behind"], [list(by_id)]):
        caps = by_id[row.source_id].policy.caps(row.source_table)
        fullest = max(row.most_rows / caps.rows, row.most_bytes / caps.bytes)
        for counted in (whole, each[row.source_id]):
            counted.paused += row.lineages if row.holds else 0
            counted.device_paused += 0 if PAUSES_DEVICE.isdisjoint(row.holds) else row.lineages
            counted.staged_rows += row.staged_rows
            counted.staged_bytes += row.staged_bytes
            counted.fullest = max(counted.fullest, fullest)
            for hold in row.holds:
                counted.holds[Hold(hold)] += row.lineages
    return whole, each


def live_workers(connection: Connection) -> tuple[datetime, int]:
    """Return the database's time, and how many workers have a recent heartbeat."""
    now, count = connection.execute(_SQL["workers"], [WORKER_SILENT_SECONDS]).fetchall()[0]
    return now, count


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def source_metrics(
    connection: Connection,
    found: Source,
    start: datetime | None,
    end: datetime | None,
    step: int | None,
) -> MetricsGroup:
    """Return a source's live figures and their history. `step` is raised to fit the range."""
    if start and end and _seconds(start) > _seconds(end):
        raise Invalid("`from` is later than `to`")
    now = clock.now().timestamp()
    last = max(0, min(_seconds(end) if end else now, now))
    first = max(0, min(_seconds(start) if start else last - 3600, last))
    least = (last - first) / (_MAX_POINTS if step else _DEFAULT_POINTS)
    step = math.ceil(max(step or 1, round(least)) / _BUCKET_SECONDS) * _BUCKET_SECONDS
    # Points lie on multiples of the step, so that they stay put from one request to the next.
    begin, width = datetime.fromtimestamp(first // step * step, UTC), timedelta(seconds=step)
    steps = int(last // step - first // step) + 1
    totals, points = read_history(connection, found.id, begin, width, steps)
    return MetricsGroup(
        group=f"{found.name}-metrics",
        source=found.name,
        start=begin,
        end=begin + width * steps,
        step=step,
        live=view_sources(connection, found.name, deleted=True)[0].state,
        totals=totals,
        points=points,
    )
