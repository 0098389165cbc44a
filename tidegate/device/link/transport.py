"""paho's client for one connection: TCP or WebSockets, TLS, and an HTTP proxy."""

from __future__ import annotations

import base64
import http.client
import socket
import ssl
import struct
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from ..errors import DeviceError
from ..settings.config import Broker
from .messages import DOWNLINK

# `tcpi_bytes_acked` and `tcpi_bytes_received`, in Linux's `struct tcp_info`.
_TCP_COUNTS = struct.Struct("120xQQ")
# RabbitMQ, and many a proxy, close a WebSocket that has been idle for a minute.
_KEEPALIVE_SECONDS, _WEBSOCKET_KEEPALIVE_SECONDS = 60, 30
_NEVER_EXPIRES = 0xFFFF_FFFF


class Transport(mqtt.Client):
    """A client that also counts its bytes, and suspends the keep-alive while it is sending."""

    def __init__(
        self, broker: Broker, tls: ssl.SSLContext | None, timeout: float, *, mqtt_5: bool
    ) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            broker.username,
            clean_session=None if mqtt_5 else False,
            protocol=mqtt.MQTTv5 if mqtt_5 else mqtt.MQTTv311,
            transport="websockets" if broker.websocket_path else "tcp",
        )
        self.is_sending = False
        self.connect_timeout = timeout
        self._broker = broker
        self._counted_socket: socket.socket | None = None
        self._aliased_topics: dict[int, str] = {}
        self.sent_password = broker.account.password if broker.account else broker.password
        self.username_pw_set(broker.username, self.sent_password)
        self.max_inflight_messages_set(0)
        self.ws_set_options(broker.websocket_path or "/")
        if tls:
            self.tls_set_context(tls)

    def open_session(self) -> None:
        """Connect, and ask for the device's persistent session. Raises OSError or ValueError."""
        broker = self._broker
        keepalive = _WEBSOCKET_KEEPALIVE_SECONDS if broker.websocket_path else _KEEPALIVE_SECONDS
        if self.protocol != mqtt.MQTTv5:
            self.connect(broker.host, broker.port, keepalive)
            return
        asked = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        asked.SessionExpiryInterval = _NEVER_EXPIRES
        # A number in place of the topic saves more than the recipient's name costs.
        asked.TopicAliasMaximum = len(DOWNLINK)
        self.connect(broker.host, broker.port, keepalive, clean_start=False, properties=asked)

    def limit_unacknowledged(self, count: int) -> None:
        """Hold messages back beyond the broker's Receive Maximum, which paho ignores."""
        self._max_inflight_messages = count

    def topic_of(self, message: mqtt.MQTTMessage) -> str:
        """Return a message's topic. Call it for every message, since any may set an alias."""
        alias = getattr(message.properties, "TopicAlias", 0)
        if message.topic:
            self._aliased_topics[alias] = message.topic
        return self._aliased_topics.get(alias, "")

    def traffic(self) -> tuple[int, int]:
        """Return the bytes that the other end has taken, and those it has sent, with TLS's own."""
        with suppress(OSError, AttributeError, struct.error):
            if self._counted_socket:
                info = self._counted_socket.getsockopt(
                    socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_COUNTS.size
                )
                return _TCP_COUNTS.unpack(info)
        return 0, 0

    def release(self) -> None:
        """Close the socket, whatever state the connection is in."""
        with suppress(OSError):
            self.disconnect()
        for each in (self.socket(), self._counted_socket):
            if each:
                each.close()

    def loop_misc(self) -> MQTTErrorCode:
        # A ping would wait behind the message, and paho would then end a connection that works.
        return mqtt.MQTT_ERR_SUCCESS if self.is_sending else super().loop_misc()

    def _create_socket_connection(self) -> socket.socket:
        proxy = self._broker.proxy
        connection = (
            open_tunnel(proxy, self._broker.host, self._broker.port, self.connect_timeout)
            if proxy
            else super()._create_socket_connection()
        )
        self._counted_socket = connection.dup()  # Its counts outlast paho's wrapping and closing.
        return connection


def open_tunnel(proxy: str, host: str, port: int, timeout: float) -> socket.socket:
    """Connect to a host through an HTTP proxy."""
    url, headers = urlsplit(proxy), {}
    if url.username:
        account = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(account.encode()).decode()}"
    tunnel = http.client.HTTPConnection(url.hostname or "", url.port, timeout)
    tunnel.set_tunnel(host, port, headers)
    try:
        tunnel.connect()
    except (OSError, http.client.HTTPException) as error:
        tunnel.close()
        raise OSError(f"the proxy {tunnel.host}:{tunnel.port}: {error}") from None
    connection: socket.socket = tunnel.sock
    return connection


def tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise DeviceError(f"cannot use ca_file {broker.ca_file}: {error}") from None
    try:
        if broker.cert_file:
            # An empty passphrase, since OpenSSL would otherwise ask on the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        files = f"cert_file {broker.cert_file} with the key in {broker.key_file or 'it'}"
        raise DeviceError(f"cannot use {files}: {error}") from None
    return context
