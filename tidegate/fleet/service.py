"""Adds many devices at once, and changes their labels."""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.connectors.rabbitmq.definitions import new_account
from tidegate.errors import Invalid
from tidegate.fleet import store as devices
from tidegate.fleet.models import ImportedDevice
from tidegate.fleet.rules import LabelChanges, Labels, changed_labels
from tidegate.fleet.store import Account, Device
from tidegate.revocations import store as record
from tidegate.sources.service import Provisioning


class WantedDevice(NamedTuple):
    name: str
    labels: LabelChanges
    reissue: bool = False
    """Whether to issue a new password, if the device was imported and has never been seen."""


def import_devices(
    provisioning: Provisioning,
    source_name: str,
    wanted: Sequence[WantedDevice],
    *,
    with_accounts: bool,
    dry_run: bool,
) -> list[ImportedDevice]:
    """Create the devices that are new, and set the labels of all. One refusal changes nothing."""
    connection, names = provisioning.connection, [each.name for each in wanted]
    if len(set(names)) < len(names):
        raise Invalid("a device is named twice")
    with provisioning.locked_source(source_name) as source:
        known = {each.name: each for each in devices.find_by_names(connection, source, names)}
        planned = [_plan(each, known.get(each.name)) for each in wanted]
        results = [result for result, _ in planned]
        changed = [(result, labels) for result, labels in planned if result.outcome != "unchanged"]
        if dry_run or not changed or any(each.outcome == "refused" for each in results):
            return results
        accounts: list[Account] = []
        for result, _ in changed:
            if result.outcome == "reissued" or (result.outcome == "created" and with_accounts):
                username = known[result.name].username if result.name in known else None
                account, result.password = new_account(source.name, result.name, username)
                result.username = account.username
                accounts.append(account)
        labels = {result.name: labels for result, labels in changed}
        devices.save_imported(connection, source, labels, accounts)
        by_outcome: dict[str, list[str]] = {}
        for result, _ in changed:
            by_outcome.setdefault(result.outcome, []).append(result.name)
        for name in by_outcome.get("reissued", ()):
            provisioning.audit("device.rotate", source.name, name)
        for name in by_outcome.get("relabelled", ()):
            record.add(connection, provisioning.actor, "device.label", source.name, name, {})
        provisioning.audit("device.import", source.name, f"{len(changed)} devices", **by_outcome)
        if provisioning.broker:
            provisioning.broker.put_accounts(accounts)
        return results


def label_device(
    provisioning: Provisioning, source_name: str, name: str, changes: LabelChanges
) -> Device:
    connection = provisioning.connection
    with provisioning.locked_source(source_name) as source:
        device = devices.get_device(connection, source, name)
        if (labels := changed_labels(device.labels, changes)) != device.labels:
            devices.set_labels(connection, device, labels)
            provisioning.audit("device.label", source.name, name, labels=changes)
        return devices.get_device(connection, source, name)


def _plan(wanted: WantedDevice, known: Device | None) -> tuple[ImportedDevice, Labels]:
    name = wanted.name
    try:
        labels = changed_labels(known.labels if known else {}, wanted.labels)
    except Invalid as error:
        return ImportedDevice(name, "refused", str(error)), {}
    if known is None:
        return ImportedDevice(name, "created"), labels
    if known.deleted_at:
        reason = f"the deleted device {name} keeps its name until it is purged"
        return ImportedDevice(name, "refused", reason), {}
    is_unused = known.enrolment == "imported" and not (known.last_seen_at or known.revoked_at)
    if wanted.reissue and is_unused:
        return ImportedDevice(name, "reissued"), labels
    return ImportedDevice(name, "unchanged" if labels == known.labels else "relabelled"), labels
