"""Devices, and what is needed to make their broker accounts again."""

from dataclasses import dataclass, field
from datetime import datetime

from psycopg.abc import Params
from psycopg.rows import class_row

from tidegate.errors import Conflict, NotFound
from tidegate.store.database import Connection
from tidegate.store.notifications import Signal, notify
from tidegate.store.queries import load_queries
from tidegate.store.sources import Source

_SQL = load_queries("devices")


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


@dataclass(frozen=True)
class Account:
    source: str
    device: str
    username: str
    password_hash: str = field(repr=False)
    in_force: bool = True


def _select(connection: Connection, condition: str, values: Params) -> list[Device]:
    with connection.cursor(row_factory=class_row(Device)) as cursor:
        return cursor.execute(_SQL["select"] + b"\n" + _SQL[condition], values).fetchall()


def get_device(
    connection: Connection, source: Source, name: str, *, deleted: bool = False
) -> Device:
    """Raises `NotFound`, for a deleted device too unless that is asked for."""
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


def list_accounts(connection: Connection, source: Source | None = None) -> list[Account]:
    values = {"source_id": source and source.id}
    return [Account(*row) for row in connection.execute(_SQL["accounts"], values)]


def create_device(connection: Connection, source: Source, account: Account) -> None:
    values = [source.id, account.device, account.username, account.password_hash]
    if not connection.execute(_SQL["create"], values).rowcount:
        name = f"{source.name}/{account.device}"
        if get_device(connection, source, account.device, deleted=True).deleted_at:
            raise Conflict(f"the deleted device {name} keeps its name until it is purged")
        raise Conflict(f"there is already a device {name}; rotate it for a new password")
    notify(connection, Signal.SOURCES, source.name)


def set_account(connection: Connection, device: Device, account: Account) -> None:
    """This also ends a revocation."""
    connection.execute(_SQL["set_account"], [account.username, account.password_hash, device.id])


def mark_revoked(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["revoke"], [device.id])


def mark_device_deleted(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["mark_deleted"], [device.id])
    notify(connection, Signal.SOURCES, device.source)


def purge_device(connection: Connection, device: Device) -> None:
    connection.execute(_SQL["purge"], [device.id])
    notify(connection, Signal.SOURCES, device.source)
