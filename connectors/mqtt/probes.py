"""Short connections that learn a broker's settings, and leave no session behind."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tidegate.connectors.mqtt.client import new_client
from tidegate.connectors.mqtt.sessions import NEVER_EXPIRES, short_connection
from tidegate.errors import Unavailable
from tidegate.settings import Settings

PROBE_IDS = "tidegate-check-"
"""How the client ids of these connections begin."""


class BrokerLimits(NamedTuple):
    """What a broker announces to a client. None means that it has no such limit."""

    session_seconds: int | None
    packet_bytes: int | None


def read_limits(settings: Settings) -> BrokerLimits:
    """Ask for a session that never expires, and return what the broker grants."""
    client = new_client(settings, _new_client_id())
    with short_connection(settings, client, end=False) as granted:
        _end_session(client)
    seconds = getattr(granted, "SessionExpiryInterval", NEVER_EXPIRES)
    packet_bytes = getattr(granted, "MaximumPacketSize", None)
    return BrokerLimits(None if seconds == NEVER_EXPIRES else seconds, packet_bytes)


def accepts_anonymous(settings: Settings) -> bool:
    """Return whether a client with no account and no certificate can connect."""
    bare = settings.model_copy(update={"mqtt_cert_file": None})
    client = new_client(bare, _new_client_id())
    client.username_pw_set(None)
    try:
        with short_connection(settings, client, end=True):
            return True
    except Unavailable:
        return False


@contextmanager
def idle_subscription(settings: Settings, window: int) -> Iterator[tuple[str, Client]]:
    """Subscribe to a topic that nobody uses, in a session like a device's.

    Gives the client with its id. The subscription exists once its loop has run for a moment.
    """
    client_id = _new_client_id()
    client = new_client(settings, client_id)
    with short_connection(settings, client, end=False, window=window):
        try:
            client.subscribe(client_id, 1)
            yield client_id, client
        finally:
            _end_session(client)


def _end_session(client: Client) -> None:
    ending = Properties(PacketTypes.DISCONNECT)  # type: ignore[no-untyped-call]
    ending.SessionExpiryInterval = 0
    client.disconnect(properties=ending)


def _new_client_id() -> str:
    return f"{PROBE_IDS}{secrets.token_hex(12)}"
