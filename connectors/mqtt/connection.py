"""One connection to a source's session, driven by the event loop rather than by a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from tidegate.connectors.mqtt.client import new_receiver
from tidegate.connectors.mqtt.receiver import OnDelivery
from tidegate.connectors.mqtt.sessions import connect_session, subscribe
from tidegate.settings import Settings
from tidegate.sources.store import Source

_DISCONNECT_SECONDS = 5
_DISCONNECT = b"\xe0\x00"

# Threads of its own, so that a broker that does not answer cannot hold up the leases.
_connect_threads = ThreadPoolExecutor(4, "mqtt-dial")


class SessionConnection:
    """Receives a source's messages over one MQTT connection, and never reconnects.

    Packet ids mean nothing on another connection, so neither do its acks. `on_closed` is called
    once, with what went wrong, or with None after `leave` or `close`.
    """

    def __init__(
        self,
        settings: Settings,
        source: Source,
        window: int,
        on_delivery: OnDelivery,
        on_closed: Callable[[str | None], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._source = source.name
        self._on_closed = on_closed
        self._socket: Any = None
        self._acks: list[int] = []
        self._problem = "the connection was lost"
        self._closed = False
        self.window = window
        self.accepted = self.connected = self.reading = self.leaving = False
        self._client = new_receiver(settings, source.client_id)
        self._client.on_delivery = on_delivery
        connecting = self._loop.run_in_executor(
            _connect_threads, connect_session, self._client, settings, window
        )
        connecting.add_done_callback(self._on_socket_connected)

    @property
    def redelivering(self) -> bool:
        """Whether the latest message was one that an earlier connection gave back."""
        return self.reading and self._client.redelivered

    def ack(self, packet_id: int) -> None:
        """Queue a PUBACK. Those of one turn of the event loop are written together."""
        if self._socket and not self.leaving:
            if not self._acks:
                self._loop.call_soon(self._flush)
            self._acks.append(packet_id)

    def pause(self) -> None:
        if self.reading and not self.leaving:
            self.reading = False
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and not self.reading:
            self.reading = True
            # The loop gives every busy source a turn before this one gets another.
            self._loop.add_reader(self._socket, self._client.read_packets)

    def keep_alive(self) -> None:
        if self._socket and not self.leaving:
            self._client.loop_misc()
            self._flush()

    def leave(self) -> None:
        """Send DISCONNECT, and keep reading until the broker closes the connection.

        paho would close at once. With data unread that resets the connection, which loses the last
        acknowledgements one way and QoS 0 messages the other.
        """
        if self.leaving:
            return
        self._flush()
        self.leaving = True
        if not self._socket or self._client.want_write():
            self.close()
            return
        with suppress(OSError):
            self._socket.send(_DISCONNECT)
        self.resume()
        self._loop.call_later(_DISCONNECT_SECONDS, self.close)

    def close(self) -> None:
        """Close the socket at once, without DISCONNECT."""
        self.leaving = True
        self._close_socket()

    def _close_socket(self) -> None:
        sock = self._socket
        self._mark_closed()
        if sock:
            sock.close()

    def _on_socket_connected(self, connecting: "asyncio.Future[None]") -> None:
        if error := connecting.exception():
            self._problem = str(error)
        sock = self._client.socket()
        if error or self._closed or not sock:
            self._mark_closed()
            if sock:
                sock.close()
            return
        self._socket = sock
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_socket_close = lambda *_: self._mark_closed()
        # With this set, paho queues what it has to send until `_flush`.
        self._client.on_socket_register_write = lambda *_: None
        self.resume()

    def _on_connect(self, client: Client, _: Any, flags: Any, code: ReasonCode, more: Any) -> None:
        if code.is_failure:
            self._problem = f"it refused Tidegate's account: {code}"
        elif not self.leaving:
            self.accepted = True
            subscribe(client, self._source)
            self._loop.call_soon(self._flush)

    def _on_subscribe(self, _: Client, __: Any, mid: int, codes: Any, more: Any) -> None:
        if refused := [code for code in codes if code.is_failure]:
            self._problem = f"it refused the subscription: {refused[0]}"
            self._close_socket()
        else:
            self.connected = True

    def _flush(self) -> None:
        if self._socket and self._acks:
            self._client.ack_all(self._acks)
            self._acks.clear()
        if self._socket and self._client.want_write():
            self._client.loop_write()
            if self._socket and self._client.want_write():
                self._loop.call_later(0.01, self._flush)

    def _mark_closed(self) -> None:
        if self.reading:
            self._loop.remove_reader(self._socket)
        self._socket, self.reading, self.connected = None, False, False
        if not self._closed:
            self._closed = True
            self._on_closed(None if self.leaving else self._problem)
