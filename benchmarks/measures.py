"""The benchmarks of one run. Tidegate and the baseline of a ratio are timed back to back."""

import math
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from benchmarks import agent as real_agent
from benchmarks import baselines, pipeline, tables
from benchmarks.commands import time_commands
from benchmarks.peers import pathway, quix_streams
from benchmarks.pipeline import Run
from benchmarks.telegraf import best_rate
from benchmarks.workload import Workload
from tidegate.local.control import RunningStack

Figures: TypeAlias = dict[str, float]

BULK = Workload(devices=20, tables=1, passes=25, batch_rows=2000)
FLEET = Workload(devices=1000, tables=10, passes=3, batch_rows=5)
AT_THE_CAP = Workload(devices=1, tables=1, passes=50, batch_rows=2000)
ONE_TABLE = Workload(devices=1, tables=1, passes=500, batch_rows=2000, compact=True)
CONNECTED = Workload(devices=2000, tables=3, passes=5, batch_rows=5)
SOURCES = {
    "small": Workload(devices=10, tables=1, passes=1, batch_rows=100, compact=True),
    "large": Workload(devices=500, tables=1, passes=1, batch_rows=1000, compact=True),
}

RETYPES = {
    "retype by a cast": ("level", "numeric"),
    "retype by each value": ("value", "numeric"),
    "retype with `_exact`": ("level", "double precision"),
    "retype to text": ("ok", "text"),
}

AIMS = {
    "large table, first sync / read": ("<=", 16),
    "large table, restart until all is compared / read": ("<=", 3),
    "large table, verify / read": ("<=", 20),
    "tables: 500 / one": ("<=", 2),
    "tables with keep_history: 500 / one": ("<=", 2),
    "compact / straight write": (">=", 1),
    "compact / plain COPY": (">=", 0.7),
    "compact / Telegraf": (">=", 1),
    "compact connections, steady / Telegraf": (">=", 0.8),
    "bulk / straight write": (">=", 0.9),
    "updates / straight write": (">=", 0.9),
    **{f"{name} / ALTER TABLE": ("<=", 5) for name in RETYPES},
    "mirror / SQLite file": ("<=", 3),
    "compact / the fastest peer": (">=", 4.5),
    "with row events / without": (">=", 0.6),
    "replay / straight write": (">=", 0.7),
    "fleet / paho to paho": (">=", 0.55),
    "connections / paho to paho": (">=", 0.55),
    "connections, publish to mirror, p99 ms": ("<", 150),
    "connections, largest role, MB": ("<", 300),
    "fleet, compact / JSON": (">=", 2),
    "WAL / plain INSERT": ("<=", 2.5),
    "publish to pause, p99 ms": ("<", 100),
    "publish to mirror, p99 ms": ("<", 150),
    "time per row, ten times the rows": ("<=", 1.2),
    "time per row, ten times the lineages": ("<=", 1.2),
    "time per row, ten times the connections": ("<=", 1.2),
    "largest worker, MB": ("<", 300),
    "largest connector, MB": ("<", 300),
    "idle, % of a core": ("<", 5),
    "replay memory, ten times the cap / the cap": ("<=", 1.2),
}


def agent(stack: RunningStack, scale: float) -> Figures:
    return {
        f"{size} table, {name}": figure
        for size, rows in (("small", 100_000), ("large", 1_000_000))
        for name, figure in real_agent.first_sync(stack.endpoints, math.ceil(rows * scale)).items()
    }


def many_tables(_: RunningStack, scale: float) -> Figures:
    return real_agent.many_tables([math.ceil(n * scale) for n in (50, 500)], seconds=60)


def bulk(stack: RunningStack, scale: float) -> Figures:
    load = BULK.scaled(scale)
    straight = baselines.straight_write(stack.endpoints, load)
    run, packed = (pipeline.sync_once(stack, replace(load, compact=c)) for c in (False, True))
    copied = baselines.plain_copy(stack.endpoints, load)
    rates = {"bulk": run, "compact": packed, "replay": pipeline.replay(stack, load)}
    return {
        "straight write, rows/s": straight,
        "plain COPY, rows/s": copied,
        **{f"{name}, rows/s": load.rows / each.seconds for name, each in rates.items()},
        **{f"{n} / straight write": load.rows / e.seconds / straight for n, e in rates.items()},
        "compact / plain COPY": load.rows / packed.seconds / copied,
        **_costs("bulk, CPU µs a row", run, load.rows),
        **_costs("compact, CPU µs a row", packed, load.rows),
    }


