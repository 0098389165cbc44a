"""Two sources flood a stack beside a quiet one: what share does each get, and who waits?

One flood comes from 20 devices in large batches, the other from one device in small ones. Each is
kept well ahead of the workers, and just short of overflowing. The exit status is 1 if an aim is
missed.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tidegate.db.connections import connect
from tidegate.local import Endpoints
from tidegate.local.control import LocalStack
from tidegate.local.waiting import wait_until
from tidegate.topics.mqtt import Up

SHARE_AIM, P99_AIM_SECONDS = 0.2, 2.0
AHEAD_BYTES = 40_000_000
WARM_UP_SECONDS = 5
QUIET_GAP_SECONDS = 0.05
COLUMNS = {"id": "INTEGER", "sensor": "TEXT", "value": "REAL", "note": "TEXT"}
# Each row's key and number begin with this, and each batch puts its own number there.
MARK = 987_654_321


def template(rows: int) -> bytes:
    numbers = [MARK * 10_000 + row for row in range(rows)]
    columns = [
        {
            "name": name,
            "decl_type_affinity": kind,
            "pk_ordinal": int(name == "id"),
            "not_null": True,
        }
        for name, kind in COLUMNS.items()
    ]
    batch = {
        "format_version": 1,
        "capture_strategy": "sqlite_row_batch_v1",
        "batch_id": f"019b53a0-6c00-7000-8000-000{MARK}",
        "journal_epoch": "019b5390-0000-7000-8000-000000000001",
        "source_table": "readings",
        "schema_hash": "0" * 64,
        "schema_columns": {"table_name": "readings", "columns": columns},
        "first_commit_seq": numbers[0],
        "last_commit_seq": numbers[-1],
        "rows": [
            {
                "commit_seq": n,
                "op": "insert",
                "pk": {"id": n},
                "row": {"id": n, "sensor": f"sensor-{row % 50}", "value": row / 7, "note": "ok"},
            }
            for row, n in enumerate(numbers)
        ],
    }
    return json.dumps(batch, separators=(",", ":")).encode()


class Fleet:
    """A source whose schema is approved, and its connected devices."""

    def __init__(self, endpoints: Endpoints, name: str, devices: int, rows: int) -> None:
        self.name, self.rows, self.sent, self.sent_bytes = name, rows, 0, 0
        self._endpoints, self._template = endpoints, template(rows)
        self._api = endpoints.api_client()
        self._call("POST", "/sources", json={"name": name})
        self._devices = [self._connect(f"d{number}") for number in range(devices)]
        self.publish()
        query = {"source": name}
        (review,) = wait_until(
            lambda: self._call("GET", "/schema-reviews", params=query)["items"], "no review"
        )
        self._call("POST", f"/schema-reviews/{review['id']}/approve")
        self.check_mirror()

    def publish(self) -> None:
        client, topic = self._devices[self.sent % len(self._devices)]
        payload = self._template.replace(b"%d" % MARK, b"%d" % (100_000_000 + self.sent))
        client.publish(topic, payload, qos=1).wait_for_publish(60)
        self.sent, self.sent_bytes = self.sent + 1, self.sent_bytes + len(payload)

    def received_bytes(self) -> int:
        metrics = self._call("GET", f"/sources/{self.name}/metrics", params={"step": 3600})
        return int(metrics["totals"]["bytes_received"])

    def flood(self, stop: threading.Event) -> int:
        """Returns the least that was ever waiting after the warm-up."""
        least, warm_at = AHEAD_BYTES, time.monotonic() + WARM_UP_SECONDS
        while not stop.wait(0.2):
            received = self.received_bytes()
            if time.monotonic() > warm_at:
                least = min(least, self.sent_bytes - received)
            while self.sent_bytes - received < AHEAD_BYTES and not stop.is_set():
                self.publish()
        return least

    def check_mirror(self) -> None:
        query = f"SELECT count(*) FROM {self.name}.readings".encode()
        with connect(self._endpoints.postgres_dsn, "benchmark") as connection:
            wait_until(
                lambda: connection.execute(query).fetchone() == (self.sent * self.rows,),
                f"the mirror of {self.name} does not have what was published",
                step=1,
            )

    def close(self) -> None:
        for client, _ in self._devices:
            client.disconnect()
        self._api.close()

    def _connect(self, name: str) -> tuple[Client, str]:
        account = self._call("POST", f"/sources/{self.name}/devices", json={"name": name})
        client = Client(CallbackAPIVersion.VERSION2, account["username"])
        client.username_pw_set(account["username"], account["password"])
        broker = urlsplit(self._endpoints.mqtt_url)
        client.connect(broker.hostname or "", broker.port or 0)
        client.loop_start()
        return client, f"{account['root_topic']}/{Up.ROWS}"

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._api.request(method, path, **options).raise_for_status().json()


def latencies(endpoints: Endpoints, quiet: Fleet, seconds: float) -> list[float]:
    """From when each one-row batch was due to be published until its row is in the mirror."""
    start, before = time.monotonic(), quiet.sent
    due = [start + n * QUIET_GAP_SECONDS for n in range(int(seconds / QUIET_GAP_SECONDS))]
    seen: list[float] = []

    def publish() -> None:
        for moment in due:
            time.sleep(max(0, moment - time.monotonic()))
            quiet.publish()

    with ThreadPoolExecutor() as pool, connect(endpoints.postgres_dsn, "benchmark") as connection:

        def all_seen() -> bool:
            ((count,),) = connection.execute(f"SELECT count(*) FROM {quiet.name}.readings".encode())
            seen.extend(itertools.repeat(time.monotonic(), count - before - len(seen)))
            return len(seen) == len(due)

        publishing = pool.submit(publish)
        wait_until(all_seen, "the quiet source's rows did not arrive", seconds + 120, step=0.01)
        publishing.result()
    return [arrival - moment for moment, arrival in zip(due, seen, strict=True)]


def measure(endpoints: Endpoints, seconds: float) -> dict[str, float]:
    with (
        closing(Fleet(endpoints, "many", devices=20, rows=2000)) as many,
        closing(Fleet(endpoints, "one", devices=1, rows=200)) as one,
        closing(Fleet(endpoints, "quiet", devices=1, rows=1)) as quiet,
        ThreadPoolExecutor() as pool,
    ):
        alone = latencies(endpoints, quiet, seconds / 3)
        stop_many, stop_one = threading.Event(), threading.Event()
        floods = [pool.submit(many.flood, stop_many), pool.submit(one.flood, stop_one)]
        try:
            time.sleep(WARM_UP_SECONDS)
            start, before = time.monotonic(), [many.received_bytes(), one.received_bytes()]
            beside = latencies(endpoints, quiet, seconds)
            shares = [many.received_bytes() - before[0], one.received_bytes() - before[1]]
            elapsed = time.monotonic() - start
            # A flood that has the worker to itself takes longer turns.
            stop_one.set()
            floods[1].result()
            one.check_mirror()
            beside_one = latencies(endpoints, quiet, seconds)
        finally:
            stop_many.set()
            stop_one.set()
        least_waiting = min(flood.result() for flood in floods)
        for fleet in (many, one, quiet):
            fleet.check_mirror()
    return {
        "many_devices_mb_per_second": shares[0] / elapsed / 1e6,
        "one_device_mb_per_second": shares[1] / elapsed / 1e6,
        "share_gap": max(shares) / min(shares) - 1,
        "least_waiting_mb": least_waiting / 1e6,
        **percentiles("quiet_alone", alone),
        **percentiles("quiet", beside),
        **percentiles("quiet_one_flood", beside_one),
    }


def percentiles(name: str, waits: list[float]) -> dict[str, float]:
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    return {f"{name}_p{p}_seconds": cuts[p - 1] for p in (50, 99)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to measure")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-fairness-") as folder,
        LocalStack(Path(folder), workers=options.workers) as stack,
    ):
        figures = measure(stack.endpoints, options.seconds)
    lines = (f"{name:<28}{value:8.3f}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))
    p99 = max(figures["quiet_p99_seconds"], figures["quiet_one_flood_p99_seconds"])
    aims = {
        "a flood ran dry, so the shares say nothing": figures["least_waiting_mb"] > 0,
        f"the shares are over {SHARE_AIM:.0%} apart": figures["share_gap"] <= SHARE_AIM,
        f"the p99 is over {P99_AIM_SECONDS} s": p99 < P99_AIM_SECONDS,
    }
    sys.exit("; ".join(miss for miss, met in aims.items() if not met) or None)


if __name__ == "__main__":
    main()
