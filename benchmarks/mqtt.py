"""paho connections that the caller's thread drives: one for all devices, or one for each."""

import resource
import secrets
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

Urls = str | Mapping[str, str]
"""The broker's URL with a login: one for all, or one for each device."""

_PATIENCE = 120
_UNACKNOWLEDGED = 1000


class Link:
    """Publishes at QoS 1 over one connection, or over that of the device which the topic names."""

    def __init__(self, urls: Urls, client_id: str | None = None) -> None:
        """With a client id, the session is persistent."""
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.unacknowledged = 0
        self._selector = selectors.DefaultSelector()
        self._writing: set[Client] = set()
        each = {"+": urls} if isinstance(urls, str) else urls
        self._clients = {device: self._connect(url, client_id) for device, url in each.items()}

    def subscribe(self, topic: str, handle: Callable[[MQTTMessage], None]) -> None:
        """Each device's connection puts its own name in place of the `+`."""
        granted: list[object] = []
        for device, client in self._clients.items():
            client.on_subscribe = lambda *answer: granted.append(answer)
            client.on_message = lambda _client, _data, message: handle(message)
            client.subscribe(topic.replace("+", device), 1)
        self.run_until(lambda: len(granted) == len(self._clients))

    def publish(self, topic: str, payload: bytes) -> None:
        self.run_until(lambda: self.unacknowledged < _UNACKNOWLEDGED)
        self.unacknowledged += 1
        client = self._clients.get("+") or self._clients[topic.split("/")[1]]
        client.publish(topic, payload, 1)
        client.loop_write()

    def run_until(self, done: Callable[[], object], step: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            failed = any(client.loop_write() for client in list(self._writing))
            for key, _ in self._selector.select(min(step, 0.001) if self._writing else step):
                failed |= bool(key.data.loop_read())
            if failed or time.monotonic() > deadline:
                raise TimeoutError("the broker closed the connection, or nothing came")

    def close(self) -> None:
        for client in self._clients.values():
            client.disconnect()
            client.loop_write()
        self._selector.close()

    def _connect(self, address: str, client_id: str | None) -> Client:
        url = urlsplit(address)
        # The fragment is the client id that a device's account must use.
        name = client_id or url.fragment or f"bench-{secrets.token_hex(6)}"
        client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not client_id)
        client.username_pw_set(unquote(url.username or ""), unquote(url.password or ""))
        client.max_inflight_messages_set(_UNACKNOWLEDGED)
        client.on_publish, client.on_socket_open = self._acknowledged, self._watch
        client.on_socket_register_write = lambda own, *_: self._writing.add(own)
        client.on_socket_unregister_write = lambda own, *_: self._writing.discard(own)
        client.connect(url.hostname or "", url.port or 1883, keepalive=0)
        self.run_until(client.is_connected)
        return client

    def _watch(self, client: Client, _: Any, opened: Any) -> None:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(opened, selectors.EVENT_READ, client)

    def _acknowledged(self, *_: Any) -> None:
        self.unacknowledged -= 1
