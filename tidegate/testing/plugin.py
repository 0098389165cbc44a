"""The pytest plugin. pytest loads it in every run, so it imports nothing until it is used."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tidegate.local.control import RunningStack
    from tidegate.testing.device import ScriptedDevice
    from tidegate.testing.source import ScratchSource

__all__ = [
    "pytest_addoption",
    "pytest_runtest_makereport",
    "tidegate_device",
    "tidegate_source",
    "tidegate_stack",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tidegate").addoption(
        "--tidegate-data-dir",
        type=lambda text: Path(text).expanduser().absolute(),
        metavar="DIR",
        help="use the `tidegate up` that runs on this folder, instead of starting one",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Show the ends of the roles' logs under a failed test that used the pipeline."""
    report = (yield).get_result()
    if report.failed and (stack := getattr(item, "funcargs", {}).get("tidegate_stack")):
        logs = stack.log_tails("api", "connector", "worker-1", lines=15)
        report.sections.append(("Tidegate's logs", logs))


@pytest.fixture(scope="session")
def tidegate_stack(request: pytest.FixtureRequest) -> Iterator["RunningStack"]:
    """A whole pipeline on real servers, started once a run."""
    from tidegate.local.errors import StackError

    with ExitStack() as cleanup:
        try:
            stack = _provide(request.config.getoption("--tidegate-data-dir"), cleanup)
        except StackError as error:
            raise pytest.fail.Exception(f"no pipeline to test on: {error}", pytrace=False) from None
        yield stack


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


def _provide(data_dir: Path | None, cleanup: ExitStack) -> "RunningStack":
    from tidegate.local.control import LocalStack, RunningStack
    from tidegate.local.errors import StackError

    if data_dir is None:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-")))
        return cleanup.enter_context(LocalStack(folder, settings={"TIDEGATE_SWEEP_SECONDS": "0.5"}))
    running = RunningStack(data_dir)
    if not running.endpoints.api_url:
        raise StackError(f"the `tidegate up` on {data_dir} was started with --servers-only")
    running.wait_ready()
    return running
