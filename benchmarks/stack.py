"""The stack that a benchmark runs on: a new one, or a `tidegate up` that already runs."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidegate.local.control import LocalStack, RunningStack


def add_stack_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", type=Path, help="use the `tidegate up` that runs there")


@contextmanager
def open_stack(data_dir: Path | None) -> Iterator[RunningStack]:
    if data_dir:
        yield RunningStack(data_dir)
        return
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-bench-") as folder,
        LocalStack(Path(folder)) as stack,
    ):
        yield stack
