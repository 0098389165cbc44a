"""The first page: what needs attention, the devices by health, and each source's charts."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Response

from tidegate.api.auth import Watcher
from tidegate.api.context import App, Db
from tidegate.api.paging import Cursor, PageRequest
from tidegate.diagnosis.models import Health, SourceDiagnosis
from tidegate.diagnosis.service import diagnose_source, probe_broker
from tidegate.fleet.health import WORST_FIRST, DeviceFilter, take_census
from tidegate.fleet.store import names_to_rotate
from tidegate.jobs.store import list_jobs
from tidegate.metrics.service import live_workers, tally_sources
from tidegate.revocations import store as record
from tidegate.sources.store import all_sources, view_sources
from tidegate.ui.web.charts import source_charts
from tidegate.ui.web.visit import SignedIn

router = APIRouter()

Range = Literal["15m", "1h", "6h", "24h", "7d"]
_RANGES: dict[Range, int] = {"15m": 900, "1h": 3600, "6h": 21_600, "24h": 86_400, "7d": 604_800}
_SOURCES_CHARTED = 6
_LISTED = 5


def _least_complete(told: list[SourceDiagnosis]) -> list[tuple[str, datetime | None, int, int]]:
    """Return the rows of the macro `sources`. One with no device that was seen comes last."""
    ordered = sorted(told, key=lambda each: (not each.unproven, each.complete_through or each.at))
    return [
        (each.source, each.complete_through, each.unproven, each.health[Health.NEVER_SEEN])
        for each in ordered[:_LISTED]
    ]


@router.get("/")
def show_overview(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    context: App,
    range: Range = "15m",
    cursor: Cursor = None,
) -> Response:
    views, (now, workers) = view_sources(connection, caller.narrow(None)), live_workers(connection)
    censuses = take_census(connection, DeviceFilter(caller.narrow(None)))
    totals, tallies = tally_sources(connection, views, censuses, with_trouble=False)
    sources = {each.id: each for each in all_sources(connection) if each.id in tallies}
    presence = probe_broker(context.broker)
    told = [
        diagnose_source(connection, source, presence, {}, censuses[source.id])
        for source in sources.values()
    ]
    problems = [(each.source, problem) for each in told for problem in each.problems]
    problems.sort(key=lambda pair: (WORST_FIRST.index(pair[1].cause), -pair[1].devices))

    paging, seconds = PageRequest(int(cursor or 0), _SOURCES_CHARTED), _RANGES[range]
    page = paging.page(
        [v for v in views if v.id > paging.after and v.id in sources], lambda v: v.id
    )
    has_broker = context.broker is not None
    charts = {
        view.id: source_charts(connection, sources[view.id], now, seconds, has_broker=has_broker)
        for view in page.items
    }
    return visit.render(
        "overview",
        findings=[(each.source, f) for each in told for f in each.findings if f.problem],
        problems=problems,
        complete=_least_complete(told),
        jobs=list_jobs(connection, caller.narrow(None), "running", None, 0, _LISTED),
        restore=record.last_restore(connection, caller.narrow(None)),
        to_rotate=names_to_rotate(connection, caller.narrow(None)),
        at_risk=record.count_at_risk(connection, caller.narrow(None)),
        workers=workers,
        totals=totals,
        tallies=tallies,
        page=page,
        charts=charts,
        ranges=[(name, name) for name in _RANGES],
        chosen_range=range,
    )
