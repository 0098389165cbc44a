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
from tidegate.connectors.mqtt.sessions import dial, subscribe
from tidegate.settings import Settings
from tidegate.store.sources import Source

_GOODBYE_SECONDS = 5
_DISCONNECT = b"\xe0\x00"

# Threads of its own, so that a broker that does not answer cannot hold up the leases.
_dialling = ThreadPoolExecutor(4, "mqtt-dial")


class SessionConnection:
    """It connects once. Packet ids mean nothing on another connection, so neither do its acks.

    `on_closed` is called once, with what went wrong, or with None after `leave` or `close`.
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
        self.let_in = self.connected = self.reading = self.leaving = False
        self._client = new_receiver(settings, source.client_id)
        self._client.on_delivery = on_delivery
        dialled = self._loop.run_in_executor(_dialling, dial, self._client, settings, window)
        dialled.add_done_callback(self._start)

    def ack(self, packet_id: int) -> None:
        if self._socket and not self.leaving:
            if not self._acks:
                self._loop.call_soon(self._write)
            self._acks.append(packet_id)

    def pause(self) -> None:
        if self.reading and not self.leaving:
            self.reading = False
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._socket and not self.reading:
            self.reading = True
            # The loop gives every busy source a turn before this one gets another.
            self._loop.add_reader(self._socket, self._client.take_turn)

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
        self._hang_up()

    def _hang_up(self) -> None:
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
        self._client.on_socket_close = lambda *_: self._end()
        # With this set, paho queues what it has to say until `_write`.
        self._client.on_socket_register_write = lambda *_: None
        self.resume()

    def _on_connect(self, client: Client, _: Any, flags: Any, code: ReasonCode, more: Any) -> None:
        if code.is_failure:
            self._problem = f"it refused Tidegate's account: {code}"
        elif not self.leaving:
            self.let_in = True
            subscribe(client, self._source)
            self._loop.call_soon(self._write)

    def _on_subscribe(self, _: Client, __: Any, mid: int, codes: Any, more: Any) -> None:
        if refused := [code for code in codes if code.is_failure]:
            self._problem = f"it refused the subscription: {refused[0]}"
            self._hang_up()
        else:
            self.connected = True

    def _write(self) -> None:
        if self._socket and self._acks:
            self._client.ack_all(self._acks)
            self._acks.clear()
        if self._socket and self._client.want_write():
            self._client.loop_write()
            if self._socket and self._client.want_write():
                self._loop.call_later(0.01, self._write)

    def _end(self) -> None:
        if self.reading:
            self._loop.remove_reader(self._socket)
        self._socket, self.reading, self.connected = None, False, False
        if not self._closed:
            self._closed = True
            self._on_closed(None if self.leaving else self._problem)
