"""A part's output, kept in two files of bounded size."""

import os
import threading
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from subprocess import Popen

from tidegate.terminal import inert_lines

ROTATE_AT_BYTES = 10_000_000


class Log:
    """A part's log. `path` holds the newest output, and `path` plus `.1` what came before it."""

    def __init__(self, path: Path, rotate_at_bytes: int = ROTATE_AT_BYTES) -> None:
        self.path = path
        self._older = path.with_name(f"{path.name}.1")
        self._rotate_at_bytes = rotate_at_bytes
        self._lock = threading.Lock()

    def write(self, output: bytes) -> None:
        # With a full disk, dropping output is better than blocking the part on its pipe.
        with self._lock, suppress(OSError), self.path.open("ab") as file:
            file.write(output)
            if file.tell() >= self._rotate_at_bytes:
                self.path.replace(self._older)

    def copy_from(self, pipe: BufferedReader) -> None:
        with pipe:
            while output := pipe.read1():
                self.write(output)

    def follow(self, process: Popen[bytes]) -> threading.Thread:
        """Copy a process's output here, on a thread that ends with it."""
        copier = threading.Thread(target=self.copy_from, args=(process.stdout,), daemon=True)
        copier.start()
        return copier

    def text(self, last_bytes: int | None = None) -> str:
        """Read all of the log that is kept, or only its end."""
        kept = b""
        for path in (self._older, self.path):
            with suppress(FileNotFoundError), path.open("rb") as file:
                if last_bytes:
                    file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes))
                kept += file.read()
        return (kept[-last_bytes:] if last_bytes else kept).decode(errors="replace")

    def tail(self, lines: int) -> str:
        """Return the last lines, made safe for a terminal.

        Postgres quotes a device's refused rows in its log, control characters included.
        """
        last = self.text(last_bytes=lines * 1000).splitlines()[-lines:]
        return inert_lines("\n".join(last).expandtabs())

    def ending(self) -> str:
        """The last lines with their file's name, to close an error message."""
        return f"{self.path} ends:\n{self.tail(15)}"
