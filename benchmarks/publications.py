"""Publications: the delay of one changed row, a first download, and what each costs.

One device is a real agent. In a fleet, each device has a connection of its own and speaks the
protocol, but writes no SQLite. The exit status is 1 if an aim is missed.
"""

import argparse
import asyncio
import json
import math
import secrets
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from paho.mqtt.client import MQTTMessage

from benchmarks.link_proxy import CountingProxy
from benchmarks.mqtt import Link
from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import hardware, peak_megabytes
from tests.device.broker import AgentProcess
from tidegate.db.connections import Connection, connect
from tidegate.local import Endpoints
from tidegate.local.ports import HOST
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Down, Up
from tidegate.wire.releases import MAX_CHUNK_BYTES, REPORT_KIND, Answer, inflate_chunk

SMALL_ROWS, SMALL_FLEET = 1000, 20
_MONTH_SECONDS = 30 * 86_400
# Postgres's processes publish their counters this long after they go idle, at the latest.
_COUNTER_SECONDS = 11
_PATIENCE = 600


class Bench:
    """A source with a published price list."""

    def __init__(self, source: ScratchSource, db: Connection, rows: int) -> None:
        self.source, self.db, self.rows, self._cents = source, db, rows, 0
        self._table = f"{source.name}.price_list"
        db.execute(
            f"CREATE TABLE {self._table} AS SELECT n AS sku, 'item ' || left(md5(n::text), 12) AS"
            f" name, n * 7919 % 10000 AS cents, n / 100.0 AS weight"
            f" FROM generate_series(1, {rows}) AS n;"
            f"ALTER TABLE {self._table} ADD PRIMARY KEY (sku); ANALYZE {self._table}".encode()
        )

    def publish(self) -> None:
        table = {"from": self._table, "to": "prices", "key": ["sku"]}
        body = {"name": "prices", "release": "auto", "tables": [table]}
        path = f"/sources/{self.source.name}/publications"
        self.source.api.post(path, json=body, timeout=_PATIENCE).raise_for_status()

    def change_row(self) -> int:
        """Commit a price that no row has had, and return it."""
        self._cents -= 1
        self.db.execute(f"UPDATE {self._table} SET cents = {self._cents} WHERE sku = 1".encode())
        return self._cents

    def applied(self) -> int:
        query = f"SELECT count(*) FROM {self.source.name}._publications WHERE state = 'applied'"
        return int(self.db.execute(query.encode()).fetchall()[0][0])

    def rows_read(self) -> int:
        """Count the rows that Postgres has read of the table, and of its versioned copy."""
        time.sleep(_COUNTER_SECONDS)
        ((count,),) = self.db.execute(
            "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables"
            " WHERE relid IN (%s::regclass, 'tidegate.published_rows'::regclass)",
            [self._table],
        )
        return int(count)


@contextmanager
def bench_of(endpoints: Endpoints, rows: int) -> Iterator[Bench]:
    with ScratchSource(endpoints) as source, connect(endpoints.postgres_dsn, "bench") as db:
        try:
            yield Bench(source, db, rows)
        finally:
            db.execute(f"DROP TABLE IF EXISTS {source.name}.price_list".encode())


class Till:
    """A real agent, and its application's file."""

    def __init__(self, bench: Bench, file: Path, *flags: str) -> None:
        self._bench, self._file = bench, file
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        account = bench.source.account(file.stem)
        login = (f"--root={account['root_topic']}", f"--username={account['username']}")
        self._proxy = CountingProxy(urlsplit(bench.source.endpoints.mqtt_url).port or 0)
        loop = asyncio.new_event_loop()
        url = f"mqtt://{HOST}:{loop.run_until_complete(self._proxy.listen())}"
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.agent = AgentProcess(file, url, *login, *flags, password=account["password"])
        self.agent.wait_for_log("connected to")

    def close(self) -> None:
        self.agent.kill()

    def wait_for(self, query: str) -> None:
        def holds() -> bool:
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self._file, 0)) as db:
                return bool(db.execute(query).fetchall())
            return False

        wait_until(holds, lambda: f"it never came: {self.agent.log}", _PATIENCE, 0.01)

    def time_change(self) -> float:
        cents, began = self._bench.change_row(), time.monotonic()
        self.wait_for(f"SELECT 1 FROM prices WHERE sku = 1 AND cents = {cents}")
        return time.monotonic() - began

    def link_bytes(self) -> int:
        """Return the bytes of MQTT so far, both ways, once what is on its way has arrived."""
        time.sleep(0.5)
        return self._proxy.bytes


