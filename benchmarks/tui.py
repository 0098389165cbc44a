"""Is the TUI's lineage list as quick with 10,000 lineages as with 100?

Each time runs from a key to the new rows being in the table, through the real API, at 120 by 40.
"""

import argparse
import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

from textual.events import Key

from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import hardware
from tidegate.client import Client
from tidegate.testing.source import ScratchSource
from tidegate.ui.tui.app import Tui
from tidegate.ui.tui.pages import Pages

TABLES, ROUNDS = 100, 21


def grow(source: ScratchSource, devices: range) -> None:
    """Every lineage is held for review, which is the most work for the list and the overview."""
    for number in devices:
        device = source.device(f"device-{number}")
        for table in range(TABLES):
            device.send(f"table_{table}", [{"id": 1}])
        device.status()
        device.disconnect()


async def measure(client: Client) -> dict[str, float]:
    times = defaultdict(list)
    async with Tui(client).run_test(size=(120, 40)) as pilot:

        def shown() -> list[int]:
            return [item["id"] for pages in pilot.app.screen.query(Pages) for item in pages.items]

        async def press(name: str, key: str, done: Callable[[], object] | None = None) -> None:
            before, began = shown(), time.perf_counter()
            pilot.app.post_message(Key(key, key if len(key) == 1 else None))
            async with asyncio.timeout(60):
                while not (done() if done else shown() != before):
                    await asyncio.sleep(0.002)
            times[name].append(time.perf_counter() - began)
            await pilot.pause(0.05)

        await press("", "2", lambda: len(shown()) > 30)
        for _ in range(ROUNDS):
            await press("Next page", "pagedown")
            await press("First page", "home")
        await pilot.press("slash")
        for _ in range(ROUNDS):
            await press("A filter that matches nothing", "z")
            await press("", "backspace")
    for _ in range(ROUNDS):
        began = time.perf_counter()
        client.get("/overview")
        times["GET /overview"].append(time.perf_counter() - began)
    return {name: statistics.median(values) for name, values in times.items() if name}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tui", description=__doc__)
    add_stack_option(parser)
    data_dir = parser.parse_args().data_dir
    with ExitStack() as cleanup:
        stack = cleanup.enter_context(open_stack(data_dir))
        source = cleanup.enter_context(ScratchSource(stack.endpoints))
        client = cleanup.enter_context(Client(stack.endpoints.api_url, stack.endpoints.api_token))
        grow(source, range(1))
        few = asyncio.run(measure(client))
        grow(source, range(1, 100))
        lineages = client.get("/overview")["totals"]["lineages"]
        many = asyncio.run(measure(client))
    print(f"{hardware()}\n{'Medians':32}{TABLES:>10,}{lineages:>10,}{'Ratio':>8}")
    for name, small in few.items():
        print(f"{name:32}{small * 1e3:7.0f} ms{many[name] * 1e3:7.0f} ms{many[name] / small:8.2f}")


if __name__ == "__main__":
    main()
