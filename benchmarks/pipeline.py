"""Runs of Tidegate itself. Each uses a new source, and checks the mirror before it reports."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from confluent_kafka import Consumer, TopicPartition

from benchmarks import usage
from benchmarks.mqtt import Link, Urls
from benchmarks.publisher import apart, send
from benchmarks.workload import COLUMNS, Workload, row
from tidegate.db.connections import Connection, connect
from tidegate.local.control import RunningStack
from tidegate.local.waiting import wait_until
from tidegate.testing.script import TableScript
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Down, Up

_NO_CAP = {"max_pending_rows_per_lineage": 10**9, "max_pending_bytes_per_lineage": 10**12}
_ROLES = ("worker-1", "connector", "api")


@dataclass
class Run:
    seconds: float
    waits: list[float]
    cpu_seconds: dict[str, float]
    peak_megabytes: dict[str, float]
    wal_bytes: int = 0


@contextmanager
def scratch(stack: RunningStack, **policy: int) -> Iterator[tuple[ScratchSource, Connection]]:
    endpoints = stack.endpoints
    with (
        ScratchSource(endpoints, **policy) as source,
        connect(endpoints.postgres_dsn, "bench") as db,
    ):
        yield source, db


def sync(
    stack: RunningStack,
    source: ScratchSource,
    db: Connection,
    workload: Workload,
    rate: float | None = None,
    urls: Urls | None = None,
) -> Run:
    """From the first publish to the receipt of the last row, with the schemas approved."""
    endpoints = stack.endpoints
    if not (workload.revision or workload.earlier_passes):  # A later one finds them approved.
        approve(source, db, workload)
    for role in _ROLES:
        usage.forget_peak(endpoints.pids[role])
    meter, wal = partial(usage.cpu_seconds, endpoints), usage.wal_bytes(db)
    sent = apart(send, urls or endpoints.mqtt_url, source.name, workload, rate, meter).result()
    # A receipt also covers a staged batch, so the mirror may be later than the last receipt.
    ended = _drained(db, source) if _is_behind(db, source) else sent.ended
    wal = usage.wal_bytes(db) - wal
    peaks = {role: usage.peak_megabytes(endpoints.pids[role]) for role in _ROLES}
    workload.check(db, source.name)
    return Run(ended - sent.began, sent.waits, sent.cpu_seconds, peaks, wal)


def approve(source: ScratchSource, db: Connection, workload: Workload) -> None:
    first = replace(workload, devices=1, passes=1, batch_rows=10, device_prefix="first")
    send(source.endpoints.mqtt_url, source.name, first)
    for table in workload.table_names:
        source.approve(table)
    _drained(db, source)


def accounts(source: ScratchSource, workload: Workload) -> Urls:
    """Give each device an account of its own."""
    host, urls, names = source.endpoints.mqtt_url.rpartition("@")[2], {}, workload.device_names
    for start in range(0, len(names), 250):
        body = {"devices": [{"name": name} for name in names[start : start + 250]]}
        for made in source.call("POST", f"/sources/{source.name}/device-imports", body)["devices"]:
            login = f"{quote(made['username'], safe='')}:{quote(made['password'], safe='')}"
            urls[made["name"]] = f"mqtt://{login}@{host}#{made['username']}"
    return urls


def sync_once(
    stack: RunningStack,
    workload: Workload,
    rate: float | None = None,
    *,
    connect_each: bool = False,
) -> Run:
    with scratch(stack) as (source, db):
        urls = accounts(source, workload) if connect_each else None
        return sync(stack, source, db, workload, rate, urls)


def first_and_steady(
    stack: RunningStack, workload: Workload, *, connect_each: bool = False
) -> tuple[Run, Run, Run]:
    """A fleet's first batch of each table; then the workload; then more, at a third of its rate."""
    first = replace(workload, passes=1)
    steady = first.continued(workload.passes)
    with scratch(stack) as (source, db):
        run = partial(
            sync, stack, source, db, urls=accounts(source, first) if connect_each else None
        )
        contact, flood = run(first), run(steady)
        return contact, flood, run(steady.continued(3), steady.count / flood.seconds / 3)


