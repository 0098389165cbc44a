"""Each kind of job on a large table, two at a time: who else has to wait, and for how long?

The large tables are filled by SQL. A small table of the same source gets a row ten times a second,
and a query reads one row of each large table as often. The exit status is 1 if an aim is missed.
"""

import argparse
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import forget_peak, hardware, peak_megabytes
from tests.device.broker import AgentProcess
from tidegate.db.connections import connect
from tidegate.local.ports import HOST
from tidegate.local.waiting import wait_until
from tidegate.testing.script import Json
from tidegate.testing.source import ScratchSource

WAIT_AIM_SECONDS, MEMORY_AIM_MEGABYTES = 2, 300
GAP_SECONDS = 0.1
_LONGEST_JOB_SECONDS = 3600
_FILL = """
    INSERT INTO {table} (_device, id, amount, note, _key, _epoch, _seq, _schema)
    SELECT _device, n, n, 'note ' || n, '{{"id":' || n || '}}', _epoch, 1, _schema
    FROM {table}, generate_series(2, {rows}) AS n"""
_FIRST_ROW = {"id": 1, "amount": 1, "note": "note 1"}


class Wait(NamedTuple):
    began: float
    seconds: float


class Bench:
    """Table `a` is a scripted device's, and `b` a real agent's, since only that can be verified."""

    def __init__(self, source: ScratchSource, rows: int, patience: float) -> None:
        self.source, self.rows, self.patience = source, rows, patience
        self.device, self.stop = source.device(chained=True), threading.Event()
        self.row_waits: list[Wait] = []
        self.query_waits: dict[str, list[Wait]] = {"a": [], "b": []}
        self.misses: list[str] = []
        self.reviews: dict[str, int] = {}
        self.lineages: dict[str, int] = {}
        self._bystander = source.device("bystander")
        self._dsn, self._at = source.endpoints.postgres_dsn, f"/sources/{source.name}"

    def prepare(self) -> None:
        self.device.send("a", [_FIRST_ROW])
        self._bystander.send("small", [{"id": 0}])
        for table, device in (("a", self.device.name), ("b", "agent"), ("small", "bystander")):
            self.reviews[table] = self.source.approve(table)["id"]
            self.lineages[table] = self.source.lineage(table, device, staged_batches=0)["id"]
        fills = (_FILL.format(table=f"{self.source.name}.{t}", rows=self.rows) for t in "ab")
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.query, fills))

    def query(self, statement: str) -> list[tuple[object, ...]]:
        with connect(self._dsn, "benchmark") as db:
            cursor = db.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def count(self, table: str, where: str = "true") -> object:
        return self.query(f"SELECT count(*) FROM {self.source.name}.{table} WHERE {where}")[0][0]

    def send_rows(self) -> None:
        """Time each row of the small table, from when it is published until it can be queried."""
        query, sent = f"SELECT max(id) FROM {self.source.name}.small".encode(), [0.0]
        with connect(self._dsn, "benchmark") as db:
            while not self.stop.is_set() or len(self.row_waits) < len(sent) - 1:
                if time.monotonic() - sent[-1] >= GAP_SECONDS and not self.stop.is_set():
                    sent.append(time.monotonic())
                    self._bystander.send("small", [{"id": len(sent) - 1}])
                arrived = sent[len(self.row_waits) + 1 : db.execute(query).fetchall()[0][0] + 1]
                self.row_waits += [Wait(at, time.monotonic() - at) for at in arrived]
                time.sleep(0.02)

    def read_rows(self, table: str) -> None:
        query = f"SELECT FROM {self.source.name}.{table} WHERE _device = '' AND _key = ''".encode()
        with connect(self._dsn, "benchmark") as db:
            while not self.stop.wait(GAP_SECONDS):
                began = time.monotonic()
                db.execute(query)
                self.query_waits[table].append(Wait(began, time.monotonic() - began))

    def jobs_of_a(self) -> None:
        def replace_database() -> None:
            self.device.table("a").new_epoch()
            self.device.send("a", [_FIRST_ROW | {"id": 0}], snapshot_complete=True)

        self.measure(
            "retype", "a", self._approval("a", columns={"amount": {"type": "double precision"}})
        )
        self.expect(self.count("a", "amount = id"), self.rows)
        erasure = {"source_table": "a", "column": "note"}
        one_row = self._request("POST", f"{self._at}/erase-rows", erasure | {"value": "note 7"})
        self.measure("erasure of a row", "a", one_row)
        self.expect(self.count("a"), self.rows - 1)
        self.measure("erasure", "a", self._request("POST", f"{self._at}/erase-column", erasure))
        self.expect(self.count("a", "note IS NOT NULL"), 0)
        self.measure("replaced database", "a", replace_database)
        self.source.lineage("a", staged_batches=0)
        self.expect((self.count("a"), self.count("a__history")), (1, self.rows - 1))
        self.measure("delete", "a", self._request("DELETE", f"/lineages/{self.lineages['a']}"))
        self.expect((self.count("a"), self.count("a__history")), (0, 0))

    def jobs_of_b(self) -> None:
        def verify() -> None:
            path = f"/lineages/{self.lineages['b']}/verify"
            post = self.source.api.post
            threading.Thread(target=lambda: post(path, timeout=None), daemon=True).start()

        def backfill() -> None:
            self.source.set_policy(tables={"b": {"row_events": True, "row_events_backfill": True}})

        self.measure("verify", "b", verify)
        self.measure("backfill", "b", backfill)
        self.measure("move to another table", "b", self._approval("b", table="moved"))
        self.expect(self.count("moved"), self.rows)

    def measure(self, name: str, table: str, begin: Callable[[], object]) -> None:
        """Run a job to its end, and print how long the others waited meanwhile."""
        known, began = self._newest(table), time.monotonic()
        begin()

        def ended() -> Json | None:
            job = self._newest(table)
            if not job or (known and job["id"] == known["id"]):
                return None
            is_overdue = time.monotonic() - began > self.patience
            if is_overdue and job["cancellable"] and job["kind"] != "amendment":
                self.source.api.post(f"/jobs/{job['id']}/cancel")
            return None if job["state"] == "running" else job

        job = wait_until(ended, f"the {name} does not end", _LONGEST_JOB_SECONDS, 0.5)
        seconds = time.monotonic() - began
        wait_until(lambda: self.row_waits[-1].began > began + seconds, "no row arrives")
        row, query = (
            max(each.seconds for each in waits if each.began + each.seconds >= began)
            for waits in (self.row_waits, self.query_waits[table])
        )
        pids = self.source.endpoints.pids
        roles = (
            pid for part, pid in pids.items() if part.startswith(("api", "worker", "connector"))
        )
        memory = max(map(peak_megabytes, roles))
        print(
            f"{name:<22}{job['state']:<10}{job['rows_done']:>12,}{seconds:>9.0f}"
            f"{row:>10.2f}{query:>10.2f}{memory:>9.0f}",
            flush=True,
        )
        if max(row, query) >= WAIT_AIM_SECONDS or memory >= MEMORY_AIM_MEGABYTES:
            self.misses.append(name)

    def expect(self, found: object, wanted: object) -> None:
        if found != wanted:
            raise AssertionError(f"a job left {found} rows, where {wanted} are right")

    def _newest(self, table: str) -> Json | None:
        return next((e for e in self.source.items("/jobs") if e["source_table"] == table), None)

    def _approval(self, source_table: str, /, **choices: object) -> Callable[[], object]:
        return self._request(
            "POST", f"/schema-reviews/{self.reviews[source_table]}/approve", choices
        )

    def _request(self, method: str, path: str, body: Json | None = None) -> Callable[[], object]:
        return lambda: self.source.call(method, path, body, wait=False)


