"""Loopback links that can be cut or stalled."""

import asyncio
import threading
from contextlib import contextmanager, suppress

from tidegate.local.ports import HOST


class Network:
    """Runs every link in one thread. `network[client, server]` is the link between two parts."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._links = {}
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __getitem__(self, ends):
        if ends not in self._links:
            self._links[ends] = Link(self._run)
        return self._links[ends]

    def close(self):
        for link in self._links.values():
            self._run(link.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class Link:
    def __init__(self, run):
        self._run = run
        self._listeners, self._writers, self._tasks = [], set(), set()
        self._is_cut = False
        self._flowing = asyncio.Event()
        self._flowing.set()

    def forward(self, target, port=0):
        """Listen on `port`, or on any, for the server at port `target`. Returns the port.

        `target` may be a function, which then chooses the port for each connection.
        """

        def accept(reader, writer):
            chosen = target() if callable(target) else target
            self._tasks.add(task := asyncio.create_task(self._serve(reader, writer, chosen)))
            task.add_done_callback(self._tasks.discard)

        self._listeners.append(listener := self._run(asyncio.start_server(accept, HOST, port)))
        return listener.sockets[0].getsockname()[1]

    @contextmanager
    def cut(self):
        """Every connection ends at once, and so does each new one."""
        self._run(self._set(cut=True))
        try:
            yield
        finally:
            self._run(self._set())

    @contextmanager
    def stalled(self):
        """Connections stay open, and what either side sends arrives only afterwards."""
        self._run(self._set(flowing=False))
        try:
            yield
        finally:
            self._run(self._set())

    @contextmanager
    def swallowing(self):
        """A stall that ends in a cut: what was sent meanwhile never arrives."""
        with self.stalled():
            yield
            self._run(self._set(cut=True, flowing=False))

    async def close(self):
        for listener in self._listeners:
            listener.close()
        await self._set(cut=True)
        await asyncio.gather(*self._tasks)

    async def _set(self, *, cut=False, flowing=True):
        self._is_cut = cut
        for writer in list(self._writers) if cut else ():
            writer.transport.abort()
        (self._flowing.set if flowing else self._flowing.clear)()

    async def _serve(self, reader, writer, target):
        writers = [writer]
        with suppress(OSError):
            upstream_reader, upstream = await asyncio.open_connection(HOST, target)
            writers.append(upstream)
            self._writers.update(writers)
            if not self._is_cut:
                await asyncio.gather(
                    self._copy(reader, upstream), self._copy(upstream_reader, writer)
                )
        for each in writers:
            self._writers.discard(each)
            each.transport.abort()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._flowing.wait()
                if writer.is_closing():
                    break
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
