"""Runs a fleet at a steady rate, and prints memory, table sizes and latency for each minute.

The devices update the same rows again and again, and events are kept for five minutes, so nothing
has a reason to grow.
"""

import argparse
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks import pipeline, usage
from benchmarks.measures import CONNECTED, percentiles
from benchmarks.mqtt import Link
from benchmarks.publisher import Fleet
from tidegate.local.control import LocalStack, RunningStack

_SETTINGS = {"TIDEGATE_EVENT_RETENTION_HOURS": str(5 / 60)}
_SIZES = """
    SELECT CASE WHEN relnamespace::regnamespace::text = %(source)s THEN 'mirrors'
                WHEN relname IN ('events', 'outbox') THEN relname
                WHEN relname = 'edge_table_lineages' THEN 'lineages' ELSE 'others' END,
           sum(pg_total_relation_size(oid))::float8 / 1e6
    FROM pg_class
    WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('tidegate', %(source)s)
    GROUP BY 1 ORDER BY 1
"""


def soak(stack: RunningStack, minutes: int, rate: float) -> None:
    minute = replace(CONNECTED, passes=max(round(60 * rate / CONNECTED.lineages), 1))
    with pipeline.scratch(stack) as (source, db):
        pipeline.approve(source, db, minute)
        with closing(Link(pipeline.accounts(source, minute))) as link:
            fleet = Fleet(link, source.name)
            for number in range(minutes):
                workload = replace(minute, revision=number)
                waits = fleet.send(workload, rate).waits
                figures = dict(
                    zip(("p50 ms", "p99 ms"), percentiles("", waits).values(), strict=True)
                )
                for role in ("worker-1", "connector", "api"):
                    figures[role] = usage.resident_megabytes(stack.pid(role))
                figures |= db.execute(_SIZES, {"source": source.name}).fetchall()
                if not number:
                    print("minute", *(f"{name:>9}" for name in figures))
                print(f"{number + 1:6}", *(f"{each:9.0f}" for each in figures.values()), flush=True)
        workload.check(db, source.name)
    print(f"Every value is right after {minutes * minute.count:,} messages. Sizes are in MB.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--rate", type=float, default=600, help="messages a second")
    options = parser.parse_args()
    print(usage.hardware())
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-soak-") as folder,
        LocalStack(Path(folder), settings=_SETTINGS) as stack,
    ):
        soak(stack, options.minutes, options.rate)


if __name__ == "__main__":
    main()
