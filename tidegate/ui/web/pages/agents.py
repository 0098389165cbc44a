"""A device's agent: its settings in force, its password, and its log."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Operator
from tidegate.api.context import App, Db
from tidegate.api.fields import Name
from tidegate.diagnosis.models import Cause
from tidegate.diagnosis.service import diagnose_device
from tidegate.fleet.logs import fetch_log
from tidegate.fleet.requests import kinds_answered
from tidegate.fleet.store import get_device
from tidegate.fleet.views import view_devices
from tidegate.publications.models import DeviceSettings
from tidegate.publications.service import device_settings
from tidegate.publications.settings_text import format_settings
from tidegate.sources.store import get_source
from tidegate.sources.views import WatchedSource
from tidegate.ui.web.forms import Form
from tidegate.ui.web.visit import SignedIn
from tidegate.wire.requests import LOG, MAX_LOG_LINES

router = APIRouter(prefix="/devices/{source}/{device}/agent")

_OF_PASSWORD = (Cause.ROTATION_PENDING, Cause.CANNOT_ROTATE, Cause.LOCKED_OUT)


@router.get("")
def show_agent(
    visit: SignedIn, found: WatchedSource, device: Name, connection: Db, context: App
) -> Response:
    own = get_device(connection, found, device)
    diagnosis = diagnose_device(connection, found, device, context.broker)
    settings = device_settings(connection, found, {}, device=device).get(own.id)
    return visit.render(
        "agent",
        device=view_devices(connection, [own], context.broker)[0],
        settings=settings,
        rows=_compare(settings) if settings else [],
        password_findings=[each for each in diagnosis.findings if each.cause in _OF_PASSWORD],
        sends_log=LOG in kinds_answered(connection, own.id),
    )


@router.post("/log")
def fetch_agent_log(
    visit: SignedIn,
    source: Name,
    device: Name,
    caller: Operator,
    connection: Db,
    context: App,
    form: Form,
) -> Response:
    caller.require(source)
    found = get_source(connection, source)
    log = fetch_log(connection, context.broker, found, device, caller.name, lines=MAX_LOG_LINES)
    return visit.result("agent_log", log=log)


def _compare(settings: DeviceSettings) -> list[tuple[str, str, str]]:
    """Return each setting's name, its value in force, and the value that the policy sets."""
    in_force, wanted = format_settings(settings.in_force or {}), format_settings(settings.wanted)
    return [(name, in_force.get(name, ""), wanted.get(name, "")) for name in in_force | wanted]
