"""Routes for a source's metrics and the overview, and to acknowledge a restore."""

from typing import Annotated

from fastapi import APIRouter, Query

from tidegate.access.audit import record_action
from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Moment
from tidegate.api.paging import Paging
from tidegate.completeness.store import Selection, tally
from tidegate.db.connections import Connection
from tidegate.fleet.health import DeviceFilter, take_census
from tidegate.fleet.store import names_to_rotate
from tidegate.jobs.store import list_jobs
from tidegate.metrics.models import MetricsGroup, Overview, SourceSummary
from tidegate.metrics.service import (
    live_workers,
    name_troubled_devices,
    source_metrics,
    tally_sources,
)
from tidegate.publications.store import list_publications, releases_of
from tidegate.revocations import store as record
from tidegate.sources.store import view_sources
from tidegate.sources.views import WatchedSource

router = APIRouter(tags=["sources"])

overview_router = APIRouter(tags=["sources"])

_JOBS_LOOKED_AT = 20_000


@router.get("/sources/{source}/metrics")
def get_source_metrics(
    found: WatchedSource,
    connection: Db,
    start: Annotated[
        Moment | None, Query(alias="from", description="An hour before `to` by default")
    ] = None,
    end: Annotated[Moment | None, Query(alias="to", description="Now by default")] = None,
    step: Annotated[
        int | None,
        Query(
            ge=1, le=10**8, description="Seconds; raised to a multiple of 10 that fits the range"
        ),
    ] = None,
) -> MetricsGroup:
    """The source's live figures, and their history. Times without an offset are UTC."""
    return source_metrics(connection, found, start, end, step)


@overview_router.get("/overview")
def get_overview(caller: Watcher, connection: Db, paging: Paging) -> Overview:
    """Each source's live figures, with how many lineages are held and how much is staged."""
    sources = view_sources(connection, caller.narrow(None))
    censuses = take_census(connection, DeviceFilter(caller.narrow(None)))
    totals, tallies = tally_sources(connection, sources, censuses)
    summaries = [
        SourceSummary(
            id=source.id,
            name=source.name,
            enabled=source.enabled,
            state=source.state,
            max_pending_bytes=source.policy.max_pending_bytes_per_source,
            tally=tallies[source.id],
        )
        for source in sources
        if source.id > paging.after
    ]
    page = paging.page(summaries, lambda summary: summary.id)
    for summary in page.items:
        proved = tally(connection, Selection(summary.id, {}))
        summary.complete_through, summary.unproven = proved.complete_through, proved.unproven
    at, workers = live_workers(connection)
    has_trouble = totals.duplicate_identities or totals.devices_with_conditions
    running = list_jobs(connection, caller.narrow(None), "running", None, 0, _JOBS_LOOKED_AT)
    return Overview(
        **vars(page),
        at=at,
        workers=workers,
        sources=len(sources),
        totals=totals,
        troubled_devices=name_troubled_devices(connection, sources) if has_trouble else [],
        restore=record.last_restore(connection, caller.narrow(None)),
        devices_to_rotate=names_to_rotate(connection, caller.narrow(None)),
        revocations_at_risk=record.count_at_risk(connection, caller.narrow(None)),
        stuck_jobs=[job.id for job in running if job.error],
        stopped_publications=_stopped_publications(connection, {each.id for each in sources}),
    )


def _stopped_publications(connection: Connection, source_ids: set[int]) -> list[str]:
    def is_halted(publication_id: int) -> bool:
        return any(e.state == "halted" for e in releases_of(connection, publication_id)[:1])

    return [
        f"{each.source}/{each.name}"
        for each in list_publications(connection, None)
        if each.source_id in source_ids
        and (each.error or each.waiting == "removal" or is_halted(each.id))
    ]


@overview_router.post("/restore/acknowledge", status_code=204)
def acknowledge_restore(caller: Manager, connection: Db) -> None:
    """Take the last restore or failover out of the overview."""
    caller.require(None)
    with connection.transaction():
        if record.last_restore(connection, None):
            record.acknowledge_restore(connection)
            record_action(connection, caller.name, "restore.acknowledge", None, "")
