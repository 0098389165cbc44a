"""Whatever stops `tidegate up` from starting gets one clear message."""

import os
import socket
import subprocess
import sys

import pytest
from rich.console import Console

from tests.local.processes import processes_in
from tidegate.local import StackError
from tidegate.local.cache import CACHE_VARIABLE, cached
from tidegate.local.control import LocalStack
from tidegate.local.folder import claim
from tidegate.local.jars import fetch_jars
from tidegate.local.logs import ROTATE_AT_BYTES, Log
from tidegate.local.ports import free_port, is_free

QUIET = Console(quiet=True)


def failed_up(data_dir, **environment):
    result = subprocess.run(
        [sys.executable, "-m", "tidegate", "up", "--servers-only", f"--data-dir={data_dir}"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    _, message = f"\n{result.stderr}".split("\nerror: ")
    return message


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_failed_download_is_named_and_not_kept(tmp_path, cache):
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_proxy.getsockname()[1]}"
        message = failed_up(
            tmp_path / "data", HTTPS_PROXY=proxy, https_proxy=proxy, NO_PROXY="", no_proxy=""
        )
    assert message.startswith("could not fetch postgresql from conda-forge: ")
    assert len(message.splitlines()) == 1
    assert "Connection refused" in message
    assert not list(cache.glob("*/.complete"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo '[ERROR] no route to the repository'; exit 1", "Maven: no route to the repository"),
        ("echo altered > caffeine-3.2.0.jar", "caffeine-3.2.0.jar.* did not match the pinned"),
    ],
)
def test_kafka_is_refused_unless_it_arrives_as_pinned(tmp_path, cache, monkeypatch, script, cause):
    (tmp_path / "mvn").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "mvn").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StackError, match=cause):
        fetch_jars(QUIET)
    assert not list(cache.glob("*/.complete"))


def test_an_interrupted_download_starts_afresh_and_a_whole_one_is_kept(cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("server", "1.0", interrupted, QUIET)
    folder = cached("server", "1.0", lambda folder: (folder / "whole").touch(), QUIET)
    assert {file.name for file in folder.iterdir()} == {"whole", ".complete"}
    assert cached("server", "1.0", interrupted, QUIET) == folder


@pytest.mark.server
def test_a_server_that_will_not_start_is_shown_with_its_log(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/postgresql.conf").write_text("no_such_setting = 1\n")
    message = failed_up(tmp_path)
    assert message.startswith("postgres does not stay up")
    assert "no_such_setting" in message
    assert processes_in(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("stack.json", "{", "cannot read .*stack.json"),
        ("stack.json", '{"format_version": 2}', "format_version"),
        ("postgres", "", "no stack.json with its passwords"),
    ],
)
def test_a_damaged_data_folder_is_left_as_it_is(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(StackError, match=cause), claim(tmp_path):
        pass
    assert (tmp_path / name).read_text() == text


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    assert failed_up(tmp_path / "file").startswith(f"cannot use {tmp_path}/file as the data folder")


def test_a_log_keeps_its_newest_lines_within_a_bound(tmp_path):
    log = Log(tmp_path / "part.log", rotate_at_bytes=100)
    for number in range(1000):
        log.write(f"line {number}\n".encode())
    assert log.tail(2) == "line 998\nline 999"
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 220


def test_the_end_of_a_log_cannot_act_on_a_terminal(tmp_path):
    log = Log(tmp_path / "postgres.log")
    log.write("Failing row contains (\x1b[31m\x9b\u202e潮)\n\tand more\n".encode())
    assert log.tail(2) == "Failing row contains (\\x1b[31m\\x9b\\u202e潮)\n        and more"


def test_two_stacks_that_start_at_once_cannot_choose_the_same_port():
    port = free_port()
    script = f"from tidegate.local import ports; ports.CANDIDATES = [{port}]; ports.free_port()"
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert is_free(port)
    assert "found no free port" in other.stderr


def test_what_up_itself_says_is_kept_within_the_bound(tmp_path):
    stack = LocalStack(tmp_path)
    flood = f"print('x' * {3 * ROTATE_AT_BYTES}); print('the cause'); exit(1)"
    stack.arguments = [sys.executable, "-c", flood]
    with pytest.raises(StackError, match=r"the cause$"):
        stack.start()
    assert sum(file.stat().st_size for file in tmp_path.glob("logs/*")) < 2.1 * ROTATE_AT_BYTES
