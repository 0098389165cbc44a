"""The device agent's speed: a first sync, a restart, `verify`, and a database with many tables.

The first three run the real commands on the real stack, and are given relative to reading the same
rows with Python's sqlite3: the time that passed, and the processor time of the agent alone.
"""

import os
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks import usage
from benchmarks.device import TABLE, VALUES, WRITES, mirrored
from tests.device.application import fill
from tests.device.broker import AgentProcess, wait_for
from tidegate.db.connections import connect
from tidegate.local import Endpoints
from tidegate.testing.source import ScratchSource

_SALES = (
    "CREATE TABLE sales(id INTEGER PRIMARY KEY, till TEXT, sold_at TEXT, item TEXT,"
    " quantity INTEGER, price REAL, note TEXT)"
)
_SALE = (
    "'till-' || (n % 12), datetime(1767225600 + n * 7, 'unixepoch'), 'sku-' || (n * 7919 % 5000),"
    " 1 + n % 9, n * 104729 % 20000 / 100.0, CASE WHEN n % 4 = 0 THEN hex(randomblob(8)) END"
)
_READS, _WRITES_A_SECOND, _PATIENCE = 5, 10, 3600
_SETUP_SECONDS = 600
_HISTORY = {"": (), " with keep_history": ("--keep-history=readings",)}

Figures = dict[str, float]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Till:
    """A device with a table of sales."""

    def __init__(self, source: ScratchSource, file: Path, rows: int) -> None:
        self.source, self.file, self.account = source, file, source.account(file.stem)
        self.write(f"PRAGMA journal_mode = wal; {_SALES}; {fill('sales', rows, _SALE)}")

    def write(self, script: str) -> None:
        with closing(sqlite3.connect(self.file, timeout=30)) as app:
            app.executescript(script)

    def read(self) -> Cost:
        with closing(sqlite3.connect(self.file)) as app:
            began, cpu = time.monotonic(), time.process_time()
            app.execute("SELECT * FROM sales").fetchall()
            return Cost(time.monotonic() - began, time.process_time() - cpu)

    @contextmanager
    def agent(self, *flags: str) -> Iterator[AgentProcess]:
        account, url = self.account, urlsplit(self.source.endpoints.mqtt_url)
        login = f"--root={account['root_topic']}", f"--username={account['username']}"
        usual = *login, "--flush-interval=5", *flags
        address = f"mqtt://{url.hostname}:{url.port}"
        agent = AgentProcess(self.file, address, *usual, password=account["password"])
        try:
            yield agent
        finally:
            agent.kill()

    def run_once(self) -> Cost:
        began, cpu = time.monotonic(), _cpu_of_children()
        with self.agent("--once") as agent:
            if agent.process.wait(_PATIENCE):
                sys.exit(f"the agent failed: {agent.log}")
        return Cost(time.monotonic() - began, _cpu_of_children() - cpu)

    def verify(self) -> None:
        table = f"{self.source.name}/{self.file.stem}/sales"
        environment = os.environ | self.source.endpoints.environment()
        command = [sys.executable, "-m", "tidegate", "verify", table]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def first_sync(endpoints: Endpoints, rows: int) -> Figures:
    """Sync a table, restart its agent twice, and verify it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ScratchSource(endpoints) as source,
        connect(endpoints.postgres_dsn, "bench") as db,
    ):
        with Till(source, Path(folder, "reviewed.db"), 100).agent():
            source.approve("sales")
        till = Till(source, Path(folder, "till.db"), rows)
        read = Cost(
            *map(statistics.median, zip(*(till.read() for _ in range(_READS)), strict=True))
        )
        figures = {"read by sqlite3, s": read.seconds}

        def note(name: str, cost: Cost) -> None:
            figures[f"{name}, s"] = cost.seconds
            figures[f"{name} / read"] = cost.seconds / read.seconds
            figures[f"{name} / read, CPU of the agent"] = cost.cpu_seconds / read.cpu_seconds

        def count(condition: str) -> int:
            own = f"{source.name}.sales WHERE _device = 'till'"
            query = f"SELECT count(*) FROM {own} AND {condition}"
            return int(db.execute(query.encode()).fetchall()[0][0])

        note("first sync", till.run_once())
        wait_for(lambda: count("true") == rows)
        note("restart until all is compared", till.run_once())
        till.write("INSERT INTO sales(id) VALUES (0)")
        with till.agent() as agent:

            def cost_of(work: Callable[[], object]) -> Cost:
                began, cpu = time.monotonic(), usage.process_seconds(agent.process.pid)
                work()
                return Cost(
                    time.monotonic() - began, usage.process_seconds(agent.process.pid) - cpu
                )

            is_new = """_key = '{"id":0}'"""
            arrival = cost_of(lambda: wait_for(lambda: count(is_new), _PATIENCE))
            note("restart until a new row is mirrored", arrival)
            source.wait("till", timeout=_PATIENCE)
            before = usage.cpu_seconds(endpoints)
            note("verify", cost_of(till.verify))
            after = usage.cpu_seconds(endpoints)
            for part in ("api", "postgres"):
                used = after[part] - before[part]
                figures[f"verify / read, CPU of {part}"] = used / read.cpu_seconds
    return figures


def share_of_a_core(
    folder: Path, tables: int, seconds: int, ready: threading.Barrier, *flags: str
) -> float:
    others = [f"other_{n}" for n in range(tables - 1)]
    with closing(sqlite3.connect(folder / "app.db", isolation_level=None, timeout=30)) as app:
        app.execute("PRAGMA journal_mode = wal")
        for name in ("readings", *others):
            app.executescript(f"{TABLE.replace('readings', name)}; {fill(name, 10, VALUES)}")
        with mirrored(folder, 10, "--flush-interval=5", *flags) as (broker, agent):
            wait_for(
                lambda: all(len(broker.cloud.mirror[name]) == 10 for name in others), _SETUP_SECONDS
            )
            ready.wait(_SETUP_SECONDS)
            time.sleep(5)
            before, began = usage.process_seconds(agent.process.pid), time.monotonic()
            for n in range(count := seconds * _WRITES_A_SECOND):
                app.execute(WRITES["insert"], [n])
                time.sleep(1 / _WRITES_A_SECOND)
            used = usage.process_seconds(agent.process.pid) - before
            share = used / (time.monotonic() - began)
            wait_for(lambda: len(broker.cloud.mirror["readings"]) == 10 + count)
    return share


def many_tables(counts: list[int], seconds: int) -> Figures:
    """Write to one table, alone and among many. The agents are nearly idle, so all run at once."""
    cases = [(name, count) for name in _HISTORY for count in (1, *counts)]
    ready, figures = threading.Barrier(len(cases)), {}

    def measure(case: tuple[str, int]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return share_of_a_core(Path(folder), case[1], seconds, ready, *_HISTORY[case[0]])

    with ThreadPoolExecutor(len(cases)) as pool:
        shares = dict(zip(cases, pool.map(measure, cases), strict=True))
    for (name, count), share in shares.items():
        figures[f"tables{name}: {count}, % of a core"] = 100 * share
        if count > 1:
            figures[f"tables{name}: {count} / one"] = share / shares[name, 1]
    return figures
