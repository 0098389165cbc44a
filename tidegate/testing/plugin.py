"""The pytest plugin. pytest loads it in every run, so it imports nothing until it is used."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tidegate.local.control import RunningStack
    from tidegate.testing.device import ScriptedDevice
    from tidegate.testing.source import ScratchSource


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tidegate").addoption(
        "--tidegate-data-dir",
        type=Path,
        help="use the `tidegate up` that runs on this folder, instead of starting one",
    )


@pytest.fixture(scope="session")
def tidegate_stack(request: pytest.FixtureRequest) -> Iterator["RunningStack"]:
    """A whole pipeline on real servers, started once a run."""
    from tidegate.local.control import LocalStack, RunningStack

    if data_dir := request.config.getoption("--tidegate-data-dir"):
        running = RunningStack(data_dir)
        running.wait_ready()
        yield running
        return
    with (
        tempfile.TemporaryDirectory(prefix="tidegate-") as folder,
        LocalStack(Path(folder), settings={"TIDEGATE_SWEEP_SECONDS": "0.5"}) as started,
    ):
        yield started


@pytest.fixture
def tidegate_source(tidegate_stack: "RunningStack") -> Iterator["ScratchSource"]:
    """A data source of the test's own."""
    from tidegate.testing.source import ScratchSource

    with ScratchSource(tidegate_stack.endpoints) as source:
        yield source


@pytest.fixture
def tidegate_device(tidegate_source: "ScratchSource") -> "ScriptedDevice":
    """A connected device of that source, named `device-1`."""
    return tidegate_source.device()
