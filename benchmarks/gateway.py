"""The reference gateway: a real agent on a made-up database, behind a proxy."""

import asyncio
import itertools
import random
import sqlite3
import ssl
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg
import trustme
from psycopg import sql

from benchmarks.link_proxy import CountingProxy
from tests.device.broker import AgentProcess
from tidegate.device.commands.status import status
from tidegate.local.ports import HOST
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

STILL_TABLES = ("probes", "settings", "alarms", "visits")
TABLES = ("readings", "device_state", *STILL_TABLES)

LinkTo = Callable[[int], CountingProxy]
"""Makes the proxy that an agent connects to, from the port that it forwards to."""


class Scenario(NamedTuple):
    name: str
    unit: str
    flush_interval: int = 5
    is_busy: bool = False
    rows: int = 1000


class Site:
    """What the gateways share: a source, a certificate, and the thread that runs the proxies."""

    def __init__(self, source: ScratchSource, folder: Path) -> None:
        self.source, self.folder, self.ca_file = source, folder, folder / "ca.pem"
        self.numbers = itertools.count()
        authority, self._tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST).configure_cert(self._tls)
        authority.cert_pem.write_to_path(self.ca_file)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def open_link(self, link: LinkTo, *, tls: bool) -> tuple[int, CountingProxy, CountingProxy]:
        """Return a port for an agent, and the proxies that count its MQTT and its link's bytes."""
        mqtt = CountingProxy(urlsplit(self.source.endpoints.mqtt_url).port or 1883)
        outer = link(self._listen(mqtt, self._tls if tls else None))
        return self._listen(outer, None), mqtt, outer

    def _listen(self, proxy: CountingProxy, tls: ssl.SSLContext | None) -> int:
        return asyncio.run_coroutine_threadsafe(proxy.listen(tls), self._loop).result()


class Gateway:
    """The reference gateway: a reading every 5 s, its state every second, and four still tables."""

    def __init__(self, site: Site, scenario: Scenario, wire_format: str = "compact") -> None:
        self.name = name = f"gateway-{next(site.numbers)}"
        self.scenario, self.wire_format = scenario, wire_format
        self._site, self._file, self._random = site, site.folder / f"{name}.db", random.Random(1)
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

    def start(self, link: LinkTo = CountingProxy, *, tls: bool = True) -> None:
        port, *self._proxies = self._site.open_link(link, tls=tls)
        account = self._site.source.account(self.name)
        self._agent = AgentProcess(
            self._file,
            f"{'mqtts' if tls else 'mqtt'}://{HOST}:{port}",
            *(f"--root={account['root_topic']}", f"--username={account['username']}"),
            *([f"--ca-file={self._site.ca_file}"] if tls else []),
            f"--wire-format={self.wire_format}",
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

    def run(self, statement: str) -> None:
        self._db.execute(statement)

    def mirrored_rows(self) -> int:
        """Return how many of its readings are in Postgres."""
        source = self._site.source
        query = sql.SQL("SELECT count(*) FROM {} WHERE _device = %s")
        with psycopg.connect(source.endpoints.postgres_dsn) as db:
            counted = db.execute(query.format(sql.Identifier(source.name, "readings")), [self.name])
            return int(counted.fetchall()[0][0])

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
