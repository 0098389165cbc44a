"""A database that is reached by two paths has two logs. The agent keeps out of it, and says why."""

import os
import subprocess
import threading
import time

import pytest

from tests.device.application import Application, fill, query
from tests.device.broker import AGENT
from tests.device.test_conditions import reported
from tidegate.device.sqlite import paths
from tidegate.device.sqlite.database import Database

TWO_PATHS = {("two_paths", None, None)}
TABLE = f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 1)}"
both_modes = pytest.mark.parametrize("journal_mode", ["wal", "delete"])


def mounting(source, target, options="rw"):
    """Return the start of a command that sees `source` at `target`, as a container does."""
    script = 'mount --bind -o "$0" "$1" "$2" && shift 2 && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, options, str(source), str(target)]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    return command


@pytest.fixture
def inside(rig, tmp_path_factory):
    """The other path to a closed database with one row."""
    rig.app.run(TABLE)
    rig.app.disconnect()
    return tmp_path_factory.mktemp("a container") / "its.db"


@pytest.fixture
def elsewhere(rig, inside, journal_mode):
    """Starts an application that reaches the database by another path."""
    started = []

    def start(how):
        if how == "mount":
            inside.touch()
        else:
            os.link(rig.app.path, inside)
        within = mounting(rig.app.path, inside) if how == "mount" else ()
        started.append(Application(inside, journal_mode, within=within))
        started[-1].run("SELECT * FROM t")
        if how == "unseen":  # Only its locks tell now, as when the agent cannot see its mounts.
            inside.unlink()
        return started[-1]

    yield start
    for each in started:
        each.stop()


def files(rig):
    return {file.name: file.read_bytes() for file in rig.app.path.parent.glob("app.db*")}


def device(rig, command, db=None, within=()):
    paths = [f"--db={db or rig.app.path}", f"--state={rig.config.state}"]
    done = subprocess.run([*within, *AGENT, command, *paths], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("how", ["mount", "link", "unseen"])
def test_nothing_is_written_and_all_is_sent_once_there_is_one_path(rig, elsewhere, how, inside):
    app, before = elsewhere(how), files(rig)
    rig.wait(3)
    app.run(fill("t", 500, start=2))
    rig.wait(3)
    assert (reported(rig), files(rig), rig.batches()) == (TWO_PATHS, before, [])
    rig.kill()
    for command in ("check", "uninstall"):
        code, said = device(rig, command)
        assert (code, files(rig)) == (1, before)
        assert "two paths" in said and ("remove the other link" in said or "its folder" in said)
    if how == "unseen":  # SQLite does not checkpoint a file whose name is gone.
        os.link(rig.app.path, inside)
    app.stop()
    inside.unlink()
    rig.app.run("DELETE FROM t WHERE id = 1")
    rig.sync()
    assert (reported(rig), len(rig.cloud.rows("t"))) == (set(), 500)
    assert query(rig.app.path, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]


@pytest.mark.parametrize("how", ["mount", "link", "unseen"])
def test_an_application_that_starts_later_is_noticed(rig, elsewhere, how):
    rig.sync()
    for file in rig.app.path.parent.glob("app.db*"):
        os.utime(file, (0, 0))  # Its writes will change no file that the agent watches.
    rig.wait(3)
    elsewhere(how).run(fill("t", 5, start=2))
    rig.wait(3)
    assert reported(rig) == TWO_PATHS


@both_modes
@pytest.mark.parametrize("how", ["mount", "link"])
def test_an_application_that_has_the_file_closed_for_now(rig, elsewhere, how):
    elsewhere(how).disconnect()
    before = files(rig)
    rig.wait(3)
    assert (reported(rig), files(rig)) == (TWO_PATHS, before)


def test_a_mount_that_came_since_the_last_look_stops_an_installation(rig, elsewhere):
    rig.sync()
    app = elsewhere("mount")
    app.run("CREATE TABLE later(v)")
    app.disconnect()
    before = files(rig)
    rig.wait(3)
    assert (reported(rig), files(rig)) == (TWO_PATHS, before)


@pytest.mark.parametrize("how", ["mount", "unseen"])
def test_a_killed_application_may_have_left_its_log_behind(rig, elsewhere, how):
    app = elsewhere(how)
    rig.wait(3)
    time.sleep(0.02)  # File times are coarse, and the agent has just written in this folder.
    app.run(f"{fill('t', 9, start=2)}; PRAGMA wal_checkpoint; {fill('t', 9, start=20)}")
    app.kill()
    before = files(rig)
    for _ in range(2):
        rig.wait(3)
        assert (reported(rig), files(rig)) == (TWO_PATHS, before)
        rig.start()
    assert "may have left changes" in device(rig, "check")[1]
    rig.app.run("DELETE FROM t WHERE id = 1")
    rig.app.disconnect()
    rig.sync()


@both_modes
def test_the_agent_has_the_mount(rig, inside):
    inside.touch()
    before = files(rig)
    code, said = device(rig, "check", inside, mounting(rig.app.path, inside))
    assert (code, files(rig), list(inside.parent.iterdir())) == (1, before, [inside])
    assert "two paths" in said and "its folder" in said


@both_modes
@pytest.mark.parametrize("how", ["folder", "symlink", "onto itself", "read-only"])
def test_one_folder_under_two_names_is_one_path(rig, inside, journal_mode, how):
    path, within = rig.app.path, ()
    if how == "folder":
        path, within = inside.with_name("app.db"), mounting(path.parent, inside.parent)
    elif how == "symlink":
        (path := inside).symlink_to(rig.app.path)
    elif how == "onto itself":
        within = mounting(path, path)
    else:
        inside.touch()
        within = mounting(path, inside, "ro")
    app = Application(path, journal_mode, within=within)
    try:
        app.run(fill("t", 5, start=2))
        rig.sync()
        assert (reported(rig), device(rig, "check", path, within)[0]) == (set(), 0)
    finally:
        app.stop()


def test_mounts_that_processes_share_are_listed_once(rig, inside, monkeypatch):
    listed, parse = [], paths._parse_mounts
    monkeypatch.setattr(paths, "_parse_mounts", lambda text: listed.append(text) or parse(text))
    (database := inside.with_name("proc")).touch()  # Every list has this name, so it is parsed.

    Database(database).require_one_path()

    own, *scanned = listed
    assert scanned.count(own) == 1


def test_an_application_that_keeps_opening_and_closing_raises_no_alarm(rig, inside):
    app, done = Application(rig.app.path, busy_timeout=30), threading.Event()

    def reopen():
        while not done.is_set():
            app.attempt("UPDATE t SET v = random()")
            app.disconnect()

    thread = threading.Thread(target=reopen)
    thread.start()
    try:
        database = Database(rig.app.path)
        for _ in range(500):
            database.require_one_path()
    finally:
        done.set()
        thread.join()
        app.stop()
