"""The device agent's processor time when one of many tables is written, beside that table alone."""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import usage
from benchmarks.device import TABLE, VALUES, WRITES, mirrored
from tests.device.application import fill
from tests.device.broker import wait_for

_WRITES_A_SECOND = 10


def share_of_a_core(folder: Path, tables: int, seconds: int, *flags: str) -> float:
    others = [f"other_{n}" for n in range(tables - 1)]
    with closing(sqlite3.connect(folder / "app.db", isolation_level=None, timeout=30)) as app:
        app.execute("PRAGMA journal_mode = wal")
        for name in ("readings", *others):
            app.executescript(f"{TABLE.replace('readings', name)}; {fill(name, 10, VALUES)}")
        with mirrored(folder, 10, "--flush-interval=5", *flags) as (broker, agent):
            wait_for(lambda: all(len(broker.cloud.mirror[name]) == 10 for name in others), 600)
            time.sleep(5)
            before, began = usage.process_seconds(agent.process.pid), time.monotonic()
            for n in range(count := seconds * _WRITES_A_SECOND):
                app.execute(WRITES["insert"], [n])
                time.sleep(1 / _WRITES_A_SECOND)
            used = usage.process_seconds(agent.process.pid) - before
            share = used / (time.monotonic() - began)
            wait_for(lambda: len(broker.cloud.mirror["readings"]) == 10 + count)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_tables", description=__doc__)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        for flags in ((), ("--keep-history=readings",)):
            one, many = (
                share_of_a_core(Path(tempfile.mkdtemp(dir=root)), tables, options.seconds, *flags)
                for tables in (1, options.tables)
            )
            shares = f"1 table: {one:.2%} of a core. {options.tables}: {many:.2%}"
            print(f"{shares}, or {many / one:.1f} times", *flags, flush=True)


if __name__ == "__main__":
    main()
