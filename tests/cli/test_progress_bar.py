"""What a command that waits for a job draws on a terminal."""

import os
import pty
import select
import sys
import time
from contextlib import contextmanager

import pytest

from tidegate.ui.cli.commands import jobs

JOB = {
    "id": 7,
    "kind": "row_erasure",
    "purpose": "erasing rows",
    "source": "shop",
    "source_table": "t",
    "device": None,
    "state": "running",
    "cancellable": False,
    "error": None,
    "rows_done": 2000,
    "rows_total": 8000,
    "seconds_left": 30,
    "created_by": "me#1",
    "created_at": "2027-01-01T00:00:00Z",
    "finished_at": None,
}


class Api:
    """It has a job of the caller's, and a newer one of somebody else's."""

    def __init__(self, **changes):
        self.jobs = [JOB | {"id": 8, "created_by": "me#2"}, JOB | changes]

    def get(self, path):
        return {"/tokens/current": {"name": "me", "id": 1}}[path]

    def items(self, path, **wanted):
        return self.jobs


class Screen:
    def __init__(self, descriptor):
        self._descriptor, self.drawn = descriptor, b""

    def wait_for(self, text):
        deadline = time.monotonic() + 30
        while text.encode() not in self.drawn:
            assert time.monotonic() < deadline, self.drawn
            if select.select([self._descriptor], [], [], 0.1)[0]:
                self.drawn += os.read(self._descriptor, 65536)


@pytest.fixture
def on_terminal(monkeypatch):
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")

    @contextmanager
    def opened():
        ours, theirs = pty.openpty()
        with os.fdopen(ours), os.fdopen(theirs, "w") as stderr, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            yield Screen(ours)

    return opened


def test_it_shows_the_callers_job_and_after_ctrl_c_how_to_follow_it(on_terminal):
    with on_terminal() as screen:
        with pytest.raises(KeyboardInterrupt), jobs.waiting(Api(), "rows of t", "shop"):
            screen.wait_for("job 7: 2,000 of 8,000 rows, 30 s left")
            raise KeyboardInterrupt
        screen.wait_for("The job goes on: tidegate jobs show 7")


def test_an_error_takes_the_place_of_the_progress_and_cannot_steer_the_terminal(on_terminal):
    with on_terminal() as screen, jobs.waiting(Api(error="[red]no\x1b[2J"), "rows of t", "shop"):
        screen.wait_for("job 7: [red]no")
        assert b"\x1b[2J" not in screen.drawn


def test_a_job_with_steps_after_its_last_row_is_not_shown_as_finished(on_terminal):
    api = Api(rows_done=8000, seconds_left=0)
    with on_terminal() as screen, jobs.waiting(api, "rows of t", "shop"):
        screen.wait_for("job 7: ")
        screen.wait_for("\r\x1b[2K")
        assert b"8,000 of 8,000 rows, finishing" in screen.drawn
