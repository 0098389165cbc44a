"""The file in which an import saves new passwords, and its note of those still on their way."""

import csv
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tidegate.files import sync_folder, write_durably
from tidegate.ui.cli.session import Exit, fail
from tidegate.ui.device_csv import CREDENTIALS


@contextmanager
def open_private(path: Path | None) -> Iterator[TextIO | None]:
    """Open the credentials file to add to it, and make it one that only its owner can read."""
    if path is None:
        yield None
        return
    saved_roots(path)
    try:
        number = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        with os.fdopen(number, "a", encoding="utf-8") as file:
            if not stat.S_ISREG(os.fstat(number).st_mode):
                fail(f"{path} is not a plain file, and so cannot keep the passwords")
            os.fchmod(number, 0o600)
            if not (written := path.read_bytes()):
                file.write(",".join(CREDENTIALS) + "\n")
            elif torn := _torn_line(path):
                file.truncate(len(written) - len(torn))
            elif not written.endswith(b"\n"):
                file.write("\n")
            file.flush()
            os.fsync(number)
            sync_folder(path.parent)
            yield file
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}", Exit.NO)


def saved_roots(path: Path) -> set[str]:
    """Return the root topics that a credentials file has passwords for. Fails for another file."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else []
    except (OSError, UnicodeError) as error:
        fail(f"cannot read the credentials file {path}: {error}")
    rows = list(csv.reader(lines))
    if rows and tuple(rows[0]) != CREDENTIALS:
        fail(f"{path} is not a credentials file: name another with --credentials")
    return {row[1] for row in rows[1:] if len(row) == len(CREDENTIALS)}


def awaited_roots(path: Path) -> set[str]:
    """Return the root topics whose passwords an earlier import asked for, and never saved."""
    noted = _noted_roots(path)
    return noted and noted - (saved_roots(path) - _roots_in(_torn_line(path)))


def note_awaited(path: Path, roots: Collection[str]) -> None:
    """Record durably which passwords are being asked for. With none, remove the note."""
    if not roots:
        _note_of(path).unlink(missing_ok=True)
        sync_folder(path.parent)
        return
    write_durably(_note_of(path), "".join(f"{root}\n" for root in roots).encode())


def _note_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.pending")


def _noted_roots(path: Path) -> set[str]:
    return set(note.read_text().split()) if (note := _note_of(path)).is_file() else set()


def _torn_line(path: Path) -> bytes:
    """Return the last line if it was being written when an import was cut short."""
    last = path.read_bytes().rpartition(b"\n")[2] if path.is_file() else b""
    return last if _roots_in(last) & _noted_roots(path) else b""


def _roots_in(line: bytes) -> set[str]:
    return set(line.decode(errors="replace").split(",")[1:2])
