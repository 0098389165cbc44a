"""How quickly the API answers about a large fleet, beside a fleet a tenth of the size.

The devices are imported, and their rows and statuses go through the real pipeline.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial

from benchmarks.mqtt import Link
from benchmarks.publisher import send
from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import hardware
from benchmarks.workload import Workload
from tidegate.local.control import RunningStack
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Up

TABLES, ROUNDS, DEVICES_A_SITE = 6, 7, 100


def import_fleet(source: ScratchSource, count: int, *, with_accounts: bool = True) -> None:
    for start in range(0, count, 250):
        devices = [
            {"name": f"d{n}", "labels": {"site": f"site-{n // DEVICES_A_SITE}", "model": "A7"}}
            for n in range(start, min(start + 250, count))
        ]
        body = {"devices": devices, "with_accounts": with_accounts}
        source.call("POST", f"/sources/{source.name}/device-imports", body)


def report_statuses(source: ScratchSource, workload: Workload) -> None:
    """One device in ten has a backlog, and one in a hundred a broken table."""
    link = Link(source.endpoints.mqtt_url)
    for n in range(workload.devices):
        tables = [{"source_table": name, "buffered_rows": 0} for name in workload.table_names]
        tables[0] |= {"buffered_rows": n if n % 10 == 1 else 0}
        tables[1] |= {"capture_error": "broken"} if n % 100 == 2 else {}
        status = {"format_version": 1, "request_kind": "status", "tables": tables}
        status |= {"agent_version": f"0.{n % 3}.0", "status_interval": 3600}
        link.publish(f"{source.name}/d{n}/{Up.REQUEST}", json.dumps(status).encode())
    link.run_until(lambda: not link.unacknowledged)
    link.close()
    reported = partial(source.call, "GET", "/devices", source=source.name, agent_version="0.0.0")
    expected = len(range(0, workload.devices, 3))
    wait_until(lambda: reported(limit=1)["total"] == expected, "statuses are missing", 300, 1)


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(stack: RunningStack, count: int) -> dict[str, float]:
    workload = Workload(devices=count, tables=TABLES, passes=1, batch_rows=1)
    with ScratchSource(stack.endpoints, offline_after_seconds=3600) as source:

        def timed(path: str, **query: str) -> float:
            ask = partial(source.call, "GET", path, **query)
            return statistics.median(_seconds(ask) for _ in range(ROUNDS))

        def act(action: str) -> float:
            labels = ({"labels": [f"site=site-{n}"], "source": source.name} for n in range(ROUNDS))
            call = partial(source.call, "POST", f"/lineages/{action}")
            return statistics.median(_seconds(partial(call, body)) for body in labels)

        source.api.timeout = 600
        figures = {"Import, with accounts": _seconds(partial(import_fleet, source, count))}
        send(stack.endpoints.mqtt_url, source.name, workload)
        report_statuses(source, workload)
        why, listed = f"/sources/{source.name}/why", partial(timed, "/devices", source=source.name)
        figures["why SOURCE, every table in review"] = timed(why)
        for table in workload.table_names:
            source.approve(table)
        held = partial(
            source.call, "GET", "/lineages", source=source.name, status="paused", limit=1
        )
        wait_until(lambda: not held()["items"], "rows are still staged", 600, 1)
        return figures | {
            "why SOURCE": timed(why),
            "status": timed("/overview"),
            "A page of devices": listed(),
            "The worst first": listed(sort="health"),
            "The largest backlog first": listed(sort="-backlog"),
            "The longest silent first": listed(sort="last_seen"),
            "Those with a problem": listed(health="problem"),
            "Those with a label": listed(label="site=site-3"),
            "A search": listed(search="D77"),
            **{
                f"{each} 100 devices by label": act(each)
                for each in ("pause", "resume", "snapshot")
            },
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleet_health", description=__doc__)
    parser.add_argument("--devices", type=int, default=10_000)
    add_stack_option(parser)
    options = parser.parse_args()
    with open_stack(options.data_dir) as stack:
        few, many = measure(stack, options.devices // 10), measure(stack, options.devices)
    print(f"{hardware()}\n{'Devices':36}{options.devices // 10:>10,}{options.devices:>10,}   Ratio")
    for name, small in few.items():
        print(f"{name:36}{small * 1e3:7.0f} ms{many[name] * 1e3:7.0f} ms{many[name] / small:8.1f}")


if __name__ == "__main__":
    main()
