"""One action on all the devices of a filter, if they are still those that were shown."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from fastapi import APIRouter, Response

from tidegate.access.models import Scope
from tidegate.api.auth import Operator
from tidegate.api.context import App, Db
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, Invalid
from tidegate.fleet.health import DeviceFilter, find_devices
from tidegate.fleet.rules import label_key, label_value
from tidegate.fleet.service import label_device
from tidegate.fleet.store import Device, find_by_ids
from tidegate.fleet.views import WantedDevices
from tidegate.lineages import service as lineages
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.lineages.views import Pause
from tidegate.rotation.service import request_rotations
from tidegate.sources.service import Provisioning
from tidegate.terminal import counted, some_of
from tidegate.ui.web.forms import Fields, Form, blame
from tidegate.ui.web.visit import SignedIn
from tidegate.ui.wording import Said

router = APIRouter(prefix="/devices/all")

BulkAction = Literal["pause", "resume", "snapshot", "label", "rotate", "revoke"]

_ALL, _NAMED = 2**53, 60
# The broker lists all its accounts for each device that is revoked.
_MAX_REVOKED = 500
_OTHERS = "other devices match the filter than when you saw it. Look at them again"


class _Words(NamedTuple):
    label: str
    explanation: str
    scope: Scope


_ACTIONS: dict[BulkAction, _Words] = {
    "pause": _Words("Pause", "Each buffers all its tables until you resume them.", "operate"),
    "resume": _Words("Resume", "This releases every operator's hold on their tables.", "operate"),
    "snapshot": _Words(
        "Snapshot", "Each sends every row again, which costs traffic on a metered link.", "operate"
    ),
    "label": _Words("Label", "This sets a label on each. An empty value removes it.", "manage"),
    "rotate": _Words(
        "Rotate", "Each enrolled one changes its own password. None is locked out.", "manage"
    ),
    "revoke": _Words(
        "Revoke", "Each is disconnected, and its account is removed. Their rows stay.", "manage"
    ),
}


@router.get("")
def ask_to_confirm(
    visit: SignedIn,
    caller: Operator,
    wanted: WantedDevices,
    connection: Db,
    context: App,
    action: BulkAction = "pause",
) -> Response:
    if visit.wrong_filters:
        raise Invalid("a filter is wrong, and more devices would match without it")
    caller.require_scope(_ACTIONS[action].scope)
    ids = _matching(connection, wanted)
    offered = [
        (name, words.label)
        for name, words in _ACTIONS.items()
        if caller.may(words.scope) and (context.broker or name not in ("rotate", "revoke"))
    ]
    return visit.render(
        "devices_action",
        ids=ids,
        named=find_by_ids(connection, ids[:_NAMED]),
        offered=offered,
        action=action,
        words=_ACTIONS[action],
        obstacle=_obstacle(action, ids),
    )


@router.post("")
def act(
    visit: SignedIn,
    caller: Operator,
    wanted: WantedDevices,
    connection: Db,
    context: App,
    form: Form,
    action: BulkAction = "pause",
) -> Response:
    caller.require_scope(_ACTIONS[action].scope)
    form.expect(ids := _matching(connection, wanted), _OTHERS)
    if obstacle := _obstacle(action, ids):
        raise Conflict(obstacle)
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    devices = find_by_ids(connection, ids)
    if action in ("pause", "resume", "snapshot"):
        notices = [_act_on_tables(provisioning, action, _tables_of(connection, wanted, ids), form)]
    else:
        notices = _act_on_devices(provisioning, action, devices, form)
    return visit.done(*notices, to=visit.back("/devices"))


def _matching(connection: Connection, wanted: DeviceFilter) -> list[int]:
    return find_devices(connection, wanted, "name", 0, _ALL)[1]


def _obstacle(action: BulkAction, ids: list[int]) -> str | None:
    if action == "revoke" and len(ids) > _MAX_REVOKED:
        return f"at most {_MAX_REVOKED} devices can be revoked at once: narrow the filter"
    return None if ids else "no device matches the filter"


def _tables_of(connection: Connection, wanted: DeviceFilter, ids: list[int]) -> list[Lineage]:
    found = all_lineages(connection, LineageFilter(wanted.source, labels=wanted.labels))
    chosen = set(ids)
    return [each for each in found if each.device_id in chosen]


def _act_on_tables(
    provisioning: Provisioning, action: BulkAction, tables: list[Lineage], form: Fields
) -> Said:
    on = (provisioning.connection, tables, provisioning.actor)
    if action == "pause":
        verb, done = "Paused", lineages.pause_many(*on, form.body(Pause).reason)
    elif action == "resume":
        verb, done = "Resumed", lineages.resume_many(*on)
    else:
        verb, done = "Asked for a snapshot of", lineages.snapshot_many(*on)
    others = len(tables) - len(done)
    rest = f" It did not apply to {counted(others, 'other')}." if others else ""
    return Said(f"{verb} {counted(len(done), 'table')}.{rest}", "good" if done else "idle")


def _act_on_devices(
    provisioning: Provisioning, action: BulkAction, devices: list[Device], form: Fields
) -> list[Said]:
    """A device for which it is refused is named, and does not stop the others."""
    step: Callable[[str, str], object]
    if action == "label":
        with blame("key"):
            key = label_key(form.get("key", ""))
        with blame("value"):
            value = label_value(form.get("value", "")) or None
        verb = f"Set the label {key} on" if value else f"Removed the label {key} from"
        step = partial(label_device, provisioning, changes={key: value})
    elif action == "rotate":
        verb = "Asked for a new password from"
        step = partial(request_rotations, provisioning, labels={})
    else:
        verb = "Revoked"
        step = provisioning.revoke_device
    refused: dict[str, list[str]] = {}
    for device in devices:
        try:
            step(device.source, device.name)
        except (Conflict, Invalid) as error:
            name = f"{device.source}/{device.name}"
            reason = str(error).removeprefix(name).removeprefix(device.name).strip()
            refused.setdefault(reason, []).append(name)
    count = len(devices) - sum(map(len, refused.values()))
    return [
        Said(f"{verb} {counted(count, 'device')}.", "good" if count else "idle"),
        *(Said(f"Not {some_of(names)}: {why}.", "warn") for why, names in refused.items()),
    ]
