"""An agent that runs as another user than the application leaves nothing behind."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.device.application import Application

NOBODY, SHARED_GROUP = 65534, 4242
IS_ROOT = os.geteuid() == 0
# Permissions do not bind root, so it becomes another user once the agent is loaded.
AGENT = f"""
import encodings.idna, os
from tidegate.device.cli import main
if os.geteuid() == 0:
    os.setgroups([{SHARED_GROUP}]), os.setgid({NOBODY}), os.setuid({NOBODY})
main()
"""
RUN = ["run", "--once", "--timeout=20", "--mqtt-url=mqtt://127.0.0.1:1", "--root=s/d"]


@pytest.fixture
def app(journal_mode):
    with tempfile.TemporaryDirectory() as folder:  # Only its owner can enter `tmp_path`.
        Path(folder).chmod(0o777)
        app = Application(Path(folder, "app.db"), journal_mode)
        app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v)")
        yield app
        app.stop()


def agent(app, *arguments):
    files = [f"--db={app.path}", f"--state={app.path.with_name('state')}"]
    command = [sys.executable, "-c", AGENT, *arguments, *files]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def database_files(app):
    return sorted(file.name for file in app.path.parent.glob("app.db*"))


@pytest.mark.parametrize("command", [["check"], ["uninstall"], [*RUN, "--username=u"]], ids=min)
def test_a_closed_wal_database_that_cannot_be_written_is_refused(app, command):
    app.disconnect()
    app.path.chmod(0o444)
    code, said = agent(app, *command)
    assert (code, database_files(app)) == (1, ["app.db"])
    assert "Run as the application's user" in said


@pytest.mark.skipif(not IS_ROOT, reason="it needs two users")
def test_a_shared_group_is_enough_only_if_new_files_get_it(app):
    app.disconnect()
    app.path.chmod(0o664)
    for path in (app.path, app.path.parent):
        os.chown(path, -1, SHARED_GROUP)
    assert "Run as the application's user" in agent(app, "check")[1]
    app.path.parent.chmod(0o2777)
    assert (agent(app, "check")[0], database_files(app)) == (0, ["app.db"])


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_check_reads_an_open_database_that_it_cannot_write_and_says_that_run_would_fail(app):
    app.path.chmod(0o444)
    code, said = agent(app, "check")
    assert (code, said.splitlines()[0]) == (1, "t: will sync id, v (key: id)")
    assert "`run` cannot install its triggers" in said
    app.run("INSERT INTO t VALUES (1, 'a')")
    app.disconnect()
    assert database_files(app) == ["app.db"]


def test_a_copy_of_its_memory_that_it_cannot_read_is_replaced(app):
    app.disconnect()
    app.path.chmod(0o666)
    memory, run = app.path.with_name("state.memory"), [*RUN, "--username=u", "--timeout=2"]
    agent(app, *run)
    remembered = memory.read_bytes()
    memory.chmod(0)
    assert "gave up after" in agent(app, *run)[1]
    assert memory.read_bytes() == remembered and memory.stat().st_mode & 0o400
