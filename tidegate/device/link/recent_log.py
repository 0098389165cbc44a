"""The agent's recent log, in the words that may leave the device.

A line is kept as it was logged, with three exceptions. A `DeviceError` gives its `public` text. A
line that is logged with `extra=public_text(...)` gives that text. Anything that looks like one of
Tidegate's passwords, usernames or tokens is hidden.
"""

from __future__ import annotations

import json
import logging
import os
import re
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tidegate.files import write_durably
from tidegate.wire.requests import MAX_LINE_LENGTH, MAX_LOG_LINES

from .. import __version__
from ..errors import DeviceError

FORMAT_VERSION = 1

_SECRET = re.compile("[0-9a-f]{24,}")
_AGENT = __name__.rsplit(".", 2)[0]  # The bundle has another name for the package.

Line = dict[str, Any]


class RecentLog(logging.Handler):
    """Keeps the last lines in memory, so that it works on a full disk, and in a file.

    The file tells why an earlier run ended. It holds up to twice as many lines.
    """

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._lines: deque[Line] = deque(maxlen=MAX_LOG_LINES)
        self._file: Path | None = None
        self._lines_in_file = 0

    @contextmanager
    def kept_in(self, file: Path) -> Iterator[None]:
        """Take up the lines of earlier runs, and add what ends the block.

        Call it once no other agent can be using the file.
        """
        earlier = []
        with suppress(OSError):
            earlier = [line for text in file.read_bytes().splitlines() if (line := _decode(text))]
        self._lines = deque([*earlier, *self._lines], MAX_LOG_LINES)
        self._file = file
        self._rewrite(file)
        self.add(time.time(), "INFO", f"started, as version {__version__}")
        try:
            yield
        except DeviceError as error:
            self.add(time.time(), "ERROR", f"exited: {error.public}")
            raise
        except Exception as error:  # Its text may quote a row.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            self.add(time.time(), "ERROR", f"crashed with {type(error).__name__} in {place}")
            raise

    def newest(self, count: int, room: float) -> tuple[list[Line], bool]:
        """Return the last lines that fit in `room` bytes, and whether there are older ones."""
        lines: list[Line] = []
        for line in reversed(self._lines):
            room -= len(json.dumps(line))
            if room < 0 or len(lines) == count:
                break
            lines.append(line)
        return lines[::-1], len(lines) < len(self._lines)

    def emit(self, record: logging.LogRecord) -> None:
        self.add(record.created, record.levelname, _public_message(record))

    def add(self, at: float, level: str, text: str) -> None:
        text = _SECRET.sub("[hidden]", text)[:MAX_LINE_LENGTH]
        # A path may hold bytes that are not UTF-8, which JSON cannot carry.
        text = text.encode(errors="backslashreplace").decode()
        self._lines.append(
            line := {"at_ms": max(0, round(at * 1000)), "level": level, "text": text}
        )
        if self._file and self._lines_in_file >= 2 * MAX_LOG_LINES:
            self._rewrite(self._file)
        elif self._file:
            self._lines_in_file += 1
            with suppress(OSError), open(self._file, "ab", opener=_private) as file:
                file.write(_encode(line))

    def _rewrite(self, file: Path) -> None:
        with suppress(OSError):
            write_durably(file, b"".join(map(_encode, self._lines)), 0o600)
            self._lines_in_file = len(self._lines)


@contextmanager
def recent_log() -> Iterator[RecentLog]:
    """Collect what the agent logs in the block. Libraries' lines are left out."""
    handler, logger = RecentLog(), logging.getLogger(_AGENT)
    logger.addHandler(handler)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)


def _public_message(record: logging.LogRecord) -> str:
    if public := getattr(record, "public", None):
        return str(public)
    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage()
    args = tuple(each.public if isinstance(each, DeviceError) else each for each in record.args)
    return str(record.msg) % args


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _encode(line: Line) -> bytes:
    return json.dumps([FORMAT_VERSION, line["at_ms"], line["level"], line["text"]]).encode() + b"\n"


def _decode(text: bytes) -> Line | None:
    """Return None for a line that a power cut has torn, or that has another format."""
    with suppress(ValueError, TypeError, RecursionError):
        version, at_ms, level, said = json.loads(text)
        if (version, type(at_ms), type(level), type(said)) == (FORMAT_VERSION, int, str, str):
            return {"at_ms": at_ms, "level": level, "text": said}
    return None