class Fleet:
    """Devices that fetch each release, and report it as applied at once."""

    def __init__(self, bench: Bench, devices: int) -> None:
        source, port = bench.source, urlsplit(bench.source.endpoints.mqtt_url).port
        accounts = [source.account(f"till-{number}") for number in range(devices)]
        urls = {
            each[
                "name"
            ]: f"mqtt://{quote(each['username'], safe='')}:{quote(each['password'], safe='')}"
            f"@{HOST}:{port}#{each['username']}"
            for each in accounts
        }
        self._source, self.link = source.name, Link(urls)
        self._held: dict[str, dict[str, Any]] = {name: {"name": "prices"} for name in urls}
        self._releases: dict[str, int] = {}
        self.applied = dict.fromkeys(urls, (0, 0.0))
        self._due = dict.fromkeys(urls, 0.0)
        self._report_ids = dict.fromkeys(urls, "")
        self.link.subscribe(f"{source.name}/+/{Down.RECEIPT}", self._receive)

    def close(self) -> None:
        self.link.close()

    def run_until_applied(self, release: int) -> None:
        """Return once every device has the release, and has been answered."""
        while self._due or min(self.applied.values())[0] < release:
            for name in [name for name, at in self._due.items() if at <= time.monotonic()]:
                self._report(name)
            until = time.monotonic() + 0.02
            self.link.run_until(lambda until=until: time.monotonic() > until, 0.01)  # type: ignore[misc]

    def _report(self, name: str) -> None:
        self._report_ids[name], self._due[name] = secrets.token_hex(4), time.monotonic() + 30
        report = {"format_version": 1, "request_kind": REPORT_KIND, "max_bytes": MAX_CHUNK_BYTES}
        report |= {"request_id": self._report_ids[name], "tables": ["prices"]}
        payload = json.dumps(report | {"publications": [self._held[name]]})
        self.link.publish(f"{self._source}/{name}/{Up.REQUEST}", payload.encode())

    def _receive(self, message: MQTTMessage) -> None:
        name, answer, now = (
            message.topic.split("/")[1],
            Answer.decode(message.payload),
            time.monotonic(),
        )
        if answer.request_id not in (None, self._report_ids[name]):
            return
        if answer.chunk:
            chunk = inflate_chunk(answer.chunk)
            edition = chunk["edition"]
            self._releases.setdefault(edition, chunk.get("release", 0))
            if "next" in chunk:
                self._held[name] |= {"fetching": edition, "after": chunk["next"]}
            else:
                self._held[name] = {"name": "prices", "copy": edition, "applied": edition}
                self.applied[name] = self._releases[edition], now
        if answer.chunk or answer.more:
            self._due[name] = now + bool(answer.request_id and not answer.chunk)
        else:
            self._due.pop(name, None)


class Results:
    def __init__(self) -> None:
        self.misses: list[str] = []

    def add(self, what: str, figure: float, unit: str, aim: float = math.inf) -> None:
        said = "" if aim == math.inf else f" (aim {aim:g})" + " MISSED" * (figure > aim)
        print(f"{what:<64}{figure:>12,.2f} {unit}{said}", flush=True)
        self.misses += [what] * (figure > aim)


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def one_device(endpoints: Endpoints, folder: Path, changes: int, results: Results) -> None:
    with (
        bench_of(endpoints, SMALL_ROWS) as bench,
        closing(Till(bench, folder / "quick.db", "--receive-table=prices")) as till,
    ):
        bench.publish()
        till.time_change()
        delays = [time.sleep(0.2) or till.time_change() for _ in range(changes)]  # type: ignore[func-returns-value]
    results.add(f"One changed row of {SMALL_ROWS:,}, one device, p99", p99(delays), "s", 1)


