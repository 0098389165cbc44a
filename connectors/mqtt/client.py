"""Makes a paho client from the settings."""

import socket
import ssl
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from tidegate.connectors.mqtt.receiver import Receiver
from tidegate.connectors.mqtt.sender import Sender
from tidegate.settings import Settings

C = TypeVar("C", bound=Client)

_CALLBACKS = CallbackAPIVersion.VERSION2


def broker_address(settings: Settings) -> tuple[str, int]:
    url = urlsplit(settings.mqtt_url.get_secret_value())
    return url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883)


def new_client(settings: Settings, client_id: str, *, manual_ack: bool = False) -> Client:
    """An MQTT 5 client with its credentials and TLS set, not yet connected."""
    return _configure_client(
        Client(_CALLBACKS, client_id, protocol=MQTTv5, manual_ack=manual_ack), settings
    )


def new_receiver(settings: Settings, client_id: str) -> Receiver:
    """Like `new_client`, but a `Receiver`, which acknowledges only when told to."""
    return _configure_client(
        Receiver(_CALLBACKS, client_id, protocol=MQTTv5, manual_ack=True), settings
    )


def new_sender(settings: Settings, client_id: str) -> Sender:
    """Like `new_client`, but a `Sender`."""
    return _configure_client(Sender(_CALLBACKS, client_id, protocol=MQTTv5), settings)


def _configure_client(client: C, settings: Settings) -> C:
    url = urlsplit(settings.mqtt_url.get_secret_value())
    if url.username:
        client.username_pw_set(unquote(url.username), unquote(url.password or ""))
    if url.scheme == "mqtts":
        context = ssl.create_default_context(cafile=settings.mqtt_ca_file)
        if settings.mqtt_cert_file:
            context.load_cert_chain(settings.mqtt_cert_file, settings.mqtt_key_file)
        client.tls_set_context(context)
    client.reconnect_delay_set(1, 2)
    client.on_socket_open = _disable_nagle
    return client


def _disable_nagle(client: Client, userdata: Any, sock: Any) -> None:
    # Nagle's algorithm would hold a small packet back for up to 40 ms.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
