"""Loopback proxies that stand for a device's link: one counts its bytes, one also slows it."""

import asyncio
import socket
import ssl
import time
from contextlib import closing, suppress

from tidegate.local.ports import HOST

_SLICE_SECONDS = 0.05


class CountingProxy:
    """Forwards connections to a port, and counts their bytes in both directions."""

    def __init__(self, target: int) -> None:
        self.target, self.bytes = target, 0

    async def listen(self, tls: ssl.SSLContext | None = None) -> int:
        self._server = await asyncio.start_server(self._serve, HOST, 0, ssl=tls)
        return int(self._server.sockets[0].getsockname()[1])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        upstream_reader, upstream = await asyncio.open_connection(HOST, self.target)
        await asyncio.gather(self._copy(reader, upstream), self._copy(upstream_reader, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError), closing(writer):
            while data := await reader.read(2**16):
                self.bytes += len(data)
                writer.write(data)
                await writer.drain()


class SlowProxy(CountingProxy):
    """Passes `rate` bytes a second each way, half a `round_trip` late.

    At each multiple of `cut_every` seconds it ends every connection, and what was on its way is
    lost. A new connection waits one round trip, as for TCP's handshake.
    """

    def __init__(self, target: int, rate: float, round_trip: float, cut_every: float) -> None:
        super().__init__(target)
        self._rate, self._round_trip, self._cut_every = rate, round_trip, cut_every
        self._began = time.monotonic()

    async def listen(self, tls: ssl.SSLContext | None = None) -> int:
        listener = socket.create_server((HOST, 0))
        # Small buffers, so that the sender feels the link's rate.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self._server = await asyncio.start_server(self._serve, sock=listener, ssl=tls, limit=1024)
        return int(listener.getsockname()[1])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        until_cut = self._cut_every - (time.monotonic() - self._began) % self._cut_every
        with suppress(TimeoutError), closing(writer):
            async with asyncio.timeout(until_cut):
                await asyncio.sleep(self._round_trip)
                await super()._serve(reader, writer)

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def deliver(data: bytes) -> None:
            if not writer.is_closing():
                self.bytes += len(data)
                writer.write(data)

        loop, free_at = asyncio.get_running_loop(), 0.0
        with suppress(OSError), closing(writer):
            while data := await reader.read(int(self._rate * _SLICE_SECONDS)):
                free_at = max(free_at, loop.time() - _SLICE_SECONDS) + len(data) / self._rate
                await asyncio.sleep(free_at - loop.time())
                loop.call_later(self._round_trip / 2, deliver, data)
