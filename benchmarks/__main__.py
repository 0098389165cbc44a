"""Measures a local stack beside its baselines. Prints the medians of whole runs."""

import argparse
import json
import math
import operator
import statistics
import sys
import time
from collections import defaultdict
from typing import Any

from rich.console import Console
from rich.table import Table

from benchmarks.measures import AIMS, BENCHMARKS, warm_up
from benchmarks.stack import add_stack_option, open_stack
from benchmarks.usage import hardware

_COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--runs", type=int, default=3, help="each on a new stack")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs: 0.1 is a tenth")
    parser.add_argument("--json", action="store_true")
    add_stack_option(parser)
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    if options.runs < 1 or not 0 < options.scale < math.inf:
        parser.error("--runs and --scale must be above 0")
    runs = defaultdict(list)
    for number in range(1, options.runs + 1):
        with open_stack(options.data_dir) as stack:
            warm_up(stack, options.scale)
            for name in options.names or BENCHMARKS:
                print(f"{time.strftime('%X')} run {number}: {name}", file=sys.stderr)
                for figure, value in BENCHMARKS[name](stack, options.scale).items():
                    print(f"  {figure}: {_number(value)}", file=sys.stderr)
                    runs[figure].append(value)
    figures = {name: _summary(name, values) for name, values in runs.items()}
    if options.json:
        print(json.dumps({"hardware": hardware(), "figures": figures}, indent=2))
    else:
        _show(figures)


def _summary(name: str, values: list[float]) -> dict[str, Any]:
    summary = {"median": statistics.median(values), "runs": values}
    if name not in AIMS:
        return summary
    sign, limit = AIMS[name]
    return summary | {"aim": f"{sign} {limit}", "met": _COMPARISONS[sign](summary["median"], limit)}


def _show(figures: dict[str, dict[str, Any]]) -> None:
    table = Table("Figure", "Median", "Runs", "Aim", caption=hardware(), box=None)
    for name, figure in figures.items():
        aim = f"{figure['aim']} {'met' if figure['met'] else 'MISSED'}" if "aim" in figure else ""
        table.add_row(name, _number(figure["median"]), " ".join(map(_number, figure["runs"])), aim)
    Console(width=120).print(table)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