def large_table(endpoints: Endpoints, folder: Path, rows: int, results: Results) -> None:
    with bench_of(endpoints, rows) as bench:
        began = time.monotonic()
        bench.publish()
        results.add(f"First reading of {rows:,} rows in Postgres", time.monotonic() - began, "s")
        with closing(Till(bench, folder / "large.db", "--receive-table=prices")) as till:
            began = time.monotonic()
            till.wait_for("SELECT 1 FROM prices LIMIT 1")
            seconds, plain = time.monotonic() - began, _executemany(folder, rows)
            results.add("First download, from connecting to the commit", seconds, "s")
            results.add("  against a plain executemany", seconds / plain, "times", 5)
            results.add("  in rows a second", rows / seconds, "")
            wait_until(bench.applied, "it is never called applied")
            till.time_change()
            before = till.link_bytes()
            delays = [till.time_change() for _ in range(5)]
            results.add(f"One changed row of {rows:,}, longest of 5", max(delays), "s")
            results.add("  on the link", (till.link_bytes() - before) / 5, "bytes", 1000)
            results.add("The agent's memory", peak_megabytes(till.agent.process.pid), "MB", 60)


def idle_device(endpoints: Endpoints, folder: Path, seconds: float, results: Results) -> None:
    """Two agents send a status every second, and the difference is scaled to one a minute."""
    often = "--status-interval=1"
    with (
        bench_of(endpoints, SMALL_ROWS) as bench,
        closing(Till(bench, folder / "with.db", often, "--receive-table=prices")) as receiving,
        closing(Till(bench, folder / "none.db", often)) as plain,
    ):
        bench.publish()
        wait_until(bench.applied, "it is never called applied")
        before = receiving.link_bytes() - plain.link_bytes()
        time.sleep(seconds)
        more = receiving.link_bytes() - plain.link_bytes() - before
    results.add("An idle device, more a month", more / seconds * _MONTH_SECONDS / 60 / 1e6, "MB", 1)


def fleet(endpoints: Endpoints, devices: int, changes: int) -> tuple[float, int]:
    """Return the p99 from a commit to a device having it, and the rows that Postgres read."""
    with bench_of(endpoints, SMALL_ROWS) as bench, closing(Fleet(bench, devices)) as tills:
        bench.publish()
        tills.run_until_applied(1)
        before, delays = bench.rows_read(), []
        for release in range(2, changes + 2):
            bench.change_row()
            began = time.monotonic()
            tills.run_until_applied(release)
            delays += [at - began for _, at in tills.applied.values()]
        return p99(delays), bench.rows_read() - before


def _executemany(folder: Path, count: int) -> float:
    rows = [(n, f"item {n:012x}", n * 7919 % 10000, f"{n / 100:.16f}") for n in range(count)]
    with closing(sqlite3.connect(folder / "plain.db")) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(
            "CREATE TABLE t (sku INTEGER PRIMARY KEY, name TEXT, cents INTEGER, weight TEXT)"
        )
        began = time.monotonic()
        with db:
            db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publications", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="of the large table")
    parser.add_argument("--devices", type=int, default=2000, help="of the large fleet")
    parser.add_argument(
        "--changes", type=int, default=100, help="for one device; a fleet gets 1/20"
    )
    parser.add_argument("--idle-seconds", type=float, default=60)
    add_stack_option(parser)
    options, results = parser.parse_args(), Results()
    with open_stack(options.data_dir) as stack, tempfile.TemporaryDirectory() as name:
        endpoints, folder, changes = stack.endpoints, Path(name), max(options.changes // 20, 1)
        print(f"Publications, on {hardware()}")
        one_device(endpoints, folder, options.changes, results)
        _, few = fleet(endpoints, SMALL_FLEET, changes)
        delay, many = fleet(endpoints, options.devices, changes)
        results.add(f"One changed row, {options.devices:,} connections, p99", delay, "s", 15)
        results.add(
            f"  rows that Postgres reads, against {SMALL_FLEET} devices", many / few, "times", 2
        )
        idle_device(endpoints, folder, options.idle_seconds, results)
        large_table(endpoints, folder, options.rows, results)
    sys.exit(f"missed: {'; '.join(map(str.strip, results.misses))}" if results.misses else None)


if __name__ == "__main__":
    main()
