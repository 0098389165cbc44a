"""Puts the API together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from fastapi import FastAPI

from tidegate import __version__
from tidegate.access import routes as access
from tidegate.api import health, registry
from tidegate.api.auth import STATED_ONLY
from tidegate.api.context import POOL_SIZE, Context
from tidegate.api.middleware import JsonBodies, PublishChanges, WithholdValues
from tidegate.api.problems import answer_with_problems, document_problems
from tidegate.completeness import routes as completeness
from tidegate.configuration import routes as configuration
from tidegate.connectors.broker_maintenance import maintain_broker
from tidegate.db.connections import open_pool
from tidegate.dead_letters import routes as dead_letters
from tidegate.diagnosis import routes as diagnosis
from tidegate.enrolment import routes as enrolment
from tidegate.erasure import routes as erasure
from tidegate.events import routes as events
from tidegate.export import routes as export
from tidegate.fleet import routes as fleet
from tidegate.holds import routes as holds
from tidegate.jobs import routes as jobs
from tidegate.jobs.views import Accepted, answer_accepted
from tidegate.lineages import routes as lineages
from tidegate.metrics import routes as metrics
from tidegate.monitor import Monitor
from tidegate.notifications import notifier
from tidegate.notifications import routes as notifications
from tidegate.publications import routes as publications
from tidegate.reviews import routes as reviews
from tidegate.revocations.keeper import keep_record
from tidegate.row_events import routes as row_events
from tidegate.settings import Settings
from tidegate.sources import routes as sources
from tidegate.verify import routes as verify

ROUTERS = [
    sources.router,
    lineages.router,
    lineages.rows_router,
    reviews.router,
    erasure.router,
    jobs.router,
    row_events.router,
    configuration.router,
    holds.router,
    dead_letters.router,
    events.router,
    fleet.router,
    fleet.search_router,
    enrolment.router,
    metrics.router,
    metrics.overview_router,
    access.router,
    access.audit_router,
    verify.router,
    diagnosis.router,
    completeness.router,
    export.router,
    publications.router,
    notifications.router,
]
"""Served under `/api/v1`. Each of their routes takes one of the callers in `auth.py`."""

OPEN_ROUTERS = [
    health.router,
    registry.router,
    enrolment.open_router,
]


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document_problems(document)
        for name, schema in document["components"]["schemas"].items():
            if name.startswith("Page_"):  # Every kind of page would have the title `Page`.
                schema["title"] = f"Page[{name.split('_')[1]}]"
        return document


def create_app(settings: Settings, monitor: Monitor | None = None) -> FastAPI:
    """Build the FastAPI app. It opens its pool and its broker client when it starts."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Three more than requests may hold, for broker maintenance, the record and the probes.
        size = POOL_SIZE + 3 + notifier.CONNECTIONS
        with (
            open_pool(settings.postgres_dsn.get_secret_value(), "api", size) as pool,
            maintain_broker(settings, pool) as broker,
            keep_record(settings, pool) as keeper,
            notifier.run_notifier(settings, pool, broker),
        ):
            context = app.state.context = Context(
                settings, pool, broker, keeper, anyio.Semaphore(POOL_SIZE)
            )
            if monitor:
                monitor.readiness = partial(health.why_not_ready, context)
                monitor.metrics = partial(health.all_metrics, context)
            yield

    app = _Api(
        title="Tidegate",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        dependencies=[STATED_ONLY],
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(JsonBodies)
    app.add_middleware(WithholdValues)
    app.add_middleware(PublishChanges)
    answer_with_problems(app)
    app.add_exception_handler(Accepted, answer_accepted)
    app.add_exception_handler(registry.TokenNeeded, registry.ask_for_token)
    for router in ROUTERS:
        app.include_router(router, prefix="/api/v1")
    for router in OPEN_ROUTERS:
        app.include_router(router)
    return app
