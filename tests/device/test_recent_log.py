"""What the agent keeps of its log for the cloud."""

import json
import logging
import stat
from pathlib import Path

import pytest

from tidegate.device.link.recent_log import recent_log
from tidegate.device.queue.state import StateDamaged

log = logging.getLogger("tidegate.device.somewhere")


def texts(recent, room=10**6):
    return [line["text"] for line in recent.newest(10**6, room)[0]]


def test_secrets_and_quoted_rows_are_left_out(tmp_path):
    with recent_log() as recent:
        log.error("%s", StateDamaged(Path("state"), "cannot decode 'Ann Smith'"))
        log.error("refused tg.s.d.%s", "0a" * 12)
        logging.getLogger("paho").error("a library's line")
        with pytest.raises(KeyError), recent.kept_in(tmp_path / "log"):
            raise KeyError("Bob Jones")
    damaged, refused, _, crash = texts(recent)
    assert "is damaged" in damaged and "Ann" not in damaged
    assert refused == "refused tg.s.d.[hidden]"
    assert crash.startswith("crashed with KeyError in test_recent_log.py") and "Bob" not in crash


def test_the_log_is_bounded_and_outlasts_a_torn_line(tmp_path):
    file = tmp_path / "log"
    with recent_log() as recent, recent.kept_in(file):
        for number in range(1200):
            log.warning("%d %s", number, "é" * 5000 * (number == 1199))
    assert len(file.read_bytes().splitlines()) <= 1000
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_bytes(file.read_bytes() + b'[1, 5, "IN\xff')

    with recent_log() as recent, recent.kept_in(file):
        assert len(texts(recent)) == 500
        assert texts(recent)[-2] == "1199 " + "é" * 995
        lines, has_older = recent.newest(500, 8000)
    assert has_older and len(lines) > 2 and len(json.dumps(lines, separators=(",", ":"))) <= 8000


def test_a_file_that_cannot_be_written_loses_no_line(tmp_path):
    with recent_log() as recent, recent.kept_in(tmp_path / "missing" / "log"):
        log.error("the disk is full")
    assert texts(recent)[-1] == "the disk is full"
