"""Devices: their names, their broker accounts, and what they last reported."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import convert
from msgspec.structs import replace
from psycopg.abc import Params

from tidegate.completeness.rules import synced_tables
from tidegate.db.connections import (
    Connection,
    as_json,
    fetch_as,
    fetch_named,
    load_queries,
    storable,
)
from tidegate.db.notifications import Signal, notify
from tidegate.enrolment.models import Enrolment
from tidegate.errors import Conflict, NotFound
from tidegate.fleet.rules import Labels
from tidegate.holds.rules.identity import Identity
from tidegate.schemas.uplink import Reply, Status
from tidegate.sources.store import Source
from tidegate.topics.mqtt import is_name

_SQL = load_queries(__name__)


@dataclass(frozen=True)
class Device:
    id: int
    source: str
    name: str
    username: str | None
    password_hash: str | None = field(repr=False)
    created_at: datetime
    revoked_at: datetime | None
    deleted_at: datetime | None
    last_seen_at: datetime | None
    complete_through: datetime | None = None
    bytes_this_month: int = 0
    bytes_last_month: int = 0
    labels: Labels = field(default_factory=dict)
    agent_version: str | None = None
    enrolment: Enrolment | None = None
    enrolment_key_hash: bytes | None = field(default=None, repr=False)
    needs_rotation: bool = False
    """Whether Postgres lost its password's hash in a restore, and the broker lacked it too."""
    password_set_at: datetime | None = None
    rotation_requested_at: datetime | None = None
    can_rotate: bool = False

    @property
    def awaits_enrolment(self) -> bool:
        """Whether it has no account, and a unit is expected to enrol under its name."""
        is_new = self.enrolment == "imported" and not self.last_seen_at
        return self.username is None and (is_new or self.enrolment == "replaced")


@dataclass(frozen=True)
class Account:
    source: str
    device: str
    username: str
    password_hash: str = field(repr=False)
    in_force: bool = True


def _select(connection: Connection, condition: str, values: Params) -> list[Device]:
    return fetch_as(connection, Device, _SQL["select"] + b"\n" + _SQL[condition], values)


def get_device(
    connection: Connection, source: Source, name: str, *, deleted: bool = False
) -> Device:
    """Look up a device. Raises `NotFound`, also for a deleted one unless `deleted` is set."""
    if not (found := _select(connection, "by_name", [source.id, name])):
        raise NotFound(f"the source {source.name} has no device {name}")
    if found[0].deleted_at and not deleted:
        raise NotFound(f"the device {source.name}/{name} is deleted")
    return found[0]


def list_devices(
    connection: Connection, source: Source, *, deleted: bool, after: int, limit: int
) -> list[Device]:
    values = {"source_id": source.id, "deleted": deleted, "after": after, "limit": limit}
    return _select(connection, "page", values)


def find_by_names(connection: Connection, source: Source, names: Collection[str]) -> list[Device]:
    """Return those of the named devices that exist, the deleted ones too."""
    return _select(connection, "by_names", [source.id, list(names)])


def find_by_ids(connection: Connection, ids: Sequence[int]) -> list[Device]:
    """Return those of the devices that exist, in the order of `ids`."""
    found = {device.id: device for device in _select(connection, "by_ids", [list(ids)])}
    return [found[number] for number in ids if number in found]


def offline_among(connection: Connection, ids: Collection[int]) -> set[int]:
    return {number for (number,) in connection.execute(_SQL["offline"], [list(ids)])}


def list_accounts(connection: Connection, source: Source | None = None) -> list[Account]:
    values = {"source_id": source and source.id}
    return fetch_as(connection, Account, _SQL["accounts"], values)


def lost_accounts(connection: Connection, source: Source) -> dict[str, str]:
    """Return the digest of each password hash that a restore has lost, by the device's name."""
    return dict(connection.execute(_SQL["lost_accounts"], [source.id]).fetchall())


def settle_lost_accounts(connection: Connection, source: Source, found: Sequence[Account]) -> None:
    """Store the lost accounts that were found. The other devices then need a rotation."""
    rows = [(each.username, each.password_hash, source.id, each.device) for each in found]
    connection.cursor().executemany(_SQL["adopt_account"], rows)
    connection.execute(_SQL["give_up_accounts"], [source.id])


def names_to_rotate(connection: Connection, source: str | None) -> list[str]:
    """Return SOURCE/DEVICE of the first thousand devices that need a rotation."""
    return [name for (name,) in connection.execute(_SQL["to_rotate"], {"source": source})]