def peers(stack: RunningStack, scale: float) -> Figures:
    load = BULK.scaled(scale)
    others = {
        "Quix Streams, rows/s": quix_streams(stack.endpoints, load),
        "Pathway with batches, rows/s": pathway(stack.endpoints, load, row_by_row=False),
        "Pathway with a row a message, rows/s": pathway(stack.endpoints, load, row_by_row=True),
    }
    rate = load.rows / pipeline.sync_once(stack, replace(load, compact=True)).seconds
    ratio = rate / max(others.values())
    return others | {"compact beside them, rows/s": rate, "compact / the fastest peer": ratio}


def row_events(stack: RunningStack, scale: float) -> Figures:
    load = BULK.scaled(scale)
    without, publishing = pipeline.sync_once(stack, load), pipeline.publish_rows(stack, load)
    return {
        "bulk without row events, rows/s": load.rows / without.seconds,
        "bulk with row events, rows/s": load.rows / publishing,
        "with row events / without": without.seconds / publishing,
    }


def updates(stack: RunningStack, scale: float) -> Figures:
    load = BULK.scaled(scale)
    straight = baselines.straight_write(stack.endpoints, replace(load, revision=1))
    rate = load.rows / pipeline.update(stack, load).seconds
    return {
        "straight write of updates, rows/s": straight,
        "updates, rows/s": rate,
        "updates / straight write": rate / straight,
    }


def telegraf(stack: RunningStack, scale: float) -> Figures:
    """The compact format against Telegraf, which appends with no key, Kafka or receipts."""
    if not (program := shutil.which("telegraf")):
        print("skipped: there is no `telegraf` on PATH", file=sys.stderr)
        return {}
    large, small = (replace(each.scaled(scale), compact=True) for each in (BULK, CONNECTED))
    theirs = best_rate(program, stack.endpoints, large)
    ours = large.rows / pipeline.sync_once(stack, large).seconds
    connected = best_rate(program, stack.endpoints, small, connect_each=True)
    first, steady, paced = pipeline.first_and_steady(stack, small, connect_each=True)
    rates = {
        "first contact": small.rows / small.passes / first.seconds,
        "steady": small.rows / steady.seconds,
    }
    return {
        "Telegraf, bulk, rows/s": theirs,
        "compact beside Telegraf, rows/s": ours,
        "compact / Telegraf": ours / theirs,
        "Telegraf, connections, rows/s": connected,
        **{f"compact connections, {name}, rows/s": rate for name, rate in rates.items()},
        **{f"compact connections, {n} / Telegraf": rate / connected for n, rate in rates.items()},
        **percentiles("compact connections, publish to mirror", paced.waits),
    } | _costs("compact connections, CPU µs a message", steady, small.devices * small.passes)


def mirror(stack: RunningStack, scale: float) -> Figures:
    """One device's table: the size of its new mirror, and each kind of retype of one column."""
    load, figures = ONE_TABLE.scaled(scale), {}
    for name, change in RETYPES.items():
        with pipeline.scratch(stack) as (source, db):
            pipeline.sync(stack, source, db, load)
            size, plain = tables.mirror_bytes(db, source), tables.alter_a_copy(db, source, *change)
            ours = tables.retype(db, source, load, *change)
        figures |= {f"{name}, s": ours, f"{name} / ALTER TABLE": ours / plain}
    file_size = tables.sqlite_bytes(load)
    return figures | {
        "mirror, bytes a row": size / load.rows,
        "SQLite file, bytes a row": file_size / load.rows,
        "mirror / SQLite file": size / file_size,
    }


def fleet(stack: RunningStack, scale: float) -> Figures:
    load = FLEET.scaled(scale)
    plain = baselines.paho_to_paho(stack.endpoints, load)
    first, run, paced = pipeline.first_and_steady(stack, load)
    rate = load.count / run.seconds
    with pipeline.scratch(stack) as (source, db):
        pipeline.sync(stack, source, db, contact := replace(load, passes=1, compact=True))
        packed = pipeline.sync(stack, source, db, contact.continued(load.passes))
        idle = pipeline.idle_share(stack, 10)
    inserts = baselines.wal_of_inserts(stack.endpoints, replace(load, tables=1))
    return {
        "paho to paho, messages/s": plain,
        "fleet, first contact, messages/s": load.lineages / first.seconds,
        "fleet, messages/s": rate,
        "fleet / paho to paho": rate / plain,
        "fleet, compact / JSON": run.seconds / packed.seconds,
        "WAL of a plain INSERT, bytes": inserts,
        "WAL / plain INSERT": run.wal_bytes / load.count / inserts,
        "idle, % of a core": 100 * idle,
        **percentiles("publish to mirror", paced.waits),
    } | _costs("fleet, CPU µs a message", run, load.count)


