"""An agent that exits tells the cloud why, without a secret or the name of what is excluded."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.device.broker import AGENT, PASSWORD, wait_for
from tests.device.test_process import app, broker, is_equal, run

__all__ = ["app", "broker", "is_equal", "run"]

CRASHING = "from tidegate.device import cli; cli.run = lambda *_, **__: {}['sesame']; cli.main()"


@pytest.fixture
def fail(broker, app, tmp_path):
    """Runs an agent whose config file ends with `text`. Returns what the cloud is told."""

    def fail(*flags, text="", program=AGENT):
        (tmp_path / "password").write_text(PASSWORD)
        (tmp_path / "device.toml").write_text(
            f'db = "app.db"\nstate = "state"\nmqtt_url = "mqtt://127.0.0.1:{broker.port}"\n'
            f'root = "s/d"\nusername = "gateway"\npassword_file = "password"\n{text}\n'
        )
        broker.cloud.status = None
        command = [*program, "run", "--config", "device.toml", *flags]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).returncode
        (condition,) = wait_for(lambda: broker.cloud.status and broker.cloud.status.conditions)
        assert "sesame" not in condition.detail
        return f"{condition.kind}: {condition.detail}"

    return fail


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("exclude_table = ['sesame']", ": unknown setting (did you mean exclude_tables?)"),
        (
            "[tables.sesame]\nexclude_columns = 'sesame'",
            ": exclude_columns must be a list of names",
        ),
        ("[tables.sesame]\n[tables.sesame]", " is not valid TOML (at line 8, column 15)"),
    ],
)
def test_a_wrong_config_file(fail, text, told):
    assert fail(text=text) == f"cannot_run: device.toml{told}"


@pytest.mark.parametrize(
    ("flag", "told"),
    [
        ("--password=sesame", "cannot_run: its command line has a wrong flag"),
        ("--exclude-column=sesame", "cannot_run: --exclude-column takes TABLE.COLUMN"),
        ("--state=password/state", "state_unwritable: cannot use the state file password/state"),
        ("--db=absent.db", "database_unreadable: cannot open the database"),
    ],
)
def test_a_wrong_flag(fail, flag, told):
    assert fail("--once", flag).startswith(told)


def test_a_crash(fail):
    assert fail(program=[AGENT[0], "-c", CRASHING]) == "cannot_run: it crashed with KeyError"


def test_a_newer_state_file_is_reported_until_it_is_gone(broker, fail, run, is_equal):
    agent = run("--once")
    assert agent.finish() == 0
    with closing(sqlite3.connect(agent.state)) as state:
        state.execute("PRAGMA user_version = 99")
    assert "use a newer agent" in fail(f"--state={agent.state}")
    agent.state.unlink()
    assert run("--once").finish() == 0
    assert broker.cloud.status.conditions == [] and is_equal()


def test_a_failed_start_leaves_a_running_agent_its_connection(broker, app, run, is_equal):
    agent = run()
    wait_for(is_equal)
    assert [run(*flags).finish() for flags in ([], ["--flush-interval=0"])] == [1, 1]
    app.run("DELETE FROM t WHERE id = 1")
    wait_for(is_equal)
    assert agent.log.count("connected to") == 1