def publish_rows(stack: RunningStack, workload: Workload) -> float:
    """The seconds until the mirror has every row, and Kafka an event for each."""
    with scratch(stack, row_events=True) as (source, db):
        seconds, topic = sync(stack, source, db, workload).seconds, source.row_topic("t0")
    config = {"bootstrap.servers": stack.endpoints.kafka_bootstrap, "group.id": "unused"}
    with closing(Consumer(config)) as consumer:
        partitions = consumer.list_topics(topic).topics[topic].partitions
        ends = [consumer.get_watermark_offsets(TopicPartition(topic, n))[1] for n in partitions]
    if sum(ends) < workload.rows:
        raise AssertionError(f"Kafka has {sum(ends)} events for {workload.rows} rows")
    return seconds


def update(stack: RunningStack, workload: Workload) -> Run:
    """A change to every row of the workload, once they are all in the mirror."""
    with scratch(stack) as (source, db):
        sync(stack, source, db, workload)
        return sync(stack, source, db, replace(workload, revision=1))


def replay(stack: RunningStack, workload: Workload, *, new_worker: bool = False) -> Run:
    """From the request that approves the schema until nothing is staged."""
    with scratch(stack, **_NO_CAP) as (source, db):
        apart(send, stack.endpoints.mqtt_url, source.name, workload).result()
        review = source.review("t0")
        if new_worker:  # Or its peak would be that of staging.
            stack.kill("worker-1", 15)
            stack.wait_ready("worker-1")
        began = time.monotonic()
        source.call("POST", f"/schema-reviews/{review['id']}/approve")
        seconds = _drained(db, source) - began
        workload.check(db, source.name)
        return Run(seconds, [], {}, {"worker-1": usage.peak_megabytes(stack.pid("worker-1"))})


def pause_waits(stack: RunningStack, times: int) -> list[float]:
    """From publishing the batch that crosses a cap until the pause arrives, one at a time."""
    with scratch(stack, max_pending_rows_per_lineage=5) as (source, _):
        link, arrivals, waits = Link(stack.endpoints.mqtt_url), {}, []

        def heard(topic: str, payload: bytes) -> None:
            if json.loads(payload)["control_kind"] == "pause_lineage":
                arrivals.setdefault(topic, time.monotonic())

        link.subscribe(f"{source.name}/+/{Down.CONTROL}", lambda m: heard(m.topic, m.payload))
        script = TableScript("t0", chained=True)
        script.columns = COLUMNS
        to_cap, over = (
            json.dumps(script.batch(map(row, ids))).encode() for ids in (range(5), range(5, 10))
        )
        for n in range(times):
            link.publish(f"{source.name}/d{n}/{Up.ROWS}", to_cap)
        link.run_until(lambda: not link.unacknowledged)
        wait_until(lambda: len(source.items("/lineages")) == times, "the lineages were not staged")
        for n in range(times):
            began, topic = time.monotonic(), f"{source.name}/d{n}/{Down.CONTROL}"
            link.publish(f"{source.name}/d{n}/{Up.ROWS}", over)
            link.run_until(lambda topic=topic: topic in arrivals)
            waits.append(arrivals[topic] - began)
            time.sleep(0.02)
        link.close()
        return waits


def idle_share(stack: RunningStack, seconds: float) -> float:
    """The share of one core that the worker, connector, API and supervisor use together."""
    own = (*_ROLES, "supervisor")
    before = usage.cpu_seconds(stack.endpoints)
    time.sleep(seconds)
    after = usage.cpu_seconds(stack.endpoints)
    return sum(after[part] - before[part] for part in own) / seconds


def _is_behind(db: Connection, source: ScratchSource) -> bool:
    query = """
        SELECT FROM tidegate.edge_table_lineages l JOIN tidegate.sources s ON s.id = l.source_id
        WHERE s.name = %s AND (staged_batches > 0 OR status = 'paused')
        UNION ALL SELECT FROM tidegate.outbox WHERE starts_with(topic, 'integration.rows.') LIMIT 1
    """
    return bool(db.execute(query, [source.name]).rowcount)


def _drained(db: Connection, source: ScratchSource) -> float:
    wait_until(lambda: not _is_behind(db, source), "rows are still staged", 900, 0.02)
    return time.monotonic()
