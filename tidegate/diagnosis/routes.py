"""The routes that say why a device's tables are behind, and what troubles a whole source."""

from fastapi import APIRouter

from tidegate.api.context import App, Db
from tidegate.api.fields import Name, Selector, Text
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.diagnosis.gather import gather_facts
from tidegate.diagnosis.rules.diagnose import Diagnosis, diagnose
from tidegate.diagnosis.rules.facts import Presence
from tidegate.diagnosis.service import SourceDiagnosis, diagnose_source
from tidegate.errors import Unavailable
from tidegate.fleet.rules import parse_selector
from tidegate.fleet.store import Device, get_device
from tidegate.sources.routes import ReadableSource

router = APIRouter(tags=["devices"])


@router.get("/sources/{source}/devices/{device}/why")
def diagnose_device(
    found: ReadableSource,
    device: Name,
    connection: Db,
    context: App,
    source_table: Text | None = None,
) -> Diagnosis:
    """Whether each of a device's tables is up to date, and if not why, and what to do."""
    known = get_device(connection, found, device)
    presence = _presence(context.broker, known)
    return diagnose(gather_facts(connection, found, known, presence, source_table))


@router.get("/sources/{source}/why")
def diagnose_fleet(
    found: ReadableSource, connection: Db, context: App, label: Selector = None
) -> SourceDiagnosis:
    """A source's problems by cause, the worst first, each with its devices and its fix."""
    labels = parse_selector(label or ())
    return diagnose_source(connection, found, probe_broker(context.broker), labels)


def probe_broker(broker: RabbitMQ | None) -> Presence:
    try:
        if broker:
            broker.entry("whoami")
    except Unavailable:
        return "broker_down"
    return "unknown"


def _presence(broker: RabbitMQ | None, device: Device) -> Presence:
    if broker is None or device.username is None:
        return "unknown"
    try:
        return "connected" if broker.is_connected(device.username) else "disconnected"
    except Unavailable:
        return "broker_down"
