"""Probes and Prometheus metrics, which take no token."""

from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tidegate.api.context import App
from tidegate.api.source_gauges import SourceGauges
from tidegate.operations.fleet.health import DeviceFilter, take_census
from tidegate.operations.overview import count_trouble
from tidegate.store.database import DatabaseError, ReadOnly
from tidegate.store.sources import view_sources

router = APIRouter(include_in_schema=False, default_response_class=PlainTextResponse)


@router.get("/healthz")
async def healthz() -> str:
    return "ok\n"


@router.get("/readyz")
def readyz(context: App) -> Response:
    try:
        with context.pool.connection(timeout=2):
            return PlainTextResponse("ok\n")
    except ReadOnly as error:
        return PlainTextResponse(f"Postgres: {error}\n", 503)
    except DatabaseError:
        return PlainTextResponse("Postgres is out of reach\n", 503)


@router.get("/metrics")
def metrics(context: App) -> Response:
    text = generate_latest()
    with suppress(DatabaseError), context.pool.connection(timeout=2) as connection:
        sources = view_sources(connection)
        trouble = count_trouble(connection, sources)
        censuses = take_census(connection, DeviceFilter())
        text += generate_latest(SourceGauges(sources, trouble, censuses))
    return Response(text, media_type=CONTENT_TYPE_LATEST)
