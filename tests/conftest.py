"""The stack that the tests share, started once for each lane that needs it.

Two variables change where it comes from:

- `TIDEGATE_TEST_DATA_DIR`: use the `tidegate up` that already runs on that folder.
- `TIDEGATE_TEST_EXTERNAL=1`: use the deployment that the `TIDEGATE_*` settings describe.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.external import ExternalStack
from tidegate.local import StackError
from tidegate.local.control import LocalStack, RunningStack
from tidegate.local.folder import claim

settings.register_profile(
    "tidegate",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tidegate")

ROLE_SETTINGS = {"TIDEGATE_SWEEP_SECONDS": "0.5"}
# Suites that break their servers have servers of their own, and mostly wait.
LANES = {"chaos": "faults", "deploy": "deployments", "local": "deployments", "release": "faults"}
# Each lane starts a shared stack of its own if it needs one. The shortest also takes these suites.
SHARING_LANES = {"pipeline": "deployments"}
# The fixtures that start or fetch a server. A test that does so itself is marked `server` by hand.
SERVER_FIXTURES = {
    *("stack", "servers", "own_servers", "empty_servers", "folder_stack"),
    *("deployment", "services", "broker", "foreign_servers"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need a server, and sort all tests into the four lanes of `make test`.

    The tests of an old stack come last.
    """
    items.sort(key=lambda item: item.path.name == "test_old_stack.py")
    for item in items:
        in_fault_rig = item.path.parent.name == "chaos" and "rig" in item.fixturenames
        if in_fault_rig or SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.server)
        shares = {"stack", "servers"} & set(item.fixturenames)
        suite = item.path.parent.name
        lane = SHARING_LANES.get(suite, "shared") if shares else LANES.get(suite, "others")
        item.add_marker(pytest.mark.xdist_group(lane))


@pytest.fixture(scope="session")
def stack(request):
    """Servers and roles, ready. Tests share it, so each makes sources of its own."""
    running = _provide(request, servers_only=False)
    if not running.endpoints.api_url:
        pytest.fail("this test needs the roles, and the stack has only servers", pytrace=False)
    return running


@pytest.fixture(scope="session")
def servers(request):
    """The `Endpoints` of Kafka, RabbitMQ and Postgres, with roles only if some test needs them."""
    if any("stack" in item.fixturenames for item in request.session.items):
        return request.getfixturevalue("stack").endpoints
    return _provide(request, servers_only=True).endpoints


def _provide(request, servers_only):
    try:
        if os.environ.get("TIDEGATE_TEST_EXTERNAL"):
            running = ExternalStack()
        elif data_dir := os.environ.get("TIDEGATE_TEST_DATA_DIR"):
            running = RunningStack(Path(data_dir))
        else:
            data_dir = Path(tempfile.mkdtemp(prefix="tidegate-tests-"))
            request.addfinalizer(lambda: shutil.rmtree(data_dir))
            with claim(data_dir):
                (data_dir / "extra").mkdir()
                (data_dir / "extra/postgresql.conf").write_text("wal_level = logical\n")
            running = LocalStack(data_dir, servers_only=servers_only, settings=ROLE_SETTINGS)
            request.addfinalizer(running.stop)
            return running.start()
        running.wait_ready()
        return running
    except StackError as error:
        reason = str(error)
    pytest.fail(f"no stack to test on: {reason}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Show the ends of the logs under a failed test that used a stack."""
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, RunningStack):
                report.sections.append(("Logs of the stack", value.log_tails()))
    return report
