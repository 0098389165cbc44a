"""Has devices change their own passwords."""

from tidegate.errors import Conflict, Invalid, NotFound
from tidegate.fleet import store as devices
from tidegate.fleet.rules import Labels
from tidegate.fleet.store import Device
from tidegate.rotation import steps
from tidegate.rotation import store as rotations
from tidegate.rotation.models import DeviceRotation, Rotations
from tidegate.rotation.rules import Password, why_unable
from tidegate.sources.service import Provisioning


def request_rotations(
    provisioning: Provisioning, source_name: str, name: str | None, labels: Labels
) -> Rotations:
    """Ask one device, or else all that have the labels, for a new password. None is locked out.

    Raises `Conflict` if the one device is unable. Among many, such a device is only listed.
    """
    connection = provisioning.connection
    provisioning.require_managed_broker()
    if name is not None and labels:
        raise Invalid("name a device or labels, and not both")
    with provisioning.locked_source(source_name) as source:
        if name is not None:
            wanted = [devices.get_device(connection, source, name)]
        else:
            wanted = devices.find_by_ids(connection, rotations.selected(connection, source, labels))
        if labels and not wanted:
            raise NotFound(f"no device of {source.name} has those labels")
        passwords = rotations.passwords(connection, [each.id for each in wanted])
        done = [_request(provisioning, each, passwords.get(each.id)) for each in wanted]
    if name is not None and done[0].reason:
        raise Conflict(f"{source.name}/{name} cannot change its own password: {done[0].reason}")
    return Rotations(source.name, done)


def _request(
    provisioning: Provisioning, device: Device, password: Password | None
) -> DeviceRotation:
    if password is None or not password.can_rotate:
        is_enrolled = device.enrolment == "enrolled"
        reason = why_unable(is_enrolled=is_enrolled, has_account=password is not None)
        return DeviceRotation(device.name, "unable", reason)
    if password.requested_at:
        return DeviceRotation(device.name, "pending")
    steps.request(provisioning.connection, device, provisioning.actor)
    return DeviceRotation(device.name, "requested")
