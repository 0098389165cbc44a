"""Where the servers' programs are kept, so that each is fetched once per user."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from rich.console import Console

from tidegate.local.errors import StackError

CACHE_VARIABLE = "TIDEGATE_CACHE_DIR"


def cache_dir() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).absolute()
    # Root runs Postgres as another user, who cannot read below root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/tidegate")
    return platformdirs.user_cache_path("tidegate")


def cached(name: str, pins: str, fill: Callable[[Path], None], console: Console) -> Path:
    """Return the folder that holds `name` at these `pins`, calling `fill` on it the first time.

    The folder is filled in place, because conda packages record their path. A marker written
    last tells a whole folder from an interrupted one, and a lock makes a second process wait.
    """
    folder = cache_dir() / f"{name}-{hashlib.sha256(pins.encode()).hexdigest()[:12]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    umask = os.umask(0o022)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f"{folder.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                console.print(f"Waiting for another process to fetch {name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    except OSError as error:
        raise StackError(
            f"cannot store {name} in {folder.parent}: {error.strerror or error}. "
            f"{CACHE_VARIABLE} chooses another folder"
        ) from None
    finally:
        os.umask(umask)
    return folder
