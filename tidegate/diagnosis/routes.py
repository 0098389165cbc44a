"""The routes that say why a device's tables are behind, and what troubles a whole source."""

from fastapi import APIRouter

from tidegate.api.context import App, Db
from tidegate.api.fields import Name, Selector, Text
from tidegate.diagnosis import service
from tidegate.diagnosis.models import Diagnosis, SourceDiagnosis
from tidegate.diagnosis.service import diagnose_source, probe_broker
from tidegate.fleet.rules import parse_selector
from tidegate.sources.views import WatchedSource

router = APIRouter(tags=["devices"])


@router.get("/sources/{source}/devices/{device}/why")
def diagnose_device(
    found: WatchedSource,
    device: Name,
    connection: Db,
    context: App,
    source_table: Text | None = None,
) -> Diagnosis:
    """Whether each of a device's tables is up to date, and if not why, and what to do."""
    return service.diagnose_device(connection, found, device, context.broker, source_table)


@router.get("/sources/{source}/why")
def diagnose_fleet(
    found: WatchedSource, connection: Db, context: App, label: Selector = None
) -> SourceDiagnosis:
    """A source's problems by cause, the worst first, each with its devices and its fix."""
    labels = parse_selector(label or ())
    return diagnose_source(connection, found, probe_broker(context.broker), labels)
