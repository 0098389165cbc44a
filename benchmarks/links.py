"""What a gateway sends and receives: real agents on a real stack, behind proxies that count.

Each agent speaks TLS to its proxy, which counts the bytes on both sides of the encryption. All
gateways run at once and in real time. The exit status is 1 if a figure is above its aim.
"""

import argparse
import asyncio
import random
import sqlite3
import ssl
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import trustme
from rich.console import Console
from rich.table import Table

from tests.device.broker import AgentProcess
from tidegate.device.status import status
from tidegate.local.control import LocalStack, RunningStack
from tidegate.local.ports import HOST
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

MONTH_SECONDS = 30 * 86_400
FIRST_SYNC_ROWS = 50_000
FORMATS = ("json", "compact")
STILL_TABLES = ("probes", "settings", "alarms", "visits")
TABLES = ("readings", "device_state", *STILL_TABLES)
# The gateways' own statuses and flushes come on the minute, so counting begins between two.
_WARM_UP_SECONDS = 30


class Scenario(NamedTuple):
    name: str
    unit: str
    aim: float
    flush_interval: int = 5
    is_busy: bool = False
    rows: int = 1000


FIRST_SYNC = Scenario("First sync of 50,000 readings", "bytes a row", 12, rows=FIRST_SYNC_ROWS)
STEADY = (
    Scenario("Idle, default settings", "MB a month", 8),
    Scenario("Reference gateway, default settings", "MB a month", 200, is_busy=True),
    Scenario("The same with flush_interval = 60", "MB a month", 25, 60, is_busy=True),
)


@dataclass
class CountingProxy:
    """Forwards loopback connections to a port, and counts their bytes in both directions."""

    target: int
    bytes: int = 0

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


class Site:
    """What the gateways share: a source, a certificate, and the thread that runs the proxies."""

    def __init__(self, source: ScratchSource, folder: Path) -> None:
        self.source, self.folder, self.ca_file = source, folder, folder / "ca.pem"
        authority, self._tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST).configure_cert(self._tls)
        authority.cert_pem.write_to_path(self.ca_file)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def open_link(self) -> tuple[int, CountingProxy, CountingProxy]:
        """Return a port for an agent, and the proxies that count its MQTT and its TLS bytes."""
        mqtt = CountingProxy(urlsplit(self.source.endpoints.mqtt_url).port or 1883)
        tls = CountingProxy(self._listen(mqtt, self._tls))
        return self._listen(tls, None), mqtt, tls

    def _listen(self, proxy: CountingProxy, tls: ssl.SSLContext | None) -> int:
        return asyncio.run_coroutine_threadsafe(proxy.listen(tls), self._loop).result()


