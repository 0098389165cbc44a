"""What a gateway sends and receives, and what gets through a slow link.

Real agents run on a real stack, in real time. Each speaks TLS to a proxy, which counts the bytes
on both sides of the encryption.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.gateway import TABLES, Gateway, Scenario, Site
from benchmarks.link_proxy import SlowProxy
from tidegate.local.control import LocalStack, RunningStack
from tidegate.testing.source import ScratchSource

MONTH_SECONDS = 30 * 86_400
FORMATS = ("json", "compact")
# The gateways' own statuses and flushes come on the minute, so counting begins between two.
# The first status after the first sync is a whole one, which a month has only once.
_WARM_UP_SECONDS = 90

FIRST_SYNC = Scenario("First sync of 50,000 readings", "bytes a row", rows=50_000)
NEW_COLUMN = Scenario("Adding a nullable column to that table", "bytes")
STEADY = (
    Scenario("Idle, default settings", "MB a month"),
    Scenario("Reference gateway, default settings", "MB a month", is_busy=True),
    Scenario("The same with flush_interval = 60", "MB a month", 60, is_busy=True),
)
BACKLOG = Scenario("A first sync that outlasts the run", "", rows=500_000)
RATES, ROUND_TRIP_SECONDS, CUT_SECONDS = (1000, 5000, 20_000), 0.6, 30

Figures = dict[tuple[Scenario, str], list[float]]


def first_sync(site: Site) -> Figures:
    """Count from before the connection until the last receipt, and then through a migration."""
    figures: Figures = {}
    for number, wire_format in enumerate(FORMATS):
        with closing(Gateway(site, FIRST_SYNC, wire_format)) as gateway:
            gateway.start()
            for table in () if number else TABLES:
                site.source.approve(table)
            gateway.wait_mirrored()
            before = gateway.counts
            figures[FIRST_SYNC, wire_format] = [n / FIRST_SYNC.rows for n in before]
            gateway.run("ALTER TABLE readings ADD note TEXT")
            if not number:
                site.source.approve("readings")
            time.sleep(20)  # For the agent to compare the table, and to send anything more.
            gateway.wait_mirrored()
            figures[NEW_COLUMN, wire_format] = [
                end - start for start, end in zip(before, gateway.counts, strict=True)
            ]
    return figures


def steady(site: Site, minutes: int) -> Figures:
    """Count for whole minutes on connections that are already up, and scale that to a month."""
    with ExitStack() as cleanup:
        gateways: list[Gateway] = []
        for scenario in STEADY:
            for wire_format in FORMATS:
                gateway = Gateway(site, scenario, wire_format)
                gateway.start()
                gateways.append(cleanup.enter_context(closing(gateway)))
        began, marks = time.monotonic(), []
        for second in range(_WARM_UP_SECONDS + 60 * minutes + 1):
            time.sleep(max(0, began + second - time.monotonic()))
            if second in (_WARM_UP_SECONDS, _WARM_UP_SECONDS + 60 * minutes):
                marks.append([gateway.counts for gateway in gateways])
            for gateway in gateways:
                gateway.tick(second)
        for gateway in gateways:
            gateway.wait_mirrored()
    scale = MONTH_SECONDS / (60 * minutes) / 1e6
    return {
        (gateway.scenario, gateway.wire_format): [
            (end - start) * scale for start, end in zip(first, last, strict=True)
        ]
        for gateway, first, last in zip(gateways, *marks, strict=True)
    }


def slow_links(site: Site, minutes: int) -> dict[tuple[int, bool], float]:
    """Return the rows a second that reach the mirror, by the link's rate and whether it has TLS."""
    with ExitStack() as cleanup:
        gateways = {(rate, tls): Gateway(site, BACKLOG) for rate in RATES for tls in (False, True)}
        began = {}
        for (rate, tls), gateway in gateways.items():
            shape = {"rate": rate, "round_trip": ROUND_TRIP_SECONDS, "cut_every": CUT_SECONDS}
            began[rate, tls] = time.monotonic()
            gateway.start(partial(SlowProxy, **shape), tls=tls)
            cleanup.enter_context(closing(gateway))
        time.sleep(60 * minutes)
        return {
            link: gateway.mirrored_rows() / (time.monotonic() - began[link])
            for link, gateway in gateways.items()
        }


def _bytes_table(figures: Figures, root_topic: str) -> Table:
    caption = f"Both ways. The root topic has {len(root_topic)} characters."
    headings = ("JSON", "with TLS", "Compact", "with TLS")
    table = Table("MQTT bytes", "", *headings, caption=caption, box=None)
    for scenario in (*STEADY, FIRST_SYNC, NEW_COLUMN):
        numbers = [f"{n:,.1f}" for wire_format in FORMATS for n in figures[scenario, wire_format]]
        table.add_row(scenario.name, scenario.unit, *numbers)
    return table


def _slow_table(speeds: dict[tuple[int, bool], float], row_bytes: float) -> Table:
    caption = (
        f"A round trip of {ROUND_TRIP_SECONDS} s, and a cut every {CUT_SECONDS} s."
        f" A mirrored row counts as {row_bytes:.1f} bytes, as in the first sync."
    )
    headings = ("Rows a second", "Of capacity", "With TLS", "Of capacity")
    table = Table("Link", *headings, caption=caption, box=None)
    for rate in RATES:
        both = (speeds[rate, False], speeds[rate, True])
        cells = [text for n in both for text in (f"{n:,.0f}", f"{n * row_bytes / rate:.0%}")]
        table.add_row(f"{rate / 1000:g} kB/s", *cells)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.links", description=__doc__)
    parser.add_argument("--minutes", type=int, default=2, help="how long each part counts")
    parser.add_argument("--data-dir", type=Path, help="use the `tidegate up` that runs there")
    options, console = parser.parse_args(), Console(width=120)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-bench-")))
        if options.data_dir:
            stack = RunningStack(options.data_dir)
        else:
            stack = cleanup.enter_context(LocalStack(folder / "stack"))
        site = Site(cleanup.enter_context(ScratchSource(stack.endpoints)), folder)
        figures = first_sync(site)
        speeds = slow_links(site, options.minutes)
        console.print(_slow_table(speeds, row_bytes=figures[FIRST_SYNC, "compact"][0]))
        figures |= steady(site, options.minutes)
        console.print(_bytes_table(figures, f"{site.source.name}/gateway-0"))


if __name__ == "__main__":
    main()
