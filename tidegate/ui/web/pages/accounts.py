"""A device's account: a new password, revoking it, and replacing its unit."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from fastapi import APIRouter, Response

from tidegate.api.fields import Name
from tidegate.enrolment.service import replace_device
from tidegate.errors import Conflict
from tidegate.fleet.models import BROKER_PLACEHOLDER
from tidegate.fleet.store import Device, get_device
from tidegate.fleet.views import view_issued
from tidegate.rotation.service import request_rotations
from tidegate.settings import Settings
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source
from tidegate.sources.views import SourceProvisioning
from tidegate.ui.web.forms import Form
from tidegate.ui.web.visit import SignedIn, Visit

router = APIRouter(prefix="/devices/{source}/{device}/account")

AccountAction = Literal["rotate", "issue", "revoke", "replace"]


class Offer(NamedTuple):
    label: str
    explanation: str
    cuts_off: bool = True


def account_offers(device: Device) -> dict[AccountAction, Offer]:
    """The actions that would not be refused, where Tidegate manages the broker's accounts."""
    offers: dict[AccountAction, Offer] = {}
    if device.can_rotate and not device.rotation_requested_at:
        said = "It changes its own password when it is next connected, with no visit."
        offers["rotate"] = Offer("Rotate", f"{said} The old one works until then.", cuts_off=False)
    if has_password := device.username is not None and not device.revoked_at:
        cure = "is enrolled again" if device.enrolment == "enrolled" else "is given the new one"
        said = f"Its password ends at once, and it is disconnected until it {cure}. The next page"
        said += " shows a new password."
    else:
        said = "It gets a password, with which it can connect. The next page shows that."
    label = "End the password now" if has_password else "Issue a password"
    offers["issue"] = Offer(label, said, cuts_off=has_password)
    has_account = device.username or device.awaits_enrolment or device.needs_rotation
    if has_account and not device.revoked_at:
        said = "It is disconnected, and its account is removed. Its rows stay."
        offers["revoke"] = Offer("Revoke", said)
    if (device.username or device.enrolment or device.revoked_at) and not device.awaits_enrolment:
        said = "The present unit is shut out, with all that it has not sent. The next unit that"
        offers["replace"] = Offer(
            "Replace", f"{said} enrols under this name gets it. Its rows stay."
        )
    return offers


@router.get("/{action}")
def ask_to_confirm(
    visit: SignedIn,
    source: Name,
    device: Name,
    provisioning: SourceProvisioning,
    action: AccountAction,
) -> Response:
    connection = provisioning.connection
    found = get_device(connection, get_source(connection, source), device)
    offer = _offer(provisioning, found, action)
    return visit.render("device_action", device=found, offer=offer, seen=_account(found))


@router.post("/{action}")
def act(
    visit: SignedIn,
    source: Name,
    device: Name,
    provisioning: SourceProvisioning,
    action: AccountAction,
    form: Form,
) -> Response:
    with provisioning.locked_source(source) as locked:
        form.expect(_account(found := get_device(provisioning.connection, locked, device)))
        _offer(provisioning, found, action)
        match action:
            case "issue":
                return show_password(
                    visit, provisioning, *provisioning.rotate_device(source, device)
                )
            case "rotate":
                request_rotations(provisioning, source, device, {})
                said = f"Asked {device} to change its password."
            case "revoke":
                provisioning.revoke_device(source, device)
                said = f"Revoked {device}."
            case "replace":
                replace_device(provisioning, source, device)
                said = f"Shut the unit out, and freed the name {device} for the next that enrols."
    return visit.done(said, to=visit.back(f"/devices/{source}/{device}"))


def show_password(
    visit: Visit, provisioning: Provisioning, device: Device, password: str
) -> Response:
    issued = view_issued(provisioning.connection, device, password)
    commands = issued.start_commands(_broker_url(provisioning.settings))
    return visit.result("device_password", device=issued, commands=commands)


def _offer(provisioning: Provisioning, device: Device, action: AccountAction) -> Offer:
    provisioning.require_managed_broker()
    if not (offer := account_offers(device).get(action)):
        raise Conflict(f"{action} does not apply to this device as it is now")
    return offer


def _account(device: Device) -> object:
    return [device.id, device.password_hash, device.revoked_at, device.enrolment]


def _broker_url(settings: Settings) -> str:
    """Only on one machine do devices surely reach the broker where the API does."""
    url = urlsplit(settings.mqtt_url.get_secret_value())
    is_local = url.hostname == settings.api_host == "127.0.0.1"
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if is_local else BROKER_PLACEHOLDER