class Gateway:
    """The reference gateway: a reading every 5 s, its state every second, and four still tables."""

    def __init__(self, site: Site, name: str, scenario: Scenario, wire_format: str) -> None:
        self.name, self.scenario, self.wire_format = name, scenario, wire_format
        self._site, self._file, self._random = site, site.folder / f"{name}.db", random.Random(1)
        self._port, *self._proxies = site.open_link()
        self._db = sqlite3.connect(self._file, timeout=60)
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE readings (id INTEGER PRIMARY KEY, taken_at DATETIME, probe TEXT,
                                   celsius REAL, humidity REAL, door INTEGER);
            CREATE TABLE device_state (id INTEGER PRIMARY KEY, mode TEXT, uptime INTEGER,
                                       battery REAL);
            INSERT INTO device_state VALUES (1, 'cooling', 0, 100.0);
        """)
        for table in STILL_TABLES:
            self._db.execute(
                f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, name TEXT, value TEXT)"
            )
            self._db.execute(f"INSERT INTO {table} VALUES (1, 'name', 'value')")
        with self._db:
            for before in range(scenario.rows, 0, -1):
                self._add_reading(time.time() - 5 * before)

    @property
    def counts(self) -> list[int]:
        """The MQTT bytes and the TLS bytes so far."""
        return [proxy.bytes for proxy in self._proxies]

    def start(self) -> None:
        account = self._site.source.account(self.name)
        self._agent = AgentProcess(
            self._file,
            f"mqtts://{HOST}:{self._port}",
            *(f"--root={account['root_topic']}", f"--username={account['username']}"),
            *(f"--ca-file={self._site.ca_file}", f"--wire-format={self.wire_format}"),
            f"--flush-interval={self.scenario.flush_interval}",
            password=account["password"],
        )

    def close(self) -> None:
        self._agent.kill()
        self._db.close()

    def tick(self, second: int) -> None:
        if self.scenario.is_busy:
            with self._db:
                state = (864_000 + second, round(self._random.gauss(87, 0.3), 1))
                self._db.execute("UPDATE device_state SET uptime = ?, battery = ?", state)
                if second % 5 == 0:
                    self._add_reading(time.time())

    def wait_mirrored(self) -> None:
        """Return once the mirror has every value, and the agent has its receipts."""
        columns = "id, taken_at, probe, celsius, humidity, door"
        expected = self._db.execute(f"SELECT {columns} FROM readings ORDER BY id").fetchall()

        def is_mirrored() -> bool:
            mirror = self._site.source.mirror("readings")
            rows = [row for row in mirror if row["_device"] == self.name]
            found = [
                tuple(str(row[n]) if n == "taken_at" else row[n] for n in columns.split(", "))
                for row in rows
            ]
            return sorted(found) == expected and not any(
                table.buffered_rows for table in status(self._agent.state).tables
            )

        wait_until(is_mirrored, f"the mirror of {self.name} does not become equal", 600, 2)

    def _add_reading(self, at: float) -> None:
        noise = self._random
        self._db.execute(
            "INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?)",
            (
                datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S"),
                f"probe-{noise.randrange(4)}",
                round(noise.gauss(4, 0.8), 2),
                round(noise.gauss(60, 4), 1),
                int(noise.random() < 0.05),
            ),
        )


Figures = dict[tuple[Scenario, str], list[float]]


def first_sync(site: Site) -> Figures:
    """Count from before the connection until the last receipt, with the other five tables."""
    figures: Figures = {}
    for number, wire_format in enumerate(FORMATS):
        with closing(Gateway(site, f"gateway-{number}", FIRST_SYNC, wire_format)) as gateway:
            gateway.start()
            for table in () if number else TABLES:
                site.source.approve(table)
            gateway.wait_mirrored()
            figures[FIRST_SYNC, wire_format] = [n / FIRST_SYNC_ROWS for n in gateway.counts]
    return figures


def steady(site: Site, minutes: int) -> Figures:
    """Count for whole minutes on connections that are already up, and scale that to a month."""
    with ExitStack() as cleanup:
        gateways: list[Gateway] = []
        for scenario in STEADY:
            for wire_format in FORMATS:
                gateway = Gateway(site, f"gateway-{len(gateways) + 2}", scenario, wire_format)
                gateway.start()
                gateways.append(cleanup.enter_context(closing(gateway)))
        began, marks = time.monotonic(), []
        for second in range(_WARM_UP_SECONDS + 60 * minutes + 1):
            time.sleep(max(0, began + second - time.monotonic()))
            if second in (_WARM_UP_SECONDS, _WARM_UP_SECONDS + 60 * minutes):
                marks.append([gateway.counts for gateway in gateways])
            for gateway in gateways:
                gateway.tick(second)
        for gateway in gateways:
            gateway.wait_mirrored()
    scale = MONTH_SECONDS / (60 * minutes) / 1e6
    return {
        (gateway.scenario, gateway.wire_format): [
            (end - start) * scale for start, end in zip(first, last, strict=True)
        ]
        for gateway, first, last in zip(gateways, *marks, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.links", description=__doc__)
    parser.add_argument("--minutes", type=int, default=3, help="how long to count")
    parser.add_argument("--data-dir", type=Path, help="use the `tidegate up` that runs there")
    options = parser.parse_args()
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-bench-")))
        if options.data_dir:
            stack = RunningStack(options.data_dir)
        else:
            stack = cleanup.enter_context(LocalStack(folder / "stack"))
        site = Site(cleanup.enter_context(ScratchSource(stack.endpoints)), folder)
        figures = first_sync(site) | steady(site, options.minutes)
    caption = f"Both ways. The root topic has {len(site.source.name + '/gateway-0')} characters."
    headings = ("JSON", "with TLS", "Compact", "with TLS", "Aim")
    table, missed = Table("MQTT bytes", "", *headings, caption=caption, box=None), False
    for scenario in (*STEADY, FIRST_SYNC):
        is_met = figures[scenario, "compact"][0] <= scenario.aim
        numbers = [f"{n:,.1f}" for wire_format in FORMATS for n in figures[scenario, wire_format]]
        aim = f"{scenario.aim} {'met' if is_met else 'MISSED'}"
        table.add_row(scenario.name, scenario.unit, *numbers, aim)
        missed |= not is_met
    Console(width=120).print(table)
    sys.exit(missed)


if __name__ == "__main__":
    main()
