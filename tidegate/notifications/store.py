"""The tables of webhooks, alerts and notifications."""

import base64
import html
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from tidegate.db.connections import Connection, as_json, fetch_as, fetch_named, load_queries
from tidegate.errors import NotFound, Unavailable
from tidegate.notifications.messages import TEST, Message
from tidegate.notifications.models import Format, Notification, WebhookView
from tidegate.notifications.rules import Alert, retry_seconds
from tidegate.sources.store import Source

_SQL = load_queries(__name__)

_MAX_NOTIFICATIONS = 1000
_IDLE_SECONDS = 60


class Address(msgspec.Struct, frozen=True):
    """What is stored encrypted, since whoever has a Slack address can post to it."""

    url: str
    secret: str
    format_version: int = 1


class Turn(NamedTuple):
    """A webhook that is due, with its oldest waiting notification if it has one."""

    source_id: int
    source: str
    sealed: str
    format: Format
    id: int | None
    delivery_id: UUID | None
    message: str | None
    attempts: int


class Attempt(NamedTuple):
    error: str | None = None
    is_final: bool = False
    """Whether the receiver refuses this one notification, and would do so again."""


def seal(connection: Connection, address: Address) -> str:
    return _cipher(connection).encrypt(msgspec.json.encode(address)).decode()


def unseal(connection: Connection, sealed: str) -> Address:
    try:
        return msgspec.json.decode(_cipher(connection).decrypt(sealed), type=Address)
    except InvalidToken:
        raise Unavailable("its address was sealed in another database: set it again") from None


def _cipher(connection: Connection) -> Fernet:
    ((key,),) = connection.execute(_SQL["key"])
    return Fernet(base64.urlsafe_b64encode(key))


def put(
    connection: Connection, source_id: int, actor: str, *, sealed: str, host: str, format: Format
) -> None:
    values = {"source_id": source_id, "sealed": sealed, "host": host, "format": format}
    connection.execute(_SQL["put"], values | {"actor": actor})


def delete(connection: Connection, source_id: int) -> bool:
    return bool(connection.execute(_SQL["delete"], [source_id]).rowcount)


def find(connection: Connection, source: Source) -> WebhookView | None:
    rows = fetch_named(connection, _SQL["view"], [source.id])
    return WebhookView.of(rows[0]._asdict() | {"source": source.name}) if rows else None


def get(connection: Connection, source: Source) -> WebhookView:
    if (found := find(connection, source)) is None:
        raise NotFound(f"the source {source.name} has no webhook")
    return found


def notifications(
    connection: Connection, source_id: int, before: int, limit: int
) -> list[Notification]:
    """List them newest first. `before` is 0 for the first page."""
    values = {"source_id": source_id, "before": before, "limit": limit}
    found = fetch_as(connection, Notification, _SQL["page"], values)
    return [replace(each, text=html.unescape(each.text)) for each in found]


def claim_watches(connection: Connection, seconds: float) -> list[str]:
    """Return the sources with a webhook that nobody has looked at for this long."""
    return [name for (name,) in connection.execute(_SQL["claim_watches"], [seconds])]


def lock(connection: Connection, source_id: int, looked_at: datetime) -> bool:
    """Lock a webhook's alerts. Returns False if it is gone, or has the result of a later look."""
    values = {"source_id": source_id, "at": looked_at}
    return bool(connection.execute(_SQL["lock"], values).rowcount)


def offline_devices(connection: Connection, source_id: int) -> dict[str, datetime]:
    return dict(connection.execute(_SQL["offline"], [source_id]).fetchall())


def alerts(connection: Connection, source_id: int) -> list[Alert]:
    return fetch_as(connection, Alert, _SQL["alerts"], [source_id])


def replace_alerts(
    connection: Connection, source_id: int, old: Collection[Alert], new: Collection[Alert]
) -> None:
    for query, changed in (("remove_alerts", {*old} - {*new}), ("add_alerts", {*new} - {*old})):
        if changed:
            connection.execute(_SQL[query], {"source_id": source_id, "alerts": as_json(changed)})


def last_told(connection: Connection, source_id: int) -> dict[str, datetime]:
    return dict(connection.execute(_SQL["last_told"], [source_id]).fetchall())


def add(connection: Connection, source_id: int, message: Message) -> int:
    """Queue a notification, and return its id. A test also ends a failing webhook's wait."""
    values = {"source_id": source_id, "cause": message.cause, "is_urgent": message.cause == TEST}
    values |= {"message": as_json(message), "at": message.at}
    ((number,),) = connection.execute(_SQL["add"], values)
    connection.execute(_SQL["forget"], {"source_id": source_id, "most": _MAX_NOTIFICATIONS})
    return int(number)


def claim_turns(connection: Connection, seconds: float) -> list[Turn]:
    """Take the webhooks that are due. No other process sends to them for this long."""
    return fetch_as(connection, Turn, _SQL["claim_sends"], [seconds])


def end_turn(connection: Connection, turn: Turn, attempt: Attempt | None) -> None:
    """Store what came of a turn, and when the next is due. None is for one with nothing to send."""
    values = turn._asdict() | (attempt or Attempt())._asdict() | {"was_tried": attempt is not None}
    values |= {"idle_seconds": _IDLE_SECONDS, "retry_seconds": retry_seconds(turn.attempts + 1)}
    with connection.transaction():
        # The first statement takes the lock, so the last sees every notification that was added.
        if connection.execute(_SQL["note_webhook"], values).rowcount:
            connection.execute(_SQL["note_notification"], values)
            connection.execute(_SQL["plan_send"], values)
