"""Probes, which take no token, and Prometheus metrics, which do since they name sources."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tidegate.access.store import authenticate
from tidegate.api.auth import OPEN, presented_secret
from tidegate.api.context import App, Context, Db
from tidegate.completeness.store import Selection, lag, tally
from tidegate.db.connections import Connection, DatabaseError, ReadOnly
from tidegate.fleet.health import DeviceFilter, take_census
from tidegate.metrics.gauges import SourceGauges
from tidegate.metrics.service import count_trouble
from tidegate.revocations.store import Unchecked, require_checked
from tidegate.sources.store import view_sources

router = APIRouter(
    include_in_schema=False, default_response_class=PlainTextResponse, dependencies=[OPEN]
)


@router.get("/healthz")
async def healthz() -> str:
    return "ok\n"


@router.get("/readyz")
def readyz(context: App) -> Response:
    problem = why_not_ready(context)
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)


@router.get("/metrics")
def metrics(request: Request, connection: Db) -> Response:
    secret = presented_secret(request)
    if not (secret and (token := authenticate(connection, secret))):
        raise HTTPException(401, "a valid API token is needed", {"WWW-Authenticate": "Bearer"})
    text = (b"" if token.source else generate_latest()) + _gauges(connection, token.source)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def why_not_ready(context: Context) -> str | None:
    try:
        with context.pool.connection(timeout=2) as connection:
            require_checked(connection)
            return None
    except Unchecked as error:
        return str(error)
    except ReadOnly as error:
        return f"Postgres: {error}"
    except DatabaseError:
        return "Postgres is out of reach"


def all_metrics(context: Context) -> bytes:
    """Return the process's metrics, and every source's while Postgres answers."""
    text = generate_latest()
    with suppress(DatabaseError), context.pool.connection(timeout=2) as connection:
        text += _gauges(connection, None)
    return text


def _gauges(connection: Connection, source: str | None) -> bytes:
    sources = view_sources(connection, source)
    trouble = count_trouble(connection, sources)
    censuses = take_census(connection, DeviceFilter(source=source))
    proved = {each.name: tally(connection, Selection(each.id, {})) for each in sources}
    lags = {each.name: lag(connection, each.id, each.policy.max_lag) for each in sources}
    return generate_latest(SourceGauges(sources, trouble, censuses, proved, lags))
