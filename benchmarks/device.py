"""What the device agent costs: the application's write time, memory, and verify's traffic.

The agent is a real process on a real Mosquitto. The cloud is the one in memory that the agent's
tests use, since only the device is measured. The exit status is 1 if memory or traffic is above its
aim. Write times depend too much on the disk for that, and are only marked.
"""

import argparse
import re
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.device.application import fill
from tests.device.broker import AgentProcess, Broker, wait_for
from tests.device.verifying import verify

TABLE = "CREATE TABLE readings(id INTEGER PRIMARY KEY, sensor TEXT, at TEXT, value REAL)"
VALUES = "'sensor-' || (n % 50), datetime(1767225600 + n, 'unixepoch'), n / 7.0"
WRITES = {
    "insert": "INSERT INTO readings VALUES (NULL, 'sensor-1', '2026-01-01 00:00:00', ? / 7.0)",
    "update": "UPDATE readings SET value = value + 1 WHERE id = 1 + ? * 7919 % 10000",
}
# Journal mode, `synchronous`, and transactions in a round. FULL is SQLite's default.
MODES = [("delete", "full", 25), ("wal", "full", 50), ("wal", "normal", 1000)]
ROUNDS = 101
PRUNED_ROWS = 100_000
WRITE_AIM, MEMORY_AIM, GROWTH_AIM, TRAFFIC_AIM = 1.3, 60e6, 1.1, 0.01


@contextmanager
def database(path: Path, rows: int, mode: str = "wal") -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as connection:
        connection.executescript(
            f"PRAGMA journal_mode = {mode}; {TABLE}; {fill('readings', rows, VALUES)}"
        )
        yield connection


@contextmanager
def mirrored(folder: Path, rows: int, *flags: str) -> Iterator[tuple[Broker, AgentProcess]]:
    """An agent on `app.db`, with its first snapshot through."""
    broker = Broker(folder)
    broker.start()
    agent = AgentProcess(folder / "app.db", f"mqtt://127.0.0.1:{broker.port}", *flags)
    try:
        wait_for(lambda: len(broker.cloud.mirror["readings"]) == rows, seconds=1800)
        yield broker, agent
    finally:
        agent.kill()
        broker.stop()


def write_times(
    folder: Path, mode: str, synchronous: str, count: int, *flags: str
) -> dict[str, list[float]]:
    """Seconds without capture, seconds with it, and their ratio. The two sides take turns."""
    with (
        database(folder / "plain.db", 10_000, mode) as plain,
        database(folder / "app.db", 10_000, mode) as captured,
        mirrored(folder, 10_000, "--flush-interval=5", "--journal-rows=10000", *flags),
    ):
        for connection in (plain, captured):
            connection.execute(f"PRAGMA synchronous = {synchronous}")
            connection.execute("UPDATE readings SET value = 0")  # Fills the journal, so it trims.
        medians = {}
        for name, statement in WRITES.items():
            rounds = [
                [_time(connection, statement, n * count, count) for connection in (plain, captured)]
                for n in range(ROUNDS)
            ]
            figures = [(without, with_it, with_it / without) for without, with_it in rounds]
            medians[name] = [statistics.median(each) for each in zip(*figures, strict=True)]
        return medians


def _time(connection: sqlite3.Connection, statement: str, start: int, count: int) -> float:
    began = time.perf_counter()
    for n in range(start, start + count):
        connection.execute(statement, [n])
    return (time.perf_counter() - began) / count


def prune(folder: Path, rows: int) -> tuple[float, float, float, int]:
    """Seconds for one DELETE without capture and with it, until the cloud has it, and its gaps."""
    with (
        database(folder / "plain.db", rows + 1) as plain,
        database(folder / "app.db", rows + 1) as captured,
        mirrored(folder, rows + 1) as (broker, _),
    ):
        statement = f"DELETE FROM readings WHERE id <= {rows} + ?"
        without, with_it = (_time(each, statement, 0, 1) for each in (plain, captured))
        began = time.perf_counter()
        wait_for(lambda: len(broker.cloud.ended["readings"]) == rows, seconds=120)
        if len(broker.cloud.record("readings")) != rows + 1:
            sys.exit("the prune lost rows of the record")
        gaps = len(broker.cloud.lineages["readings"].gaps)
        return without, with_it, time.perf_counter() - began, gaps


def snapshot_and_verify(folder: Path, rows: int) -> tuple[int, int, int]:
    """The agent's peak memory, the bytes that finding one wrong row takes, and the table's size."""
    with database(folder / "app.db", rows) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        size = (folder / "app.db").stat().st_size
        with mirrored(folder, rows) as (broker, agent):
            key = f'{{"id":{rows // 2}}}'
            broker.cloud.mirror["readings"][key].values["value"] = -1.0
            result, traffic = verify(broker.cloud, "readings", broker.tell, wait_for)
            if [each.key for each in result.differences] != [key]:
                sys.exit(f"verify did not find the wrong row alone: {result}")
            status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024, traffic, size


def is_within(text: str, value: float, aim: float) -> bool:
    print(text if value <= aim else f"{text}  (above the aim)", flush=True)
    return value <= aim


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the larger snapshot")
    parser.add_argument("--dir", type=Path, help="a folder on the disk to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as root:
        print(f"One row a transaction, without and with capture (aim: {WRITE_AIM} times)")
        for mode, synchronous, count in MODES:
            times = write_times(Path(tempfile.mkdtemp(dir=root)), mode, synchronous, count)
            for name, (plain, captured, ratio) in times.items():
                text = f"{plain * 1e6:6.0f} us {captured * 1e6:6.0f} us  {ratio:.2f} times"
                is_within(f"  {mode:6} {synchronous:6} {name} {text}", ratio, WRITE_AIM)

        print("The same with every_change")
        flags = "--every-change=readings", "--journal-bytes=2000000"
        for mode, synchronous, count in MODES:
            folder = Path(tempfile.mkdtemp(dir=root))
            for name, (*_, ratio) in write_times(folder, mode, synchronous, count, *flags).items():
                print(f"  {mode:6} {synchronous:6} {name} {ratio:.2f} times", flush=True)

        without, with_it, sent, gaps = prune(Path(tempfile.mkdtemp(dir=root)), PRUNED_ROWS)
        print(f"A prune of {PRUNED_ROWS:,} rows in one statement")
        print(f"  {without * 1e3:.0f} ms {with_it * 1e3:.0f} ms  {with_it / without:.1f} times")
        print(f"  in the cloud after {sent:.1f} s, with {gaps} gaps", flush=True)

        print("A snapshot, and then a verify that finds one wrong row")
        peaks, met = [], True
        for rows in (options.rows // 10, options.rows):
            peak, traffic, size = snapshot_and_verify(Path(tempfile.mkdtemp(dir=root)), rows)
            peaks.append(peak)
            met &= is_within(f"  {rows:9,} rows: peak memory {peak / 1e6:.1f} MB", peak, MEMORY_AIM)
            text = f"{traffic:,} bytes, {traffic / size:.3%} of the table's {size / 1e6:.1f} MB"
            met &= is_within(f"  {rows:9,} rows: verify took {text}", traffic / size, TRAFFIC_AIM)
        growth = peaks[1] / peaks[0]
        met &= is_within(f"  ten times the rows: {growth:.2f} times the memory", growth, GROWTH_AIM)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
