"""A source's persistent MQTT session, which is what makes the broker queue its messages."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from tidegate.connectors.mqtt.client import broker_address, new_client
from tidegate.errors import Unavailable
from tidegate.settings import Settings
from tidegate.sources.store import Source
from tidegate.topics.mqtt import uplink_filters

KEEPALIVE_SECONDS = 5
NEVER_EXPIRES = 0xFFFF_FFFF
_TIMEOUT_SECONDS = 15


def connect_session(client: Client, settings: Settings, window: int, *, end: bool = False) -> None:
    """Open the socket and ask for the session, with at most `window` messages unacknowledged.

    Blocks, and raises `OSError`.
    """
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = 0 if end else NEVER_EXPIRES
    properties.ReceiveMaximum = window
    host, port = broker_address(settings)
    client.connect(host, port, KEEPALIVE_SECONDS, clean_start=end, properties=properties)


def subscribe(client: Client, source: str) -> None:
    """Subscribe to all of the source's uplink topics at QoS 1."""
    # A retained message would come again at every connection.
    options = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
    client.subscribe([(topic, options) for topic in uplink_filters(source)])


def open_session(settings: Settings, source: Source) -> None:
    """Create the source's session, and return once the broker queues messages for it.

    The broker disconnects a connector that is using the session.
    """
    granted: list[ReasonCode] = []
    client = new_client(settings, source.client_id, manual_ack=True)
    with short_connection(settings, client, end=False):
        client.on_subscribe = lambda _client, _data, _mid, codes, _more: granted.extend(codes)
        subscribe(client, source.name)
        _loop_until(client, lambda: bool(granted))
    if refused := [code for code in granted if code.value != 1]:
        raise Unavailable(f"the MQTT broker did not grant a subscription at QoS 1: {refused[0]}")


def end_session(settings: Settings, source: Source) -> None:
    """Delete the source's session at the broker, with whatever is queued for it."""
    with short_connection(settings, new_client(settings, source.client_id), end=True):
        pass


def check_broker(settings: Settings) -> None:
    """Connect to the broker once. Raises `Unavailable` unless it accepts Tidegate's account."""
    client = new_client(settings, f"tidegate-check-{secrets.token_hex(12)}")
    with short_connection(settings, client, end=True):
        pass


@contextmanager
def short_connection(
    settings: Settings, client: Client, *, end: bool, window: int = 1
) -> Iterator[Properties | None]:
    """Connect for the length of the block, and give the properties of the broker's answer."""
    answers: list[tuple[ReasonCode, Properties | None]] = []
    client.on_connect = lambda _client, _data, _flags, code, more: answers.append((code, more))
    try:
        connect_session(client, settings, window, end=end)
        _loop_until(client, lambda: bool(answers))
        code, properties = answers[0]
        if code.is_failure:
            raise Unavailable(f"the MQTT broker refused Tidegate's account: {code}")
        yield properties
    except OSError as error:
        raise Unavailable(f"the MQTT broker is out of reach: {error}") from None
    finally:
        client.disconnect()


def _loop_until(client: Client, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not done():
        if client.loop(1) and not done():
            raise ConnectionError("it closed the connection")
        if time.monotonic() > deadline:
            raise TimeoutError(f"no answer in {_TIMEOUT_SECONDS} s")
