"""How quickly each page of the console answers about a large fleet.

It finds the pages by following the console's own links, so a new page is timed too. With
`--data-dir` the fleet stays, and `--devices 0` times it again.
"""

import argparse
import html
import re
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx

from benchmarks.fleet_health import TABLES, import_fleet, report_statuses
from benchmarks.publisher import send
from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import cpu_seconds, hardware
from benchmarks.workload import Workload
from tidegate.local.endpoints import Endpoints
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

ROUNDS, LIMIT_SECONDS = 3, 1.0
_TYPED = (
    *("/devices?search=d77", "/devices?label=site=site-3", "/lineages?search=site-3"),
    *("/devices?sort=health", "/devices?sort=last_seen", "/devices?sort=agent_version"),
)
_TOLD_APART = ("sort", "range", "status", "action", "health")


class Timing(NamedTuple):
    median: float
    processor: float
    """Of the API and Postgres, with their background work. A busy machine changes it little."""


def build_fleet(source: ScratchSource, count: int) -> None:
    """Sync all tables but the last, which stays in review on every device."""
    workload = Workload(devices=count, tables=TABLES, passes=1, batch_rows=1)
    source.api.timeout = 600
    import_fleet(source, count, with_accounts=False)
    send(source.endpoints.mqtt_url, source.name, workload)
    report_statuses(source, workload)
    for table in workload.table_names[:-1]:
        source.approve(table)
    overview = partial(source.call, "GET", "/overview")
    wait_until(lambda: overview()["totals"]["staged_rows"] <= count, "rows are staged", 900, 3)


def shape_of(address: str) -> str:
    """Return what the addresses of one kind of page share."""
    url = urlsplit(address)
    path = re.sub(r"/(d?[0-9]+|test_\w+)\b", "/*", url.path)
    query = {name: value for name, value in parse_qsl(url.query) if name != "back"}
    told = [f"{name}={query[name]}" for name in _TOLD_APART if name in query]
    return f"{path}?{told[0]}" if told else path + "?cursor" * ("cursor" in query)


def time_page(endpoints: Endpoints, browser: httpx.Client, address: str) -> Timing:
    before, times = cpu_seconds(endpoints), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        browser.get(address).raise_for_status()
        times.append(time.perf_counter() - began)
    after = cpu_seconds(endpoints)
    used = sum(after[part] - before[part] for part in ("api", "postgres"))
    return Timing(statistics.median(times), used / ROUNDS)


def time_pages(endpoints: Endpoints) -> Iterator[tuple[str, Timing]]:
    timed = set()
    with httpx.Client(base_url=endpoints.api_url, trust_env=False, timeout=60) as browser:
        browser.post("/sign-in", data={"token": endpoints.api_token})
        pending = {"/": "/"} | {address: address for address in _TYPED}
        while pending:
            shape = next(iter(pending))
            page = browser.get(address := pending.pop(shape)).raise_for_status()
            timed.add(shape)
            yield shape, time_page(endpoints, browser, address)
            for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', page.text)):
                if shape_of(link) not in timed:
                    pending.setdefault(shape_of(link), link)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--devices", type=int, default=10_000, help="0 times what the stack has")
    add_stack_option(parser)
    options = parser.parse_args()
    with open_stack(options.data_dir) as stack:
        if options.devices:
            source = ScratchSource(stack.endpoints, offline_after_seconds=86_400)
            build_fleet(source, options.devices)
        print(f"{hardware()}\n{'Page':48}{'Median':>9}{'Processor':>11}")
        slow = []
        for shape, (median, processor) in time_pages(stack.endpoints):
            print(f"{shape:48}{median * 1e3:6.0f} ms{processor * 1e3:8.0f} ms", flush=True)
            slow += [shape] * (median > LIMIT_SECONDS)
    if slow:
        raise SystemExit(f"over {LIMIT_SECONDS:g} s: {', '.join(slow)}")


if __name__ == "__main__":
    main()
