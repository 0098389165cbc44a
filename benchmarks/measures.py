"""One round of each benchmark. A ratio is always of two runs in the same round."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from benchmarks import baselines, pipeline
from benchmarks.peers import pathway, quix_streams
from benchmarks.pipeline import Run
from benchmarks.workload import Workload
from tidegate.local.control import RunningStack

Figures: TypeAlias = dict[str, float]

BULK = Workload(devices=20, tables=1, passes=25, batch_rows=2000)
FLEET = Workload(devices=1000, tables=10, passes=3, batch_rows=5)
AT_THE_CAP = Workload(devices=1, tables=1, passes=50, batch_rows=2000)

CONNECTED = Workload(devices=2000, tables=3, passes=5, batch_rows=5)

AIMS = {
    "compact / straight write": (">=", 1),
    "bulk / straight write": (">=", 0.8),
    "updates / straight write": (">=", 0.8),
    "compact / the fastest peer": (">=", 4.5),
    "with row events / without": (">=", 0.4),
    "replay / straight write": (">=", 0.7),
    "fleet / paho to paho": (">=", 0.55),
    "connections / paho to paho": (">=", 0.55),
    "connections, publish to mirror, p99 ms": ("<", 250),
    "connections, largest role, MB": ("<", 300),
    "fleet, compact / JSON": (">=", 2),
    "WAL / plain INSERT": ("<=", 2.5),
    "publish to pause, p99 ms": ("<", 100),
    "publish to mirror, p99 ms": ("<", 250),
    "time per row, ten times the rows": ("<=", 1.2),
    "time per row, ten times the lineages": ("<=", 1.2),
    "time per row, ten times the connections": ("<=", 1.2),
    "largest worker, MB": ("<", 300),
    "largest connector, MB": ("<", 300),
    "idle, % of a core": ("<", 5),
    "replay memory, ten times the cap / the cap": ("<=", 1.2),
}


def bulk(stack: RunningStack) -> Figures:
    straight = baselines.straight_write(stack.endpoints, BULK)
    run, packed = (pipeline.sync_once(stack, replace(BULK, compact=c)) for c in (False, True))
    copied = baselines.plain_copy(stack.endpoints, BULK)
    rates = {"bulk": run, "compact": packed, "replay": pipeline.replay(stack, BULK)}
    return {
        "straight write, rows/s": straight,
        "plain COPY, rows/s": copied,
        **{f"{name}, rows/s": BULK.rows / each.seconds for name, each in rates.items()},
        **{f"{n} / straight write": BULK.rows / e.seconds / straight for n, e in rates.items()},
        "compact / plain COPY": BULK.rows / packed.seconds / copied,
        **_costs("bulk, CPU µs a row", run, BULK.rows),
        **_costs("compact, CPU µs a row", packed, BULK.rows),
    }


def peers(stack: RunningStack) -> Figures:
    others = {
        "Quix Streams, rows/s": quix_streams(stack.endpoints, BULK),
        "Pathway with batches, rows/s": pathway(stack.endpoints, BULK, row_by_row=False),
        "Pathway with a row a message, rows/s": pathway(stack.endpoints, BULK, row_by_row=True),
    }
    rate = BULK.rows / pipeline.sync_once(stack, replace(BULK, compact=True)).seconds
    ratio = rate / max(others.values())
    return others | {"compact beside them, rows/s": rate, "compact / the fastest peer": ratio}


def row_events(stack: RunningStack) -> Figures:
    without, publishing = pipeline.sync_once(stack, BULK), pipeline.publish_rows(stack, BULK)
    return {
        "bulk without row events, rows/s": BULK.rows / without.seconds,
        "bulk with row events, rows/s": BULK.rows / publishing,
        "with row events / without": without.seconds / publishing,
    }


def updates(stack: RunningStack) -> Figures:
    straight = baselines.straight_write(stack.endpoints, replace(BULK, revision=1))
    rate = BULK.rows / pipeline.update(stack, BULK).seconds
    return {
        "straight write of updates, rows/s": straight,
        "updates, rows/s": rate,
        "updates / straight write": rate / straight,
    }


def fleet(stack: RunningStack) -> Figures:
    plain = baselines.paho_to_paho(stack.endpoints, FLEET)
    with pipeline.scratch(stack) as (source, db):
        run = pipeline.sync(stack, source, db, FLEET)
        idle = pipeline.idle_share(stack, 10)
    rate = FLEET.count / run.seconds
    packed = pipeline.sync_once(stack, replace(FLEET, compact=True))
    paced = pipeline.sync_once(stack, replace(FLEET, passes=2), rate / 3)
    inserts = baselines.wal_of_inserts(stack.endpoints, replace(FLEET, tables=1))
    return {
        "paho to paho, messages/s": plain,
        "fleet, messages/s": rate,
        "fleet / paho to paho": rate / plain,
        "fleet, compact / JSON": run.seconds / packed.seconds,
        "WAL of a plain INSERT, bytes": inserts,
        "WAL / plain INSERT": run.wal_bytes / FLEET.count / inserts,
        "idle, % of a core": 100 * idle,
        **percentiles("publish to mirror", paced.waits),
    } | _costs("fleet, CPU µs a message", run, FLEET.count)


def connections(stack: RunningStack) -> Figures:
    """Each device has its own connection and account. A tenth as many have as many tables."""
    plain = baselines.paho_to_paho(stack.endpoints, CONNECTED, connect_each=True)
    sync = partial(pipeline.sync_once, stack, connect_each=True)
    many, few = sync(CONNECTED), sync(replace(CONNECTED, devices=200, tables=30))
    rate = CONNECTED.count / many.seconds
    paced = sync(replace(CONNECTED, passes=3), rate / 3)
    return {
        "connections, paho to paho, messages/s": plain,
        "connections, messages/s": rate,
        "connections / paho to paho": rate / plain,
        "time per row, ten times the connections": many.seconds / few.seconds,
        "connections, largest role, MB": max(many.peak_megabytes.values()),
        **percentiles("connections, publish to mirror", paced.waits),
    } | _costs("connections, CPU µs a message", many, CONNECTED.count)


def pause(stack: RunningStack) -> Figures:
    return percentiles("publish to pause", pipeline.pause_waits(stack, 200))


def growth(stack: RunningStack) -> Figures:
    """From half a million rows to five million, and from 5,000 lineages to 50,000."""
    figures, runs = {}, []
    for what, small, large in (
        ("rows", replace(BULK, devices=10), replace(BULK, devices=10, passes=250)),
        ("lineages", replace(FLEET, devices=500, passes=2), replace(FLEET, devices=5000, passes=2)),
    ):
        runs += (pair := [pipeline.sync_once(stack, small), pipeline.sync_once(stack, large)])
        figures[f"time per row, ten times the {what}"] = pair[1].seconds / pair[0].seconds / 10
    return figures | {
        "largest worker, MB": max(run.peak_megabytes["worker-1"] for run in runs),
        "largest connector, MB": max(run.peak_megabytes["connector"] for run in runs),
    }


def replay_memory(stack: RunningStack) -> Figures:
    small, large = (
        pipeline.replay(stack, workload, new_worker=True).peak_megabytes["worker-1"]
        for workload in (AT_THE_CAP, replace(AT_THE_CAP, passes=500))
    )
    return {
        "replay memory at the cap, MB": small,
        "replay memory at ten times the cap, MB": large,
        "replay memory, ten times the cap / the cap": large / small,
    }


def warm_up(stack: RunningStack) -> None:
    """Kafka's Java is slow until it has compiled itself."""
    pipeline.sync_once(stack, replace(BULK, passes=3))
    pipeline.sync_once(stack, replace(FLEET, passes=1))


BENCHMARKS: dict[str, Callable[[RunningStack], Figures]] = {
    each.__name__.replace("_", "-"): each
    for each in (bulk, peers, row_events, updates, fleet, connections, pause, growth, replay_memory)
}


def percentiles(name: str, waits: list[float]) -> Figures:
    ordered = sorted(waits)
    return {
        f"{name}, p{p} ms": 1000 * ordered[math.ceil(len(waits) * p / 100) - 1] for p in (50, 99)
    }


def _costs(name: str, run: Run, units: int) -> Figures:
    stages = ("publisher", "broker", "connector", "kafka", "worker-1", "postgres")
    return {f"{name}: {stage}": 1e6 * run.cpu_seconds[stage] / units for stage in stages}
