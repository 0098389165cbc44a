"""The route for a source's metrics group."""

import math
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tidegate.api.context import Db
from tidegate.api.fields import Moment
from tidegate.errors import Invalid
from tidegate.metrics.history import Figures, read_history
from tidegate.sources.routes import ReadableSource
from tidegate.sources.store import SourceState, view_sources

router = APIRouter(tags=["sources"])

_BUCKET_SECONDS = 10
_DEFAULT_POINTS = 360
_MAX_POINTS = 2000


class MetricsGroup(BaseModel):
    group: str
    source: str
    start: datetime = Field(serialization_alias="from")
    end: datetime = Field(serialization_alias="to")
    step: int = Field(description="Seconds that each point covers")
    live: SourceState
    totals: Figures
    points: list[Figures]


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


@router.get("/sources/{source}/metrics")
def get_source_metrics(
    found: ReadableSource,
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
    if start and end and _seconds(start) > _seconds(end):
        raise Invalid("`from` is later than `to`")
    now = time.time()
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
