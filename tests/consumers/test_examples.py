"""The examples, run as another project would run them: from a folder of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.roles import Process, program

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def project(tmp_path):
    shutil.copy(EXAMPLES / "test_with_tidegate.py", tmp_path)
    return tmp_path


def run_pytest(project, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:schemathesis", *options]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout


def test_the_consumer_follows_a_pause_and_a_resume(source, tmp_path):
    addresses = [source.endpoints.kafka_bootstrap, f"{source.endpoints.api_url}/registry"]
    command = program([sys.executable, str(EXAMPLES / "paused_tables.py"), *addresses], {})
    with Process(tmp_path, "consumer", command) as consumer:
        source.device().send("readings", [{"id": 1}])
        consumer.wait_to_say(f"'{source.name}/device-1/readings': schema_review")
        source.approve("readings")
        consumer.wait_to_say(f"'{source.name}/device-1/readings': resumed")


def test_the_faust_agent_keeps_a_total_for_each_device(source, tmp_path):
    source.set_policy(tables={"orders": {"row_events": True}})
    east, west = source.device("east"), source.device("west")
    east.send("orders", [{"id": 1, "amount": 100}, {"id": 2, "amount": 20}])
    source.approve("orders")
    source.row_events("orders", 2)
    settings = {
        "KAFKA": source.endpoints.kafka_bootstrap,
        "REGISTRY": source.endpoints.registry_url,
        "SOURCE": source.name,
    }
    arguments = [sys.executable, str(EXAMPLES / "running_totals.py"), "worker"]
    with Process(tmp_path, "totals", program(arguments, settings, tmp_path)) as agent:
        agent.wait_to_say("east has a total of 120")
        east.send("orders", [{"id": 2, "amount": 3}], deletes=[{"id": 1}])
        west.send("orders", [{"id": 1, "amount": 7}])
        agent.wait_to_say("east has a total of 3")
        agent.wait_to_say("west has a total of 7")


def test_the_plugin_gives_a_pipeline_shows_its_logs_and_cleans_up(stack, source, project):
    (project / "test_failing.py").write_text(
        "def test_failing(tidegate_source):\n"
        "    open('name', 'w').write(tidegate_source.name)\n"
        "    tidegate_source.call('GET', '/lineages/0')\n"
    )
    said = run_pytest(project, f"--tidegate-data-dir={stack.data_dir}")
    assert "1 failed, 2 passed" in said
    assert "GET /lineages/0 answered 4" in said
    assert "==> worker-1 <==" in said
    left = {each["name"] for each in source.items("/sources", deleted=True)}
    assert source.name in left
    assert (project / "name").read_text() not in left


def test_the_plugin_says_so_when_nothing_runs_on_the_folder(project):
    said = run_pytest(project, "--tidegate-data-dir=elsewhere")
    assert f"no pipeline to test on: no `tidegate up` is running on {project}/elsewhere" in said
    assert "2 errors" in said
    assert "Traceback" not in said


def test_the_plugin_loads_nothing_for_tests_that_do_not_use_it(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    loaded = {name for name in sys.modules if name.startswith('tidegate.')}\n"
        "    assert loaded == {'tidegate.testing', 'tidegate.testing.plugin'}\n"
    )
    assert "1 passed" in run_pytest(tmp_path)