def _run(bench: Bench) -> None:
    bench.prepare()
    for pid in bench.source.endpoints.pids.values():
        forget_peak(pid)
    print(f"{bench.rows:,} rows in each of two tables, on {hardware()}")
    print(f"{'Job':<32}{'Rows':>12}{'Seconds':>9}{'Row, s':>10}{'Query, s':>10}{'Role, MB':>9}")
    with ThreadPoolExecutor(5) as pool:
        watches = [pool.submit(bench.send_rows), *(pool.submit(bench.read_rows, t) for t in "ab")]
        try:
            wait_until(lambda: bench.row_waits, "no row arrives")
            for lane in [pool.submit(bench.jobs_of_a), pool.submit(bench.jobs_of_b)]:
                lane.result()
        finally:
            bench.stop.set()
        for watch in watches:
            watch.result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="over 10,000")
    parser.add_argument(
        "--patience",
        type=float,
        default=_LONGEST_JOB_SECONDS,
        help="cancel a verify or a backfill after so many seconds",
    )
    add_stack_option(parser)
    options = parser.parse_args()
    with (
        open_stack(options.data_dir) as stack,
        ScratchSource(stack.endpoints) as source,
        tempfile.TemporaryDirectory(prefix="tidegate-jobs-") as folder,
    ):
        with closing(sqlite3.connect(file := Path(folder) / "app.db")) as db, db:
            db.execute("CREATE TABLE b (id INTEGER PRIMARY KEY, amount INTEGER, note TEXT)")
            db.execute("INSERT INTO b VALUES (:id, :amount, :note)", _FIRST_ROW)
        account = source.account("agent")
        flags = (f"--root={account['root_topic']}", f"--username={account['username']}")
        url = f"mqtt://{HOST}:{urlsplit(stack.endpoints.mqtt_url).port}"
        agent = AgentProcess(file, url, *flags, password=account["password"])
        try:
            _run(bench := Bench(source, options.rows, options.patience))
        finally:
            agent.kill()
    sys.exit(f"an aim was missed by: {', '.join(bench.misses)}" if bench.misses else None)


if __name__ == "__main__":
    main()
