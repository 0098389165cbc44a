"""`tidegate export` of one `__all`, beside psql's COPY of the same rows to CSV and into pyarrow.

The mirror is filled by SQL. Each is a process of its own, and its start is in its time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pyarrow import parquet

from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import forget_peak, hardware, peak_megabytes
from tidegate.db.connections import Connection, connect
from tidegate.local.conda import fetch_program
from tidegate.testing.source import ScratchSource

_FIRST_ROW = {"id": 0, "sold_at": "2030-01-01 00:00:00", "total": 1.5, "weight": 0.5, "note": ""}
_TYPES = {"sold_at": {"type": "timestamp"}, "total": {"type": "numeric"}}
_FILL = """
    INSERT INTO orders (_device, id, sold_at, total, weight, note, _mirrored_at,
                        _key, _epoch, _seq, _schema)
    SELECT 'till-' || n % 100, n, sold_at + n * interval '1 s', round(random()::numeric * 100, 2),
           random(), md5(n::text), _mirrored_at + n / 100 * interval '1 ms', n, 1, 1, _schema
    FROM (SELECT * FROM orders WHERE id = 0) AS first, generate_series({first}, {last}) AS n"""
_PYARROW = """
import sys
from pyarrow import csv, parquet
rows = csv.open_csv(sys.stdin.buffer)
with parquet.ParquetWriter(sys.argv[1], rows.schema, compression="zstd") as writer:
    for batch in rows:
        writer.write_batch(batch)
"""
_NEW_ROWS = 1000


def measure(command: Sequence[object], **options: object) -> tuple[float, float]:
    """Return a command's seconds, and its peak megabytes."""
    began, peak = time.monotonic(), 0.0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(AssertionError, OSError):  # It has just ended.
                peak = peak_megabytes(process.pid)
            time.sleep(0.01)
    assert process.returncode == 0, command
    return time.monotonic() - began, peak


def one_round(
    source: ScratchSource, db: Connection, rows: int, folder: Path
) -> Iterator[tuple[str, tuple[float, float]]]:
    endpoints = source.endpoints
    copy = f"COPY (SELECT * FROM {source.name}.orders__all) TO STDOUT (FORMAT csv, HEADER)"
    psql = [fetch_program("postgresql", "psql"), "-X", endpoints.postgres_dsn, "-c", copy]
    login = {"TIDEGATE_API_URL": endpoints.api_url, "TIDEGATE_API_TOKEN": endpoints.api_token}

    def export() -> tuple[float, float]:
        command = [sys.executable, "-m", "tidegate", "export", source.name, "orders__all"]
        return measure([*command, "--to", folder], env=os.environ | login)

    def count(files: Iterator[Path]) -> int:
        return sum(parquet.read_metadata(each).num_rows for each in files)

    yield "COPY to CSV", measure([*psql, "-o", folder / "plain.csv"])
    with subprocess.Popen(psql, stdout=subprocess.PIPE) as piped:
        command = [sys.executable, "-c", _PYARROW, folder / "plain.parquet"]
        yield "COPY into pyarrow", measure(command, stdin=piped.stdout)
    assert count(folder.glob("plain.parquet")) == rows
    yield "export, the first time", export()
    yield "export, with no change", export()
    db.execute(_FILL.format(first=rows, last=rows + _NEW_ROWS - 1).encode())
    yield f"export, after {_NEW_ROWS:,} new rows", export()
    assert count(folder.glob("*/orders__all/*.parquet")) == rows + _NEW_ROWS
    db.execute("DELETE FROM orders WHERE id >= %s", [rows])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.export", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 300_000, 3_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    add_stack_option(parser)
    options = parser.parse_args()
    with (
        open_stack(options.data_dir) as stack,
        ScratchSource(stack.endpoints) as source,
        connect(stack.endpoints.postgres_dsn, "benchmark") as db,
    ):
        source.device().send("orders", [_FIRST_ROW])
        source.approve("orders", columns=_TYPES)
        source.lineage("orders", staged_batches=0)
        db.execute(f"SET search_path = {source.name}".encode())
        filled = 1
        for rows in sorted(options.rows):
            db.execute(_FILL.format(first=filled, last=rows - 1).encode())
            db.execute("VACUUM ANALYZE orders")
            filled, rounds = rows, defaultdict(list)
            forget_peak(api := stack.pid("api"))
            for _ in range(options.rounds):
                with tempfile.TemporaryDirectory(prefix="tidegate-export-") as folder:
                    for name, figures in one_round(source, db, rows, Path(folder)):
                        rounds[name].append(figures)
            print(f"{rows:,} rows; the API's peak was {peak_megabytes(api):.0f} MB")
            for name, figures in rounds.items():
                seconds, peaks = zip(*figures, strict=True)
                spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
                median = statistics.median(seconds)
                print(f"  {name:30} {median:6.2f} s {spread:18} {max(peaks):4.0f} MB", flush=True)
    print(f"{hardware()}, at a load average of {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