def create_device(connection: Connection, source: Source, account: Account) -> None:
    values = [source.id, account.device, account.username, account.password_hash]
    if not connection.execute(_SQL["create"], values).rowcount:
        name = f"{source.name}/{account.device}"
        if get_device(connection, source, account.device, deleted=True).deleted_at:
            raise Conflict(f"the deleted device {name} keeps its name until it is purged")
        raise Conflict(f"there is already a device {name}; rotate it for a new password")
    notify(connection, Signal.SOURCES, source.name)


def save_imported(
    connection: Connection,
    source: Source,
    labels: Mapping[str, Labels],
    accounts: Collection[Account],
) -> None:
    """Set the labels of these devices, by name, and any new accounts. New names are created."""
    issued = {account.device: vars(account) for account in accounts}
    rows = [{"name": name, "labels": own, **issued.get(name, {})} for name, own in labels.items()]
    connection.execute(_SQL["import"], [source.id, as_json(rows)])
    notify(connection, Signal.SOURCES, source.name)


def save_enrolled(
    connection: Connection, source: Source, account: Account, key_hash: bytes
) -> None:
    """Store the account that a unit has enrolled for, and create its device if that is new."""
    values = [source.id, account.device, account.username, account.password_hash, key_hash]
    connection.execute(_SQL["enrol"], values)
    notify(connection, Signal.SOURCES, source.name)


def mark_replaced(connection: Connection, device: Device) -> None:
    """Forget the device's account, and end a revocation, so that another unit may enrol."""
    connection.execute(_SQL["replace"], [device.id])


def set_labels(connection: Connection, device: Device, labels: Labels) -> None:
    connection.execute(_SQL["set_labels"], [as_json(labels), device.id])
    notify(connection, Signal.PUBLICATIONS, f"source {device.source}")


def set_account(connection: Connection, device: Device, account: Account) -> None:
    """Store the device's broker account. This also ends a revocation, and closes enrolment."""
    connection.execute(_SQL["set_account"], [account.username, account.password_hash, device.id])


def mark_revoked(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["revoke"], [device.id])


def mark_device_deleted(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["mark_deleted"], [device.id])
    notify(connection, Signal.SOURCES, device.source)


def purge_device(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["purge"], [device.id])
    notify(connection, Signal.SOURCES, device.source)


def device_ids(connection: Connection, source_id: int, names: Collection[str]) -> dict[str, int]:
    """Look up devices' ids by name, leaving out deleted devices.

    A device that the broker let in with an account of its own is registered here.
    """
    values = {"source_id": source_id, "names": as_json(list(filter(is_name, names)))}
    found = connection.execute(_SQL["ids"], values).fetchall()
    if len(found) < len(names):
        connection.execute(_SQL["register"], values)
        found = connection.execute(_SQL["ids"], values).fetchall()
    return {name: number for name, number, deleted in found if not deleted}


def load_identities(
    connection: Connection, ids: list[int]
) -> tuple[dict[int, Identity], dict[int, list[str]]]:
    """Return each device's identity and, where that is duplicate, the names of all its tables."""
    identities, tables = {device_id: Identity() for device_id in ids}, {}
    for row in fetch_named(connection, _SQL["identities"], [as_json(ids)]) if ids else ():
        identities[row.device_id] = convert(row.identity, Identity)
        tables[row.device_id] = row.held_tables
    return identities, tables


def record_statuses(
    connection: Connection,
    statuses: Mapping[int, Status],
    identities: Mapping[int, Identity] | None = None,
) -> None:
    """Store each device's latest status, and who has been sending them, by the device's id."""
    rows = [
        {
            "device_id": device_id,
            "tables": [
                replace(table, capture_error=table.capture_error and storable(table.capture_error))
                for table in status.tables
            ],
            "conditions": status.conditions,
            "identity": identities[device_id] if identities else Identity(),
            "lists_every_table": status.instance_id is not None and not status.partial,
            "synced_tables": synced_tables(status),
            "status_interval": status.status_interval,
            "agent_version": status.agent_version,
            "settings": status.settings,
            # The last status of an agent that cannot run does not say.
            "answers": None if status.partial and not status.instance_id else status.answers,
            "other_fields": replace(status, tables=[], conditions=[])
            if status.compact_version
            else None,
        }
        for device_id, status in statuses.items()
    ]
    if rows:
        connection.execute(_SQL["statuses"], [as_json(rows)])


def record_traffic(connection: Connection, sizes: Mapping[int, int]) -> None:
    """Add bytes to this month's count, by the device's id."""
    if sizes:
        connection.execute(_SQL["traffic"], [as_json(sizes)])


def record_reply(connection: Connection, device_id: int, reply: Reply, payload: bytes) -> None:
    """Store the answer to a request, for whoever asked to pick up."""
    connection.execute(_SQL["reply"], [device_id, reply.request_id, payload])
