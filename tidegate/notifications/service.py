"""Sets, tests and deletes a source's webhook."""

import base64
import secrets

import httpx

from tidegate.access.audit import record_action
from tidegate.db import clock
from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.notifications import store
from tidegate.notifications.messages import SECRET_PREFIX, trial_message
from tidegate.notifications.models import Format, Notification, WebhookView
from tidegate.notifications.store import Address
from tidegate.sources.store import Source

_ALERTS_PATH = "/api/v2/alerts"


def set_webhook(
    connection: Connection, source: Source, actor: str, url: str, format: Format
) -> WebhookView:
    """Give the source this webhook in place of any other. The answer has its new secret."""
    address = _checked(url, format)
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    host = f"{address.scheme}://{address.netloc.decode()}"
    with connection.transaction():
        sealed = store.seal(connection, Address(str(address), secret))
        store.put(connection, source.id, actor, sealed=sealed, host=host, format=format)
        detail = {"host": host, "format": format}
        record_action(connection, actor, "webhook.set", source.name, source.name, detail)
        view = store.get(connection, source)
    view.secret = secret
    return view


def delete_webhook(connection: Connection, source: Source, actor: str) -> None:
    with connection.transaction():
        detail = {"host": store.get(connection, source).host}
        store.delete(connection, source.id)
        record_action(connection, actor, "webhook.delete", source.name, source.name, detail)


def queue_test(connection: Connection, source: Source) -> Notification:
    """Queue a notification that says it is a test. It is tried once, behind those that wait."""
    with connection.transaction():
        store.get(connection, source)
        number = store.add(connection, source.id, trial_message(source.name, clock.now()))
        return store.notifications(connection, source.id, number + 1, 1)[0]


def _checked(url: str, format: Format) -> httpx.URL:
    """Parse an address. No message repeats it, since it may be a secret."""
    try:
        address = httpx.URL(url.strip())
        is_valid = address.scheme in ("http", "https") and 0 < (address.port or 80) < 2**16
        is_valid = is_valid and bool(address.host) and not any(map(str.isspace, url.strip()))
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise Invalid("the address must be a URL that starts with https:// or http://")
    if format == "json" and address.path.endswith(_ALERTS_PATH):
        raise Invalid("that is Alertmanager's address, which needs the format alertmanager")
    if format == "alertmanager" and not address.path.endswith(_ALERTS_PATH):
        return address.copy_with(path=address.path.rstrip("/") + _ALERTS_PATH)
    return address
