"""One connection to a source's session, driven by the event loop rather than by a thread."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from tidegate.connectors.mqtt import new_client
from tidegate.connectors.sessions import dial, subscribe
from tidegate.settings import Settings
from tidegate.store.sources import Source

_TURN_MESSAGES = 32
_TURN_BYTES = 256 * 1024
_GOODBYE_SECONDS = 5
_DISCONNECT = b"\xe0\x00"
_CORK: int | None = getattr(socket, "TCP_CORK", None)

# Threads of its own, so that a broker that does not answer cannot hold up the leases.
_dialling = ThreadPoolExecutor(4, "mqtt-dial")


class Link:
    """It connects once. Packet ids mean nothing on another connection, so neither do its acks.

    `on_closed` is called once, with what went wrong, or with None after `leave` or `close`.
    """

    def __init__(
        self,
        settings: Settings,
        source: Source,
        window: int,
        on_message: Callable[[MQTTMessage], None],
        on_closed: Callable[[str | None], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._source = source.name
        self._on_message = on_message
        self._on_closed = on_closed
        self._socket: Any = None
        self._taken = self._taken_bytes = self._acks = 0
        self._problem = "the connection was lost"
        self._closed = False
        self.window = window
        self.connected = self.reading = self.leaving = False
        self._client = new_client(settings, source.client_id, manual_ack=True)
        dialled = self._loop.run_in_executor(_dialling, dial, self._client, settings, window)
        dialled.add_done_callback(self._start)

    def ack(self, mid: int) -> None:
        if self._socket and not self.leaving:
            self._client.ack(mid, 1)
            if not self._acks:
                self._loop.call_soon(self._write)
            self._acks += 1

    def pause(self) -> None:
        if self.reading and not self.leaving:
            self.reading = False
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and not self.reading:
            self.reading = True
            self._loop.add_reader(self._socket, self._read)
            self._read_what_tls_holds()

    def keep_alive(self) -> None:
        if self._socket and not self.leaving:
            self._client.loop_misc()
            self._write()

    def leave(self) -> None:
        """Say goodbye, and read on until the broker hangs up.

        paho would close at once. With data unread that resets the connection, which loses the
        last acknowledgements one way and QoS 0 messages the other.
        """
        if self.leaving:
            return
        self._write()
        self.leaving = True
        if not self._socket or self._client.want_write():
            self.close()
            return
        with suppress(OSError):
            self._socket.send(_DISCONNECT)
        self.resume()
        self._loop.call_later(_GOODBYE_SECONDS, self.close)

    def close(self) -> None:
        self.leaving = True
        sock = self._socket
        self._end()
        if sock:
            sock.close()

    def _start(self, dialled: "asyncio.Future[None]") -> None:
        if error := dialled.exception():
            self._problem = str(error)
        sock = self._client.socket()
        if error or self._closed or not sock:
            self._end()
            if sock:
                sock.close()
            return
        self._socket = sock
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_publish
        self._client.on_socket_close = lambda *_: self._end()
        # With this set, paho queues what it has to say until `_write`.
        self._client.on_socket_register_write = lambda *_: None
        self.resume()

    def _on_connect(self, client: Client, _: Any, flags: Any, code: ReasonCode, more: Any) -> None:
        if code.is_failure:
            self._problem = f"it refused Tidegate's account: {code}"
        elif not self.leaving:
            subscribe(client, self._source)
            self._loop.call_soon(self._write)

    def _on_subscribe(self, _: Client, __: Any, mid: int, codes: Any, more: Any) -> None:
        if refused := [code for code in codes if code.is_failure]:
            self._problem = f"it refused the subscription: {refused[0]}"
            self._end()
        else:
            self.connected = True

    def _on_publish(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._taken += 1
        self._taken_bytes += len(message.payload)
        self._on_message(message)

    def _read(self) -> None:
        """Take one turn. The loop gives every busy source one before this gets another."""
        self._taken = self._taken_bytes = 0
        while self.reading and self._taken < _TURN_MESSAGES and self._taken_bytes < _TURN_BYTES:
            before = self._taken
            self._client.loop_read()
            if self._taken == before:
                break
        self._read_what_tls_holds()

    def _read_what_tls_holds(self) -> None:
        if self.reading and isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._read)

    def _write(self) -> None:
        # paho sends each acknowledgement alone, and each would wake the broker.
        several, self._acks = self._acks > 2, 0
        if self._socket and self._client.want_write():
            self._cork(several, 1)
            self._client.loop_write()
            self._cork(several, 0)
            if self._socket and self._client.want_write():
                self._loop.call_later(0.01, self._write)

    def _cork(self, wanted: bool, value: int) -> None:
        if wanted and _CORK and self._socket:
            self._socket.setsockopt(socket.IPPROTO_TCP, _CORK, value)

    def _end(self) -> None:
        if self.reading:
            self._loop.remove_reader(self._socket)
        self._socket, self.reading, self.connected = None, False, False
        if not self._closed:
            self._closed = True
            self._on_closed(None if self.leaving else self._problem)