def connections(stack: RunningStack, scale: float) -> Figures:
    """Each device has its own connection and account. A tenth as many have as many tables."""
    load, fewer = CONNECTED.scaled(scale), replace(CONNECTED, devices=200, tables=30).scaled(scale)
    plain = baselines.paho_to_paho(stack.endpoints, load, connect_each=True)
    first, many, paced = pipeline.first_and_steady(stack, load, connect_each=True)
    _, few, _ = pipeline.first_and_steady(stack, fewer, connect_each=True)
    rate = load.count / many.seconds
    return {
        "connections, paho to paho, messages/s": plain,
        "connections, first contact, messages/s": load.lineages / first.seconds,
        "connections, messages/s": rate,
        "connections / paho to paho": rate / plain,
        "time per row, ten times the connections": fewer.count / few.seconds / rate,
        "connections, largest role, MB": max(many.peak_megabytes.values()),
        **percentiles("connections, publish to mirror", paced.waits),
    } | _costs("connections, CPU µs a message", many, load.count)


def pause(stack: RunningStack, scale: float) -> Figures:
    return percentiles("publish to pause", pipeline.pause_waits(stack, math.ceil(200 * scale)))


def growth(stack: RunningStack, scale: float) -> Figures:
    """From half a million rows to five million, and from 5,000 lineages to 50,000."""
    figures, runs = {}, []
    for what, small, large in (
        ("rows", replace(BULK, devices=10), replace(BULK, devices=10, passes=250)),
        ("lineages", replace(FLEET, devices=500, passes=2), replace(FLEET, devices=5000, passes=2)),
    ):
        loads = [small.scaled(scale), large.scaled(scale)]
        runs += (pair := [pipeline.sync_once(stack, each) for each in loads])
        before, after = (run.seconds / each.rows for run, each in zip(pair, loads, strict=True))
        figures[f"time per row, ten times the {what}"] = after / before
    return figures | {
        "largest worker, MB": max(run.peak_megabytes["worker-1"] for run in runs),
        "largest connector, MB": max(run.peak_megabytes["connector"] for run in runs),
    }


def replay_memory(stack: RunningStack, scale: float) -> Figures:
    small, large = (
        pipeline.replay(stack, workload.scaled(scale), new_worker=True).peak_megabytes["worker-1"]
        for workload in (AT_THE_CAP, replace(AT_THE_CAP, passes=500))
    )
    return {
        "replay memory at the cap, MB": small,
        "replay memory at ten times the cap, MB": large,
        "replay memory, ten times the cap / the cap": large / small,
    }


def commands(stack: RunningStack, scale: float) -> Figures:
    return {
        f"`tidegate {name}`, {size}, s": seconds
        for size, load in SOURCES.items()
        for name, seconds in time_commands(stack, load.scaled(scale)).items()
    }


def warm_up(stack: RunningStack, scale: float) -> None:
    """Kafka's Java is slow until it has compiled itself."""
    pipeline.sync_once(stack, replace(BULK, passes=3))
    pipeline.sync_once(stack, replace(FLEET, passes=1).scaled(scale))


BENCHMARKS: dict[str, Callable[[RunningStack, float], Figures]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(agent, many_tables, bulk, peers, telegraf, row_events, updates, mirror),
        *(fleet, connections, pause, growth, replay_memory, commands),
    )
}


def percentiles(name: str, waits: list[float]) -> Figures:
    ordered = sorted(waits)
    return {
        f"{name}, p{p} ms": 1000 * ordered[math.ceil(len(waits) * p / 100) - 1] for p in (50, 99)
    }


def _costs(name: str, run: Run, units: int) -> Figures:
    stages = ("publisher", "broker", "connector", "kafka", "worker-1", "postgres")
    return {f"{name}: {stage}": 1e6 * run.cpu_seconds[stage] / units for stage in stages}
